"""The keys that say how graphs are cleaned, checked and reviewed."""

import typing
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, field_validator

from drivebench_pipeline.config.kinds import ENTRY, NAME, NAME_OR_ENTRY, AskedModelEntry
from drivebench_pipeline.config.section import Section

MAX_REVIEWER_BYTES = 64
CleanupRule = Literal[
    "signal_to_pedestrian", "occupied_crosswalk", "fold_environment", "followers", "agent_distractors_only"
]
AuthorKind = Literal["model", "simulator", "release"]


def usable_reviewer(name: str) -> str:
    if not name or name != name.strip() or not name.isprintable() or len(name.encode()) > MAX_REVIEWER_BYTES:
        raise ValueError(
            f"a name is 1 to {MAX_REVIEWER_BYTES} printable characters, with no space at either end"
        )
    return name


class Cleanup(Section):
    rules: list[CleanupRule] = list(typing.get_args(CleanupRule))
    authors: list[AuthorKind] = ["model"]


class ReviewTeam(Section):
    reviewers: list[Annotated[str, AfterValidator(usable_reviewer)]] = []
    overlap: float = Field(default=0.2, ge=0, le=1)
    """The share of samples that two reviewers get."""

    @field_validator("reviewers")
    @classmethod
    def _distinct(cls, names: list[str]) -> list[str]:
        if len({name.casefold() for name in names}) < len(names):
            raise ValueError("names a reviewer twice (letter case does not tell names apart)")
        return names


class VerificationKeys(Section):
    cleanup: Cleanup = Field(default_factory=Cleanup)
    auditor: AskedModelEntry | None = None
    review: ReviewTeam = Field(default_factory=ReviewTeam)
    require_review: bool = True
    alignment: Annotated[
        Annotated[Literal["rules", "none"], NAME] | Annotated[AskedModelEntry, ENTRY], NAME_OR_ENTRY
    ] = "rules"
