"""The summaries laid out for reading. Each says what it was scored by, and what is partial."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from drivebench_pipeline.domain.scores import ADE_CAP_M
from drivebench_pipeline.storage.exports.formats import Sheet

Record = Mapping[str, Any]
_ABSENT = "–"
_TYPE_TITLES = {"ladder": "Active", "dormant": "Dormant", "distractor": "Distractor"}
_INTERVALS = "Intervals are 95 % and resample scenes; there are none below ten scenes."


def sheets(
    source: str, tables: Mapping[str, Sequence[Record]], caveats: Sequence[str]
) -> Iterator[tuple[str, Sheet]]:
    """A sheet for each of these tables that has rows, under the table's name."""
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
            strict = all(row["protocol"] == "strict" for row in rows)
            notes = [_provenance(rows), note if strict or name != "leaderboard" else "", _INTERVALS, *caveats]
            if name == "leaderboard":
                notes.insert(1, _guessing(max(rows, key=lambda row: row["n"])))
            if any(row.get("partial") for row in rows):
                notes.append("Partial results are unfinished, and unranked.")
            header = list(cells[0])
            lines = [[row[heading] for heading in header] for row in cells]
            yield name, Sheet(f"{title} on {source}", header, lines, [note for note in notes if note])


def _leaderboard(row: Record, tables: Mapping[str, Sequence[Record]]) -> dict[str, str]:
    groups = {
        (group["dimension"], group["value"]): group["accuracy"]
        for group in tables["breakdowns"]
        if group["model"] == row["model"]
    }
    return {
        "Rank": _text(row["rank"]),
        "Model": _model(row),
        **{f"R{rung}": _percent(groups.get(("rung", str(rung)))) for rung in range(4)},
        **{title: _percent(groups.get(("qa_type", name))) for name, title in _TYPE_TITLES.items()},
        "All": _percent(row["accuracy"]),
        "Interval": _span(row["ci_low"], row["ci_high"], 100, 1),
        "Balanced": _percent(row["balanced_accuracy"]),
        "n": _text(row["n"]),
        "Unanswered": _text(row["n_missing"] + row["n_error"] + row["n_unparsed"] + row["n_pending"]),
        "Beats blind": _yes_or_no(row["beats_blind_baselines"]),
        "Preset": _text(row["preset"]),
    }


def _breakdown(row: Record, _: object) -> dict[str, str]:
    return {
        "By": row["dimension"],
        "Group": _text(row["value"]),
        "Model": _model(row),
        "n": _text(row["n"]),
        "Accuracy": _percent(row["accuracy"]),
        "Interval": _span(row["ci_low"], row["ci_high"], 100, 1),
        "Balanced": _percent(row["balanced_accuracy"]),
        "Chance": _percent(row["chance"]),
        "Constant": _percent(row["constant_accuracy"]),
    }


def _comparison(row: Record, _: object) -> dict[str, str]:
    return {
        "Model": _model(row),
        "Versus": row["versus"] + " (its backbone)" * row["versus_is_backbone"],
        "n": _text(row["n"]),
        "Difference": f"{100 * row['difference']:+.1f}",
        "Interval": _span(row["ci_low"], row["ci_high"], 100, 1),
        "p": _ABSENT if row["p_holm"] is None else f"{row['p_holm']:.2g}",
        "Significant": _yes_or_no(row["significant"]),
    }


def _trajectories(row: Record, _: object) -> dict[str, str]:
    return {
        "Task": row["task"].upper() + ("" if row["rung"] is None else f" R{row['rung']}"),
        "Frame": row["frame"],
        "Rank": _text(row["rank"]),
        "Model": _model(row),
        "Scored": f"{row['n_scored']}/{row['n']}",
        "ADE": _decimal(row["ade_m"]),
        "FDE": _decimal(row["fde_m"]),
        **{f"At {t_s} s": _decimal(row[f"error_at_{t_s}s_m"]) for t_s in (1, 2, 3)},
        **{f"Up to {t_s} s": _decimal(row[f"error_up_to_{t_s}s_m"]) for t_s in (1, 2, 3)},
        "Penalised ADE": _decimal(row["penalised_ade_m"]),
        "Interval": _span(row["ci_low_m"], row["ci_high_m"], 1, 2),
    }


def _correlation(row: Record, _: object) -> dict[str, str]:
    return {
        "Across": "models" if row["model"] is None else f"samples of {row['model']}",
        "Task": row["task"].upper(),
        "Method": row["method"].capitalize(),
        "n": _text(row["n"]),
        "Coefficient": _decimal(row["coefficient"]),
        "Interval": _span(row["ci_low"], row["ci_high"], 1, 2),
    }


def _provenance(rows: Sequence[Record]) -> str:
    protocols, fingerprints = (
        ", ".join(sorted({row[name] for row in rows})) for name in ("protocol", "benchmark_fingerprint")
    )
    return f"Protocol: {protocols}. Benchmark fingerprint: {fingerprints}."


def _guessing(row: Record) -> str:
    if not row["n"]:
        return ""
    constant = f"always answering {row['constant_answer']} scores {_percent(row['constant_accuracy'])} %"
    return f"Uniform guessing scores {_percent(row['chance'])} %, and {constant}."


def _model(row: Record) -> str:
    return str(row["model"]) + " (baseline)" * bool(row.get("baseline")) + " (partial)" * bool(row["partial"])


def _text(value: object) -> str:
    return _ABSENT if value is None else str(value)


def _yes_or_no(value: bool | None) -> str:
    return _ABSENT if value is None else "yes" if value else "no"


def _percent(share: float | None) -> str:
    return _ABSENT if share is None else f"{100 * share:.1f}"


def _decimal(value: float | None) -> str:
    return _ABSENT if value is None else f"{value:.2f}"


def _span(low: float | None, high: float | None, scale: float, decimals: int) -> str:
    if low is None or high is None:
        return _ABSENT
    return f"({scale * low:.{decimals}f}, {scale * high:.{decimals}f})"
