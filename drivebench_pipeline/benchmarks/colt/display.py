"""CoLT-Drive's summaries laid out for reading, each model with its differences from the published set-up."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from drivebench_pipeline.reporting.display import PrintedTable, Record, bracketed, model_name, percent

_MEANINGS = (
    "Hold is the accuracy on harmless objects and update on the rest. Joint needs both right in one scene, "
    "where no pair suits both, so a constant answer scores 0."
)


def decision_tables(
    source: str, tables: Mapping[str, Sequence[Record]]
) -> Iterator[tuple[str, PrintedTable]]:
    """A printed table for each of these tables that has rows, under the same name."""
    if rows := sorted(tables["decision_leaderboard"], key=lambda row: (row["partial"], -row["accuracy"])):
        lines = [
            [
                model_name(row),
                *(percent(row[name]) for name in ("accuracy", "hold_rate", "update_rate", "joint_score")),
                bracketed(row["joint_ci_low"], row["joint_ci_high"], 100, 1),
            ]
            for row in rows
        ]
        header = ["Model", "Accuracy", "Hold", "Update", "Joint", "Its interval"]
        yield (
            "decision_leaderboard",
            PrintedTable(f"Decisions (%) on {source}", header, lines, [_MEANINGS, *setup_notes(rows)]),
        )
    if rows := list(tables["split_consistency"]):
        lines = [
            [
                *(model_name(row), row["other_source"], str(row["n"]), percent(row["same_decision"])),
                *(bracketed(row["ci_low"], row["ci_high"], 100, 1), percent(row["both_correct"])),
            ]
            for row in rows
        ]
        header = ["Model", "With", "n", "Same decision", "Its interval", "Both right"]
        yield (
            "split_consistency",
            PrintedTable(f"Consistency (%) of {source} with the other split", header, lines, []),
        )


def setup_notes(rows: Sequence[Record]) -> list[str]:
    """How each model's set-up differs from the published one."""
    alike = defaultdict(list)
    for row in rows:
        alike["; ".join(row["differences"])].append(row["model"])
    return [
        f"Unlike the published set-up, for {', '.join(models)}: {how}."
        for how, models in alike.items()
        if how
    ]
