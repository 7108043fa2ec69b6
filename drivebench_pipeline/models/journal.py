"""Keep every reply that was paid for, in immutable segments with spare copies.

Merging segments is the only thing that deletes one.
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from drivebench_pipeline.domain.fingerprints import content_digest, fingerprint
from drivebench_pipeline.domain.tables import Task
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.journal_files import JOURNAL, dump_records, parse_records, read_records
from drivebench_pipeline.models.requests import BilledEnding, Reply, Usage
from drivebench_pipeline.project import Project, service
from drivebench_pipeline.storage.durable import FREE_SPACE_REMEDY, write_whole
from drivebench_pipeline.storage.lake import Lake, matches
from drivebench_pipeline.storage.store import Store
from drivebench_pipeline.storage.versions import JOURNAL_FORMAT, write_format

FOLDER = "unsaved-replies"
RESERVE_BYTES = 2**20
_RESERVE = Path(".drivebench", "reserve")
SEGMENTS = f"{JOURNAL}/replies"
SPARES = f"{JOURNAL}/spare"
_FULL_SEGMENT_REPLIES = 4000
_SMALL_SEGMENTS_AT_REST = 8
_SMALL_SEGMENTS_WHILE_WRITING = 256
_SEGMENT_NAME = re.compile(r"(\d+)-([0-9a-f]{16})-[0-9a-f]+\.log")
"""The number of replies, a checksum of their bills, and a digest of the file."""
_CHECKSUM_MODULUS = 2**64
KILLED = "the run was killed"
"""The text of a receipt that only counts towards spending: its request is sent again."""
_NO_REPLY = {
    "malformed": "the provider billed for a malformed reply",
    "unanswered": "it may have been billed, but no reply came",
}


class UnsavedReplies:
    """Holds the replies that the lake cannot take, until a later run moves them in.

    The project's folder comes first, then the user's home, which is often on another disk.
    """

    def __init__(self, root: Path) -> None:
        self._reserve = root / _RESERVE
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
        self._folders = root / FOLDER, Path(state, "drivebench", FOLDER, fingerprint(str(root.resolve())))

    def reserve(self) -> None:
        """Hold room for the replies in flight, so that there is some on a disk that fills."""
        with contextlib.suppress(OSError):
            if self._reserve.stat().st_size == RESERVE_BYTES:
                return
        try:
            write_whole(self._reserve, os.urandom(RESERVE_BYTES))  # Some file systems compress zeros away.
        except InputError as error:
            problem = f"{error.problem}, so no request is sent: its reply could be lost"
            raise InputError(self._reserve, problem, FREE_SPACE_REMEDY) from None

    def save(self, name: str, data: bytes) -> Path | None:
        """Write a segment, and return the folder that took it, if any did."""
        with contextlib.suppress(OSError):
            self._reserve.unlink()
        for folder in self._folders:
            with contextlib.suppress(InputError):
                write_whole(folder / name, data)
                return folder
            with contextlib.suppress(OSError):
                folder.rmdir()
        return None

    def waiting(self) -> list[Path]:
        """List the segments that have not been moved in yet."""
        found: list[Path] = []
        for folder in self._folders:
            with contextlib.suppress(OSError):
                found += sorted(folder.glob("*-*.log"))
        return [path for path in found if path.name.partition("-")[0].isdecimal()]

    def discard(self, path: Path) -> None:
        """Delete a segment that is in the lake now, and its folder if that is empty."""
        with contextlib.suppress(OSError):
            path.unlink()
            path.parent.rmdir()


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
    task: Task | None = None

    @property
    def bill(self) -> tuple[str, str | float]:
        """The same for two records of one payment, as after a batch was collected twice."""
        return self.key, self.batch or self.sent_at

    @property
    def was_killed(self) -> bool:
        return (self.ending, self.text) == ("unanswered", KILLED)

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
    """The receipts as of the last `refresh`, with this object's own writes. Writers hold the lake's lock."""

    def __init__(self, store: Store, unsaved: UnsavedReplies | None = None) -> None:
        self._store, self._unsaved = store, unsaved
        self._segments: dict[str, list[Receipt]] = {}
        """By name."""
        self._bills: dict[tuple[str, str | float], Receipt] = {}
        self._latest: dict[str, Receipt] = {}
        self.damaged: dict[str, int] = {}
        """Segments with replies that neither copy holds, and how many. They are left as they are."""

    def get(self, key: str) -> Receipt | None:
        """Return the latest receipt for a request."""
        return self._latest.get(key)

    def has(self, receipt: Receipt) -> bool:
        """Whether this very payment is recorded."""
        return receipt.bill in self._bills

    @property
    def receipts(self) -> Iterable[Receipt]:
        return self._bills.values()

    def refresh(self) -> None:
        """Read what others have written. A listing could miss both a merge and its parts, hence the turn."""
        with self._store.writers.turn("journal"):
            while not self._catch_up():
                pass

    def _catch_up(self) -> bool:
        """Load the new segments. False if one vanished meanwhile: it was merged into another."""
        listed = _listed(self._store, SPARES) | _listed(self._store, SEGMENTS)
        self._segments = {name: found for name, found in self._segments.items() if name in listed}
        new = dict(copy for name, copy in listed.items() if name not in self._segments)
        for key, data in self._store.get_listed(new).items():
            self._load(key, data)
        return len(self._segments) == len(listed)

    def _load(self, key: str, data: bytes) -> None:
        name = key.rpartition("/")[2]
        receipts = [Receipt(**record) for record in parse_records(data, self._store.where(key)).records]
        if len(receipts) < n_written(name):
            spare = [Receipt(**record) for record in read_records(self._store, f"{SPARES}/{name}")]
            receipts = list({receipt.bill: receipt for receipt in (*spare, *receipts)}.values())
        if (n_lost := n_written(name) - len(receipts)) > 0:
            self.damaged[f"{SEGMENTS}/{name}"] = n_lost
        self._remember(name, receipts)

    def _remember(self, name: str, receipts: list[Receipt]) -> None:
        self._segments[name] = receipts
        for receipt in receipts:
            self._bills.setdefault(receipt.bill, receipt)
            if receipt.was_killed:
                continue
            if receipt.sent_at > self._latest.setdefault(receipt.key, receipt).sent_at:
                self._latest[receipt.key] = receipt

    def append(self, receipts: Sequence[Receipt]) -> None:
        """Store receipts durably. If the lake fails, they are saved elsewhere, and the run must stop."""
        if new := list({r.bill: r for r in receipts if r.bill not in self._bills}.values()):
            try:
                self._write(new)
            except InputError as error:
                raise self._saved_elsewhere(new, error) from None
            self.merge(_SMALL_SEGMENTS_WHILE_WRITING)

    def _write(self, receipts: list[Receipt]) -> str:
        name, data = _segment(receipts)
        self._store.put(f"{SEGMENTS}/{name}", data)
        self._remember(name, receipts)
        return name

    def _saved_elsewhere(self, receipts: list[Receipt], error: InputError) -> InputError:
        name, data = _segment(receipts)
        if not (self._unsaved and (folder := self._unsaved.save(name, data))):
            remedy = f"{error.remedy} The replies that were in flight are lost, and will be paid for again."
            return InputError(error.where, error.problem, remedy)
        self._remember(name, receipts)
        return _still_waiting(error, folder)

    def make_room(self) -> None:
        """Reserve disk space before paying. Raises `InputError` if a reply might find no place."""
        if self._unsaved:
            self._unsaved.reserve()

    def merge(self, above: int = _SMALL_SEGMENTS_AT_REST) -> None:
        """Join the small segments. They go once their copy is durable, so a crash only leaves duplicates."""
        if len(self._small()) <= above:
            return
        with self._store.writers.turn("journal"):
            if self._store.writers.is_shared:  # Another step may have merged some of them.
                self.refresh()
            if len(small := self._small()) > above:
                merged = self._write(list({r.bill: r for n in small for r in self._segments[n]}.values()))
                spares = _listed(self._store, SPARES)
                for name in (name for name in small if name != merged):
                    for folder in (SPARES, SEGMENTS) if name in spares else (SEGMENTS,):
                        self._store.delete(f"{folder}/{name}")
                    del self._segments[name]

    def _small(self) -> list[str]:
        return [
            name
            for name, receipts in self._segments.items()
            if n_written(name) <= len(receipts) < _FULL_SEGMENT_REPLIES
        ]


def open_journal(project: Project) -> Journal:
    """The project's journal, with whatever other processes have added since the last call."""
    journal = _journal(project)
    if project.options.rehearsal:
        take_in_saved(project)
    journal.refresh()
    return journal


def take_in_saved(project: Project) -> None:
    """Move in the replies that the lake once could not take. Doing it twice does no harm."""
    unsaved = UnsavedReplies(project.root)
    for path in unsaved.waiting():
        try:
            with contextlib.suppress(FileNotFoundError):  # Another process has just done it.
                project.lake.store.put(f"{SEGMENTS}/{path.name}", path.read_bytes())
        except InputError as error:
            raise _still_waiting(error, path.parent) from None
        if not project.options.rehearsal:
            unsaved.discard(path)


def journal_summary(store: Store) -> tuple[int, str]:
    """The number of replies and a checksum of them, from the segments' names alone. Merging keeps both."""
    names = _segment_names(store)
    checksum = sum(int(name.split("-")[1], 16) for name in names) % _CHECKSUM_MODULUS
    return sum(map(n_written, names)), f"{checksum:016x}"


def n_written(name: str) -> int:
    """How many replies a segment's name promises."""
    return int(name.partition("-")[0])


def keep_spares(lake: Lake) -> list[str]:
    """Make each missing or damaged copy of a segment from the other, and return the keys of all.

    With two copies, one damaged or deleted file loses no reply. The caller writes alone, so this waits for
    the end of a run and costs the requests nothing.
    """
    store = lake.store
    pairs = [(f"{SEGMENTS}/{name}", f"{SPARES}/{name}") for name in _segment_names(store)]
    for pair in pairs:
        if len(unsound := [key for key in pair if not lake.is_sound(key)]) == 1:
            (bad,), (good,) = unsound, set(pair) - set(unsound)
            read_records(store, bad)  # This refuses a copy that is merely in a newer format.
            if (data := store.get(good)) and matches(bad, data):
                store.put(bad, data)
    if pairs:
        write_format(store, JOURNAL_FORMAT)
    return [key for pair in pairs for key in pair]


@service
def _journal(project: Project) -> Journal:
    return Journal(project.lake.store, UnsavedReplies(project.root))


def _segment_names(store: Store) -> list[str]:
    """Name the segments that have either copy."""
    return sorted(_listed(store, SEGMENTS) | _listed(store, SPARES))


def _listed(store: Store, folder: str) -> dict[str, tuple[str, str]]:
    """Each segment's key and version, by name."""
    named = ((key.removeprefix(f"{folder}/"), key, version) for key, version in store.list(folder).items())
    return {name: (key, version) for name, key, version in named if _SEGMENT_NAME.fullmatch(name)}


def _segment(receipts: list[Receipt]) -> tuple[str, bytes]:
    data, checksum = dump_records(receipts), sum(map(_checksum, receipts)) % _CHECKSUM_MODULUS
    return f"{len(receipts)}-{checksum:016x}-{content_digest(data)}.log", data


def _still_waiting(error: InputError, folder: Path) -> InputError:
    remedy = f"{error.remedy} The last replies are kept in {folder} until a run can store them."
    return InputError(error.where, error.problem, remedy)


def _checksum(receipt: Receipt) -> int:
    return int.from_bytes(hashlib.sha256(repr(receipt.bill).encode()).digest()[:8])
