"""`init` and `add`."""

from pathlib import Path
from typing import Annotated

import typer

from drivebench_pipeline.cli.output import say
from drivebench_pipeline.errors import InputError


def init(
    folder: Annotated[Path | None, typer.Argument(help="By default, the current project.")] = None,
) -> None:
    """Create a project, with the prompts copied out for editing. No file is overwritten."""
    from drivebench_pipeline.config.loading import project_root
    from drivebench_pipeline.pipeline.adding import init_project

    root = folder or project_root()
    written = init_project(root)
    for path in written:
        say(f"Wrote {path}")
    say("Next: drivebench add PATH" if written else f"{root} is a project already.")


def add(
    paths: Annotated[
        list[str],
        typer.Argument(help="Logs, a benchmark (also hf://owner/name), or a model's stored outputs."),
    ],
    name: Annotated[
        str | None, typer.Option(help="Its name in the tables. By default, the folder's.")
    ] = None,
    images: Annotated[
        Path | None, typer.Option(help="For a release, the parent of raw_data; for OpenScene, sensor_blobs.")
    ] = None,
    column: Annotated[
        str | None, typer.Option(help="For stored outputs, the column with the model's replies.")
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=VALUE", help="For stored outputs, the rows of one model or seed."),
    ] = None,
) -> None:
    """Recognise what each path holds, check that it opens, and add it to the configuration."""
    from drivebench_pipeline.config.loading import project_root
    from drivebench_pipeline.models.outputs.tables import Choice
    from drivebench_pipeline.pipeline.adding import add_paths

    if name is not None and len(paths) > 1:
        raise InputError("--name", "names one path, and several were given", "Add them one at a time.")
    conditions = [condition.partition("=") for condition in where or ()]
    if not all(all(parts) for parts in conditions):
        raise InputError("--where", "needs a column and a value", "Write it as --where model=mine.")
    choice = Choice(column, {key: value for key, _, value in conditions})
    for path in paths:
        for added in add_paths(project_root(), path, name, images, choice):
            verb = "Added" if added.is_new else "Already there:"
            say(f"{verb} {added.section}.{added.name} ({added.kind})")
    say("Next: drivebench plan, or drivebench run")
