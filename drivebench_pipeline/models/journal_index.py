"""The index of the journal's full segments: the line of each reply, and totals of what was paid.

A full segment never changes, so its part of the index is made once and kept in the project's cache under a
checksum. A part that is missing or damaged is made again from the segment. The index is not SQLite,
which would not notice damage: a reply that looks absent is paid for again.
"""

from __future__ import annotations

import base64
import hashlib
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from drivebench_pipeline.models.requests import Usage

if TYPE_CHECKING:
    from drivebench_pipeline.models.journal import Receipt

INDEX_VERSION = 1
_LINE = np.dtype([("key", "<i8"), ("bill", "<i4"), ("payer", "<i4")])
"""Hashes of a receipt's key and bill, and the place of its name in `payers`."""
_KILLED = -1
"""The payer of a receipt that only counts towards spending."""


@dataclass(frozen=True)
class Total:
    """The sum of receipts that are alike in these first fields, and that all have a cost or all lack one."""

    stage: str
    name: str
    model: str
    ending: str
    batch: bool
    cut_off_at: int | None
    """The output tokens of each, if they were truncated."""
    n: int
    usage: Usage
    cost_usd: float | None


def add_up(receipts: Iterable[Receipt]) -> list[Total]:
    """Sum the receipts that are alike."""
    alike = defaultdict(list)
    for r in receipts:
        cut_off_at = r.output_tokens if r.ending == "truncated" else None
        alike[(r.stage, r.name, r.model, r.ending, bool(r.batch), cut_off_at), r.cost_usd is None].append(r)
    totals = []
    for (kind, is_unpriced), found in alike.items():
        tokens = ((r.input_tokens, r.output_tokens, r.cache_read_tokens, r.cache_write_tokens) for r in found)
        cost_usd = None if is_unpriced else math.fsum(r.cost_usd or 0 for r in found)
        totals.append(Total(*kind, len(found), Usage(*map(sum, zip(*tokens, strict=True))), cost_usd))
    return totals


@dataclass(frozen=True)
class SegmentIndex:
    """One segment's part of the index."""

    lines: bytes
    """A `_LINE` for each receipt, in the segment's order."""
    payers: list[str]
    totals: list[Total]
    first_sent_at: float
    last_sent_at: float

    @classmethod
    def of(cls, receipts: Sequence[Receipt]) -> SegmentIndex:
        """Index a segment's receipts."""
        payers = {name: number for number, name in enumerate(dict.fromkeys(r.name for r in receipts))}
        lines = [
            (key_hash(r.key), _bill_hash(r), _KILLED if r.was_killed else payers[r.name]) for r in receipts
        ]
        times = [receipt.sent_at for receipt in receipts]
        return cls(np.array(lines, _LINE).tobytes(), list(payers), add_up(receipts), min(times), max(times))

    def as_json(self) -> dict[str, Any]:
        """Lay it out for the cache."""
        return vars(self) | {"lines": base64.b64encode(self.lines).decode()}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> SegmentIndex:
        """Read what `as_json` gave."""
        totals = [Total(**total | {"usage": Usage(**total["usage"])}) for total in fields["totals"]]
        fields.update(lines=base64.b64decode(fields["lines"]), totals=totals)
        return cls(**fields)


class JournalIndex:
    """Finds a request's lines in any of the segments. It takes 32 bytes of memory for each reply."""

    def __init__(self, segments: Mapping[str, SegmentIndex]) -> None:
        self.segments = dict(sorted(segments.items()))
        self._names = list(self.segments)
        self._lines = [np.frombuffer(segment.lines, _LINE) for segment in self.segments.values()]
        self._starts = np.cumsum([0, *map(len, self._lines)]).tolist()
        keys = np.concatenate([np.empty(0, np.int64), *(lines["key"] for lines in self._lines)])
        self._order = np.argsort(keys)
        keys = keys[self._order]
        self._keys = keys.data
        self._shared: list[int] = np.unique(keys[1:][keys[1:] == keys[:-1]]).tolist()
        """The hashes of the keys that have more than one line."""
        self.copies: dict[str, set[int]] = {}
        """By segment, the lines whose payment an earlier segment has too, as after a kill while merging."""
        for hashed in self._shared:
            bills = set()
            for name, number, bill, _ in self._under(hashed):
                if bill in bills:
                    self.copies.setdefault(name, set()).add(number)
                bills.add(bill)

    def _under(self, hashed: int) -> Iterator[tuple[str, int, int, int]]:
        """The segment, number, bill and payer of each line with this key, in the segments' order."""
        first, end = bisect_left(self._keys, hashed), bisect_left(self._keys, hashed + 1)
        for place in sorted(self._order[first:end].tolist()):
            segment = bisect_left(self._starts, place + 1) - 1
            number = place - self._starts[segment]
            _, bill, payer = self._lines[segment][number].item()
            yield self._names[segment], number, bill, payer

    def lines_of(self, keys: Iterable[str]) -> dict[str, list[int]]:
        """By segment, the lines that may be these requests'. Two keys can have one hash."""
        found = defaultdict(list)
        for key in keys if self.segments else ():
            for name, number, _, _ in self._under(key_hash(key)):
                found[name].append(number)
        return found

    def has(self, receipt: Receipt) -> bool:
        """Whether this very payment is in a segment."""
        lines = self._under(key_hash(receipt.key)) if self.segments else ()
        return any(bill == _bill_hash(receipt) for _, _, bill, _ in lines)

    def payments(self, hashes: Iterable[int]) -> Iterator[tuple[str, int]]:
        """The name and the key's hash of each payment for these keys, or for a key that has several."""
        for hashed in {*hashes, *self._shared} if self.segments else ():
            for name, number, _, payer in self._under(hashed):
                if payer != _KILLED and number not in self.copies.get(name, ()):
                    yield self.segments[name].payers[payer], hashed


def key_hash(key: str) -> int:
    """Hash a request's key to 64 bits."""
    return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest(), signed=True)


def _bill_hash(receipt: Receipt) -> int:
    return int.from_bytes(hashlib.blake2b(repr(receipt.bill).encode(), digest_size=4).digest(), signed=True)
