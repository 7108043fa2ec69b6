"""What the lake knows about one partition of one stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import orjson

from drivebench_pipeline.domain.tables import Problem
from drivebench_pipeline.files.names import escape_partition_value
from drivebench_pipeline.storage.durable import seal, unseal

MANIFESTS = "_meta/manifests"
MANIFEST_NAME = "manifest.json"
LEDGERS = "_meta/ledgers"

UnitKey = tuple[str | int, ...]
UnitState = Literal["done", "failed", "retry", "pending"]
"""`failed` would fail again, so only `--retry-failed` redoes it; `retry` and `pending` are always redone."""


@dataclass(frozen=True, order=True)
class Partition:
    """The source, block and model that a stage works on at once. A field is empty if it does not apply."""

    source: str = ""
    block: str = ""
    model: str = ""

    def overlaps(self, other: "Partition") -> bool:
        """Whether the two agree in every field that both have."""
        pairs = (self.source, other.source), (self.block, other.block), (self.model, other.model)
        return all(mine == theirs or not mine or not theirs for mine, theirs in pairs)

    def __str__(self) -> str:
        return "/".join(part for part in (self.model, self.source, self.block) if part) or "all"


@dataclass(frozen=True)
class DataFile:
    """One Parquet file, with how many of its rows fail each check."""

    key: str
    n_rows: int
    violations: dict[str, int]


@dataclass(frozen=True)
class Manifest:
    """The current files of one partition of a stage. Replacing it commits all their tables at once."""

    stage: str
    partition: Partition
    inputs: dict[str, str]
    """Hashes of everything that the partition was made from, by name."""
    files: dict[str, DataFile]
    ledger: str
    counts: dict[str, int]
    """Units by state; `waiting` for stale ones left undone; `errors` among its problems."""

    @property
    def keys(self) -> list[str]:
        return [self.ledger, *(file.key for file in self.files.values())]

    def count(self, *states: str) -> int:
        """Count the units in any of these states."""
        return sum(self.counts.get(state, 0) for state in states)

    def dump(self) -> bytes:
        """Encode it as JSON with a checksum."""
        return seal(vars(self))

    @classmethod
    def parse(cls, data: bytes) -> "Manifest":
        """Decode what `dump` wrote."""
        fields = unseal(data)
        files = {table: DataFile(**file) for table, file in fields["files"].items()}
        fields.update(partition=Partition(**fields["partition"]), files=files)
        return cls(**fields)


def manifest_key(stage: str, partition: Partition) -> str:
    """Return where a partition's manifest is stored."""
    named = [f"{name}={escape_partition_value(value)}" for name, value in vars(partition).items() if value]
    return "/".join([MANIFESTS, stage, *named, MANIFEST_NAME])


class LedgerEntry(NamedTuple):
    """The fingerprint of one unit's rows: a hash for each thing that they were made from."""

    made_from: dict[str, str]
    state: UnitState
    problems: Sequence[Problem]


Ledger = dict[UnitKey, LedgerEntry]


def dump_ledger(ledger: Ledger) -> bytes:
    """Encode a ledger. Equal ledgers give equal bytes."""
    return orjson.dumps(
        [(key, *ledger[key]) for key in sorted(ledger)],
        default=Problem.model_dump,
        option=orjson.OPT_SORT_KEYS,
    )


def parse_ledger(data: bytes) -> Ledger:
    """Decode what `dump_ledger` wrote."""
    entries: list[Any] = orjson.loads(data)
    return {
        tuple(key): LedgerEntry(made_from, state, problems and [Problem(**p) for p in problems])
        for key, made_from, state, problems in entries
    }
