"""Options that several commands share."""

from typing import Annotated

import typer

Until = Annotated[
    str | None, typer.Option(metavar="TABLE", help="Stop after the stage that writes this table.")
]
Sources = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this source. Repeatable.")]
Models = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Only this model and the baselines. Repeatable.")
]
Scenes = Annotated[list[str] | None, typer.Option(metavar="ID", help="Only this scene. Repeatable.")]
Limit = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Only N scenes of each source, the same for every model."),
]
RetryFailed = Annotated[
    bool, typer.Option("--retry-failed", help="Redo failed items too, even if that means paying again.")
]
Reselect = Annotated[
    bool,
    typer.Option("--reselect", help="Choose the samples afresh instead of keeping the pinned selection."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]
