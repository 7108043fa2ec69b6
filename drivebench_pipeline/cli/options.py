"""Options that several commands share."""

from enum import StrEnum
from typing import Annotated

import typer


class Simulator(StrEnum):
    """The simulator of a closed-loop run: ours, or highway-env."""

    REPLAY = "replay"
    HIGHWAY = "highway"


Until = Annotated[
    str | None, typer.Option(metavar="TABLE", help="Stop after the stage that writes this table.")
]
Sources = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this source. Repeatable.")]
Models = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME", help="Only this model, or those like 'ckpt-*', and the baselines. Repeatable."
    ),
]
Scenes = Annotated[list[str] | None, typer.Option(metavar="ID", help="Only this scene. Repeatable.")]
Limit = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Only N scenes of each source, the same for every model."),
]
Questions = Annotated[
    int | None,
    typer.Option(
        min=1, metavar="N", help="A trial: only N questions of each source, the same for every model."
    ),
]
MaxCost = Annotated[float | None, typer.Option(min=0, metavar="USD", help="The most to spend now.")]
Yes = Annotated[
    bool, typer.Option("--yes", "-y", help="Agree to the cost shown, and to whatever else would be asked.")
]
NoWait = Annotated[bool, typer.Option("--no-wait", help="Leave batches pending, and exit 3.")]
RetryFailed = Annotated[
    bool, typer.Option("--retry-failed", help="Redo failed items too, even if that means paying again.")
]
Reselect = Annotated[
    bool,
    typer.Option("--reselect", help="Choose the samples afresh instead of keeping the pinned selection."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]
