"""The commands that change tables: `run`, `demo` and `adapt`."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from drivebench_pipeline.cli import options
from drivebench_pipeline.cli.output import print_results, print_table, say
from drivebench_pipeline.errors import InputError, suggest

if TYPE_CHECKING:
    from drivebench_pipeline.pipeline.stages import Stages
    from drivebench_pipeline.project import Project


def run(
    until: options.Until = None,
    source: options.Sources = None,
    model: options.Models = None,
    scene: options.Scenes = None,
    limit: options.Limit = None,
    questions: options.Questions = None,
    max_cost: options.MaxCost = None,
    yes: options.Yes = False,
    no_wait: options.NoWait = False,
    retry_failed: options.RetryFailed = False,
    reselect: options.Reselect = False,
    workers: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=256,
            metavar="N",
            help="The number of processes for work that asks no model. By default, `workers` in "
            "drivebench.yaml, or else one per core, up to 8.",
        ),
    ] = None,
    tables: Annotated[
        bool,
        typer.Option(
            "--tables", help="Print every table of results. By default, only those that changed are printed."
        ),
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Build the benchmark, ask the models and score their answers.

    It does only the work that is new or whose inputs have changed, and reuses
    the replies that you have paid for. It shows the estimated cost before it
    spends anything, and asks you first if that is over $5 or unknown.

    The exit status is 0 if everything was done, 1 if some items failed or the
    budget ran out, 2 if an input cannot be used, and 3 if batches are pending.

    Examples:
      drivebench run
      drivebench run --model mine --questions 10
      drivebench run --max-cost 20
    """
    from drivebench_pipeline.cli.stages import check_and_forewarn, run_and_report, run_as_json, run_quietly
    from drivebench_pipeline.config.schema import project_root
    from drivebench_pipeline.pipeline.stages import stages_until
    from drivebench_pipeline.project import Project, RunOptions

    scope = RunOptions(
        source or (),
        model or (),
        scene or (),
        limit,
        max_cost,
        retry_failed,
        reselect,
        yes=yes,
        questions=questions,
    )
    with Project(project_root(), scope) as project:
        if workers:
            project.config = project.config.model_copy(update={"workers": workers})
        stages = stages_until(until)
        check_and_forewarn(project)
        if as_json:
            status = run_as_json(project, stages, wait=not no_wait)
        elif tables:
            status = run_and_report(project, stages, partial(_print_everything, stages), wait=not no_wait)
        else:
            status = run_quietly(project, stages, wait=not no_wait)
    raise typer.Exit(status)


def demo(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="The folder for the demo project. By default, ./demo."),
    ] = None,
) -> None:
    """Create a project of synthetic drives, run it and write its report.

    It needs no API key and no network.

    Example:
      drivebench demo
    """
    from drivebench_pipeline.cli.stages import check_and_forewarn, run_and_report
    from drivebench_pipeline.config.schema import DEMO_FOLDER
    from drivebench_pipeline.pipeline.demo import write_demo
    from drivebench_pipeline.pipeline.stages import STAGES
    from drivebench_pipeline.project import Project, RunOptions
    from drivebench_pipeline.web.report.writing import write_report

    folder = folder or Path(DEMO_FOLDER)
    say(f"Writing synthetic drives to {folder}")
    write_demo(folder)
    with Project(folder.resolve(), RunOptions(may_request=False)) as project:
        check_and_forewarn(project)
        status = run_and_report(project, STAGES, _print_demo)
        report = write_report(project)
    say(f"\nThe report is {report.index}")
    say(f"The tables are in {folder / 'lake'}. In {folder}, try `drivebench ui`, `review`, `sql` and `why`.")
    raise typer.Exit(status)


def _print_everything(stages: "Stages", project: "Project") -> None:
    from drivebench_pipeline.evaluation.summaries.trial import trial_tables
    from drivebench_pipeline.pipeline.results import printed_results

    print_results([*printed_results(project, stages), *trial_tables(project, stages)])


def _print_demo(project: "Project") -> None:
    from drivebench_pipeline.domain.graphs import SIMULATOR_BASIS
    from drivebench_pipeline.evaluation.display import printed_tables
    from drivebench_pipeline.pipeline.demo import DRIVES_SOURCE

    print_results([printed_tables(project, DRIVES_SOURCE)["leaderboard"]])
    say(f"About the simulator's labels: {SIMULATOR_BASIS}")
    say(
        "The report and `drivebench run --tables` also show the scores for trajectories, reasoning, "
        "CoLT-Drive and closed-loop driving."
    )


def adapt(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME]...", help="Entries of `adaptations` in drivebench.yaml. By default, all."
        ),
    ] = None,
    merge_only: Annotated[
        bool, typer.Option("--merge-only", help="Merge the checkpoints, but train no adapter.")
    ] = False,
    retry_failed: options.RetryFailed = False,
) -> None:
    """Merge model checkpoints and train adapters on them.

    The section `adaptations` of drivebench.yaml says what to merge and train.
    If training is interrupted, run the command again to resume it.

    Example:
      drivebench adapt --merge-only
    """
    from drivebench_pipeline.adaptation.stages import ADAPTATION, MERGING
    from drivebench_pipeline.cli.stages import run_and_report
    from drivebench_pipeline.config.schema import project_root
    from drivebench_pipeline.pipeline.scope import obsolete_manifests
    from drivebench_pipeline.project import Project, RunOptions

    def show(project: Project) -> None:
        for name in MERGING.partitioning.sources(project):
            _print_checkpoints(project, name, with_adapter=not merge_only)

    stages = (MERGING,) if merge_only else ADAPTATION
    with Project(project_root(), RunOptions(adaptations=names or (), retry_failed=retry_failed)) as project:
        _check(project)
        if obsolete_manifests(project, stages):
            say("Some adaptations are no longer in the project. Their folders were not deleted.")
        elif not project.config.adaptations:
            raise InputError(
                project.config_path, "has no `adaptations`", "Add one; see docs/evaluating/adaptation.md."
            )
        status = run_and_report(project, stages, show)
    raise typer.Exit(status)


def _check(project: "Project") -> None:
    if "LOCAL_RANK" in os.environ:
        remedy = "Set `train.processes` and run it directly: it starts torchrun itself."
        raise InputError("drivebench adapt", "was started by a distributed launcher", remedy)
    for name in project.options.adaptations:
        if name not in project.config.adaptations:
            raise InputError(
                "NAME", f"unknown adaptation {name!r}", suggest(name, project.config.adaptations)
            )


def _print_checkpoints(project: "Project", name: str, *, with_adapter: bool) -> None:
    from drivebench_pipeline.adaptation.tables import ADAPTERS, MERGED_CHECKPOINTS, TRAINING_STEPS
    from drivebench_pipeline.storage.manifests import Partition

    lake, partition = project.lake, Partition(name)
    rows = [
        (f"{m.method} at {m.alpha:g}", m.folder, f"{m.n_spherical + m.n_linear:,} tensors changed")
        for m in lake.read(MERGED_CHECKPOINTS, partition)
    ]
    for adapter in lake.read(ADAPTERS, partition) if with_adapter else []:
        steps = lake.read(TRAINING_STEPS, partition)
        losses = f"loss {steps[0].loss:.3f} at step 1, {steps[-1].loss:.3f} at step {len(steps):,}"
        rows.append((adapter.method, adapter.folder, losses))
    if rows:
        print_table(("checkpoint", "folder", "result"), rows, title=name)
