"""`run` and `demo`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from drivebench_pipeline.cli import options
from drivebench_pipeline.cli.output import say

if TYPE_CHECKING:
    from drivebench_pipeline.pipeline.stages import Stages
    from drivebench_pipeline.project import Project


def run(
    until: options.Until = None,
    source: options.Sources = None,
    model: options.Models = None,
    scene: options.Scenes = None,
    limit: options.Limit = None,
    max_cost: options.MaxCost = None,
    yes: options.Yes = False,
    no_wait: options.NoWait = False,
    retry_failed: options.RetryFailed = False,
    reselect: options.Reselect = False,
    workers: Annotated[
        int | None, typer.Option(min=1, max=256, metavar="N", help="Processes for work that asks no model.")
    ] = None,
) -> None:
    """Bring the tables up to date. It shows the estimated cost before it pays, and asks above $5."""
    from drivebench_pipeline.cli.running import check_and_forewarn, run_stages
    from drivebench_pipeline.config.loading import project_root
    from drivebench_pipeline.pipeline.stages import stages_until
    from drivebench_pipeline.project import Project, RunOptions

    scope = RunOptions(
        source or (), model or (), scene or (), limit, max_cost, retry_failed, reselect, yes=yes
    )
    with Project(project_root(), scope) as project:
        if workers:
            project.config = project.config.model_copy(update={"workers": workers})
        stages = stages_until(until)
        check_and_forewarn(project)
        status = run_stages(project, stages, partial(_print_everything, stages), wait=not no_wait)
    raise typer.Exit(status)


def demo(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="By default, ./demo.")] = None,
) -> None:
    """Generate synthetic drives and run every stage on them. It needs no key and no network."""
    from drivebench_pipeline.cli.running import check_and_forewarn, run_stages
    from drivebench_pipeline.config.loading import DEMO_FOLDER
    from drivebench_pipeline.pipeline.demo import write_demo
    from drivebench_pipeline.pipeline.stages import STAGES
    from drivebench_pipeline.project import Project, RunOptions
    from drivebench_pipeline.web.report.writing import write_report

    folder = folder or Path(DEMO_FOLDER)
    say(f"Writing synthetic drives to {folder}")
    write_demo(folder)
    with Project(folder.resolve(), RunOptions(may_request=False)) as project:
        check_and_forewarn(project)
        status = run_stages(project, STAGES, _print_demo)
        report = write_report(project)
    say(f"\nThe report is {report.index}")
    say(f"The tables are in {folder / 'lake'}. In {folder}, try `drivebench ui`, `review`, `sql` and `why`.")
    raise typer.Exit(status)


def _print_everything(stages: "Stages", project: "Project") -> None:
    from drivebench_pipeline.cli.audit_questions import print_question_audits
    from drivebench_pipeline.cli.results import print_results
    from drivebench_pipeline.cli.routes import print_routes
    from drivebench_pipeline.cli.styles import print_styles

    print_results(project, stages)
    print_question_audits(project)
    print_routes(project)
    print_styles(project)


def _print_demo(project: "Project") -> None:
    from drivebench_pipeline.cli.results import print_leaderboard
    from drivebench_pipeline.domain.graphs import SIMULATOR_BASIS
    from drivebench_pipeline.pipeline.demo import DRIVES_SOURCE

    print_leaderboard(project, DRIVES_SOURCE)
    say(f"About the simulator's labels: {SIMULATOR_BASIS}")
    say("The report and `drivebench run` add trajectories, reasoning, CoLT-Drive and closed-loop driving.")
