"""The results that `run` prints when it ends."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from drivebench_pipeline.benchmarks.colt.display import decision_tables
from drivebench_pipeline.benchmarks.colt.tables import DECISION_LEADERBOARD, SPLIT_CONSISTENCY
from drivebench_pipeline.cli.output import dollars, print_table, print_with_notes, say
from drivebench_pipeline.closed_loop.routes.display import RouteRanking, route_rankings, route_tables
from drivebench_pipeline.closed_loop.routes.tables import RouteStanding
from drivebench_pipeline.closed_loop.styles.display import StyleResults, style_tables
from drivebench_pipeline.domain.graphs import SIMULATOR, SIMULATOR_BASIS
from drivebench_pipeline.domain.questions import QA
from drivebench_pipeline.domain.tables import Table
from drivebench_pipeline.domain.text import first_few
from drivebench_pipeline.evaluation.judging.stage import partly_judged
from drivebench_pipeline.evaluation.judging.tables import JUDGED_SCORES
from drivebench_pipeline.evaluation.summaries.notes import (
    ASKED,
    flag_notes,
    trajectory_flag_notes,
    trajectory_kind,
    twin_notes,
)
from drivebench_pipeline.evaluation.tables import (
    LEADERBOARD,
    TRAJECTORY_LEADERBOARD,
    LeaderboardRow,
    RankedSummary,
)
from drivebench_pipeline.models.spending import SPENDING
from drivebench_pipeline.pipeline.stages import Stages
from drivebench_pipeline.project import Project
from drivebench_pipeline.reporting.display import ABSENT, model_name, number, percent, span
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.cache import kept
from drivebench_pipeline.storage.lake import EVERYTHING
from drivebench_pipeline.storage.manifests import Partition


# MERGED What `run` prints about a CoLT-Drive split, below its leaderboard.
def print_decisions(project: Project, source: str) -> None:
    tables = {
        table.name: project.lake.read_columns(table, Partition(source), *table.row.model_fields)
        for table in (DECISION_LEADERBOARD, SPLIT_CONSISTENCY)
    }
    for _, sheet in decision_tables(source, tables):
        print_with_notes(sheet)


# MERGED What `run` prints of closed-loop results.
MOST_ROUTES_SHOWN = 12


def print_routes(project: Project) -> None:
    found = route_rankings(project, project.options.sources)
    for field in found:
        for name, sheet in route_tables(project, field):
            if not _is_worth_printing(name, field):
                continue
            said_already = () if name == "route_leaderboard" else field.caveats
            print_with_notes(replace(sheet, notes=[note for note in sheet.notes if note not in said_already]))
            if name == "route_leaderboard":
                for source, row in field.rows.items():
                    _print_lists(source, row)
    if found:
        say("Lost points, paired comparisons and scores by style or driver: drivebench report")


def _is_worth_printing(name: str, field: RouteRanking) -> bool:
    """The report and `export` hold every sheet."""
    if name == "route_first_collision":
        return any(row.protocol == "first_collision" for row in field.rows.values())
    return name in ("route_leaderboard", "route_abilities", "route_motion")


def _print_lists(source: str, row: RouteStanding) -> None:
    lists = {
        "missing": row.missing_routes,
        "crashed": row.crashed_routes,
        "duplicate": row.duplicate_routes,
        "stored scores disagree": row.disagreeing_routes,
    }
    for what, routes in lists.items():
        if routes:
            say(f"{source}, {what}: {first_few(routes, MOST_ROUTES_SHOWN)}")


# MERGED What `run` prints of driving styles and alignment.
_ALWAYS = ("style_by_instruction", "alignment", "ratings")
_ELSE_ONE_OF = ("style_by_target", "driver_clusters", "style_by_policy", "style_by_driver")


def print_styles(project: Project) -> None:
    """The report and `export` hold every sheet."""
    results = StyleResults(project, project.options.sources)
    sheets = dict(style_tables(results))
    shown = [name for name in _ALWAYS if name in sheets] or [n for n in _ELSE_ONE_OF if n in sheets][:1]
    for sheet in map(sheets.__getitem__, shown):
        print_with_notes(sheet)
    for remark in results.remarks() if sheets else ():
        say(remark)


# MERGED What `run` prints when it ends.
_PARTIAL = (
    "Partial results are unranked until a run without narrowing completes them. "
    "`drivebench problems` says what failed or was left undone."
)


def print_results(project: Project, stages: Stages) -> None:
    written = {table for stage in stages for table in stage.writes}
    sources = catalog(project)
    for source in sources.names if LEADERBOARD in written else ():
        print_leaderboard(project, source)
        print_decisions(project, source)
        _print_trajectories(project, source)
        if JUDGED_SCORES in written:
            _print_judgements(project, source)
    if LEADERBOARD in written and _has_simulated_labels(project):
        say(f"\nAbout the simulator's labels: {SIMULATOR_BASIS}")
    n_bills, unpriced, total_usd = _kept(project, SPENDING, EVERYTHING, lambda: _spent(project))
    if n_bills:
        say(
            f"\nSpent so far: {dollars(total_usd)} on {n_bills:,} requests"
            + f", {unpriced:,} without a price" * bool(unpriced)
        )


def _kept(project: Project, table: Table[Any], within: Partition, summarise: Callable[[], Any]) -> Any:
    """A large table's summary, so that a run with nothing to do need not read it."""
    files = [file.key for _, file in project.lake.files(table, within)]
    return kept(project.cache_dir, ("results", table.name, within), files, summarise)


def _has_simulated_labels(project: Project) -> bool:
    return bool(_kept(project, QA, EVERYTHING, lambda: SIMULATOR in _column(project, QA, "author")))


def _column(project: Project, table: Table[Any], name: str) -> list[Any]:
    return [row[name] for row in project.lake.read_columns(table, Partition(), name)]


def _spent(project: Project) -> tuple[int, int, float]:
    costs_usd = _column(project, SPENDING, "cost_usd")
    return len(costs_usd), costs_usd.count(None), sum(filter(None, costs_usd))


def print_leaderboard(project: Project, source: str) -> None:
    rows = sorted(project.lake.read(LEADERBOARD, Partition(source)), key=_by_rank)
    if not rows:
        return
    verdicts = {True: "yes", False: "no", None: "cannot tell"}
    columns: dict[str, Callable[[LeaderboardRow], object]] = {
        "rank": _rank,
        "model": _name,
        "asked": lambda row: ASKED[row.refer],
        "accuracy": lambda row: _percent(row.accuracy),
        "95 % interval": lambda row: span(row.ci_low, row.ci_high, 100, 1),
        "pairs": lambda row: _percent(row.pair_accuracy),
        "their interval": lambda row: span(row.pair_ci_low, row.pair_ci_high, 100, 1),
        "balanced": lambda row: _percent(row.balanced_accuracy),
        "n": lambda row: f"{row.n:,}",
        "no answer": _without_answer,
        "beats blind": lambda row: verdicts[row.beats_blind_baselines],
    }
    if not any(row.refer for row in rows):
        del columns["asked"]
    if not any(row.n_pairs for row in rows):
        del columns["pairs"], columns["their interval"]
    print_table(
        list(columns),
        [[cell(row) for cell in columns.values()] for row in rows],
        title=f"Leaderboard for {source} ({rows[0].protocol} protocol)",
    )
    fullest = max(rows, key=lambda row: row.n)
    constant = f"always answering {fullest.constant_answer} scores {_percent(fullest.constant_accuracy)}"
    say(f"Guessing scores {_percent(fullest.chance)}; {constant}.")
    for note in twin_notes([dict(row) for row in rows]):
        say(note)
    if n_errors := fullest.n_benchmark_errors:
        say(f"The benchmark is incomplete: what {n_errors:,} errors in `problems` concern is in no score.")
    if all(row.ci_low is None for row in rows):
        say("There are no intervals: they need ten scenes.")
    if any(row.partial for row in rows):
        say(_PARTIAL)
    for note in flag_notes(map(dict, rows)):
        say(note)


def _print_trajectories(project: Project, source: str) -> None:
    rows = project.lake.read(TRAJECTORY_LEADERBOARD, Partition(source))
    if rows:
        print_table(
            ["task", "rank", "model", "penalised ADE", "ADE", "FDE", "n", "no answer"],
            [
                (
                    trajectory_kind(dict(row)),
                    *(
                        _rank(row),
                        _name(row),
                        _metres(row.penalised_ade_m),
                        _metres(row.ade_m),
                        _metres(row.fde_m),
                        row.n,
                        _without_answer(row),
                    ),
                )
                for row in sorted(rows, key=lambda row: (row.task, row.rung or 0, row.frame, _by_rank(row)))
            ],
            title=f"Trajectories for {source}",
        )
        for note in trajectory_flag_notes(map(dict, rows)):
            say(note)


def _mean_judgements(project: Project, source: str) -> list[tuple[Any, ...]]:
    """For each judge, prompt, model and dimension: the mean, the marks, and how many of them are null."""
    marks: dict[tuple[str, ...], Counter[int | None]] = defaultdict(Counter)
    for block in {at.block for at, _ in project.lake.files(JUDGED_SCORES, Partition(source))}:
        within = Partition(source, block)
        for *group, score, n in _kept(project, JUDGED_SCORES, within, partial(_marks, project, within)):
            marks[tuple(group)][score] += n
    means = []
    for group, found in sorted(marks.items()):
        total, n, n_null = sum((score or 0) * n for score, n in found.items()), found.total(), found[None]
        means.append((*group, total / (n - n_null) if n > n_null else None, n, n_null))
    return means


def _marks(project: Project, block: Partition) -> list[tuple[Any, ...]]:
    """How often each score was given. An edit has only its own block's counted again."""
    columns = "judge", "judge_fingerprint", "dimension", "score"
    counts = Counter(
        (row["judge"], row["judge_fingerprint"], at.model, row["dimension"], row["score"])
        for at, file in project.lake.files(JUDGED_SCORES, block)
        for row in project.lake.read_file_columns(file, columns)
    )
    return [(*mark, n) for mark, n in counts.items()]


def _print_judgements(project: Project, source: str) -> None:
    """A table for each judge and prompt, since their scores do not compare."""
    means = _kept(project, JUDGED_SCORES, Partition(source), lambda: _mean_judgements(project, source))
    tables: dict[tuple[str, str], dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    unfinished = partly_judged(project, source)
    unfinished |= {row.model for row in project.lake.read(LEADERBOARD, Partition(source)) if row.partial}
    for judge, version, model, dimension, mean, n, n_null in means:
        cell = number(mean)
        tables[judge, version][model + " (partial)" * (model in unfinished)][dimension] = (
            f"{cell} (n={n - n_null:,}{f', {n_null:,} null' * bool(n_null)})"
        )
    for (judge, version), cells in tables.items():
        dimensions = sorted({dimension for row in cells.values() for dimension in row})
        print_table(
            ["model", *dimensions],
            [(model, *(row.get(dimension) for dimension in dimensions)) for model, row in cells.items()],
            title=f"Reasoning on {source}, 0 to 2, judged by {judge} ({version[:8]})",
        )


def _by_rank(row: RankedSummary) -> tuple[bool, int, str]:
    return row.rank is None, row.rank or 0, row.model


def _name(row: RankedSummary) -> str:
    return model_name({"model": row.model, "flags": row.flags})


def _rank(row: RankedSummary) -> object:
    return "partial" if row.partial else row.rank


def _without_answer(row: RankedSummary) -> str:
    counts = {
        "missing": row.n_missing,
        "failed": row.n_error,
        "unparsed": row.n_unparsed,
        "pending": row.n_pending,
    }
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count) or "0"


def _percent(share: float | None) -> str:
    return ABSENT if share is None else f"{percent(share)} %"


def _metres(distance: float | None) -> str:
    return ABSENT if distance is None else f"{number(distance)} m"
