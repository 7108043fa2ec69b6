"""One run as result files hold it, for reading and for writing."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from drivebench_pipeline.closed_loop.routes import rules
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.routes import RouteProtocol

_ROUTE_ID = re.compile(r"(?:RouteScenario_)?(.+?)(?:_rep(\d{1,9}))?", re.DOTALL | re.IGNORECASE)
_START = re.compile(r"(?:_\d\d){5}$")
_LIST_OR_NULL = BeforeValidator(lambda messages: [] if messages is None else messages)


def route_and_trial(written: str) -> tuple[str, int]:
    """`RouteScenario_1711_rep2` is trial 2 of route `1711`."""
    found = _ROUTE_ID.fullmatch(written.strip())
    return (found[1], int(found[2] or 0)) if found else ("", 0)


def _in_lower_case(infractions: rules.Infractions) -> dict[str, list[str]]:
    merged: dict[str, list[str]] = {}
    for kind, messages in infractions.items():
        merged.setdefault(kind.lower() if kind.lower() in rules.KINDS else kind, []).extend(messages)
    return merged


class _Part(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        defer_build=True,
    )


class Scores(_Part):
    score_route: float = Field(ge=0, le=100)
    score_penalty: float = Field(ge=0, le=1)
    score_composed: float = Field(ge=0, le=100)


class Meta(_Part):
    route_length: float | None = None
    duration_game: float | None = None


class Labels(_Part):
    """Which run a record is of. All but `route_id` are our additions to the format."""

    route_id: str = Field(min_length=1)
    policy: str | None = None
    style: str | None = None
    target_driver: str | None = None
    fault: str | None = None
    strength: float | None = None


class Record(Labels):
    """Without `index`, which differs between a shard and its merged file."""

    status: Annotated[str, Field(min_length=1), AfterValidator(rules.usual_status)]
    scores: Scores
    infractions: Annotated[dict[str, Annotated[list[str], _LIST_OR_NULL]], AfterValidator(_in_lower_case)]
    meta: Annotated[Meta, BeforeValidator(lambda meta: meta or {})] = Field(default_factory=Meta)
    scenario_name: str | None = None
    town_name: str | None = None
    save_name: str | None = None
    protocol: RouteProtocol | None = None
    simulator: str | None = None

    @cached_property
    def digest(self) -> str:
        return fingerprint(self.model_dump(exclude_none=True))

    @property
    def started(self) -> tuple[int, ...]:
        """The month, day, hour, minute and second that end `save_name`, if they do."""
        found = _START.search(self.save_name or "")
        return tuple(map(int, found[0].split("_")[1:])) if found else ()


def new_record(
    route_id: str,
    *,
    completion_percent: float,
    infractions: rules.Infractions,
    failure: str | None = None,
    trial: int = 0,
    **fields: Any,
) -> dict[str, Any]:
    """A run in the evaluator's form, with its status and scores worked out. `failure` is why it is
    unfinished, such as `Agent got blocked`; a route that its first collision ended has none.
    """
    penalty = rules.penalty(infractions)
    n_entries = sum(map(len, infractions.values()))
    if completion_percent >= 100:
        status = "Completed" if n_entries else "Perfect"
    else:
        status = f"{rules.FAILED} - {failure}" if failure else rules.FAILED
    scores = completion_percent, penalty, completion_percent * penalty
    return {
        "route_id": f"RouteScenario_{route_id}_rep{trial}",
        "status": status,
        "num_infractions": n_entries,
        "infractions": {kind: list(infractions.get(kind, ())) for kind in (*rules.KINDS, *infractions)},
        "scores": {name: round(score, 6) for name, score in zip(Scores.model_fields, scores, strict=True)},
        **{name: value for name, value in fields.items() if value is not None},
    }


def new_shard(records: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The content of a finished result file."""
    indexed = [{"index": index, **record} for index, record in enumerate(records)]
    checkpoint = {"global_record": {}, "progress": [len(records)] * 2, "records": indexed}
    return {"_checkpoint": checkpoint, "entry_status": "Finished", "eligible": True}
