"""Data that belongs to the whole project rather than to one source of scenes."""

from collections.abc import Callable

from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.project import Project
from drivebench_pipeline.web.report.audits import audit_section
from drivebench_pipeline.web.report.routes import route_section
from drivebench_pipeline.web.report.styles import style_section

SECTIONS: dict[str, Callable[[Project], Json | None]] = {
    "routes": route_section,
    "styles": style_section,
    "audits": audit_section,
}
"""By name. None means that the project has no such results, and the section's pages are then hidden."""
