"""A question audit as printed tables and exported files."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from operator import itemgetter
from typing import Any

import orjson

from drivebench_pipeline.audits.questions.costs import NAMED, OVERALL, FaultCostsStage
from drivebench_pipeline.audits.questions.scope import audited_models
from drivebench_pipeline.audits.questions.tables import FAULT_COSTS
from drivebench_pipeline.domain.question_faults import QUESTION_FAULTS
from drivebench_pipeline.domain.questions import QA
from drivebench_pipeline.domain.statistics import FEWEST_SCENES
from drivebench_pipeline.domain.tables import QUESTION_KEY
from drivebench_pipeline.engine.staleness import why_stale
from drivebench_pipeline.evaluation.export import caveats, csv_cell
from drivebench_pipeline.files import csv_text
from drivebench_pipeline.project import Project
from drivebench_pipeline.reporting.display import (
    ABSENT,
    PrintedTable,
    bracketed,
    markdown,
    markdown_text,
    model_name,
    percent,
    text,
    yes_or_no,
)
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.output_folder import File

# MERGED A source's question audit as printed tables, for the terminal and for exports.
Record = dict[str, Any]
Tables = dict[str, list[Record]]
_INTERVALS = f"In points. Intervals are 95 %, paired, resample scenes, and need {FEWEST_SCENES} of them."
_FAULT_FINDINGS = {"positive": "hurts", "negative": "helps"}
_MASK_FINDINGS = {"positive": "the cause matters more", "negative": "the distractor matters more"}
_SUBSET_FINDINGS = {"positive": "validated", "negative": "worse than the rest", "negligible": "no better"}


def audit_tables(project: Project, source: str, unfinished: Collection[str] = ()) -> Tables:
    """By name. `unfinished` models have gone stale since the last run."""
    tables = {
        table.name: [row.model_dump() for row in project.lake.read(table, Partition(source))]
        for table in FaultCostsStage.writes
    }
    for name, rows in tables.items():
        for row in (row for row in rows if "partial" in row and unfinished):
            row["partial"] |= row["model"] in unfinished or name == "subset_validations"
    tables["fault_costs"].sort(key=lambda row: (row["model"], QUESTION_FAULTS.index(row["fault"])))
    return tables


def audit_sheets(source: str, tables: Tables, *, by_category: bool) -> list[PrintedTable]:
    sheets = [
        _sight(source, tables),
        _costs(source, tables["fault_costs"], OVERALL),
        *[_costs(source, tables["fault_costs"], "category")] * by_category,
        _masks(source, tables["mask_contrasts"]),
        _subset_sheet(source, tables),
    ]
    return [sheet for sheet in sheets if sheet.rows]


def _difference(row: Record, name: str, findings: dict[str, str]) -> list[str]:
    finding = findings.get(row["finding"], text(row["finding"]))
    return [percent(row[name]), bracketed(row["ci_low"], row["ci_high"], 100, 1), finding]


def _sight(source: str, tables: Tables) -> PrintedTable:
    rows = [
        [model_name(row), row["sight"], *(percent(row[n]) for n in ("accuracy", "blind_accuracy", "chance"))]
        for row in tables["audited_models"]
        if row["n"]
    ]
    asked = [row for row in tables["audited_questions"] if row["n_blind"]]
    n_blind, n_lucky = (sum(row[name] for row in asked) for name in ("answerable_blind", "blind_chance"))
    note = f"{n_blind:,} of {len(asked):,} questions are answerable blind; guessing gives {n_lucky:,.0f}."
    return PrintedTable(
        f"Who looks at the scene: {source}", ["Model", "Sight", "Clean", "Blind", "Chance"], rows, [note]
    )


def _costs(source: str, costs: list[Record], dimension: str) -> PrintedTable:
    is_overall, found = dimension == OVERALL, [row for row in costs if row["dimension"] == dimension]
    rows = [
        [
            *(model_name(row), row["fault"], *[row["value"]] * (not is_overall), f"{row['n']:,}"),
            *(percent(row[name]) for name in ("clean_accuracy", "faulted_accuracy", "answers_changed")),
            *_difference(row, "cost", _FAULT_FINDINGS),
        ]
        for row in found
        if row["n"] or is_overall
    ]
    header = ["Model", "Fault", *["Category"] * (not is_overall), "Questions", "Clean", "Faulted", "Changed"]
    title = f"What each fault costs{'' if is_overall else ', by category'}: {source}"
    notes = [_INTERVALS, *(_left_out(found) if is_overall else ["They are not corrected for their number."])]
    return PrintedTable(title, [*header, "Cost", "Interval", "Finding"], rows, notes)


def _left_out(costs: list[Record]) -> Iterator[str]:
    alike = defaultdict(list)
    for row in (row for row in costs if row["n_not_delivered"]):
        alike[row["fault"], row["why_not_delivered"]].append(f"{row['n_not_delivered']:,} for {row['model']}")
    for (fault, reason), counts in alike.items():
        yield f"Not delivered, {fault}: {', '.join(counts)}. Commonest reason: {reason}"
    if n_unscored := sum(row["n_unscored"] for row in costs):
        yield f"{n_unscored:,} comparisons are left out, since a request failed, waits or was not sent."


def _masks(source: str, contrasts: list[Record]) -> PrintedTable:
    rows = [
        [
            *(model_name(row), f"that name {row['value']}" if row["value"] else "all", f"{row['n']:,}"),
            *(percent(row["cause_cost"]), percent(row["distractor_cost"])),
            *_difference(row, "difference", _MASK_FINDINGS),
        ]
        for row in sorted(contrasts, key=lambda row: (row["model"], row["value"] or ""))
        if row["dimension"] in (OVERALL, NAMED)
    ]
    header = ["Model", "Questions", "n", "Cause", "Distractor", "Difference", "Interval", "Finding"]
    note = "The cost of each mask. Questions that name neither agent compare like with like."
    return PrintedTable(f"Masking a cause or a distractor: {source}", header, rows, [note])


def _subset_sheet(source: str, tables: Tables) -> PrintedTable:
    rows = [
        [
            *(model_name(row), ", ".join(row["chosen_by"]) or ABSENT, yes_or_no(row["is_exported"])),
            *(f"{row['n_subset']:,}", percent(row["subset_cost"]), percent(row["rest_cost"])),
            *_difference(row, "difference", _SUBSET_FINDINGS),
        ]
        for row in tables["subset_validations"]
    ]
    header = ["Held out", "Chosen by", "Exported", "Questions", "Cost there", "Elsewhere", "Difference"]
    note = (
        "Each model's mean cost of losing evidence, on the questions that the others chose and on the rest."
    )
    return PrintedTable(
        f"The subset that discriminates: {source}", [*header, "Interval", "Finding"], rows, [note]
    )


def subset_verdict(tables: Tables) -> str:
    questions = tables["audited_questions"]
    size = f"The subset holds {sum(row['in_subset'] for row in questions):,} of {len(questions):,} questions."
    exported = next((row for row in tables["subset_validations"] if row["is_exported"]), None)
    if not any(row["in_subset"] for row in questions):
        return "The subset is empty: no model that chooses loses a right answer with the evidence for it."
    if exported is None:
        return f"{size} It is not validated: that takes a second model."
    outcome = "is validated" if exported["finding"] == "positive" else "is not validated"
    return f"{size} It {outcome} on {exported['model']}, which did not choose it."


# MERGED A question audit as files: the subset that discriminates, the findings and their tables.
_key = itemgetter(*QUESTION_KEY)


def with_an_audit(project: Project, sources: Sequence[str]) -> list[str]:
    return [
        s for s in sources if audited_models(project, s) and project.lake.files(FAULT_COSTS, Partition(s))
    ]


def audit_files(
    project: Project, stage: FaultCostsStage, sources: Sequence[str], warn: Callable[[str], None]
) -> Iterator[File]:
    for source in sources:
        unfinished = stage.unfinished(project, source)
        tables = audit_tables(project, source, unfinished)
        remarks = [subset_verdict(tables), *caveats(project, source)]
        if unfinished or why_stale(project, stage, Partition(source)):
            warn(f"the question audit of {source} is labelled partial. `drivebench run` finishes it.")
            remarks.insert(0, "Partial: this audit is unfinished or out of date.")
        sheets = map(markdown, audit_sheets(source, tables, by_category=True))
        yield (source, "README.md"), "\n".join([markdown_text(" ".join(remarks)) + "\n", *sheets])
        yield (source, "subset.jsonl"), _subset_file(project, source, tables)
        for name, rows in tables.items():
            if rows:
                lines = ([source, *map(csv_cell, row.values())] for row in rows)
                yield (source, f"{name}.csv"), csv_text(["source", *rows[0]], lines)


def _subset_file(project: Project, source: str, tables: Tables) -> bytes:
    """Each question as in `qa`."""
    chosen = {_key(row) for row in tables["audited_questions"] if row["in_subset"]}
    questions = sorted(project.lake.read(QA, Partition(source)), key=lambda row: row.question_key)
    return b"".join(
        orjson.dumps({"source": source} | question.model_dump(), option=orjson.OPT_APPEND_NEWLINE)
        for question in questions
        if question.question_key in chosen
    )
