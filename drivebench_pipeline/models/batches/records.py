"""A batch's history, as up to three immutable files: the intent, the provider's id, and how it ended."""

import time
import uuid
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from drivebench_pipeline.config.documents import Section
from drivebench_pipeline.config.models import HostedModel, Price
from drivebench_pipeline.domain.tables import Task
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.cost import most_usd
from drivebench_pipeline.models.journal_files import JOURNAL, dump_records, read_records
from drivebench_pipeline.project import Project, service

BATCHES = f"{JOURNAL}/batches"
_ITEM_PREFIX_LENGTH = 5
S = TypeVar("S", bound=Section)


class Intent(Section):
    """A batch as written down before the provider hears of it: all that collecting needs, but for the key."""

    created_at: float
    stage: str
    name: str
    source: str
    entry: Annotated[HostedModel, Field(discriminator="kind")]
    price: Price | None
    keys: list[str]
    tasks: dict[str, Task] = {}
    """By key."""
    typical_input_tokens: int
    most_input_tokens: int
    most_output_tokens: int
    clue: str
    """What the provider needs to create the batch, or we to recognise it: its upload, or its predecessor."""

    def ceiling_usd(self, current_price: Price | None) -> float:
        """The most that the batch can cost, at its own price or else today's."""
        price = self.price or current_price
        return most_usd(price, self.most_input_tokens, self.most_output_tokens, batch=True) if price else 0


class Submission(Section):
    """The provider's confirmation that it has a batch."""

    provider_id: str


class Failure(Section):
    """Why a request in a batch got no reply."""

    reason: str
    transient: bool


class Closure(Section):
    """How a batch ended."""

    outcome: Literal["collected", "not submitted", "queue full", "forgotten"]
    closed_at: float = Field(default_factory=time.time)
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


@dataclass(frozen=True)
class Batch:
    """One of a project's batches, read from its files in the journal."""

    project: Project
    id: str

    @property
    def intent(self) -> Intent:
        intent = self._read(Intent)
        if intent is None:
            where = self.project.lake.store.where(self._key(Intent))
            remedy = f"Restore it, or give the batch up with `drivebench batches --forget {self.id}`."
            raise InputError(where, "is missing or damaged", remedy)
        return intent

    @property
    def provider_id(self) -> str | None:
        """None until the provider's answer to the submission is known."""
        submission = self._read(Submission)
        return submission.provider_id if submission else None

    @property
    def closure(self) -> Closure | None:
        """None while it is pending. Without a readable one it is collected again, which costs nothing."""
        return self._read(Closure)

    @property
    def keys_by_item(self) -> dict[str, str]:
        return {item_id(self.id, index): key for index, key in enumerate(self.intent.keys)}

    def record(self, event: Intent | Submission | Closure) -> None:
        """Write the next file of its history."""
        self.project.lake.store.put(self._key(type(event)), dump_records([event.model_dump()]))

    def _key(self, kind: type[Section]) -> str:
        return f"{BATCHES}/{self.id}/{_FILES[kind]}"

    def _read(self, kind: type[S]) -> S | None:
        """A file never changes once it is there, so it is parsed once."""
        store, key = self.project.lake.store, self._key(kind)
        parsed: dict[str, S] = _parsed_files(self.project)
        if key not in parsed:
            for record in read_records(store, key):
                parsed[key] = kind.model_validate(record)
        return parsed.get(key)


def all_batches(project: Project) -> list[Batch]:
    """List every batch that the journal knows."""
    paths = (key.split("/") for key in project.lake.store.list(BATCHES))
    ids = {path[-2] for path in paths if path[-1] in _FILES.values()}
    return [Batch(project, batch_id) for batch_id in sorted(ids)]


def open_batches(project: Project) -> list[Batch]:
    """List the batches that have not been closed."""
    return [batch for batch in all_batches(project) if batch.closure is None]


@service
def _parsed_files(project: Project) -> dict[str, Any]:
    return {}
