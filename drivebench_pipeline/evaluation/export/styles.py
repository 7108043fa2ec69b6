"""Driving styles, alignment and ratings as files, in one folder."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from drivebench_pipeline.closed_loop.styles.results import Results
from drivebench_pipeline.closed_loop.styles.sheets import style_sheets
from drivebench_pipeline.files import csv_text
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.exports.folder import File
from drivebench_pipeline.storage.exports.formats import Sheet
from drivebench_pipeline.storage.table import Table
from drivebench_pipeline.storage.tables import styles

_FOLDER = "driving_styles"
_TABLES: tuple[Table[Any], ...] = (
    styles.STYLE_SUMMARIES,
    styles.DRIVERS,
    styles.DRIVER_CLUSTERINGS,
    styles.ALIGNMENT_SCORES,
    styles.RATING_SUMMARIES,
)


def style_csv_files(project: Project, sources: Sequence[str]) -> Iterator[File]:
    """Of these sources, or of all."""
    results = Results(project, sources)
    if any(style_sheets(results)):
        for table in _TABLES:
            if lines := [[source, *row.model_dump().values()] for source, row in results.rows(table)]:
                yield (_FOLDER, f"{table.name}.csv"), csv_text([c.name for c in table.columns], lines)


def style_printed_files(
    project: Project, sources: Sequence[str], render: Callable[[Sheet], str], suffix: str
) -> Iterator[File]:
    results = Results(project, sources)
    remarks = results.remarks()
    for name, sheet in style_sheets(results, with_scores=True):
        yield (_FOLDER, f"{name}.{suffix}"), render(replace(sheet, notes=[*sheet.notes, *remarks]))
