"""Ask a model for structured output, validate it, and ask once for a repair."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, Literal, TypeVar

from drivebench_pipeline.config.hosted import HostedModel
from drivebench_pipeline.config.kinds import AskedModel
from drivebench_pipeline.config.local import PlugInEntry
from drivebench_pipeline.construction.model_author.replies import last_object
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.domain.wording import first_few
from drivebench_pipeline.models.asking import ask, identity
from drivebench_pipeline.models.demand import is_placeholder
from drivebench_pipeline.models.keys import request_keys
from drivebench_pipeline.models.requests import Reply, Request
from drivebench_pipeline.models.templates import render
from drivebench_pipeline.project import Project

T = TypeVar("T")
Status = Literal["ok", "invalid", "error", "pending", "deferred", "unknown"]

REPAIR_PROMPT = "author_repair"
_FAULTS_SENT, _FAULTS_SHOWN = 60, 5
_QUOTED_CHARACTERS, _REPEATED_CHARACTERS = 200, 60_000


@dataclass(frozen=True)
class Reading(Generic[T]):
    """What can be used of a reply, and what is wrong with the rest."""

    value: T | None
    faults: Sequence[str] = ()


@dataclass(frozen=True)
class Errand(Generic[T]):
    request: Request
    read: Callable[[Json], Reading[T]]
    """Its faults become part of the repair request, so the same reply must always give the same ones."""
    merge: Callable[[T, T], T] | None = None
    """For a reply that may be usable in part: joins that part and what its repair adds."""


@dataclass(frozen=True)
class Outcome(Generic[T]):
    status: Status
    """`invalid` was billed and `error` was not. `unknown`: under `plan`, the reply does not exist yet."""
    value: T | None = None
    keys: list[str] = field(default_factory=list)
    reason: str = ""
    """Why it is not `ok`; or, if it is, what stayed wrong beside `value`."""
    repaired: str = ""
    """What was wrong with the first reply, if a repair was asked for."""
    severity: Literal["warning", "error"] = "error"


def ask_structured(
    project: Project, entry: AskedModel, errands: Sequence[Errand[T]], *, name: str, stage: str, source: str
) -> list[Outcome[T]]:
    """One outcome for each errand, in order. A refused or truncated reply gets no repair.

    `--retry-failed` pays again only for the request at which an errand failed.
    """

    def replies_to(requests: list[Request], usable: list[Callable[[Reply], bool]]) -> list[Reply]:
        if not requests:
            return []
        if not isinstance(entry, HostedModel):
            requests = [_with_schema_in_words(request) for request in requests]
        keys = request_keys(identity(project, entry), requests, with_data=isinstance(entry, PlugInEntry))
        tests = {key: test for (key, _), test in zip(keys, usable, strict=True)}
        return ask(
            project, entry, requests, name=name, stage=stage, source=source, usable=lambda r: tests[r.key](r)
        )

    firsts = replies_to([errand.request for errand in errands], [_is_complete] * len(errands))
    readings = [_read(errand, reply) for errand, reply in zip(errands, firsts, strict=True)]
    repairs = {
        index: _Repair(errands[index], firsts[index], reading)
        for index, reading in enumerate(readings)
        if reading.faults and _is_complete(firsts[index])
    }
    seconds = replies_to(
        [repair.request(project) for repair in repairs.values()], [r.is_enough for r in repairs.values()]
    )
    mended = {index: repairs[index].outcome(reply) for index, reply in zip(repairs, seconds, strict=True)}
    return [mended.get(index) or _outcome(firsts[index], reading) for index, reading in enumerate(readings)]


@dataclass(frozen=True)
class _Repair(Generic[T]):
    errand: Errand[T]
    first: Reply
    reading: Reading[T]

    def request(self, project: Project) -> Request:
        addition = render(
            project,
            REPAIR_PROMPT,
            reply=(self.first.text or "")[-_REPEATED_CHARACTERS:],
            faults=self.reading.faults[:_FAULTS_SENT],
            partly_kept=self.reading.value is not None,
        )
        return replace(self.errand.request, prompt=f"{self.errand.request.prompt}\n\n{addition}")

    def is_enough(self, reply: Reply) -> bool:
        return self.outcome(reply).status == "ok"

    def outcome(self, reply: Reply) -> Outcome[T]:
        found, kept, merge = _outcome(reply, _read(self.errand, reply)), self.reading.value, self.errand.merge
        if kept is not None and merge and found.status in ("ok", "invalid"):
            found = replace(
                found, status="ok", value=kept if found.value is None else merge(kept, found.value)
            )
        return replace(found, keys=[self.first.key, reply.key], repaired=summary(self.reading.faults))


def _with_schema_in_words(request: Request) -> Request:
    """A local model or a plug-in is sent words and pictures only."""
    told = f"Reply with one JSON object that follows this schema:\n{json.dumps(request.schema)}"
    return replace(request, prompt=f"{request.prompt}\n\n{told}")


def _is_complete(reply: Reply) -> bool:
    return reply.status == "ok" and reply.ending == "complete" and not is_placeholder(reply)


def _read(errand: Errand[T], reply: Reply) -> Reading[T]:
    if not _is_complete(reply):
        return Reading(None)
    found = last_object(reply.text or "", (errand.request.schema or {}).get("required", ()))
    if found is None:
        return Reading(None, ["it holds no whole JSON object of the schema"])
    try:
        return errand.read(found)
    except Exception as error:  # One strange reply must not sink the run.
        return Reading(None, [f"it could not be checked ({type(error).__name__})"])


def _outcome(reply: Reply, reading: Reading[T]) -> Outcome[T]:
    keys = [reply.key]
    if reply.status != "ok":
        return Outcome(reply.status, None, keys, reply.reason or "", severity=reply.severity)
    if is_placeholder(reply):
        return Outcome("unknown", None, keys)
    if reply.ending == "truncated":
        return Outcome("invalid", None, keys, "it was cut short; a larger `max_tokens` gives it room")
    if reply.ending == "refused":
        return Outcome("invalid", None, keys, f"it is a refusal: {(reply.text or '')[:_QUOTED_CHARACTERS]!r}")
    return Outcome("invalid" if reading.value is None else "ok", reading.value, keys, summary(reading.faults))


def summary(faults: Sequence[str]) -> str:
    return first_few(faults, _FAULTS_SHOWN, "; ")
