"""Keep every reply that was paid for, in immutable segments with spare copies.

Merging small segments is the only thing that deletes one. Those are held in memory, and full ones are read
through an index.
"""

import contextlib
import hashlib
import os
import re
import threading
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from drivebench_pipeline.domain.fingerprints import content_digest, fingerprint
from drivebench_pipeline.domain.tables import Task
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.journal_files import (
    FORMAT_VERSION,
    JOURNAL,
    dump_records,
    parse_records,
    read_records,
)
from drivebench_pipeline.models.journal_index import (
    INDEX_VERSION,
    JournalIndex,
    SegmentIndex,
    Total,
    add_up,
    key_hash,
)
from drivebench_pipeline.models.requests import BilledEnding, Reply, Usage
from drivebench_pipeline.project import Context, Project, service
from drivebench_pipeline.storage.cache import keep, recall
from drivebench_pipeline.storage.durable import FREE_SPACE_REMEDY, write_whole
from drivebench_pipeline.storage.lake import matches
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
            problem = f"{error.problem}, so no request is sent, because its reply could not be saved"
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
    """The receipts as of the last `refresh`, with this object's own writes. Writers hold the lake's lock.

    The index is kept in the cache of the `project`. Without one, every segment is read.
    """

    def __init__(self, store: Store, project: Context | None = None) -> None:
        self._store, self._project = store, project
        self._unsaved = UnsavedReplies(project.root) if project else None
        self._lock = threading.RLock()
        self._full: dict[str, tuple[str, str]] = {}
        """The key and version of each full segment, by name."""
        self._index = JournalIndex({})
        self._totals: dict[tuple[str, float], list[Total]] = {}
        """Of the indexed segments that count only in part, by name and `since`."""
        self._segments: dict[str, list[Receipt]] = {}
        """Those that are not indexed, by name: small, damaged or just written."""
        self._bills: dict[tuple[str, str | float], Receipt] = {}
        """The payments that the index lacks."""
        self._latest: dict[str, Receipt] = {}
        """Of those, the latest for each request."""
        self.damaged: dict[str, int] = {}
        """Segments with replies that neither copy holds, and how many. They are left as they are."""

    def get(self, key: str) -> Receipt | None:
        """Return the latest receipt for a request. For many requests, `find` is much quicker."""
        return self.find([key]).get(key)

    def find(self, keys: Collection[str]) -> dict[str, Receipt]:
        """Return the latest receipt for each of these requests that has one, reading no segment twice."""
        latest: dict[str, Receipt] = {}
        with self._lock:
            for name, numbers in self._index.lines_of(keys).items():
                for receipt in self._read(name, numbers):
                    _note_if_latest(latest, receipt)
            for receipt in filter(None, map(self._latest.get, keys)):
                _note_if_latest(latest, receipt)
        return {key: latest[key] for key in keys if key in latest}

    def has(self, receipt: Receipt) -> bool:
        """Whether this very payment is recorded."""
        with self._lock:
            return receipt.bill in self._bills or self._index.has(receipt)

    @property
    def indexed(self) -> list[str]:
        """The names of the indexed segments. A payment that is in several belongs to the first."""
        return list(self._index.segments)

    def copies_in(self, name: str) -> set[int]:
        """The lines of an indexed segment whose payments belong to another."""
        return self._index.copies.get(name, set())

    def receipts_in(self, name: str | None) -> list[Receipt]:
        """The payments that belong to an indexed segment, or to none."""
        with self._lock:
            if name is None:
                return list(self._bills.values())
            copies = self.copies_in(name)
            return self._read(name, [number for number in range(n_written(name)) if number not in copies])

    @property
    def receipts(self) -> list[Receipt]:
        """Every payment. This reads the whole journal, as `totals` does not."""
        return [receipt for name in (*self.indexed, None) for receipt in self.receipts_in(name)]

    def totals(self, since: float = 0) -> list[Total]:
        """The sums of the payments for the requests that were sent from a Unix time on."""
        with self._lock:
            while True:  # Once more if a segment turns out to be damaged.
                index = self._index
                totals = [total for name in index.segments for total in self.totals_in(name, since)]
                if index is self._index:
                    return totals + add_up(r for r in self._bills.values() if r.sent_at >= since)

    def totals_in(self, name: str, since: float = 0) -> list[Total]:
        """As `totals`, for the payments that belong to one indexed segment."""
        segment = self._index.segments.get(name)
        if segment is None or segment.last_sent_at < since:
            return []
        if segment.first_sent_at >= since and not self.copies_in(name):
            return segment.totals
        if (name, since) not in self._totals:
            self._totals[name, since] = add_up(r for r in self.receipts_in(name) if r.sent_at >= since)
        return self._totals[name, since]

    def repeated(self) -> Counter[str]:
        """How many requests were paid for more than once, by the name of who was asked."""
        held = [(r.name, key_hash(r.key)) for r in self.receipts_in(None) if not r.was_killed]
        payments = Counter([*held, *self._index.payments(hashed for _, hashed in held)])
        return Counter(name for (name, _), n in payments.items() if n > 1)

    def refresh(self) -> None:
        """Read what others have written. A listing could miss both a merge and its parts, hence the turn."""
        with self._lock, self._store.writers.turn("journal"):
            while not self._catch_up():
                pass

    def _catch_up(self) -> bool:
        """Load the new segments. False if one vanished meanwhile: it was merged into another."""
        listed = _listed(self._store, SPARES) | _listed(self._store, SEGMENTS)
        self._segments = {name: found for name, found in self._segments.items() if name in listed}
        full = {name: copy for name, copy in listed.items() if n_written(name) >= _FULL_SEGMENT_REPLIES}
        if full != self._full:
            self._index_all(full)
        new = dict(copy for name, copy in listed.items() if name not in self._segments and name not in full)
        found = self._store.get_listed(new)
        for key, data in found.items():
            self._load(key, data)
        return len(found) == len(new)

    def _index_all(self, full: dict[str, tuple[str, str]]) -> None:
        """Index the full segments, reading only those that the cache lacks. Damaged ones are loaded."""
        parts = {
            name: part for name, part in self._index.segments.items() if full.get(name) == self._full[name]
        }
        for name in full.keys() - parts.keys() if self._project else ():
            with contextlib.suppress(LookupError):
                parts[name] = SegmentIndex.from_json(recall(*self._place(name, full[name])))
        unread = sorted(full.keys() - parts.keys())
        for done, name in enumerate(unread, start=1):
            key, version = full[name]
            if matches(key, data := self._store.get_listed({key: version}).get(key, b"")):
                parts[name] = SegmentIndex.of(self._parse(key, data))
                if self._project:
                    keep(*self._place(name, full[name]), parts[name].as_json())
            else:
                self._load(key, data)
            if self._project and len(unread) > 1:
                self._project.on_progress("Indexing the journal", done, len(unread))
        self._full = full
        self._use(JournalIndex(parts))

    def _place(self, name: str, copy: tuple[str, str]) -> tuple[Path, tuple[str, str], object]:
        """Where the cache keeps a segment's index, and the signature of the file that it was made from."""
        assert self._project
        return self._project.cache_dir, ("journal", name), (*copy, FORMAT_VERSION, INDEX_VERSION)

    def _use(self, index: JournalIndex) -> None:
        """Change to another index, and hold in memory just the payments that it lacks."""
        for name in index.segments:
            self._segments.pop(name, None)
            self.damaged.pop(f"{SEGMENTS}/{name}", None)
        held = [*self._bills.values(), *(receipt for found in self._segments.values() for receipt in found)]
        self._index, self._totals, self._bills, self._latest = index, {}, {}, {}
        self._hold(held)

    def _read(self, name: str, numbers: Iterable[int]) -> list[Receipt]:
        """Read lines of an indexed segment. One that is damaged by now is loaded instead, and gives none."""
        if name not in self._index.segments:
            return []
        key, version = self._full[name]
        if matches(key, data := self._store.get_listed({key: version}).get(key, b"")):
            _, *lines = data.split(b"\n")
            return self._parse(key, b"\n".join(lines[number] for number in numbers))
        if self._project:  # No later run may trust its index either.
            keep(*self._place(name, (key, "damaged")), None)
        self._load(key, data)
        self._use(
            JournalIndex({other: part for other, part in self._index.segments.items() if other != name})
        )
        return []

    def _parse(self, key: str, data: bytes) -> list[Receipt]:
        return [Receipt(**record) for record in parse_records(data, self._store.where(key)).records]

    def _load(self, key: str, data: bytes) -> None:
        name, receipts = key.rpartition("/")[2], self._parse(key, data)
        if len(receipts) < n_written(name):
            spare = [Receipt(**record) for record in read_records(self._store, f"{SPARES}/{name}")]
            receipts = list({receipt.bill: receipt for receipt in (*spare, *receipts)}.values())
        if (n_lost := n_written(name) - len(receipts)) > 0:
            self.damaged[f"{SEGMENTS}/{name}"] = n_lost
        self._remember(name, receipts)

    def _remember(self, name: str, receipts: list[Receipt]) -> None:
        self._segments[name] = receipts
        self._hold(receipts)

    def _hold(self, receipts: list[Receipt]) -> None:
        for receipt in receipts:
            if not self.has(receipt):
                self._bills[receipt.bill] = receipt
                _note_if_latest(self._latest, receipt)

    def append(self, receipts: Sequence[Receipt]) -> None:
        """Store receipts durably. If the lake fails, they are saved elsewhere, and the run must stop."""
        with self._lock:
            if new := list({r.bill: r for r in receipts if not self.has(r)}.values()):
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
        with self._lock, self._store.writers.turn("journal"):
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
            for name, receipts in list(self._segments.items())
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


def has_full_segments(store: Store) -> bool:
    """Whether any of the journal is indexed, from the segments' names alone."""
    return any(n_written(name) >= _FULL_SEGMENT_REPLIES for name in _segment_names(store))


def n_written(name: str) -> int:
    """How many replies a segment's name promises."""
    return int(name.partition("-")[0])


def keep_spares(project: Project) -> list[str]:
    """Make each missing or damaged copy of a segment from the other, and return the keys of all.

    With two copies, one damaged or deleted file loses no reply. The caller writes alone, so this waits for
    the end of a run and costs the requests nothing.
    """
    lake, store = project.lake, project.lake.store
    pairs = [(f"{SEGMENTS}/{name}", f"{SPARES}/{name}") for name in _segment_names(store)]
    for done, pair in enumerate(pairs, start=1):
        if len(unsound := [key for key in pair if not lake.is_sound(key)]) == 1:
            (bad,), (good,) = unsound, set(pair) - set(unsound)
            read_records(store, bad)  # This refuses a copy that is merely in a newer format.
            if (data := store.get(good)) and matches(bad, data):
                store.put(bad, data)
        project.on_progress("Checking the journal", done, len(pairs))
    if pairs:
        write_format(store, JOURNAL_FORMAT)
    return [key for pair in pairs for key in pair]


@service
def _journal(project: Project) -> Journal:
    return Journal(project.lake.store, project)


def _note_if_latest(latest: dict[str, Receipt], receipt: Receipt) -> None:
    if not receipt.was_killed and receipt.sent_at > latest.setdefault(receipt.key, receipt).sent_at:
        latest[receipt.key] = receipt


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
