"""What the page on driving styles loads. Drivers' profiles stay out of it, but for the stated style."""

from typing import Any

from drivebench_pipeline.closed_loop.styles.results import Results
from drivebench_pipeline.closed_loop.styles.sheets import style_sheets
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.table import Table
from drivebench_pipeline.storage.tables.styles import (
    ALIGNMENT_SCORES,
    DRIVER_CLUSTERINGS,
    DRIVERS,
    STYLE_SUMMARIES,
)
from drivebench_pipeline.web.report.tables import packed

_TABLES: tuple[Table[Any], ...] = (ALIGNMENT_SCORES, DRIVER_CLUSTERINGS, DRIVERS, STYLE_SUMMARIES)


def style_section(project: Project) -> Json | None:
    results = Results(project)
    sheets = {
        name: vars(sheet) | {"numeric": sheet.is_numeric}
        for name, sheet in style_sheets(results, with_scores=True)
    }
    if not sheets:
        return None
    tables = {
        table.name: packed(row.model_dump() | {"source": source} for source, row in results.rows(table))
        for table in _TABLES
    }
    return tables | {"sheets": sheets, "remarks": results.remarks()}
