"""The closed-loop summaries as files, a folder for each suite and protocol."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from drivebench_pipeline.closed_loop.routes.fields import Field
from drivebench_pipeline.closed_loop.routes.sheets import sheets
from drivebench_pipeline.closed_loop.routes.summary_stages import RouteComparisonsStage, RouteLeaderboardStage
from drivebench_pipeline.files import csv_text
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.exports.folder import File
from drivebench_pipeline.storage.exports.formats import Sheet
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import Table

_TABLES: tuple[Table[Any], ...] = (*RouteLeaderboardStage.writes, *RouteComparisonsStage.writes)


def route_csv_files(project: Project, fields: Sequence[Field]) -> Iterator[File]:
    for field in fields:
        for table in _TABLES:
            lines = []
            for source in field.rows:
                for row in project.lake.read(table, Partition(source)):
                    values = row.model_dump()
                    if "partial" in values:
                        values["partial"] |= bool({source, values.get("versus")} & field.partial)
                    lines.append(
                        [source, *(" ".join(v) if isinstance(v, list) else v for v in values.values())]
                    )
            if lines:
                yield (field.name, f"{table.name}.csv"), csv_text([c.name for c in table.columns], lines)


def route_printed_files(
    project: Project, fields: Sequence[Field], render: Callable[[Sheet], str], suffix: str
) -> Iterator[File]:
    for field in fields:
        for name, sheet in sheets(project, field):
            yield (field.name, f"{name}.{suffix}"), render(sheet)
