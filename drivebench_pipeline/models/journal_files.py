"""The format of every file in the journal: a header, then one checksummed JSON record a line."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from drivebench_pipeline.storage.store import Store
from drivebench_pipeline.storage.versions import JOURNAL_FORMAT, refuse_newer

JOURNAL = "_journal"
FORMAT_VERSION = JOURNAL_FORMAT.version
_FORMAT_NAME = "drivebench-journal"
_LINE = re.compile(rb"([0-9a-f]{8}) (\{.*\})\r?")


@dataclass(frozen=True)
class JournalFile:
    """The records that could be read from a file, and whether those are all."""

    records: list[dict[str, Any]]
    intact: bool


def dump_records(records: Sequence[object]) -> bytes:
    """Encode records as one file."""
    header = {"format": _FORMAT_NAME, "version": FORMAT_VERSION, "records": len(records)}
    return b"".join(b"%08x %s\n" % (zlib.crc32(text), text) for text in map(orjson.dumps, [header, *records]))


def read_records(store: Store, key: str) -> list[dict[str, Any]]:
    """Read a file's whole records. A missing file has none."""
    return parse_records(store.get(key) or b"", store.where(key)).records


def parse_records(data: bytes, where: object) -> JournalFile:
    """Every record whose line is whole. Damage to one line costs no other."""
    lines = filter(None, map(_LINE.fullmatch, data.split(b"\n")))
    records = [orjson.loads(line[2]) for line in lines if zlib.crc32(line[2]) == int(line[1], 16)]
    if not records or records[0].get("format") != _FORMAT_NAME:
        return JournalFile(records, intact=False)
    header = records.pop(0)
    refuse_newer(where, JOURNAL_FORMAT.what, header["version"], FORMAT_VERSION)
    return JournalFile(records, intact=header["records"] == len(records))
