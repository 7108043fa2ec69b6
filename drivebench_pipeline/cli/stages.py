"""Run stages for a command that changes tables, and say what was done and what went wrong."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING

import typer
from rich.progress import Progress

from drivebench_pipeline.cli.output import ExitStatus, complain, say, showing_progress
from drivebench_pipeline.cli.plan import print_estimate
from drivebench_pipeline.domain.tables import PROBLEMS
from drivebench_pipeline.domain.text import counted, first_few
from drivebench_pipeline.engine.pool import pool
from drivebench_pipeline.engine.refresh import Outcome
from drivebench_pipeline.pipeline.consent import Proposal
from drivebench_pipeline.pipeline.run import await_a_batch, update
from drivebench_pipeline.pipeline.scope import Work, manifests_in_scope
from drivebench_pipeline.pipeline.stages import Stages
from drivebench_pipeline.pipeline.writing import check_inputs, forewarnings, waiting_notice
from drivebench_pipeline.project import Project

if TYPE_CHECKING:
    from drivebench_pipeline.orchestration.runner import Runner


# MERGED What a run prints of its problems.
PROBLEMS_SHOWN = 8


def print_problems(project: Project, stages: Stages) -> None:
    problems = [
        (manifest, problem)
        for manifest in manifests_in_scope(project, stages)
        if PROBLEMS.name in manifest.files
        for problem in project.lake.read_file(PROBLEMS, manifest.files[PROBLEMS.name])
    ]
    if not problems:
        return
    alike = defaultdict(list)
    for manifest, problem in sorted(problems, key=lambda pair: pair[1].severity):
        place = "/".join(filter(None, [manifest.partition.model, manifest.partition.source]))
        alike[problem.severity, manifest.stage, place, problem.message].append(problem.item)
    complain("")
    for (severity, stage, place, message), items in list(alike.items())[:PROBLEMS_SHOWN]:
        is_named = len(items) == 1 and message.startswith(f"{items[0]}: ")
        where = place if is_named else f"{place}/{first_few(items, 1)}"
        complain(f"{severity} in {stage}, {where}: {message}")
    counts = Counter(problem.severity for _, problem in problems)
    totals = " and ".join(counted(count, severity) for severity, count in sorted(counts.items()))
    complain(f"{totals} in all: drivebench sql 'SELECT * FROM problems'")


# MERGED How every command that changes tables runs its stages, says what it did and ends.
def run_stages(
    project: Project, stages: Stages, show: Callable[[Project], None], *, wait: bool = False
) -> ExitStatus:
    """`show` prints the results. With `wait`, it returns only once no batch is pending."""

    def count(what: str) -> int:
        return sum(manifest.count(what) for manifest in manifests_in_scope(project, stages))

    def on_wait() -> None:
        complain(waiting_notice(project))

    executor = _Executor(project)
    with showing_progress(project) as progress:
        while True:
            retired = update(project, executor, stages, on_wait, partial(_confirm, project, progress))
            pool(project).stop()
            for partition in sorted({str(manifest.partition) for manifest in retired}):
                say(f"Dropped the rows of {partition}, which is no longer in the project.")
            if not (wait and count("pending")):
                break
            complain(f"{count('pending'):,} requests wait in batches. Ctrl-C leaves them for a later run.")
            await_a_batch(project)
    if not executor.has_run and not retired:
        say("Everything is up to date.")
    show(project)
    print_problems(project, stages)
    if count("pending"):
        say(f"\n{count('pending'):,} requests wait in batches. `drivebench run` collects them.")
        return ExitStatus.BATCHES_PENDING
    return ExitStatus.ITEMS_FAILED if count("errors") else ExitStatus.DONE


def _confirm(project: Project, progress: Progress, proposal: Proposal) -> bool:
    """Show the estimate, and ask in a terminal. Elsewhere the error that follows gives the reasons."""
    print_estimate(proposal.estimate)
    if not proposal.reasons or not (project.options.yes or (sys.stdin and sys.stdin.isatty())):
        return project.options.yes
    for reason in proposal.reasons:
        complain(reason)
    if project.options.yes:
        return True
    progress.stop()
    if not typer.confirm("Go ahead?", err=True):
        complain("Stopped. Nothing more was sent or replaced.")
        raise typer.Exit(ExitStatus.UNUSABLE_INPUT)
    progress.start()
    return True


def check_and_forewarn(project: Project) -> None:
    """For commands that read sources and may ask models. Adapting and route audits need neither."""
    with showing_progress(project):
        check_inputs(project)
        for line in forewarnings(project):
            complain(line)


class _Executor:
    """Runs work through Dagster and says what was done. Dagster is imported only if there is work."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._runner: Runner | None = None
        self._instance = project.resources.enter_context(ExitStack())
        self.has_run = False

    def _attempt(self, work: Work) -> dict[str, Outcome]:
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

    def __call__(self, work: Work) -> None:
        from drivebench_pipeline.orchestration.instance import despite_history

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
