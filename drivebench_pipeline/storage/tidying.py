"""Leave the lake as plain DuckDB and pandas expect it: current files only, and every table present."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.storage.dictionary import dictionary, views_sql
from drivebench_pipeline.storage.lake import Lake
from drivebench_pipeline.storage.manifests import LEDGERS
from drivebench_pipeline.storage.soundness import digest
from drivebench_pipeline.storage.store import SCRATCH
from drivebench_pipeline.storage.table import Table
from drivebench_pipeline.storage.versions import LAKE_FORMAT, write_format

OUR_PARQUET = re.compile(r"/(empty-)?[0-9a-f]{8}-[0-9a-f]{24}\.parquet$")


def tidy(lake: Lake, tables: Sequence[Table[Any]]) -> None:
    """The caller holds the writer lock."""
    for table in tables:
        _tidy_table(lake, table)
    ledgers = {manifest.ledger for manifest in lake.manifests()}
    for key in [*(lake.store.list(LEDGERS).keys() - ledgers), *lake.store.list(SCRATCH)]:
        lake.store.delete(key)
    write_format(lake.store, LAKE_FORMAT)
    for key, text in _guides(tuple(tables)).items():
        lake.put(key, text.encode())


@cache
def _guides(tables: tuple[Table[Any], ...]) -> dict[str, str]:
    return {"views.sql": views_sql(tables), "dictionary.md": dictionary(tables)}


def _tidy_table(lake: Lake, table: Table[Any]) -> None:
    present = lake.store.list(table.name)
    current = {file.key for _, file in lake.files(table)} or {_empty_file(lake, table, present)}
    for key in present.keys() - current:
        if OUR_PARQUET.search(key):
            lake.store.delete(key)


def _empty_file(lake: Lake, table: Table[Any], present: Iterable[str]) -> str:
    """The key of the file of no rows that gives an empty table its schema."""
    prefix = empty_prefix(table)
    if key := next((key for key in present if key.startswith(prefix) and lake.is_sound(key)), None):
        return key
    from drivebench_pipeline.storage.parquet import encode

    data = encode(table, [])
    lake.store.put(key := f"{prefix}{digest(data)}.parquet", data)
    return key


@cache
def empty_prefix(table: Table[Any]) -> str:
    folders = [f"{name}=_" for name in table.partition_by]
    return "/".join([table.name, *folders, f"empty-{fingerprint(table.layout)[:8]}-"])
