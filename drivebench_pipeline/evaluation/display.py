"""The summaries laid out for reading. Each says what it was scored by, and what is partial."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from drivebench_pipeline.benchmarks.colt.display import decision_tables, setup_notes
from drivebench_pipeline.evaluation.summaries.notes import (
    ASKED,
    flag_notes,
    trajectory_flag_notes,
    twin_notes,
)
from drivebench_pipeline.evaluation.tables import ADE_CAP_M
from drivebench_pipeline.reporting.display import (
    ABSENT,
    PrintedTable,
    Record,
    bracketed,
    model_name,
    number,
    p_value,
    percent,
    text,
    yes_or_no,
)

_TYPE_TITLES = {"ladder": "Active", "dormant": "Dormant", "distractor": "Distractor"}
_INTERVALS = "Intervals are 95 % and resample scenes; there are none below ten scenes."


def sheets(
    source: str, tables: Mapping[str, Sequence[Record]], caveats: Sequence[str]
) -> Iterator[tuple[str, PrintedTable]]:
    """A sheet for each of these tables that has rows, under the table's name."""
    decisions = tables["decision_leaderboard"]
    for name, sheet in decision_tables(source, tables):
        notes = [_provenance(tables[name]), *sheet.notes, _INTERVALS, *caveats]
        yield name, replace(sheet, notes=notes + flag_notes(tables["leaderboard"]))
    for name, title, layout, note in (
        ("leaderboard", "Accuracy (%)", _leaderboard, "Missing, failed and unread answers count as wrong."),
        ("breakdowns", "Accuracy by group (%)", _breakdown, ""),
        ("comparisons", "Paired differences in accuracy (points)", _comparison, "p is Holm-corrected."),
        (
            "trajectory_leaderboard",
            "Trajectory error (m)",
            _trajectories,
            f"Errors are means over those scored. The penalised ADE counts a failure as {ADE_CAP_M:g} m.",
        ),
        ("correlations", "QA accuracy against trajectory error", _correlation, ""),
    ):
        if rows := tables[name]:
            cells = [layout(row, tables) for row in rows]
            strict = bool(decisions) or all(row["protocol"] == "strict" for row in rows)
            notes = [_provenance(rows), note if strict or name != "leaderboard" else "", _INTERVALS, *caveats]
            if name == "leaderboard":
                notes.insert(1, _guessing(max(rows, key=lambda row: row["n"])))
                notes += setup_notes(decisions)
            if name in ("leaderboard", "breakdowns", "comparisons"):
                notes += twin_notes(tables["leaderboard"])
            if name != "trajectory_leaderboard":
                notes += flag_notes(tables["leaderboard"])
            if name in ("trajectory_leaderboard", "correlations"):
                notes += trajectory_flag_notes(tables["trajectory_leaderboard"])
            if any(row.get("partial") for row in rows):
                notes.append("Partial results are unfinished, and unranked.")
            header = [h for h in cells[0] if h not in _unused_headings(rows)]
            lines = [[row[heading] for heading in header] for row in cells]
            yield name, PrintedTable(f"{title} on {source}", header, lines, [note for note in notes if note])


def _unused_headings(rows: Sequence[Record]) -> set[str]:
    """Not every benchmark has twins, or marks."""
    needs = {"Pairs": "n_pairs", "Their interval": "n_pairs", "Asked": "refer"}
    return {heading for heading, column in needs.items() if not any(row.get(column) for row in rows)}


def _pairs(row: Record, shown: str) -> dict[str, str]:
    return {"Pairs": shown, "Their interval": bracketed(row["pair_ci_low"], row["pair_ci_high"], 100, 1)}


def _leaderboard(row: Record, tables: Mapping[str, Sequence[Record]]) -> dict[str, str]:
    groups = {
        (group["dimension"], group["value"]): group["accuracy"]
        for group in tables["breakdowns"]
        if group["model"] == row["model"]
    }
    columns: dict[str, tuple[str, str | None]] = {f"R{rung}": ("rung", str(rung)) for rung in range(4)}
    columns |= {title: ("qa_type", name) for name, title in _TYPE_TITLES.items()}
    if tables["decision_leaderboard"]:
        categories = [group["value"] for group in tables["breakdowns"] if group["dimension"] == "category"]
        columns = {text(value): ("category", value) for value in categories}
    return {
        "Rank": text(row["rank"]),
        "Model": model_name(row),
        **{title: percent(groups.get(group)) for title, group in columns.items()},
        "All": percent(row["accuracy"]),
        "Interval": bracketed(row["ci_low"], row["ci_high"], 100, 1),
        **_pairs(row, percent(row["pair_accuracy"])),
        "Balanced": percent(row["balanced_accuracy"]),
        "n": text(row["n"]),
        "Unanswered": text(row["n_missing"] + row["n_error"] + row["n_unparsed"] + row["n_pending"]),
        "Beats blind": yes_or_no(row["beats_blind_baselines"]),
        "Preset": text(row["preset"]),
        "Asked": text(ASKED[row["refer"]]),
    }


def _breakdown(row: Record, _: object) -> dict[str, str]:
    return {
        "By": row["dimension"],
        "Group": text(row["value"]),
        "Model": model_name(row),
        "n": text(row["n"]),
        "Accuracy": percent(row["accuracy"]),
        "Interval": bracketed(row["ci_low"], row["ci_high"], 100, 1),
        **_pairs(row, percent(row["pair_accuracy"])),
        "Balanced": percent(row["balanced_accuracy"]),
        "Chance": percent(row["chance"]),
        "Constant": percent(row["constant_accuracy"]),
    }


def _comparison(row: Record, _: object) -> dict[str, str]:
    return {
        "Model": model_name(row),
        "Versus": row["versus"] + " (its backbone)" * row["versus_is_backbone"],
        "n": text(row["n"]),
        "Difference": _points(row["difference"]),
        "Interval": bracketed(row["ci_low"], row["ci_high"], 100, 1),
        "p": p_value(row["p_holm"]),
        "Significant": yes_or_no(row["significant"]),
        **_pairs(row, _points(row["pair_difference"])),
    }


def _points(difference: float | None) -> str:
    return ABSENT if difference is None else f"{100 * difference:+.1f}"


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
        "Asked": text(ASKED[row["refer"]]),
    }


def _correlation(row: Record, _: object) -> dict[str, str]:
    points = "models" if row["model"] is None else f"samples of {row['model']}"
    return {
        "Across": points + " (partial)" * row["partial"],
        "Task": row["task"].upper(),
        "Method": row["method"].capitalize(),
        "n": text(row["n"]),
        "Coefficient": number(row["coefficient"]),
        "Interval": bracketed(row["ci_low"], row["ci_high"], 1, 2),
    }


def _provenance(rows: Sequence[Record]) -> str:
    protocols, fingerprints = (
        ", ".join(sorted({row[name] for row in rows})) for name in ("protocol", "benchmark_fingerprint")
    )
    return f"Protocol: {protocols}. Benchmark fingerprint: {fingerprints}."


def _guessing(row: Record) -> str:
    if not row["n"]:
        return ""
    constant = f"always answering {row['constant_answer']} scores {percent(row['constant_accuracy'])} %"
    return f"Uniform guessing scores {percent(row['chance'])} %, and {constant}."
