"""`preview`."""

from enum import StrEnum
from typing import Annotated

import typer

from drivebench_pipeline.cli import options
from drivebench_pipeline.cli.output import complain, dollars, print_json, print_table, say


class Step(StrEnum):
    CLEANUP = "cleanup"
    ALIGNMENT = "alignment"


def preview(
    step: Annotated[Step | None, typer.Argument(help="Only this step. Both by default.")] = None,
    source: options.Sources = None,
    scene: options.Scenes = None,
    limit: options.Limit = None,
    spend: Annotated[
        bool, typer.Option("--spend", help="Ask the alignment model. A later run reuses its replies.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Show what clean-up and description alignment would change in the graphs. It stores no graph."""
    from drivebench_pipeline.config.loading import project_root
    from drivebench_pipeline.pipeline.preview import make_preview
    from drivebench_pipeline.project import Project, RunOptions

    with Project(project_root(), RunOptions(source or (), (), scene or (), limit)) as project:
        found = make_preview(project, align=step != Step.CLEANUP, spend=spend)
        cleaned_authors = ", ".join(project.config.cleanup.authors) or "none"
    steps = [step] if step else list(Step)
    if as_json:
        print_json([change for change in found.changes if change["step"] in steps])
    for shown in [] if as_json else steps:
        columns = ("source", "scene_id", "sample_id", "changed_by", "element", "before", "after")
        if rows := [
            [change[name] for name in columns] for change in found.changes if change["step"] == shown
        ]:
            print_table(columns, rows, title=f"{shown.capitalize()}: {len(rows):,} to change")
        else:
            whose = f" (`cleanup.authors`: {cleaned_authors})" if shown == Step.CLEANUP else ""
            say(f"{shown.capitalize()} would change nothing{whose}.")
    for problem in found.problems:
        complain(problem)
    for line in found.unsent:
        complain(
            f"{line.source}: rules stand in for {line.requests + line.pending:,} replies of the "
            f"model. --spend asks it (about {dollars(line.cost_usd)})."
        )
