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
    folder: Annotated[
        Path | None, typer.Argument(help="The project's folder. By default, the current one.")
    ] = None,
) -> None:
    """Create a project, with copies of the prompts for you to edit.

    It never overwrites a file. `add` also creates a project if there is none.

    Example:
      drivebench init study
    """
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
            help="Driving logs, a benchmark (a path or hf://owner/name), a model's stored outputs, or a "
            "file that `drivebench bundle` wrote."
        ),
    ],
    name: Annotated[
        str | None,
        typer.Option(help="The name of the new source or model. By default, it is taken from the path."),
    ] = None,
    images: Annotated[
        Path | None,
        typer.Option(
            help="The folder of camera frames, if they are kept elsewhere. For CausalDriveBench, give the "
            "parent of raw_data. For OpenScene, give sensor_blobs."
        ),
    ] = None,
    column: Annotated[
        str | None,
        typer.Option(
            help="For stored outputs: the column that holds the model's replies. By default, it is "
            "recognised by its name."
        ),
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN=VALUE",
            help="For stored outputs: read only the rows with this value, such as those of one model. "
            "Repeat it for several columns.",
        ),
    ] = None,
) -> None:
    """Add driving logs, a benchmark or a model's stored outputs to the project.

    It recognises what each path holds, checks that it can be read, and writes
    an entry to drivebench.yaml. It creates the project if there is none.

    Examples:
      drivebench add /data/nuscenes
      drivebench add replies.csv --column prediction --where model=mine
    """
    from drivebench_pipeline.config.schema import project_root
    from drivebench_pipeline.models.outputs.files import Choice
    from drivebench_pipeline.pipeline.add import add_paths

    if name is not None and len(paths) > 1:
        raise InputError(
            "--name", "can name only one path, but several were given", "Add them one at a time."
        )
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
        list[str], typer.Argument(metavar="MODEL...", help="The models' names, or patterns such as 'ckpt-*'.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")] = Path("results.bundle"),
    source: options.Sources = None,
) -> None:
    """Write models' responses to one file, to share with a colleague.

    Someone whose project has the same questions can `drivebench add` the file,
    and see your models on their leaderboard. The file holds no API keys,
    prompts or correct answers. Partial results are left out.

    Example:
      drivebench bundle mine 'ckpt-*' --out mine.bundle
    """
    from drivebench_pipeline.config.schema import project_root
    from drivebench_pipeline.pipeline.sharing import write_bundle
    from drivebench_pipeline.project import Project, RunOptions

    with Project(project_root(), RunOptions(source or (), models)) as project:
        written = write_bundle(project, out.expanduser())
    for name, model in written.models.items():
        say(f"{name}: {', '.join(model.predictions)}")
    say(f"Wrote {out}. Anyone whose project has the same benchmark can load it with `drivebench add`.")


def doctor(as_json: options.AsJson = False) -> None:
    """Check the project for faults, and say how to fix each one.

    It checks the configuration, sources, reviews, installed packages, free
    space, locks, tables and stored replies. It checks that API keys are set,
    but never tries them. It changes nothing. The exit status is 1 if it finds
    errors, and 2 if it cannot open the project.

    Example:
      drivebench doctor
    """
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
        typer.Option(
            metavar="ID",
            help="Cancel this batch. The next run still collects the replies that were finished.",
        ),
    ] = None,
    settle: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            help="Confirm that this batch reached the provider, when a crash has left that unclear. Use it "
            "with --as.",
        ),
    ] = None,
    provider_id: Annotated[
        str | None,
        typer.Option(
            "--as",
            metavar="PROVIDER_ID",
            help="The id under which the provider lists the batch that you give to --settle.",
        ),
    ] = None,
    forget: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            help="Give up on this batch. The next run submits its requests again, and pays for them again.",
        ),
    ] = None,
) -> None:
    """List or cancel the batches of requests that are pending at providers.

    A model with `batch: true` is asked through its provider's batch API.
    `drivebench run` submits the batches and collects their replies.

    Examples:
      drivebench batches
      drivebench batches --cancel ID
    """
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
            complain(f"Confirmed the batch {settle}. `drivebench run` collects its replies.")
        if forget:
            managing.forget_batch(project, forget)
            complain(f"Gave up on the batch {forget}. `drivebench run` submits its requests again.")
        pending = managing.list_batches(project, poll=True)
    if as_json:
        print_json([dataclasses.asdict(batch) for batch in pending])
    elif pending:
        header = [
            "id",
            "provider's id",
            "stage",
            "model",
            "source",
            "requests",
            "highest cost",
            "sent",
            "state",
        ]
        print_table(header, map(_row, pending))
    else:
        say("No batch is pending.")


def _row(batch: "PendingBatch") -> list[object]:
    who = batch.id, batch.provider_id, batch.stage, batch.name, batch.source
    return [*who, f"{batch.requests:,}", dollars(batch.max_cost_usd), batch.submitted_at, batch.state]
