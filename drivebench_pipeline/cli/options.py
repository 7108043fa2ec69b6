"""Options that several commands share."""

from enum import StrEnum
from typing import Annotated

import typer


class Simulator(StrEnum):
    """The simulator of a closed-loop run: ours, or highway-env."""

    REPLAY = "replay"
    HIGHWAY = "highway"


Until = Annotated[
    str | None,
    typer.Option(
        metavar="TABLE", help="Stop after the stage that writes this table. By default, every stage runs."
    ),
]
Sources = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Use only this source. Repeat it for several. By default, all."),
]
Models = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="Use only this model, and the baselines. It may be a pattern, such as 'ckpt-*'. Repeat it "
        "for several. By default, all.",
    ),
]
Scenes = Annotated[
    list[str] | None,
    typer.Option(metavar="ID", help="Use only this scene. Repeat it for several. By default, all."),
]
Limit = Annotated[
    int | None,
    typer.Option(
        min=1,
        metavar="N",
        help="Use only N scenes of each source, the same ones for every model. No results are deleted. "
        "By default, all.",
    ),
]
Questions = Annotated[
    int | None,
    typer.Option(
        min=1,
        metavar="N",
        help="Run a trial: ask only N questions of each source, the same ones for every model. A later "
        "full run reuses the replies.",
    ),
]
MaxCost = Annotated[
    float | None,
    typer.Option(
        min=0,
        metavar="USD",
        help="The most that this run may spend, in US dollars. By default, only `budget_usd` in "
        "drivebench.yaml limits it.",
    ),
]
Yes = Annotated[
    bool,
    typer.Option(
        "--yes",
        "-y",
        help="Answer yes in advance, to the cost and to replacing questions or answers. It sets no "
        "limit on spending.",
    ),
]
NoWait = Annotated[
    bool,
    typer.Option(
        "--no-wait",
        help="Submit batches without waiting for them, and exit with status 3. A later run collects the "
        "replies.",
    ),
]
RetryFailed = Annotated[
    bool,
    typer.Option(
        "--retry-failed",
        help="Also redo the items that failed earlier, which may mean paying for them again.",
    ),
]
Reselect = Annotated[
    bool,
    typer.Option(
        "--reselect",
        help="Choose the samples again, as `selection` in drivebench.yaml says. By default, the earlier "
        "choice is kept.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON, for scripts.")]
