"""Everything closed-loop that an export holds: route scores and driving styles."""

from collections.abc import Callable, Sequence

from drivebench_pipeline.closed_loop.routes.fields import fields
from drivebench_pipeline.evaluation.export.routes import route_csv_files, route_printed_files
from drivebench_pipeline.evaluation.export.styles import style_csv_files, style_printed_files
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.exports.folder import File
from drivebench_pipeline.storage.exports.formats import latex, markdown


def closed_loop_files(
    project: Project, sources: Sequence[str], warn: Callable[[str], None]
) -> dict[str, list[File]]:
    """By format, without the formats that would be empty. No source means all."""
    routes = fields(project, sources)
    for source in sorted(source for field in routes for source in field.partial):
        warn(f"the results of {source} are labelled partial. `drivebench run` finishes them or says why not.")
    files = {"csv": [*route_csv_files(project, routes), *style_csv_files(project, sources)]}
    for name, render, suffix in (("markdown", markdown, "md"), ("latex", latex, "tex")):
        files[name] = [
            *route_printed_files(project, routes, render, suffix),
            *style_printed_files(project, sources, render, suffix),
        ]
    return {name: found for name, found in files.items() if found}
