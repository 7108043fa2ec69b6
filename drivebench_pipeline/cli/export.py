"""`export`."""

from pathlib import Path
from typing import Annotated

import typer

from drivebench_pipeline.cli import options
from drivebench_pipeline.cli.output import complain, say

DEFAULT_FOLDER = "exports"


def export(
    format: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="markdown, latex, csv or upstream (run folders). Repeatable."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help=f"Where to write; by default the project's {DEFAULT_FOLDER}/."),
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this model. Repeatable.")
    ] = None,
    source: options.Sources = None,
) -> None:
    """Write result tables, and CausalDriveBench's run folders with their reports."""
    from drivebench_pipeline.config.loading import project_root
    from drivebench_pipeline.evaluation.export.exporting import export_results
    from drivebench_pipeline.evaluation.export.selection import select
    from drivebench_pipeline.pipeline.stages import stages_until
    from drivebench_pipeline.project import Project

    with Project(project_root()) as project:
        folder = out.expanduser() if out else project.root / DEFAULT_FOLDER
        selection = select(project, stages_until("leaderboard"), source or [], model or [])
        counts = export_results(project, selection, format or [], folder)
    for name, count in counts.items():
        say(f"{folder / name}: {count:,} file{'s' * (count != 1)}")
    for selected in selection:
        if partial := sorted(selected.partial.intersection(selected.models)):
            labelled = f"the results of {', '.join(partial)} on {selected.source} are labelled partial"
            complain(f"Warning: {labelled}. `drivebench run` finishes them.")
