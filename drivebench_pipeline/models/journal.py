"""Every reply that was paid for, in immutable segments. Merging them is the only thing that deletes one."""

import contextlib
import hashlib
import re
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.journal_files import JOURNAL, dump_records, parse_records
from drivebench_pipeline.models.requests import BilledEnding, Reply, Usage
from drivebench_pipeline.models.rescue import Rescue
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.store import Store

SEGMENTS = f"{JOURNAL}/replies"
_FULL_SEGMENT_REPLIES = 4000
_SMALL_SEGMENTS_AT_REST = 8
_SMALL_SEGMENTS_WHILE_WRITING = 256
_SEGMENT_NAME = re.compile(r".*/(\d+)-([0-9a-f]{16})-[0-9a-f]+\.log")
_CHECKSUM_MODULUS = 2**64
_NO_REPLY = {
    "malformed": "the provider billed for a malformed reply",
    "unanswered": "it may have been billed, but no reply came",
}


@dataclass(slots=True)
class Receipt:
    """One billed reply. These fields are the stored format: a new one needs a default."""

    key: str
    text: str
    ending: BilledEnding
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    tokens_estimated: bool
    cost_usd: float | None
    stage: str
    name: str
    source: str
    kind: str
    model: str
    batch: str | None
    sent_at: float
    received_at: float

    @property
    def bill(self) -> tuple[str, str | float]:
        """The same for two records of one payment, as after a batch was collected twice."""
        return self.key, self.batch or self.sent_at

    @property
    def usage(self) -> Usage:
        return Usage(self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_write_tokens)

    @property
    def reply(self) -> Reply:
        if self.ending == "malformed" or self.ending == "unanswered":
            why = f" ({self.text})" if self.ending == "unanswered" else ""
            reason = f"{_NO_REPLY[self.ending]}{why}; `drivebench run --retry-failed` pays for another"
            return Reply("error", self.key, reason=reason)
        latency_s = None if self.batch else round(self.received_at - self.sent_at, 3)
        return Reply("ok", self.key, self.text, self.ending, latency_s=latency_s)


class Journal:
    """A view as of the last `refresh`, with this object's own writes. Writers hold the lake's lock."""

    def __init__(self, store: Store, rescue: Rescue | None = None) -> None:
        self._store, self._rescue = store, rescue
        self._segments: dict[str, list[Receipt]] = {}
        self._bills: dict[tuple[str, str | float], Receipt] = {}
        self._latest: dict[str, Receipt] = {}
        self.damaged: dict[str, int] = {}
        """Damaged segments, with the number of replies that each has lost. They are left as they are."""

    def get(self, key: str) -> Receipt | None:
        return self._latest.get(key)

    @property
    def receipts(self) -> Iterable[Receipt]:
        return self._bills.values()

    def refresh(self) -> None:
        """Read what others have written. A segment that vanishes meanwhile was merged into a new one."""
        with self._store.writers.turn("journal"):
            while not self._catch_up():
                pass

    def _catch_up(self) -> bool:
        listed = {key: version for key, version in self._store.list(SEGMENTS).items() if _name_of(key)}
        self._segments = {key: found for key, found in self._segments.items() if key in listed}
        new = self._store.get_listed({key: listed[key] for key in listed if key not in self._segments})
        for key, data in new.items():
            records = parse_records(data, self._store.where(key)).records
            if (n_lost := n_written(key) - len(records)) > 0:
                self.damaged[key] = n_lost
            self._remember(key, [Receipt(**record) for record in records])
        return len(self._segments) == len(listed)

    def _remember(self, key: str, receipts: list[Receipt]) -> None:
        self._segments[key] = receipts
        for receipt in receipts:
            self._bills.setdefault(receipt.bill, receipt)
            if receipt.sent_at > self._latest.setdefault(receipt.key, receipt).sent_at:
                self._latest[receipt.key] = receipt

    def append(self, receipts: Sequence[Receipt]) -> None:
        """Durable when it returns. If the lake fails, they are saved elsewhere, and the run must stop."""
        if new := [receipt for receipt in receipts if receipt.bill not in self._bills]:
            try:
                self._write(new)
            except InputError as error:
                raise self._saved_elsewhere(new, error) from None
            self.merge(_SMALL_SEGMENTS_WHILE_WRITING)

    def _write(self, receipts: list[Receipt]) -> None:
        key = f"{SEGMENTS}/{_new_name(receipts)}"
        self._store.put(key, dump_records(receipts))
        self._remember(key, receipts)

    def _saved_elsewhere(self, receipts: list[Receipt], error: InputError) -> InputError:
        name = _new_name(receipts)
        if not (self._rescue and (folder := self._rescue.save(name, dump_records(receipts)))):
            remedy = f"{error.remedy} The replies that were in flight are lost, and will be paid for again."
            return InputError(error.where, error.problem, remedy)
        self._remember(f"{SEGMENTS}/{name}", receipts)
        return _still_waiting(error, folder)

    def make_room(self) -> None:
        """Call it before paying. It raises `InputError` if a reply might find no place."""
        if self._rescue:
            self._rescue.reserve()

    def take_in_saved(self, *, for_good: bool) -> None:
        """Copy in what was saved elsewhere. Names are unique, so doing it twice does no harm."""
        for path in self._rescue.waiting() if self._rescue else ():
            try:
                with contextlib.suppress(FileNotFoundError):  # Another process has just done it.
                    self._store.put(f"{SEGMENTS}/{path.name}", path.read_bytes())
            except InputError as error:
                raise _still_waiting(error, path.parent) from None
            if self._rescue and for_good:
                self._rescue.discard(path)

    def merge(self, above: int = _SMALL_SEGMENTS_AT_REST) -> None:
        """Join the small segments. They go once their copy is durable, so a crash only leaves duplicates."""
        small = [
            key
            for key, receipts in self._segments.items()
            if len(receipts) < _FULL_SEGMENT_REPLIES and key not in self.damaged
        ]
        if len(small) > above:
            with self._store.writers.turn("journal"):
                self._write(list({r.bill: r for key in small for r in self._segments[key]}.values()))
                for key in small:
                    self._store.delete(key)
                    del self._segments[key]


def open_journal(project: Project) -> Journal:
    """The project's journal, with whatever other processes have added since the last call."""
    journal = project.once("journal", lambda: Journal(project.lake.store, Rescue(project.root)))
    journal.take_in_saved(for_good=not project.options.rehearsal)
    journal.refresh()
    return journal


def journal_summary(store: Store) -> tuple[int, str]:
    """The number of replies and a checksum of them, from the segments' names alone. Merging keeps both."""
    names = list(filter(None, map(_name_of, store.list(SEGMENTS))))
    checksum = sum(int(name[2], 16) for name in names) % _CHECKSUM_MODULUS
    return sum(int(name[1]) for name in names), f"{checksum:016x}"


def n_written(key: str) -> int:
    """How many replies a segment's name promises; 0 for any other file."""
    return int(name[1]) if (name := _name_of(key)) else 0


def _name_of(key: str) -> re.Match[str] | None:
    return _SEGMENT_NAME.fullmatch(key)


def _new_name(receipts: list[Receipt]) -> str:
    checksum = sum(map(_checksum, receipts)) % _CHECKSUM_MODULUS
    return f"{len(receipts)}-{checksum:016x}-{uuid.uuid4().hex[:16]}.log"


def _still_waiting(error: InputError, folder: Path) -> InputError:
    remedy = f"{error.remedy} The last replies are kept in {folder} until a run can store them."
    return InputError(error.where, error.problem, remedy)


def _checksum(receipt: Receipt) -> int:
    return int.from_bytes(hashlib.sha256(repr(receipt.bill).encode()).digest()[:8])
