"""A question audit as printed tables and exported files."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from operator import itemgetter

import orjson

from drivebench_pipeline.audits.questions.costs import NAMED, OVERALL, FaultCostsStage
from drivebench_pipeline.audits.questions.scope import audited_models, audited_sources
from drivebench_pipeline.audits.questions.tables import FAULT_COSTS
from drivebench_pipeline.domain.questions import QA
from drivebench_pipeline.domain.statistics import FEWEST_SCENES
from drivebench_pipeline.domain.tables import QUESTION_KEY, Json
from drivebench_pipeline.domain.tasks import QUESTION_FAULTS
from drivebench_pipeline.engine.staleness import why_stale
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation.export import caveats
from drivebench_pipeline.project import Project
from drivebench_pipeline.reporting.display import (
    ABSENT,
    Printed,
    PrintedTable,
    bracketed,
    markdown,
    markdown_text,
    model_name,
    percent,
    text,
    titled,
    yes_or_no,
)
from drivebench_pipeline.reporting.export import ExportRequest, FilesByFormat, TableFolder, csv_files
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.output_folder import File

FORMAT = "question_audit"
_Tables = dict[str, list[Json]]
_key = itemgetter(*QUESTION_KEY)
_INTERVALS = (
    "Costs are in points of accuracy. The 95 % intervals are paired, resample whole scenes, and need "
    f"{FEWEST_SCENES} scenes."
)
_FAULT_FINDINGS = {"positive": "hurts", "negative": "helps"}
_MASK_FINDINGS = {"positive": "the cause matters more", "negative": "the distractor matters more"}
_SUBSET_FINDINGS = {"positive": "validated", "negative": "worse than the rest", "negligible": "no better"}


def printed_results(project: Project, stage: FaultCostsStage) -> Iterator[Printed]:
    """Each audited source's tables, and the verdict on its subset."""
    for source in audited_sources(project):
        tables = _stored_tables(project, source, stage.unfinished(stage.inputs(project, Partition(source))))
        yield from _printed_tables(source, titled(tables, project.config.titles), by_category=False)
        if tables["audited_questions"]:
            yield _subset_verdict(tables)


def exported_results(project: Project, request: ExportRequest, stage: FaultCostsStage) -> FilesByFormat:
    """Each audit's subset, findings and tables. With `--model`, they have to be asked for by format."""
    known = catalog(project)
    audited = [
        source
        for source in known.names
        if known.is_among(source, request.sources or None)
        and audited_models(project, source)
        and project.lake.files(FAULT_COSTS, Partition(source))
    ]
    if FORMAT in request.formats and not audited:
        raise InputError(project.root, "has no question audit to export", "Run `drivebench audit questions`.")
    if not audited or (request.models and FORMAT not in request.formats):
        return {}
    return {FORMAT: (file for source in audited for file in _files(project, stage, source, request.warn))}


def _files(
    project: Project, stage: FaultCostsStage, source: str, warn: Callable[[str], None]
) -> Iterator[File]:
    unfinished = stage.unfinished(stage.inputs(project, Partition(source)))
    tables = _stored_tables(project, source, unfinished)
    remarks = [_subset_verdict(tables), *caveats(project, source)]
    if unfinished or why_stale(project, stage, Partition(source)):
        warn(f"the question audit of {source} is labelled partial. `drivebench run` finishes it.")
        remarks.insert(0, "Partial: this audit is unfinished or out of date.")
    sections = map(markdown, _printed_tables(source, titled(tables, project.config.titles), by_category=True))
    yield (source, "README.md"), "\n".join([markdown_text(" ".join(remarks)) + "\n", *sections])
    yield (source, "subset.jsonl"), _subset_file(project, source, tables)
    yield from csv_files(TableFolder(source, {}, tables))


def _stored_tables(project: Project, source: str, unfinished: Collection[str]) -> _Tables:
    """The audit's rows, by table. `unfinished` models have gone stale since the last run."""
    tables = {
        table.name: [
            {"source": source} | row.model_dump() for row in project.lake.read(table, Partition(source))
        ]
        for table in FaultCostsStage.writes
    }
    for name, rows in tables.items():
        for row in (row for row in rows if "partial" in row and unfinished):
            row["partial"] |= row["model"] in unfinished or name == "subset_validations"
    tables["fault_costs"].sort(key=lambda row: (row["model"], QUESTION_FAULTS.index(row["fault"])))
    return tables


def _printed_tables(source: str, tables: _Tables, *, by_category: bool) -> list[PrintedTable]:
    printed = [
        _sight(source, tables),
        _costs(source, tables["fault_costs"], OVERALL),
        _costs(source, tables["fault_costs"] if by_category else [], "category"),
        _masks(source, tables["mask_contrasts"]),
        _subset(source, tables),
    ]
    return [table for table in printed if table.rows]


def _difference(row: Json, name: str, findings: dict[str, str]) -> list[str]:
    finding = findings.get(row["finding"], text(row["finding"]))
    return [percent(row[name]), bracketed(row["ci_low"], row["ci_high"], 100, 1), finding]


def _sight(source: str, tables: _Tables) -> PrintedTable:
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


def _costs(source: str, costs: list[Json], dimension: str) -> PrintedTable:
    is_overall, found = dimension == OVERALL, [row for row in costs if row["dimension"] == dimension]
    rows = [
        [
            *(model_name(row), row["fault"], row["value"], f"{row['n']:,}"),
            *(percent(row[name]) for name in ("clean_accuracy", "faulted_accuracy", "answers_changed")),
            *_difference(row, "cost", _FAULT_FINDINGS),
        ]
        for row in found
        if row["n"] or is_overall
    ]
    header = ["Model", "Fault", "Category", "Questions", "Clean", "Faulted", "Changed"]
    title = f"What each fault costs{'' if is_overall else ', by category'}: {source}"
    notes = [
        _INTERVALS,
        *(_left_out(found) if is_overall else ["They are not corrected for multiple comparisons."]),
    ]
    table = PrintedTable(title, [*header, "Cost", "Interval", "Finding"], rows, notes)
    return table.without(["Category"]) if is_overall else table


def _left_out(costs: list[Json]) -> Iterator[str]:
    alike = defaultdict(list)
    for row in (row for row in costs if row["n_not_delivered"]):
        alike[row["fault"], row["why_not_delivered"]].append(f"{row['n_not_delivered']:,} for {row['model']}")
    for (fault, reason), counts in alike.items():
        yield (
            f"The fault {fault} changed nothing in some requests: {', '.join(counts)}. Commonest reason: "
            f"{reason}"
        )
    if n_unscored := sum(row["n_unscored"] for row in costs):
        yield f"{n_unscored:,} comparisons are left out, as a request failed, is pending or was not sent."


def _masks(source: str, contrasts: list[Json]) -> PrintedTable:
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
    note = (
        "The accuracy lost when each is masked. The fairest comparison is on questions that name neither of "
        "the two."
    )
    return PrintedTable(f"Masking a cause or a distractor: {source}", header, rows, [note])


def _subset(source: str, tables: _Tables) -> PrintedTable:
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
        "The accuracy that each model loses on average when evidence is removed, on the questions that the "
        "other models chose and on the rest."
    )
    return PrintedTable(
        f"The subset that discriminates: {source}", [*header, "Interval", "Finding"], rows, [note]
    )


def _subset_verdict(tables: _Tables) -> str:
    questions = tables["audited_questions"]
    size = f"The subset holds {sum(row['in_subset'] for row in questions):,} of {len(questions):,} questions."
    exported = next((row for row in tables["subset_validations"] if row["is_exported"]), None)
    if not any(row["in_subset"] for row in questions):
        return (
            "The subset is empty: none of the models that choose it lost a right answer when evidence was "
            "removed."
        )
    if exported is None:
        return f"{size} It is not validated: that needs a second model."
    outcome = "is validated" if exported["finding"] == "positive" else "is not validated"
    return f"{size} It {outcome} on {exported['model']}, which did not choose it."


def _subset_file(project: Project, source: str, tables: _Tables) -> bytes:
    """The subset as JSON Lines, with each question as it is in `qa`."""
    chosen = {_key(row) for row in tables["audited_questions"] if row["in_subset"]}
    questions = sorted(project.lake.read(QA, Partition(source)), key=lambda row: row.question_key)
    return b"".join(
        orjson.dumps({"source": source} | question.model_dump(), option=orjson.OPT_APPEND_NEWLINE)
        for question in questions
        if question.question_key in chosen
    )
