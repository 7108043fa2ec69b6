"""A model as the reader of what the rules cannot read: answers and decisions alike. It never sees a key."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from drivebench_pipeline.config.models import AskedModel, HostedModel
from drivebench_pipeline.domain.predictions import Prediction
from drivebench_pipeline.domain.tables import Problem
from drivebench_pipeline.engine.stage import Deferral, Result, Rows, Unit
from drivebench_pipeline.evaluation.judging.rubric import shortened, verdict_schema
from drivebench_pipeline.evaluation.parsing.text import last_object, spoken_and_thought
from drivebench_pipeline.models.client import ask
from drivebench_pipeline.models.estimate import is_placeholder
from drivebench_pipeline.models.requests import Reply, Request
from drivebench_pipeline.project import Context
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import UnitState

_EXPECTED_OUTPUT_TOKENS = 60
_REASON_CHARACTERS = 1000
_BARE_WORD = re.compile(r"\W*+(?:answer\W++)?([a-z]|yes|no|none)\W*+", re.IGNORECASE)

Fields = Mapping[str, Sequence[str]]
"""What the reader's JSON object holds besides its reasoning, and the words that each may be."""


@dataclass(frozen=True)
class Reader:
    """A model that reads other models' responses."""

    name: str
    """Its key in the configuration, and its name in `plan` and `spending`."""
    entry: AskedModel


@dataclass(frozen=True)
class Unread:
    """What the reader is given for one response."""

    unit: Unit[Any]
    text: str
    fields: Fields


@dataclass(frozen=True)
class ReaderReply:
    """What came of asking the reader about one response."""

    unit: Unit[Any]
    words: Mapping[str, str]
    """The word given for each field, in lower case. Empty if the reader gave no reading."""
    columns: Mapping[str, object]
    """The values that a row of `readings` or `decisions` takes from the request."""
    problems: Sequence[Problem] = ()
    state: UnitState | None = None

    def result(self, rows: Rows) -> Result:
        """The unit's result with these rows."""
        return Result(self.unit.key, rows, self.problems, self.state)


def configured_reader(project: Context, source: str, *keys: str) -> Reader | None:
    """The model under the first of these keys of the configuration whose entry covers the source."""
    for key in keys:
        entry = getattr(project.config, key)
        if entry and catalog(project).is_among(source, entry.sources):
            return Reader(key, entry)
    return None


def is_still_to_come(project: Context, prediction: Prediction) -> bool:
    """Whether `plan` made the response up. It is then priced as one that the reader has to read."""
    reply = Reply("ok", prediction.request_key or "", prediction.response)
    return project.options.rehearsal and is_placeholder(reply)


def part_to_read(response: str) -> str:
    """What the model said, or else what it thought, cut to a length that a reader takes."""
    spoken, thought = spoken_and_thought(response)
    return shortened(spoken or thought)


def ask_reader(
    project: Context, reader: Reader, system: str, unread: Sequence[Unread], *, stage: str, source: str
) -> Iterator[ReaderReply | Deferral]:
    """One for each of `unread`, in order. Equal texts share one request, whichever model wrote them."""
    if not unread:
        return
    replies = ask(
        project,
        reader.entry,
        [_request(reader.entry, system, item) for item in unread],
        name=reader.name,
        stage=stage,
        source=source,
        usable=lambda reply: _object_in(reply, unread[0].fields) is not None,
    )
    yield from map(_outcome, unread, replies)


def _request(entry: AskedModel, system: str, item: Unread) -> Request:
    schema = verdict_schema(
        {name: {"type": "string", "enum": [*words]} for name, words in item.fields.items()}
    )
    is_enforced = isinstance(entry, HostedModel) and entry.structured_output  # Else it would join the text.
    return Request(
        system,
        (),
        item.text,
        item.unit.item,
        schema if is_enforced else None,
        expected_output_tokens=_EXPECTED_OUTPUT_TOKENS,
    )


def _object_in(reply: Reply, fields: Fields) -> dict[str, Any] | None:
    """A reader of one field may also reply with nothing but its word."""
    text = reply.text or ""
    if len(fields) == 1 and (bare := _BARE_WORD.fullmatch(spoken_and_thought(text)[0])):
        return dict.fromkeys(fields, bare[1])
    return last_object(text, lambda candidate: candidate.keys() >= fields.keys())


def _outcome(item: Unread, reply: Reply) -> ReaderReply | Deferral:
    unit = item.unit
    if reply.status == "deferred":
        return Deferral(unit.key, reply.reason or "not sent", reply.severity)

    def columns(reason: str, **more: object) -> dict[str, object]:
        asked = {"request_key": reply.key, "latency_s": reply.latency_s}
        return {"reason": reason[:_REASON_CHARACTERS].encode(errors="replace").decode(), **asked, **more}

    if reply.status == "pending":
        return ReaderReply(unit, {}, columns("It waits in a batch.", status="pending"), state="pending")
    if reply.status == "error":
        reason = f"The reader's request failed, and the next run repeats it: {reply.reason}"
        failed = columns(reason, status="error", reader_failed=True)
        return ReaderReply(unit, {}, failed, [unit.problem("error", reason)], "retry")
    if (found := _object_in(reply, item.fields)) is None:
        reason = f"The reader's reply ({reply.ending}) holds no reading: {(reply.text or '')[:200]!r}."
        problem = unit.problem("error", f"{reason} `drivebench run --retry-failed` asks again.")
        return ReaderReply(unit, {}, columns(reason, reader_failed=True), [problem])
    words = {name: str(found[name]).strip().lower() for name in item.fields}
    return ReaderReply(unit, words, columns(str(found.get("reasoning") or "")))
