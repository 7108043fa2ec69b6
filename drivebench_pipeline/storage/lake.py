"""Tables as immutable, content-named Parquet files, and the manifests that say which are current."""

import contextlib
import re
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import orjson

from drivebench_pipeline.domain.fingerprints import content_digest, fingerprint
from drivebench_pipeline.domain.tables import R, SampleKey, Table
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files.names import escape_partition_value
from drivebench_pipeline.storage.manifests import (
    LEDGERS,
    MANIFEST_NAME,
    MANIFESTS,
    DataFile,
    Ledger,
    Manifest,
    Partition,
    UnitKey,
    dump_ledger,
    manifest_key,
    parse_ledger,
)
from drivebench_pipeline.storage.store import Store
from drivebench_pipeline.storage.versions import check_format

_MOST_FILES = 96
"""Enough for the answers and scores of twenty models."""
_BLOCK = re.compile(r"/source=[^/]*/block=[^/]*/")

_CHECKSUMS_NAME = "sound-files.json"

Samples = frozenset[SampleKey] | None
"""The samples whose rows are wanted. None stands for all."""
EarlierFiles = dict[str, tuple[str, frozenset[SampleKey]]]
"""For each file that a run has made from another: that one, and the samples in which the two may differ."""
EVERYTHING = Partition()
BUILT_ON_REQUEST = {"merged_checkpoints": "adapt", "adapters": "adapt", "audit_recordings": "audit"}
"""The stages that `run` leaves alone, with the command of each."""


def matches(key: str, data: bytes | None) -> bool:
    """Whether these are the bytes that a key is named after."""
    return data is not None and content_digest(data) in key


class _RowCache:
    """The rows of the files last read or written, since stages share inputs and decoding is slow.

    It holds one block at a time, so that memory does not grow with a source.
    """

    def __init__(self) -> None:
        self._rows: OrderedDict[tuple[str, Hashable], list[Any]] = OrderedDict()
        self._block: str | None = None

    def rows(self, key: str, decode: Callable[[], list[Any]], part: Hashable = None) -> list[Any]:
        if (block := _BLOCK.search(key)) and block[0] != self._block:
            self._block = block[0]
            self._rows.clear()
        self._rows[key, part] = rows = self._rows.pop((key, part)) if (key, part) in self._rows else decode()
        if len(self._rows) > _MOST_FILES:
            self._rows.popitem(last=False)
        return rows

    def forget(self, key: str) -> None:
        self._rows.pop((key, None), None)


class _ChecksumCache:
    """Tells whether a stored file still holds what its name says, without reading it on every run.

    A file is read once for each version. A remote one is trusted until it changes or a reader objects.
    """

    def __init__(self, store: Store, memory: Store | None) -> None:
        self._store, self._memory = store, memory
        self._listed: dict[str, dict[str, str]] = {}
        self._sound: set[str] = set()
        self._saved: bytes | None = None
        self._versions: dict[str, str] | None = None

    @property
    def _checked(self) -> dict[str, str]:
        """The version of each key that was found sound; an empty one if it was found damaged."""
        if self._versions is None:
            self._versions = {}
            with contextlib.suppress(ValueError, TypeError, OSError):
                self._saved = self._memory.get(_CHECKSUMS_NAME) if self._memory else None
                self._versions = dict(orjson.loads(self._saved or b"{}"))
        return self._versions

    def look_again(self) -> None:
        self._listed.clear()
        self._sound.clear()

    def is_sound(self, key: str) -> bool:
        if key in self._sound:
            return True
        version = self._listing(key).get(key)
        trusted = self._checked.get(key, version if self._store.is_remote else None)
        if not (version and version == trusted) and not matches(key, self._store.get(key)):
            return False
        if version:
            self._checked[key] = version
        self._sound.add(key)
        return True

    def _listing(self, key: str) -> dict[str, str]:
        """List the versions of the files in a key's table, or of the ledgers."""
        folder = key.rpartition("/")[0] if key.startswith("_") else key.partition("/")[0]
        if folder not in self._listed:
            self._listed[folder] = self._store.list(folder)
        return self._listed[folder]

    def doubt(self, key: str) -> None:
        self._sound.discard(key)
        self._checked[key] = ""
        self.remember()

    def keep_only(self, keys: set[str]) -> None:
        self._versions = {key: version for key, version in self._checked.items() if key in keys}

    def remember(self) -> None:
        if self._memory and self._versions and (data := orjson.dumps(self._versions)) != self._saved:
            with contextlib.suppress(InputError):
                self._memory.put(_CHECKSUMS_NAME, data)
                self._saved = data


class SupersededError(InputError):
    """A run replaced a file after this reader had chosen it. Reading again from the start will do."""


class Lake:
    """A view of the store as of the last `reload`, with this object's own commits."""

    def __init__(self, store: Store, cache: Store | None = None) -> None:
        self.store = store
        self._checksums = _ChecksumCache(store, cache)
        self._manifests: dict[str, tuple[str, Manifest]] = {}
        self._by_table: dict[str, dict[tuple[str, str], dict[str, Manifest]]] = defaultdict(dict)
        """By table, by source and block, then by key."""
        self._row_cache = _RowCache()
        self.earlier: EarlierFiles = {}
        self.n_changes = Counter[str]()
        """How often this view may have changed: for each stage and table, and under `""` for all of them."""
        self.unreadable: dict[str, str] = {}
        """The version of each damaged manifest. A reader would miss its rows, and so is refused."""
        self.reload()

    def reload(self) -> None:
        """Read the manifests that have changed."""
        check_format(self.store)
        self.n_changes[""] += 1
        self._checksums.look_again()
        listed = {k: v for k, v in self.store.list(MANIFESTS).items() if k.endswith(f"/{MANIFEST_NAME}")}
        for key in self._manifests.keys() - listed.keys():
            self._forget(key)
        changed = {key: version for key, version in listed.items() if self._version(key) != version}
        self.unreadable = {}
        for key, data in self.store.get_listed(changed).items():
            self._forget(key)
            try:
                manifest = Manifest.parse(data)
                own_key = manifest_key(manifest.stage, manifest.partition)
            except (ValueError, KeyError, TypeError, AttributeError):
                own_key = None
            if own_key == key:
                self._remember(key, listed[key], manifest)
            elif own_key not in listed:  # Else it is a copy, as a file manager makes, and would double rows.
                self.unreadable[key] = listed[key]

    def _version(self, key: str) -> str | None:
        return self._manifests[key][0] if key in self._manifests else None

    def _remember(self, key: str, version: str, manifest: Manifest) -> None:
        self._forget(key)
        self._manifests[key] = version, manifest
        self.n_changes.update([manifest.stage, *manifest.files])
        for table in manifest.files:
            self._by_table[table].setdefault(_place(manifest.partition), {})[key] = manifest

    def _forget(self, key: str) -> None:
        if self.unreadable.pop(key, None):
            self.n_changes[""] += 1
        if known := self._manifests.pop(key, None):
            self.n_changes.update([known[1].stage, *known[1].files])
            for table in known[1].files:
                del self._by_table[table][_place(known[1].partition)][key]

    def damaged(self, key: str) -> InputError:
        """Make the error for a file that is missing or wrong, and have it checked again next time."""
        holders = self._holders(key)
        if holders and not holders.items() <= self.store.list(MANIFESTS).items():
            remedy = "Try again when the run has ended."
            return SupersededError(
                self.store.where(key), "was replaced by a run while it was being read", remedy
            )
        self._checksums.doubt(key)
        return InputError(self.store.where(key), "is missing or damaged", self.remedy(key))

    def remedy(self, key: str) -> str:
        """Say which command rebuilds a file."""
        stage = next((self._manifests[name][1].stage for name in self._holders(key)), "")
        command = BUILT_ON_REQUEST.get(stage, "run")
        return f"`drivebench {command}`, with no options, rebuilds it without new requests."

    def _holders(self, key: str) -> dict[str, str]:
        """The versions of the manifests that name a file."""
        return {name: version for name, (version, held) in self._manifests.items() if key in held.keys}

    def manifest(self, stage: str, partition: Partition) -> Manifest | None:
        """Return a partition's current manifest, if it has been built."""
        known = self._manifests.get(manifest_key(stage, partition))
        return known[1] if known else None

    def manifests(self) -> list[Manifest]:
        return [manifest for _, manifest in self._manifests.values()]

    def files(self, table: Table[Any], within: Partition = EVERYTHING) -> list[tuple[Partition, DataFile]]:
        """The table's current files in the partitions that overlap `within`."""
        if self.unreadable:
            raise self.damaged(min(self.unreadable))
        by_place = self._by_table[table.name]
        places = product((within.source, ""), (within.block, "")) if all(_place(within)) else by_place
        near = (manifest for place in places for manifest in by_place.get(place, {}).values())
        manifests = (manifest for manifest in near if manifest.partition.overlaps(within))
        return sorted(((m.partition, m.files[table.name]) for m in manifests), key=lambda pair: pair[1].key)

    def is_intact(self, manifest: Manifest) -> bool:
        """Whether every file of a manifest is sound."""
        return all(map(self.is_sound, manifest.keys))

    def is_sound(self, key: str) -> bool:
        """Whether a file exists and holds what its name says."""
        return self._checksums.is_sound(key)

    def check_files(self, others: Sequence[str] = ()) -> None:
        """Check the current files and remember the sound ones, so that the next run need not read them."""
        keys = {*others, *(key for manifest in self.manifests() for key in manifest.keys)}
        self._checksums.look_again()
        for key in keys:
            self._checksums.is_sound(key)
        self._checksums.keep_only(keys)
        self._checksums.remember()

    def local_files(self, files: Sequence[DataFile]) -> list[Path]:
        """The files on this machine, checked against their names: DuckDB would not notice a changed value."""
        keys = [file.key for file in files]
        if unsound := self.store.fetch(keys, matches) or [k for k in keys if not self._checksums.is_sound(k)]:
            raise self.damaged(unsound[0])
        return [self.store.local_path(key) for key in keys]

    def read(self, table: Table[R], within: Partition = EVERYTHING, samples: Samples = None) -> list[R]:
        """Read a table's rows in the partitions that overlap `within`."""
        return [row for _, file in self.files(table, within) for row in self.read_file(table, file, samples)]

    def read_columns(self, table: Table[Any], within: Partition, *names: str) -> list[dict[str, Any]]:
        """Read just these columns, as plain values: much quicker than `read` for a wide table."""
        return [row for _, file in self.files(table, within) for row in self.read_file_columns(file, names)]

    def read_file_columns(self, file: DataFile, names: Sequence[str]) -> list[dict[str, Any]]:
        """Read some of one file's columns, as plain values."""
        from drivebench_pipeline.storage.parquet import decode_columns

        return decode_columns(self.contents(file.key), names)

    def read_file(self, table: Table[R], file: DataFile, samples: Samples = None) -> list[R]:
        """Read one file's rows, or take them from the cache."""
        from drivebench_pipeline.storage.parquet import decode

        return self._row_cache.rows(
            file.key, lambda: decode(table, self.contents(file.key), samples), samples
        )

    def let_go_of_rows(self) -> None:
        """Empty the cache of rows, as reading another block does. A stage that reads none calls this."""
        self._row_cache = _RowCache()

    def contents(self, key: str) -> bytes:
        """Read a file's bytes, checked against its name."""
        data = self.store.get(key)
        if data is None or not matches(key, data):
            raise self.damaged(key)
        return data

    def put(self, key: str, data: bytes) -> None:
        """Write a key unless it holds these bytes already."""
        if self.store.get(key) != data:
            self.store.put(key, data)

    def ledger(self, manifest: Manifest) -> Ledger:
        """Read the fingerprints of a partition's units."""
        return parse_ledger(self.contents(manifest.ledger))

    def write_ledger(self, ledger: Ledger) -> str:
        """Store a ledger, and return its key."""
        data = dump_ledger(ledger)
        key = f"{LEDGERS}/{content_digest(data)}.json"
        self.put(key, data)
        return key

    def write_file(self, table: Table[R], rows: Sequence[R], stage: str, partition: Partition) -> DataFile:
        """Store rows under a name made from their content. No reader follows it before `commit`."""
        from drivebench_pipeline.storage.parquet import encode

        ordered = table.in_order(rows)
        key = self._put_rows(table, encode(table, ordered), stage, partition)
        self._row_cache.rows(key, lambda: ordered)
        return DataFile(key, len(ordered), table.violations(ordered))

    def rewrite_file(
        self,
        table: Table[R],
        old: Manifest,
        columns: Sequence[str],
        standing: Container[UnitKey],
        rows: Sequence[R],
    ) -> DataFile | None:
        """As `write_file`, of these rows and the `old` ones whose values in `columns` are `standing`.

        The old ones stay in Arrow, so they must have today's layout and fail no check. None if none is left.
        """
        from drivebench_pipeline.storage.parquet import only, spliced, to_arrow

        file = old.files[table.name]
        kept = only(to_arrow(self.contents(file.key)), columns, standing)
        if not rows and len(kept) in (0, file.n_rows):
            return file if len(kept) else None
        key = self._put_rows(table, spliced(table, kept, rows), old.stage, old.partition)
        return DataFile(key, len(kept) + len(rows), table.violations(rows))

    def _put_rows(self, table: Table[Any], data: bytes, stage: str, partition: Partition) -> str:
        values: Mapping[str, str] = vars(partition) | {"stage": stage, "adaptation": partition.source}
        folders = [f"{name}={escape_partition_value(values[name] or '_')}" for name in table.partition_by]
        key = "/".join([table.name, *folders, f"{fingerprint(partition)[:8]}-{content_digest(data)}.parquet"])
        self.put(key, data)
        return key

    def commit(self, manifest: Manifest) -> None:
        """Make a manifest's files current. Raises `ConflictError` if another writer was first."""
        key = manifest_key(manifest.stage, manifest.partition)
        version, current = self._manifests.get(key, (self.unreadable.get(key), None))
        if manifest != current:
            self._remember(key, self.store.put_if(key, manifest.dump(), version), manifest)
            for replaced in set(current.keys if current else ()) - set(manifest.keys):
                self._row_cache.forget(replaced)

    def drop(self, manifest: Manifest) -> None:
        """Remove a partition's manifest, and so its rows."""
        key = manifest_key(manifest.stage, manifest.partition)
        self.store.delete(key)
        self._forget(key)

    @contextmanager
    def as_if_mended(self) -> Iterator[None]:
        """Count damaged manifests as not built, for what a run checks before it may write."""
        unreadable, self.unreadable = self.unreadable, {}
        try:
            yield
        finally:
            self.unreadable = unreadable

    def drop_unreadable(self) -> None:
        """Delete the damaged manifests, for a run that goes on to build whatever is missing."""
        for key in list(self.unreadable):
            self.store.delete(key)
            self._forget(key)


def _place(partition: Partition) -> tuple[str, str]:
    return partition.source, partition.block
