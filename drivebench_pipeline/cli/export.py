"""`export`."""

from pathlib import Path
from typing import Annotated

import typer

from drivebench_pipeline.cli import options
from drivebench_pipeline.cli.output import complain, say
from drivebench_pipeline.domain.wording import counted

DEFAULT_FOLDER = "exports"
_FORMATS = (
    "release (CausalDriveBench's layout), huggingface (Parquet), records (with pictures), training (a "
    "manifest for `adapt`), question_audit (the subset that discriminates), markdown, latex, csv, upstream "
    "(run folders), or results for the last four. Repeatable."
)


def export(
    format: Annotated[list[str] | None, typer.Option(metavar="NAME", help=_FORMATS)] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help=f"Where to write; by default the project's {DEFAULT_FOLDER}/."),
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this model's results. Repeatable.")
    ] = None,
    source: options.Sources = None,
    splits: Annotated[
        str | None,
        typer.Option(
            metavar="SHARES", help="A release's splits; by default train=0.7,validation=0.1,test=0.2."
        ),
    ] = None,
    allow_leaks: Annotated[
        bool,
        typer.Option("--allow-leaks", help="Release what fails the leak checks, and say so on its card."),
    ] = False,
) -> None:
    """Write the results as tables and run folders, and what was built as a checked release."""
    from drivebench_pipeline.cli.progress import showing_progress
    from drivebench_pipeline.config.loading import project_root
    from drivebench_pipeline.pipeline import exporting
    from drivebench_pipeline.project import Project

    shares = exporting.Wanted.splits if splits is None else splits
    wanted = exporting.Wanted(format or (), source or (), model or (), shares, allow_leaks)
    warnings: list[str] = []
    with Project(project_root()) as project, showing_progress(project):
        folder = out.expanduser() if out else project.root / DEFAULT_FOLDER
        counts = exporting.export(project, wanted, folder, warnings.append)
    for name, count in counts.items():
        say(f"{folder / name}: {counted(count, 'file') if count else 'out of date or empty, so no files'}")
    for message in warnings:
        complain(f"Warning: {message}")
