"""`run` and `demo`."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from drivebench_pipeline.cli import options
from drivebench_pipeline.cli.output import ExitStatus, complain, say

if TYPE_CHECKING:
    from drivebench_pipeline.engine.refresh import Outcome
    from drivebench_pipeline.orchestration.runner import Runner
    from drivebench_pipeline.pipeline.scope import Work
    from drivebench_pipeline.pipeline.stages import Stages
    from drivebench_pipeline.project import Project


def run(
    until: options.Until = None,
    source: options.Sources = None,
    model: options.Models = None,
    scene: options.Scenes = None,
    limit: options.Limit = None,
    max_cost: Annotated[
        float | None, typer.Option(min=0, metavar="USD", help="The most to spend now.")
    ] = None,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="Leave batches pending, and exit 3.")] = False,
    retry_failed: options.RetryFailed = False,
    reselect: options.Reselect = False,
    workers: Annotated[
        int | None, typer.Option(min=1, max=256, metavar="N", help="Processes for work that asks no model.")
    ] = None,
) -> None:
    """Bring the tables up to date. Narrowing drops no row; partial results are labelled and unranked."""
    from drivebench_pipeline.config.loading import project_root
    from drivebench_pipeline.pipeline.stages import stages_until
    from drivebench_pipeline.project import Project, RunOptions

    scope = RunOptions(source or (), model or (), scene or (), limit, max_cost, retry_failed, reselect)
    with Project(project_root(), scope) as project:
        if workers:
            project.config = project.config.model_copy(update={"workers": workers})
        status = run_stages(project, stages_until(until), _print_everything, wait=not no_wait)
    raise typer.Exit(status)


def demo(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="By default, ./demo.")] = None,
) -> None:
    """Generate synthetic drives and run every stage on them. It needs no key and no network."""
    from drivebench_pipeline.config.loading import DEMO_FOLDER
    from drivebench_pipeline.pipeline.demo import write_demo
    from drivebench_pipeline.pipeline.stages import STAGES
    from drivebench_pipeline.project import Project, RunOptions
    from drivebench_pipeline.web.report.writing import write_report

    folder = folder or Path(DEMO_FOLDER)
    say(f"Writing synthetic drives to {folder}")
    write_demo(folder)
    with Project(folder.resolve(), RunOptions(may_request=False)) as project:
        status = run_stages(project, STAGES, _print_demo, wait=False)
        report = write_report(project)
    say(f"\nThe report is {report.index}")
    say(f"The tables are in {folder / 'lake'}. In {folder}, try `drivebench ui`, `review`, `sql` and `why`.")
    raise typer.Exit(status)


def _print_everything(project: "Project", stages: "Stages") -> None:
    from drivebench_pipeline.cli.audit_questions import print_question_audits
    from drivebench_pipeline.cli.results import print_results
    from drivebench_pipeline.cli.routes import print_routes
    from drivebench_pipeline.cli.styles import print_styles

    print_results(project, stages)
    print_question_audits(project)
    print_routes(project)
    print_styles(project)


def _print_demo(project: "Project", _: "Stages") -> None:
    from drivebench_pipeline.cli.results import print_leaderboard
    from drivebench_pipeline.domain.graphs import SIMULATOR_BASIS
    from drivebench_pipeline.pipeline.demo import DRIVES_SOURCE

    print_leaderboard(project, DRIVES_SOURCE)
    say(f"About the simulator's labels: {SIMULATOR_BASIS}")
    say("The report and `drivebench run` add trajectories, reasoning, CoLT-Drive and closed-loop driving.")


def run_stages(
    project: "Project", stages: "Stages", show: "Callable[[Project, Stages], None]", *, wait: bool
) -> ExitStatus:
    from drivebench_pipeline.cli.progress import showing_progress
    from drivebench_pipeline.cli.results import print_problems
    from drivebench_pipeline.engine.pool import pool
    from drivebench_pipeline.models.forewarnings import forewarnings
    from drivebench_pipeline.pipeline.scope import manifests_in_scope
    from drivebench_pipeline.pipeline.updating import await_a_batch, update
    from drivebench_pipeline.pipeline.writing import check_inputs, waiting_notice

    def count(what: str) -> int:
        return sum(manifest.count(what) for manifest in manifests_in_scope(project, stages))

    executor = Executor(project)
    with showing_progress(project):
        check_inputs(project)
        for line in forewarnings(project):
            complain(line)
        while True:
            retired = update(project, executor, stages, lambda: complain(waiting_notice(project)))
            pool(project).stop()
            for partition in sorted({str(manifest.partition) for manifest in retired}):
                say(f"Dropped the rows of {partition}, which is no longer in the project.")
            if not (wait and count("pending")):
                break
            complain(f"{count('pending'):,} requests wait in batches. Ctrl-C leaves them for a later run.")
            await_a_batch(project)
    if not executor.has_run and not retired:
        say("Everything is up to date.")
    show(project, stages)
    print_problems(project, stages)
    if count("pending"):
        say(f"\n{count('pending'):,} requests wait in batches. `drivebench run` collects them.")
        return ExitStatus.BATCHES_PENDING
    return ExitStatus.ITEMS_FAILED if count("errors") else ExitStatus.DONE


class Executor:
    """Runs work through Dagster and says what was done. Dagster is imported only if there is work."""

    def __init__(self, project: "Project") -> None:
        self._project = project
        self._runner: Runner | None = None
        self._instance = project.resources.enter_context(ExitStack())
        self.has_run = False

    def _attempt(self, work: "Work") -> "dict[str, Outcome]":
        from drivebench_pipeline.orchestration.instance import open_instance
        from drivebench_pipeline.orchestration.runner import Runner

        if self._runner is None:
            instance = self._instance.enter_context(open_instance(self._project.root))
            self._runner = Runner(self._project, instance)
        return self._runner.run(work)

    def _close(self, notice: str) -> None:
        self._runner = None
        with suppress(Exception):
            self._instance.close()
        complain(notice)

    def __call__(self, work: "Work") -> None:
        from drivebench_pipeline.orchestration.history import despite_history

        self.has_run = True
        outcomes = despite_history(self._project.root, lambda: self._attempt(work), self._close)
        for stage, outcome in outcomes.items():
            counts = {
                "computed": outcome.computed,
                "dropped": outcome.dropped,
                "left undone": outcome.waiting,
            }
            done = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
            say(f"{stage:<18} {done or 'unchanged'}")
