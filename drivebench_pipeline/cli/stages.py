"""Run stages for a command that changes tables, and say what was done and what went wrong."""

import sys
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import asdict, replace
from functools import partial
from itertools import accumulate

import typer

from drivebench_pipeline.cli.output import (
    ExitStatus,
    complain,
    print_json,
    print_results,
    say,
)
from drivebench_pipeline.cli.plan import print_estimate
from drivebench_pipeline.closed_loop.routes.display import route_rankings
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.text import counted, first_few
from drivebench_pipeline.evaluation.summaries.trial import trial_tables
from drivebench_pipeline.orchestration.run import (
    ProblemGroup,
    RunOutcome,
    RunSummary,
    outcome_of,
    problem_groups,
    run_stages,
)
from drivebench_pipeline.pipeline.consent import Proposal
from drivebench_pipeline.pipeline.results import printed_results
from drivebench_pipeline.pipeline.stages import Stages
from drivebench_pipeline.pipeline.writing import check_inputs, forewarnings
from drivebench_pipeline.project import Project
from drivebench_pipeline.reporting import progress
from drivebench_pipeline.reporting.display import Printed, PrintedTable
from drivebench_pipeline.storage.cache import keep, recall

_PROBLEMS_SHOWN, _WARNINGS_SHOWN, _NAMES_SHOWN = 8, 3, 3
_TABLE_LINES, _LINES_AROUND_ROWS, _WIDTH = 30, 4, 110
_SEEN = ("printed results",)
_UP_TO_DATE = "Everything is up to date."


def run_and_report(
    project: Project, stages: Stages, show: Callable[[Project], None], *, wait: bool = False
) -> ExitStatus:
    """Run stages in the terminal, and print each, then the results (with `show`) and the problems."""
    run = _run(project, stages, say, wait)
    if not (run.done or run.dropped):
        say(_UP_TO_DATE)
    show(project)
    problems = problem_groups(project, stages)
    _print_problems(problems, problems)
    return _end(run)


def run_quietly(project: Project, stages: Stages, *, wait: bool) -> ExitStatus:
    """Run stages, and print in about a screenful what changed, what needs a look and what to do next."""
    run = _run(project, stages, lambda line: None, wait)
    outcome = outcome_of(project, stages, run)
    for line in _work_done(run):
        say(line)
    if outcome.trial:
        print_results(trial_tables(project, stages))
    else:
        print_results(_a_screenful(_changed(project, printed_results(project, stages))))
    if doubts := list(_doubts(project, outcome)):
        say("\n".join(["", *doubts]))
    errors = [problem for problem in outcome.problems if problem.severity == "error"]
    warnings = [p for p in outcome.problems if p.severity != "error" and p.stage in run.done]
    _print_problems(outcome.problems, [*errors, *warnings[:_WARNINGS_SHOWN]])
    if not run.n_pending:
        say(f"\nNext: {_next_step(project, outcome)} `drivebench run --tables` prints every table.")
    return _end(run)


def run_as_json(project: Project, stages: Stages, *, wait: bool) -> ExitStatus:
    """Run stages, and print the outcome as JSON. The estimate and all else go to standard error."""
    with redirect_stdout(sys.stderr):
        run = _run(project, stages, lambda line: None, wait)
        status = _end(run)
    print_json({"status": status, **asdict(outcome_of(project, stages, run))})
    return status


def check_and_forewarn(project: Project) -> None:
    """Refuse unusable input and print warnings, for commands that read sources and may ask models."""
    check_inputs(project)
    for line in forewarnings(project):
        complain(line)


def _run(project: Project, stages: Stages, report: Callable[[str], None], wait: bool) -> RunSummary:
    return run_stages(project, stages, confirm=partial(_confirm, project), report=report, wait=wait)


def _end(run: RunSummary) -> ExitStatus:
    if run.n_pending:
        say(
            f"\n{run.n_pending:,} requests wait in batches. Run `drivebench run` later to collect the "
            "replies."
        )
        return ExitStatus.BATCHES_PENDING
    return ExitStatus.ITEMS_FAILED if run.n_errors else ExitStatus.DONE


def _confirm(project: Project, proposal: Proposal) -> bool:
    """Show the estimate, and ask in a terminal. Elsewhere the error that follows gives the reasons."""
    print_estimate(proposal.estimate)
    if not proposal.reasons or not (project.options.yes or (sys.stdin and sys.stdin.isatty())):
        return project.options.yes
    for reason in proposal.reasons:
        complain(reason)
    if project.options.yes:
        return True
    with progress.paused():
        agrees = typer.confirm("Go ahead?", err=True)
    if not agrees:
        complain("Stopped. Nothing more was sent or replaced.")
        raise typer.Exit(ExitStatus.UNUSABLE_INPUT)
    return True


def _work_done(run: RunSummary) -> Iterator[str]:
    if not (run.done or run.dropped):
        yield _UP_TO_DATE
    elif not (run.dropped or any(counts.computed or counts.dropped for counts in run.done.values())):
        yield "Nothing changed."
    for verb, what in {"Computed": "computed", "Dropped": "dropped", "Left undone": "waiting"}.items():
        parts = [f"{stage} {n:,}" for stage, counts in run.done.items() if (n := getattr(counts, what))]
        yield from textwrap.wrap(f"{verb}: {', '.join(parts)}." if parts else "", _WIDTH)
    if gone := first_few(run.dropped, _NAMES_SHOWN):
        yield f"Dropped the results of what is no longer in the project: {gone}."


def _changed(project: Project, results: Iterable[Printed]) -> list[Printed]:
    """The results that differ from those of the last `run`. A remark goes with the table before it, unless it
    begins a paragraph.
    """
    whole: list[Printed] = []
    for result in results:
        last = whole[-1] if whole else None
        if isinstance(result, str) and not result.startswith("\n") and isinstance(last, PrintedTable):
            whole[-1] = replace(last, notes=[*last.notes, result])
        else:
            whole.append(result)
    seen = {}
    with suppress(LookupError):
        seen = recall(project.cache_dir, _SEEN, None)
    now = [(r[:8] if isinstance(r, str) else r.title, fingerprint(repr(r))) for r in whole]
    keep(project.cache_dir, _SEEN, None, seen | dict(now))
    return [result for result, (name, digest) in zip(whole, now, strict=True) if seen.get(name) != digest]


def _a_screenful(results: Sequence[Printed]) -> Iterator[Printed]:
    """The tables that fit, leaderboards first and each with all its notes, and the titles of the rest."""
    tables = [result for result in results if isinstance(result, PrintedTable)]
    tables.sort(key=lambda table: not table.title.startswith("Leaderboard"))
    ends = accumulate(len(table.rows) + len(table.notes) + _LINES_AROUND_ROWS for table in tables)
    n_shown = max(sum(end <= _TABLE_LINES for end in ends), 1)
    yield from tables[:n_shown]
    if rest := [table.title for table in tables[n_shown:]]:
        yield f"\nNot shown, but also new or changed: {first_few(rest, 2, '; ')}."
    yield from (result for result in results if isinstance(result, str))


def _doubts(project: Project, outcome: RunOutcome) -> Iterator[str]:
    """A line for the partial results and for each flag, whether or not they changed."""
    found: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for row in (*outcome.leaderboard, *outcome.trajectory_leaderboard):
        what = "Trajectories" if "task" in row else "Answers"
        labels = [f"{what} flagged as {flag.replace('_', ' ')}" for flag in row["flags"] or ()]
        for label in ["Partial, and so unranked", *labels] if row["partial"] else labels:
            found[label][row["model"]][row["source"]] = None
    for label, models in found.items():
        named = [f"{model} ({first_few(list(sources), 1)})" for model, sources in models.items()]
        yield f"{label}: {first_few(named, _NAMES_SHOWN)}."
    rankings = route_rankings(project, project.options.sources)
    if drivers := sorted(source for ranking in rankings for source in ranking.partial):
        yield f"Partial closed-loop results: {first_few(drivers, _NAMES_SHOWN)}."


def _next_step(project: Project, outcome: RunOutcome) -> str:
    if project.options.asks_a_part:
        return "run again without limits to finish. These replies will be reused."
    if outcome.n_errors:
        return "fix the errors, and run again."
    return "`drivebench report`, or `drivebench export`."


def _print_problems(problems: Collection[ProblemGroup], shown: Sequence[ProblemGroup]) -> None:
    """Print the first of those to be `shown`, and count them all."""
    if not problems:
        return
    complain("")
    for problem in shown[:_PROBLEMS_SHOWN]:
        complain(str(problem))
    counts = Counter(problem.severity for problem in problems for _ in problem.items)
    totals = " and ".join(counted(count, severity) for severity, count in sorted(counts.items()))
    complain(f"{totals} in all. To list them: drivebench sql 'SELECT * FROM problems'")
