"""`report`."""

from pathlib import Path
from typing import Annotated

import typer

from drivebench_pipeline.cli.output import complain, say


def report(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to write; by default the project's report/.")
    ] = None,
    no_images: Annotated[
        bool, typer.Option("--no-images", help="Leave the camera frames out, as their licence may demand.")
    ] = False,
) -> None:
    """Write a static HTML report that opens from disk and can be published."""
    from drivebench_pipeline.cli.progress import showing_progress
    from drivebench_pipeline.config.loading import project_root
    from drivebench_pipeline.project import Project
    from drivebench_pipeline.web.report.writing import write_report

    with Project(project_root()) as project, showing_progress(project):
        written = write_report(project, out and out.expanduser(), images=not no_images)
    for warning in written.warnings:
        complain(f"Warning: {warning}")
    if written.has_licensed_images:
        say("It holds camera frames under their dataset's licence; --no-images leaves them out.")
    say(f"Report: {written.index.absolute()}")
