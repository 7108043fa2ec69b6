"""Run stages for a command that changes tables, and say what was done and what went wrong."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial

import typer
from rich.progress import Progress

from drivebench_pipeline.cli.output import ExitStatus, complain, say, showing_progress
from drivebench_pipeline.cli.plan import print_estimate
from drivebench_pipeline.domain.tables import PROBLEMS
from drivebench_pipeline.domain.text import counted, first_few
from drivebench_pipeline.orchestration.run import run_stages
from drivebench_pipeline.pipeline.consent import Proposal
from drivebench_pipeline.pipeline.scope import manifests_in_scope
from drivebench_pipeline.pipeline.stages import Stages
from drivebench_pipeline.pipeline.writing import check_inputs, forewarnings
from drivebench_pipeline.project import Project

_PROBLEMS_SHOWN = 8


def run_and_report(
    project: Project, stages: Stages, show: Callable[[Project], None], *, wait: bool = False
) -> ExitStatus:
    """Run stages in the terminal, and print what was done, the results (with `show`) and the problems."""
    with showing_progress(project) as progress:
        run = run_stages(project, stages, confirm=partial(_confirm, project, progress), report=say, wait=wait)
    if not (run.done or run.dropped):
        say("Everything is up to date.")
    show(project)
    _print_problems(project, stages)
    if run.n_pending:
        say(f"\n{run.n_pending:,} requests wait in batches. `drivebench run` collects them.")
        return ExitStatus.BATCHES_PENDING
    return ExitStatus.ITEMS_FAILED if run.n_errors else ExitStatus.DONE


def check_and_forewarn(project: Project) -> None:
    """Refuse unusable input and print warnings, for commands that read sources and may ask models."""
    with showing_progress(project):
        check_inputs(project)
        for line in forewarnings(project):
            complain(line)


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


def _print_problems(project: Project, stages: Stages) -> None:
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
    for (severity, stage, place, message), items in list(alike.items())[:_PROBLEMS_SHOWN]:
        is_named = len(items) == 1 and message.startswith(f"{items[0]}: ")
        where = place if is_named else f"{place}/{first_few(items, 1)}"
        complain(f"{severity} in {stage}, {where}: {message}")
    counts = Counter(problem.severity for _, problem in problems)
    totals = " and ".join(counted(count, severity) for severity, count in sorted(counts.items()))
    complain(f"{totals} in all: drivebench sql 'SELECT * FROM problems'")
