"""A batch's history, as up to three immutable files: the intent, the provider's id, and how it ended."""

import uuid
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from drivebench_pipeline.config.hosted import HostedModel, Price
from drivebench_pipeline.config.section import Section
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.journal_files import JOURNAL, dump_records, parse_records
from drivebench_pipeline.models.prices import cost_usd
from drivebench_pipeline.models.requests import Usage
from drivebench_pipeline.storage.store import Store

BATCHES = f"{JOURNAL}/batches"
_ITEM_PREFIX_LENGTH = 5
S = TypeVar("S", bound=Section)


class Intent(Section):
    """Written before the provider hears of a batch. It holds all that collecting needs, but for the key."""

    created_at: float
    stage: str
    name: str
    source: str
    entry: Annotated[HostedModel, Field(discriminator="kind")]
    price: Price | None
    keys: list[str]
    typical_input_tokens: int
    most_input_tokens: int
    most_output_tokens: int
    clue: str
    """What the provider needs to create the batch, or we to recognise it: its upload, or its predecessor."""

    def ceiling_usd(self, current_price: Price | None) -> float:
        price = self.price or current_price
        n_input, n_output = self.most_input_tokens, self.most_output_tokens
        usages = Usage(n_input, n_output), Usage(0, n_output, cache_write_tokens=n_input)
        return max(cost_usd(price, usage, batch=True) for usage in usages) if price else 0


class Submission(Section):
    provider_id: str


class Failure(Section):
    reason: str
    transient: bool


class Closure(Section):
    outcome: Literal["collected", "not submitted", "forgotten"]
    closed_at: float
    failures: dict[str, Failure] = {}
    """By request key."""


_FILES: dict[type[Section], str] = {
    Intent: "intent.log",
    Submission: "submission.log",
    Closure: "closure.log",
}


def new_batch_id(like: str = "") -> str:
    """A new id. One made `like` another has the same item ids, so it can take over that one's lines."""
    return (like[:_ITEM_PREFIX_LENGTH] + uuid.uuid4().hex)[:16]


def item_id(batch_id: str, index: int) -> str:
    """Eleven letters and digits, which every provider takes, and which tell our batches apart."""
    return f"{batch_id[:_ITEM_PREFIX_LENGTH]}{index:06d}"


@dataclass
class Batch:
    """Each file is read when it is first needed."""

    store: Store
    id: str
    is_open: bool = True

    @cached_property
    def intent(self) -> Intent:
        intent = self._read(Intent)
        if intent is None:
            remedy = f"Restore it, or give the batch up with `drivebench batches --forget {self.id}`."
            raise InputError(self.store.local_path(self._key(Intent)), "is missing or damaged", remedy)
        return intent

    @cached_property
    def provider_id(self) -> str | None:
        """None until the provider's answer to the submission is known."""
        submission = self._read(Submission)
        return submission.provider_id if submission else None

    @cached_property
    def closure(self) -> Closure | None:
        return self._read(Closure)

    @property
    def keys_by_item(self) -> dict[str, str]:
        return {item_id(self.id, index): key for index, key in enumerate(self.intent.keys)}

    def begin(self, intent: Intent) -> None:
        self._write(intent)

    def submitted(self, provider_id: str) -> None:
        self._write(Submission(provider_id=provider_id))
        self.provider_id = provider_id

    def close(self, closure: Closure) -> None:
        self._write(closure)
        self.closure, self.is_open = closure, False

    def _key(self, kind: type[Section]) -> str:
        return f"{BATCHES}/{self.id}/{_FILES[kind]}"

    def _write(self, record: Section) -> None:
        self.store.put(self._key(type(record)), dump_records([record.model_dump(exclude_defaults=True)]))

    def _read(self, kind: type[S]) -> S | None:
        key = self._key(kind)
        records = parse_records(self.store.get(key) or b"", self.store.local_path(key)).records
        return kind.model_validate(records[0]) if records else None


def all_batches(store: Store) -> list[Batch]:
    files = {tuple(key.split("/")[-2:]) for key in store.list(BATCHES)}
    ids = sorted({batch_id for batch_id, name in files if name in _FILES.values()})
    return [Batch(store, batch_id, is_open=(batch_id, _FILES[Closure]) not in files) for batch_id in ids]


def open_batches(store: Store) -> list[Batch]:
    return [batch for batch in all_batches(store) if batch.is_open]
