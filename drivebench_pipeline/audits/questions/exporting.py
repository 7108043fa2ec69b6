"""A question audit as files: the subset that discriminates, the findings and their tables."""

from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter

import orjson

from drivebench_pipeline.audits.questions.scope import audited_models
from drivebench_pipeline.audits.questions.sheets import Tables, audit_sheets, audit_tables, subset_verdict
from drivebench_pipeline.audits.questions.summary import FaultCostsStage
from drivebench_pipeline.engine.staleness import why_stale
from drivebench_pipeline.evaluation.export.tables import caveats, csv_cell
from drivebench_pipeline.files import csv_text
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.exports.folder import File
from drivebench_pipeline.storage.exports.formats import markdown, markdown_text
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import QUESTION_KEY
from drivebench_pipeline.storage.tables.benchmark import QA
from drivebench_pipeline.storage.tables.question_audits import FAULT_COSTS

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
        yield (source, "subset.jsonl"), _subset(project, source, tables)
        for name, rows in tables.items():
            if rows:
                lines = ([source, *map(csv_cell, row.values())] for row in rows)
                yield (source, f"{name}.csv"), csv_text(["source", *rows[0]], lines)


def _subset(project: Project, source: str, tables: Tables) -> bytes:
    """Each question as in `qa`."""
    chosen = {_key(row) for row in tables["audited_questions"] if row["in_subset"]}
    questions = sorted(project.lake.read(QA, Partition(source)), key=lambda row: row.question_key)
    return b"".join(
        orjson.dumps({"source": source} | question.model_dump(), option=orjson.OPT_APPEND_NEWLINE)
        for question in questions
        if question.question_key in chosen
    )
