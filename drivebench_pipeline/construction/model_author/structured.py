"""Ask a model for structured output, check it, ask once for a repair, and turn that into a unit's result."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from drivebench_pipeline.config.models import AskedModel, HostedModel, PlugInEntry
from drivebench_pipeline.domain.tables import Json, Problem, Row
from drivebench_pipeline.domain.text import first_few
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Deferral, Result, Rows, Unit
from drivebench_pipeline.files import objects_in
from drivebench_pipeline.models.client import ask, identity, request_keys
from drivebench_pipeline.models.estimate import is_placeholder
from drivebench_pipeline.models.prompting import render
from drivebench_pipeline.models.requests import Reply, Request
from drivebench_pipeline.project import ProjectReader

_OPENINGS_TRIED = 500
_KEPT_KEYWORDS = {"type", "enum", "description"}
T = TypeVar("T")
_Status = Literal["ok", "invalid", "error", "pending", "deferred", "unknown"]
REPAIR_PROMPT = "author_repair"
_FAULTS_SENT, _FAULTS_SHOWN = 60, 5
_QUOTED_CHARACTERS, _REPEATED_CHARACTERS = 200, 60_000
R = TypeVar("R", bound=Row)


class Shape(BaseModel):
    """A part of a reply. One class gives both the provider's schema and the parser.

    Defaults forgive servers that enforce no schema; the schema itself requires every field.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, str_strip_whitespace=True, defer_build=True)


@dataclass(frozen=True)
class CheckedReply(Generic[T]):
    """What can be used of a reply, and what is wrong with the rest."""

    value: T | None
    faults: Sequence[str] = ()


@dataclass(frozen=True)
class StructuredRequest(Generic[T]):
    """A request with a schema, and the function that checks its reply."""

    request: Request
    read: Callable[[Json], CheckedReply[T]]
    """Its faults become part of the repair request, so the same reply must always give the same ones."""
    merge: Callable[[T, T], T] | None = None
    """For a reply that may be usable in part: joins that part and what its repair adds."""


@dataclass(frozen=True)
class StructuredResult(Generic[T]):
    """What came of a structured request, and of its repair if there was one."""

    status: _Status
    """`invalid` was billed and `error` was not. `unknown`: under `plan`, the reply does not exist yet."""
    value: T | None = None
    keys: list[str] = field(default_factory=list)
    reason: str = ""
    """Why it is not `ok`; or, if it is, what stayed wrong beside `value`."""
    repaired: str = ""
    """What was wrong with the first reply, if a repair was asked for."""
    severity: Literal["warning", "error"] = "error"


def ask_structured(
    inputs: Inputs, entry: AskedModel, asks: Sequence[StructuredRequest[T]], name: str
) -> list[StructuredResult[T]]:
    """Send the requests, billed under `name`, then a repair for each faulty reply. Results are in order.

    A refused or truncated reply gets no repair. `--retry-failed` pays again only for the request that failed.
    """
    send = partial(ask, inputs, entry, name=name, stage=inputs.stage_name, source=inputs.source)

    def replies_to(requests: list[Request], usable: list[Callable[[Reply], bool]]) -> list[Reply]:
        if not requests:
            return []
        if not isinstance(entry, HostedModel):
            requests = [_with_schema_in_words(request) for request in requests]
        keys = request_keys(identity(inputs, entry), requests, with_data=isinstance(entry, PlugInEntry))
        tests = {key: test for (key, _), test in zip(keys, usable, strict=True)}
        return send(requests, usable=lambda reply: tests[reply.key](reply))

    firsts = replies_to([asked.request for asked in asks], [_is_complete] * len(asks))
    readings = [_read(asked, reply) for asked, reply in zip(asks, firsts, strict=True)]
    repairs = {
        index: _Repair(asks[index], firsts[index], reading)
        for index, reading in enumerate(readings)
        if reading.faults and _is_complete(firsts[index])
    }
    seconds = replies_to(
        [repair.request(inputs) for repair in repairs.values()], [r.is_enough for r in repairs.values()]
    )
    mended = {index: repairs[index].outcome(reply) for index, reply in zip(repairs, seconds, strict=True)}
    return [mended.get(index) or _outcome(firsts[index], reading) for index, reading in enumerate(readings)]


def result_of(
    unit: Unit[Any], outcomes: Mapping[str, StructuredResult[Any]], rows: Rows, notes: Sequence[Problem] = ()
) -> Result | Deferral:
    """A unit's result, with a problem for each request that went wrong.

    `outcomes` are named as messages call them, such as "the graph".
    """
    if waiting := still_waiting(unit, outcomes):
        return waiting
    is_unbilled = any(outcome.status == "error" for outcome in outcomes.values())
    problems = [found for what, outcome in outcomes.items() if (found := _problem(unit, what, outcome))]
    return Result(unit.key, rows, [*problems, *notes], "retry" if is_unbilled else None)


def still_waiting(unit: Unit[Any], outcomes: Mapping[str, StructuredResult[Any]]) -> Result | Deferral | None:
    """A result without rows while any reply is outstanding, so that nothing is paid for on half a sample."""
    if any(outcome.status in ("pending", "unknown") for outcome in outcomes.values()):
        return Result(unit.key, state="pending")
    deferred = next((outcome for outcome in outcomes.values() if outcome.status == "deferred"), None)
    return Deferral(unit.key, deferred.reason or "not sent", deferred.severity) if deferred else None


def signed(outcomes: Mapping[str, StructuredResult[R]]) -> list[R]:
    """The rows that came of these outcomes, each with the requests that wrote it."""
    return [o.value.model_copy(update={"request_keys": o.keys}) for o in outcomes.values() if o.value]


S = TypeVar("S", bound=Shape)


def one_of(words: Iterable[str], **settings: Any) -> Any:
    """A field whose vocabulary the provider enforces. Parsing does not, so all faults are found at once."""
    return Field(json_schema_extra={"enum": [*words]}, **settings)


@cache
def schema_of(shape: type[Shape]) -> Json:
    """The JSON schema of a shape, within what OpenAI, Anthropic and Bedrock all accept.

    That is: closed objects, every field required, and no reference, default or bound.
    """
    full = shape.model_json_schema()

    def plain(node: Json) -> Json:
        node = full["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node
        kept = {keyword: value for keyword, value in node.items() if keyword in _KEPT_KEYWORDS}
        if "anyOf" in node:
            kept["anyOf"] = [plain(member) for member in node["anyOf"]]
        if "items" in node:
            kept["items"] = plain(node["items"])
        if "properties" in node:
            fields = {name: plain(member) for name, member in node["properties"].items()}
            return {
                "type": "object",
                "properties": fields,
                "required": [*fields],
                "additionalProperties": False,
            }
        return kept

    return plain(full)


def parse(shape: type[S], data: object) -> tuple[S | None, list[str]]:
    """Parse data as a shape, or list its faults in words that do not change with pydantic's version."""
    try:
        return shape.model_validate(data), []
    except ValidationError as failure:
        return None, [
            f"{'.'.join(map(str, error['loc'])) or 'it'} "
            + ("is missing" if error["type"] == "missing" else "does not follow the schema")
            for error in failure.errors()
        ]


def last_object(text: str, fields: Collection[str]) -> Json | None:
    """The last whole JSON object with any of these fields, whatever prose, fence or thinking surrounds it."""
    found = objects_in(text, _OPENINGS_TRIED)
    matching = [one for one in found if not fields or not one.keys().isdisjoint(fields)]
    return matching[-1] if matching else None


@dataclass(frozen=True)
class _Repair(Generic[T]):
    """A second request, which quotes a faulty reply and its faults."""

    asked: StructuredRequest[T]
    first: Reply
    reading: CheckedReply[T]

    def request(self, project: ProjectReader) -> Request:
        addition = render(
            project,
            REPAIR_PROMPT,
            reply=(self.first.text or "")[-_REPEATED_CHARACTERS:],
            faults=self.reading.faults[:_FAULTS_SENT],
            partly_kept=self.reading.value is not None,
        )
        return replace(self.asked.request, prompt=f"{self.asked.request.prompt}\n\n{addition}")

    def is_enough(self, reply: Reply) -> bool:
        return self.outcome(reply).status == "ok"

    def outcome(self, reply: Reply) -> StructuredResult[T]:
        found, kept, merge = _outcome(reply, _read(self.asked, reply)), self.reading.value, self.asked.merge
        if kept is not None and merge and found.status in ("ok", "invalid"):
            found = replace(
                found, status="ok", value=kept if found.value is None else merge(kept, found.value)
            )
        return replace(found, keys=[self.first.key, reply.key], repaired=_summary(self.reading.faults))


def _with_schema_in_words(request: Request) -> Request:
    """Add the schema to the prompt, since a local model or a plug-in is sent only words and pictures."""
    told = f"Reply with one JSON object that follows this schema:\n{json.dumps(request.schema)}"
    return replace(request, prompt=f"{request.prompt}\n\n{told}")


def _is_complete(reply: Reply) -> bool:
    return reply.status == "ok" and reply.ending == "complete" and not is_placeholder(reply)


def _read(asked: StructuredRequest[T], reply: Reply) -> CheckedReply[T]:
    if not _is_complete(reply):
        return CheckedReply(None)
    found = last_object(reply.text or "", (asked.request.schema or {}).get("required", ()))
    if found is None:
        return CheckedReply(None, ["it holds no whole JSON object of the schema"])
    try:
        return asked.read(found)
    except Exception as error:  # One strange reply must not sink the run.
        return CheckedReply(None, [f"it could not be checked ({type(error).__name__})"])


def _outcome(reply: Reply, reading: CheckedReply[T]) -> StructuredResult[T]:
    keys = [reply.key]
    if reply.status != "ok":
        return StructuredResult(reply.status, None, keys, reply.reason or "", severity=reply.severity)
    if is_placeholder(reply):
        return StructuredResult("unknown", None, keys)
    if reply.ending == "truncated":
        return StructuredResult(
            "invalid", None, keys, "it was cut short; a larger `max_tokens` gives it room"
        )
    if reply.ending == "refused":
        return StructuredResult(
            "invalid", None, keys, f"it is a refusal: {(reply.text or '')[:_QUOTED_CHARACTERS]!r}"
        )
    return StructuredResult(
        "invalid" if reading.value is None else "ok", reading.value, keys, _summary(reading.faults)
    )


def _summary(faults: Sequence[str]) -> str:
    return first_few(faults, _FAULTS_SHOWN, "; ")


def _problem(unit: Unit[Any], what: str, outcome: StructuredResult[Any]) -> Problem | None:
    reason = outcome.reason.rstrip(".")
    if outcome.status == "error":
        remedy = "" if "--retry-failed" in reason else " The next run repeats it."
        return unit.problem("error", f"The request for {what} failed: {reason}.{remedy}")
    if outcome.status == "invalid":
        repair = " even after a repair" if outcome.repaired else ""
        remedy = "`drivebench run --retry-failed` asks again."
        return unit.problem("error", f"The reply with {what} is unusable{repair}: {reason}. {remedy}")
    if reason:
        left_out = f"{outcome.repaired}. The repair: {reason}"
        return unit.problem("warning", f"Part of the reply with {what} is left out: {left_out}.")
    if outcome.repaired:
        return unit.problem("warning", f"The reply with {what} needed a repair: {outcome.repaired}.")
    return None
