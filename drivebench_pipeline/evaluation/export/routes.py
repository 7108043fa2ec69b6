"""The closed-loop summaries as files, a folder for each suite and protocol."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from drivebench_pipeline.closed_loop.routes.fields import Field
from drivebench_pipeline.closed_loop.routes.sheets import sheets
from drivebench_pipeline.domain.rows import Row
from drivebench_pipeline.files import csv_text
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.exports.folder import File
from drivebench_pipeline.storage.exports.formats import Sheet
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import Table
from drivebench_pipeline.storage.tables.routes import (
    ROUTE_ABILITIES,
    ROUTE_BREAKDOWNS,
    ROUTE_COMPARISONS,
    ROUTE_LEADERBOARD,
    ROUTE_LOSSES,
)

_AS_STORED: tuple[Table[Any], ...] = (ROUTE_ABILITIES, ROUTE_BREAKDOWNS, ROUTE_LOSSES)


def route_csv_files(project: Project, fields: Sequence[Field]) -> Iterator[File]:
    for field in fields:
        tables: dict[Table[Any], dict[str, Sequence[Row]]] = {
            table: {source: project.lake.read(table, Partition(source)) for source in field.rows}
            for table in _AS_STORED
        }
        tables[ROUTE_LEADERBOARD] = {source: [row] for source, row in field.rows.items()}
        tables[ROUTE_COMPARISONS] = {source: field.comparisons(project, source) for source in field.rows}
        for table, by_source in tables.items():
            if lines := [[source, *_cells(row)] for source, rows in by_source.items() for row in rows]:
                yield (field.name, f"{table.name}.csv"), csv_text([c.name for c in table.columns], lines)


def _cells(row: Row) -> list[object]:
    return [" ".join(value) if isinstance(value, list) else value for value in row.model_dump().values()]


def route_printed_files(
    project: Project, fields: Sequence[Field], render: Callable[[Sheet], str], suffix: str
) -> Iterator[File]:
    for field in fields:
        for name, sheet in sheets(project, field):
            yield (field.name, f"{name}.{suffix}"), render(sheet)
