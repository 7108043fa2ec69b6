"""Route scores and driving styles as exported files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from drivebench_pipeline.closed_loop.routes.display import RouteRanking, route_rankings, route_tables
from drivebench_pipeline.closed_loop.routes.tables import (
    ROUTE_ABILITIES,
    ROUTE_BREAKDOWNS,
    ROUTE_COMPARISONS,
    ROUTE_LEADERBOARD,
    ROUTE_LOSSES,
)
from drivebench_pipeline.closed_loop.styles import tables
from drivebench_pipeline.closed_loop.styles.display import StyleResults, style_tables
from drivebench_pipeline.domain.tables import Row, Table
from drivebench_pipeline.files import csv_text
from drivebench_pipeline.project import Project
from drivebench_pipeline.reporting.display import PrintedTable, latex, markdown
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.output_folder import File

# MERGED The closed-loop summaries as files, a folder for each suite and protocol.
_AS_STORED: tuple[Table[Any], ...] = (ROUTE_ABILITIES, ROUTE_BREAKDOWNS, ROUTE_LOSSES)


def route_csv_files(project: Project, fields: Sequence[RouteRanking]) -> Iterator[File]:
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
    project: Project, fields: Sequence[RouteRanking], render: Callable[[PrintedTable], str], suffix: str
) -> Iterator[File]:
    for field in fields:
        for name, sheet in route_tables(project, field):
            yield (field.name, f"{name}.{suffix}"), render(sheet)


# MERGED Driving styles, alignment and ratings as files, in one folder.
_FOLDER = "driving_styles"
_TABLES: tuple[Table[Any], ...] = (
    tables.STYLE_SUMMARIES,
    tables.DRIVERS,
    tables.DRIVER_CLUSTERINGS,
    tables.ALIGNMENT_SCORES,
    tables.RATING_SUMMARIES,
)


def style_csv_files(project: Project, sources: Sequence[str]) -> Iterator[File]:
    """Of these sources, or of all."""
    results = StyleResults(project, sources)
    if any(style_tables(results)):
        for table in _TABLES:
            if lines := [[source, *row.model_dump().values()] for source, row in results.rows(table)]:
                yield (_FOLDER, f"{table.name}.csv"), csv_text([c.name for c in table.columns], lines)


def style_printed_files(
    project: Project, sources: Sequence[str], render: Callable[[PrintedTable], str], suffix: str
) -> Iterator[File]:
    results = StyleResults(project, sources)
    remarks = results.remarks()
    for name, sheet in style_tables(results, with_scores=True):
        yield (_FOLDER, f"{name}.{suffix}"), render(replace(sheet, notes=[*sheet.notes, *remarks]))


# MERGED Everything closed-loop that an export holds: route scores and driving styles.
def closed_loop_files(
    project: Project, sources: Sequence[str], warn: Callable[[str], None]
) -> dict[str, list[File]]:
    """By format, without the formats that would be empty. No source means all."""
    routes = route_rankings(project, sources)
    for source in sorted(source for field in routes for source in field.partial):
        warn(f"the results of {source} are labelled partial. `drivebench run` finishes them or says why not.")
    files = {"csv": [*route_csv_files(project, routes), *style_csv_files(project, sources)]}
    for name, render, suffix in (("markdown", markdown, "md"), ("latex", latex, "tex")):
        files[name] = [
            *route_printed_files(project, routes, render, suffix),
            *style_printed_files(project, sources, render, suffix),
        ]
    return {name: found for name, found in files.items() if found}
