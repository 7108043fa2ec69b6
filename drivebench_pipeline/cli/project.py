"""The commands that set up and look after a project: `init`, `add`, `bundle`, `doctor` and `batches`."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from drivebench_pipeline.cli import options
from drivebench_pipeline.cli.output import ExitStatus, complain, print_json, print_table, say
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.reporting.display import dollars

if TYPE_CHECKING:
    from drivebench_pipeline.models.batches.pending import PendingBatch

_FINDINGS_SHOWN = 10


def init(
    folder: Annotated[Path | None, typer.Argument(help="By default, the current project.")] = None,
) -> None:
    """Create a project, with the prompts copied out for editing. No file is overwritten."""
    from drivebench_pipeline.config.schema import project_root
    from drivebench_pipeline.pipeline.add import init_project

    root = folder or project_root()
    written = init_project(root)
    for path in written:
        say(f"Wrote {path}")
    say("Next: drivebench add PATH" if written else f"{root} is a project already.")


def add(
    paths: Annotated[
        list[str],
        typer.Argument(
            help="Logs, a benchmark (also hf://owner/name), a model's stored outputs, or a bundle."
        ),
    ],
    name: Annotated[
        str | None, typer.Option(help="Its name in the tables. By default, the folder's.")
    ] = None,
    images: Annotated[
        Path | None, typer.Option(help="For a release, the parent of raw_data; for OpenScene, sensor_blobs.")
    ] = None,
    column: Annotated[
        str | None, typer.Option(help="For stored outputs, the column with the model's replies.")
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=VALUE", help="For stored outputs, the rows of one model or seed."),
    ] = None,
) -> None:
    """Recognise what each path holds, check that it opens, and add it to the configuration."""
    from drivebench_pipeline.config.schema import project_root
    from drivebench_pipeline.models.outputs.files import Choice
    from drivebench_pipeline.pipeline.add import add_paths

    if name is not None and len(paths) > 1:
        raise InputError("--name", "names one path, and several were given", "Add them one at a time.")
    conditions = [condition.partition("=") for condition in where or ()]
    if not all(all(parts) for parts in conditions):
        raise InputError("--where", "needs a column and a value", "Write it as --where model=mine.")
    choice = Choice(column, {key: value for key, _, value in conditions})
    for path in paths:
        for added in add_paths(project_root(), path, name, images, choice):
            verb = "Added" if added.is_new else "Already there:"
            say(f"{verb} {added.section}.{added.name} ({added.kind}){added.note}")
    say("Next: drivebench plan, or drivebench run")


def bundle(
    models: Annotated[
        list[str], typer.Argument(metavar="MODEL...", help="Names, or patterns such as 'ckpt-*'.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it.")] = Path("results.bundle"),
    source: options.Sources = None,
) -> None:
    """Write these models' responses to one file, which `add` takes into another project."""
    from drivebench_pipeline.config.schema import project_root
    from drivebench_pipeline.pipeline.sharing import write_bundle
    from drivebench_pipeline.project import Project, RunOptions

    with Project(project_root(), RunOptions(source or (), models)) as project:
        project.on_notice = complain
        written = write_bundle(project, out.expanduser())
    for name, model in written.models.items():
        say(f"{name}: {', '.join(model.predictions)}")
    say(f"Wrote {out}. Whoever has the same benchmark can run `drivebench add` on it.")


def doctor(as_json: options.AsJson = False) -> None:
    """Check the project, its credentials' presence and its lake. It changes nothing and asks no model."""
    from drivebench_pipeline.config.schema import project_root
    from drivebench_pipeline.pipeline.doctor import examine

    examination = examine(project_root())
    if as_json:
        print_json(examination.as_dict())
    for check, findings in {} if as_json else examination.findings.items():
        if not findings:
            say(f"{check:<14} {'not checked' if findings is None else 'ok'}")
            continue
        for finding in sorted(findings, key=lambda finding: finding.severity)[:_FINDINGS_SHOWN]:
            say(f"{check:<14} {finding.severity.capitalize()}: {finding}")
        if len(findings) > _FINDINGS_SHOWN:
            say(f"{check:<14} {len(findings) - _FINDINGS_SHOWN:,} more; --json lists them all.")
    if examination.errors:
        raise typer.Exit(ExitStatus.ITEMS_FAILED if examination.is_whole else ExitStatus.UNUSABLE_INPUT)


def batches(
    as_json: options.AsJson = False,
    cancel: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Cancel a batch. What it has finished is still collected."),
    ] = None,
    settle: Annotated[
        str | None, typer.Option(metavar="ID", help="With --as: say what became of an unconfirmed batch.")
    ] = None,
    provider_id: Annotated[
        str | None, typer.Option("--as", metavar="PROVIDER_ID", help="The provider's id for --settle.")
    ] = None,
    forget: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Give a batch up. The next run submits its requests again."),
    ] = None,
) -> None:
    """List the batches that wait at providers, or cancel one."""
    from drivebench_pipeline.config.schema import project_root
    from drivebench_pipeline.models.batches import pending as managing
    from drivebench_pipeline.project import Project

    if (settle is None) != (provider_id is None):
        raise InputError("--settle", "goes together with --as", "Give both: --settle ID --as PROVIDER_ID.")
    with Project(project_root()) as project:
        if cancel:
            managing.cancel_batch(project, cancel)
            complain(f"Cancelled {cancel}. `drivebench run` collects what it had finished.")
        if settle and provider_id:
            managing.settle_batch(project, settle, provider_id)
            complain(f"Settled {settle}. `drivebench run` collects it.")
        if forget:
            managing.forget_batch(project, forget)
            complain(f"Forgot {forget}. `drivebench run` submits its requests again.")
        pending = managing.list_batches(project, poll=True)
    if as_json:
        print_json([dataclasses.asdict(batch) for batch in pending])
    elif pending:
        header = ["id", "provider's id", "stage", "model", "source", "requests", "at most", "sent", "state"]
        print_table(header, map(_row, pending))
    else:
        say("No batch is pending.")


def _row(batch: "PendingBatch") -> list[object]:
    who = batch.id, batch.provider_id, batch.stage, batch.name, batch.source
    return [*who, f"{batch.requests:,}", dollars(batch.max_cost_usd), batch.submitted_at, batch.state]
