"""The keys that say how graphs are cleaned, checked and reviewed."""

from typing import Annotated, Literal

from drivebench_pipeline.config.kinds import ENTRY, NAME, NAME_OR_ENTRY, AskedModelEntry
from drivebench_pipeline.config.section import Section


class VerificationKeys(Section):
    require_review: bool = True
    auditor: AskedModelEntry | None = None
    alignment: Annotated[
        Annotated[Literal["rules", "none"], NAME] | Annotated[AskedModelEntry, ENTRY], NAME_OR_ENTRY
    ] = "rules"
