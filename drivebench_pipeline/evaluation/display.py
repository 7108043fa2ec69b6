"""The summaries as printed tables. Each says what it was scored by, and what is partial."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from drivebench_pipeline.domain.graphs import SIMULATOR, SIMULATOR_BASIS
from drivebench_pipeline.domain.questions import QA
from drivebench_pipeline.domain.tables import Json, Table
from drivebench_pipeline.domain.text import counted
from drivebench_pipeline.evaluation.benchmark import Benchmark, SummaryRows, benchmark_of
from drivebench_pipeline.evaluation.metrics import accuracy, balanced_accuracy, pair_accuracy
from drivebench_pipeline.evaluation.summaries.metric_stage import current_metrics
from drivebench_pipeline.evaluation.summaries.notes import (
    ASKED,
    as_of_now,
    flag_notes,
    trajectory_flag_notes,
    twin_notes,
)
from drivebench_pipeline.evaluation.tables import ADE_CAP_M, LEADERBOARD, METRICS, TRAJECTORY_LEADERBOARD
from drivebench_pipeline.project import Project
from drivebench_pipeline.reporting.display import (
    ABSENT,
    Printed,
    PrintedTable,
    Record,
    bracketed,
    model_name,
    number,
    p_value,
    percent,
    points,
    text,
    titled,
    yes_or_no,
)
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.cache import kept
from drivebench_pipeline.storage.lake import EVERYTHING
from drivebench_pipeline.storage.manifests import Partition

_SORTED_BY = ("task", "rung", "frame", "dimension", "value", "rank", "model")
_GROUPS = {
    **{f"R{rung}": ("rung", str(rung)) for rung in range(4)},
    "Active": ("qa_type", "ladder"),
    "Dormant": ("qa_type", "dormant"),
    "Distractor": ("qa_type", "distractor"),
}
"""The breakdowns that are columns of the leaderboard, by heading."""
WITHIN_HORIZON = [f"{at} {t_s} s" for at in ("At", "Up to") for t_s in (1, 2, 3)]
_TOO_WIDE_FOR_TERMINAL = {*_GROUPS, "Preset", *WITHIN_HORIZON}
_FAILURES = {
    "n_missing": "there is no reply (missing)",
    "n_error": "the request failed (error)",
    "n_unparsed": "no answer could be read from the reply (unparsed)",
    "n_pending": "the request waits in a batch (pending)",
}
INTERVALS = "The 95 % intervals resample whole scenes, and need at least ten scenes."
PARTIAL = "Partial results are unfinished, and unranked."
_HOW_TO_FINISH = (
    "Partial results have no rank until they are finished by a run without options such as --limit. The "
    "table `problems` says what failed or was left undone."
)


def summary_rows(
    project: Project, source: str, tables: Iterable[Table[Any]], unfinished: Collection[str] = ()
) -> dict[str, list[Json]]:
    """The rows of these tables and of `metrics`, by table, in the order in which they are shown."""
    stored = {t.name: [row.model_dump() for row in project.lake.read(t, Partition(source))] for t in tables}
    stored[METRICS.name] = current_metrics(project, source)
    return {
        name: sorted(
            (as_of_now({"source": source, "model": None} | row, unfinished) for row in rows),
            key=lambda row: [(row.get(column) is None, row.get(column)) for column in _SORTED_BY],
        )
        for name, rows in stored.items()
    }


def summary_tables(
    benchmark: Benchmark, source: str, tables: SummaryRows, caveats: Sequence[str]
) -> Iterator[tuple[str, PrintedTable]]:
    """A printed table for each of these tables that has rows, under the same name."""
    for name, title, layout in (
        ("leaderboard", "Accuracy (%)", partial(_leaderboard, benchmark.headline)),
        ("breakdowns", "Accuracy by group (%)", _breakdown),
        ("comparisons", "Paired differences in accuracy (points)", _comparison),
        ("trajectory_leaderboard", "Trajectory error (m)", _trajectories),
        ("correlations", "QA accuracy against trajectory error", _correlation),
    ):
        if rows := tables.get(name):
            notes = [provenance(rows), *_explanations(benchmark, name, tables), INTERVALS, *caveats]
            cells = [layout(row, tables) for row in rows]
            table = PrintedTable.of(f"{title} on {source}", cells, notes + _warnings(benchmark, name, tables))
            yield name, table.without(_unused_headings(rows))
    for name, table in benchmark.printed(source, tables):
        notes = [provenance(tables[name]), *table.notes, INTERVALS, *caveats]
        yield name, replace(table, notes=notes + flag_notes(tables["leaderboard"]))


def printed_tables(project: Project, source: str) -> dict[str, PrintedTable]:
    """A source's leaderboards for the terminal, with fewer columns and with each note given once."""
    benchmark = benchmark_of(project, source)
    tables = summary_rows(project, source, (LEADERBOARD, *benchmark.summary_tables, TRAJECTORY_LEADERBOARD))
    tables = titled(tables, project.config.titles)
    printed, said = {}, {provenance(rows) for rows in tables.values()}
    for name, table in summary_tables(benchmark, source, tables, incomplete_notes(tables["leaderboard"])):
        notes = [_HOW_TO_FINISH if note == PARTIAL else note for note in table.notes if note not in said]
        said.update(table.notes)
        if name == "leaderboard":
            notes += _failure_notes(tables[name])
            table = replace(
                table, title=f"Leaderboard for {source} (%, {tables[name][0]['protocol']} protocol)"
            )
        printed[name] = replace(table.without(_TOO_WIDE_FOR_TERMINAL), notes=notes)
    return printed


def printed_results(project: Project) -> Iterator[Printed]:
    """Every source's leaderboards, and what the simulator's labels mean."""

    def is_simulated() -> bool:
        return any(row["author"] == SIMULATOR for row in project.lake.read_columns(QA, EVERYTHING, "author"))

    for source in catalog(project).names:
        yield from printed_tables(project, source).values()
    if kept_summary(project, QA, EVERYTHING, is_simulated):
        yield f"\nAbout the simulator's labels: {SIMULATOR_BASIS}"


def kept_summary(project: Project, table: Table[Any], within: Partition, summarise: Callable[[], Any]) -> Any:
    """A large table's summary from the cache, so that a run with nothing to do need not read the table."""
    files = [file.key for _, file in project.lake.files(table, within)]
    return kept(project.cache_dir, ("summaries", table.name, within), files, summarise)


def incomplete_notes(leaderboard: Sequence[Record]) -> list[str]:
    """A sentence if errors have kept some of the benchmark out of every score."""
    if not (n_errors := max((row["n_benchmark_errors"] for row in leaderboard), default=0)):
        return []
    return [f"The benchmark is incomplete after {counted(n_errors, 'error')} in reading or building it."]


def provenance(rows: Sequence[Record]) -> str:
    """What these rows were scored by, and on what."""
    protocols, fingerprints = (
        ", ".join(sorted({row[name] for row in rows})) for name in ("protocol", "benchmark_fingerprint")
    )
    return f"Protocol: {protocols}. Benchmark fingerprint: {fingerprints}."


def metric_cell(row: Record) -> str:
    """A row of `metrics` as its figure and, if it has one, its interval."""
    scale, decimals = (100, 1) if row["format"] == "percent" else (1, 3)
    figure = number(row["value"], scale, decimals)
    if row["ci_low"] is None:
        return figure
    return f"{figure} {bracketed(row['ci_low'], row['ci_high'], scale, decimals)}"


def _explanations(benchmark: Benchmark, name: str, tables: SummaryRows) -> Iterator[str]:
    """The notes that say what a table's figures mean."""
    if name == "leaderboard":
        if (fullest := max(tables[name], key=lambda row: row["n"]))["n"]:
            chance, constant = percent(fullest["chance"]), percent(fullest["constant_accuracy"])
            answer = fullest["constant_answer"]
            how = "the best constant answer" if " " in str(answer) else f"always answering {answer}"
            yield f"Uniform guessing scores {chance} %, and {how} scores {constant} %."
        if all(benchmark.protocols[row["protocol"]].counts_every_question for row in tables[name]):
            yield "Missing, failed and unreadable answers count as wrong."
        yield from dict.fromkeys(
            f"{r['title']}: {r['description']}" for r in tables["metrics"] if r["description"]
        )
    elif name == "comparisons":
        yield "p is corrected for multiple comparisons (Holm)."
    elif name == "trajectory_leaderboard":
        yield (
            "Errors are averaged over the trajectories that could be scored. The penalised ADE counts each "
            f"of the others as {ADE_CAP_M:g} m."
        )


def _warnings(benchmark: Benchmark, name: str, tables: SummaryRows) -> list[str]:
    """The notes that say what to keep in mind when comparing a table's rows."""
    notes = []
    if name in ("leaderboard", "breakdowns", "comparisons"):
        notes += benchmark.notes(tables) + twin_notes(tables["leaderboard"])
    if name != "trajectory_leaderboard":
        notes += flag_notes(tables["leaderboard"])
    if name in ("trajectory_leaderboard", "correlations"):
        notes += trajectory_flag_notes(tables["trajectory_leaderboard"])
    if any(row["partial"] for row in tables[name]):
        notes.append(PARTIAL)
    return notes


def _failure_notes(leaderboard: Sequence[Record]) -> Iterator[str]:
    for column, why in _FAILURES.items():
        if counts := [f"{row['model']} ({row[column]:,})" for row in leaderboard if row[column]]:
            yield f"Unanswered because {why}: {', '.join(counts)}."


def _unused_headings(rows: Sequence[Record]) -> set[str]:
    """The columns about twins, marks or simulated paths, if the benchmark has none."""
    needs = {pair_accuracy.title: "n_pairs", "Pairs interval": "n_pairs", "Asked": "refer"}
    needs |= {"In band": "in_band", "Right way": "right_way"}
    return {name for name, column in needs.items() if all(_is_unused(row, column) for row in rows)}


def _is_unused(row: Record, column: str) -> bool:
    return not row.get(column) if column == "n_pairs" else row.get(column) is None


def _pairs(row: Record, shown: str) -> dict[str, str]:
    return {
        pair_accuracy.title: shown,
        "Pairs interval": bracketed(row["pair_ci_low"], row["pair_ci_high"], 100, 1),
    }


def _leaderboard(headline: str | None, row: Record, tables: SummaryRows) -> dict[str, str]:
    breakdowns = tables.get("breakdowns", ())
    groups = {(g["dimension"], g["value"]): g["accuracy"] for g in breakdowns if g["model"] == row["model"]}
    columns: Mapping[str, tuple[str, str | None]] = _GROUPS
    if headline:
        columns = {text(g["value"]): (headline, g["value"]) for g in breakdowns if g["dimension"] == headline}
    cells = {
        "Rank": text(row["rank"]),
        "Model": model_name(row),
        **{title: percent(groups.get(group)) for title, group in columns.items()},
        "All": percent(row["accuracy"]),
        "Interval": bracketed(row["ci_low"], row["ci_high"], 100, 1),
        **_pairs(row, percent(row["pair_accuracy"])),
        balanced_accuracy.title: percent(row["balanced_accuracy"]),
        "n": text(row["n"]),
        "Unanswered": text(sum(row[column] for column in _FAILURES)),
        "Beats blind": yes_or_no(row["beats_blind_baselines"]),
        "Preset": text(row["preset"]),
        "Asked": text(ASKED[row["refer"]]),
    }
    own = {
        found["metric"]: metric_cell(found) for found in tables["metrics"] if found["model"] == row["model"]
    }
    for name, title in sorted({(found["metric"], found["title"]) for found in tables["metrics"]}):
        is_taken = title in cells or title in _TOO_WIDE_FOR_TERMINAL
        cells[f"{title} ({name})" if is_taken else title] = own.get(name, ABSENT)
    return cells


def _breakdown(row: Record, _: object) -> dict[str, str]:
    return {
        "By": row["dimension"],
        "Group": text(row["value"]),
        "Model": model_name(row),
        "n": text(row["n"]),
        accuracy.title: percent(row["accuracy"]),
        "Interval": bracketed(row["ci_low"], row["ci_high"], 100, 1),
        **_pairs(row, percent(row["pair_accuracy"])),
        balanced_accuracy.title: percent(row["balanced_accuracy"]),
        "Chance": percent(row["chance"]),
        "Constant": percent(row["constant_accuracy"]),
    }


def _comparison(row: Record, _: object) -> dict[str, str]:
    return {
        "Model": model_name(row),
        "Versus": f"{row['versus']} (its backbone)" if row["versus_is_backbone"] else row["versus"],
        "n": text(row["n"]),
        "Difference": points(row["difference"]),
        "Interval": bracketed(row["ci_low"], row["ci_high"], 100, 1),
        "p": p_value(row["p_holm"]),
        "Significant": yes_or_no(row["significant"]),
        **_pairs(row, points(row["pair_difference"])),
    }


def _trajectories(row: Record, _: object) -> dict[str, str]:
    return {
        "Task": row["task"].upper() + ("" if row["rung"] is None else f" R{row['rung']}"),
        "Frame": row["frame"],
        "Rank": text(row["rank"]),
        "Model": model_name(row),
        "Scored": f"{row['n_scored']}/{row['n']}",
        "ADE": number(row["ade_m"]),
        "FDE": number(row["fde_m"]),
        **{f"At {t_s} s": number(row[f"error_at_{t_s}s_m"]) for t_s in (1, 2, 3)},
        **{f"Up to {t_s} s": number(row[f"error_up_to_{t_s}s_m"]) for t_s in (1, 2, 3)},
        "Penalised ADE": number(row["penalised_ade_m"]),
        "Interval": bracketed(row["ci_low_m"], row["ci_high_m"], 1, 2),
        "In band": percent(row.get("in_band")),
        "Right way": percent(row.get("right_way")),
        "Asked": text(ASKED[row["refer"]]),
    }


def _correlation(row: Record, _: object) -> dict[str, str]:
    points = "models" if row["model"] is None else f"samples of {row['model']}"
    return {
        "Across": f"{points} (partial)" if row["partial"] else points,
        "Task": row["task"].upper(),
        "Method": row["method"].capitalize(),
        "n": text(row["n"]),
        "Coefficient": number(row["coefficient"]),
        "Interval": bracketed(row["ci_low"], row["ci_high"], 1, 2),
    }
