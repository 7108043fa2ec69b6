"""Leave the lake as plain DuckDB and pandas expect it: current files only, and every table present."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import orjson

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.storage.dictionary import dictionary, views_sql
from drivebench_pipeline.storage.lake import FORMAT_KEY, FORMAT_VERSION, Lake
from drivebench_pipeline.storage.manifests import LEDGERS
from drivebench_pipeline.storage.store import SCRATCH
from drivebench_pipeline.storage.table import Table

_OUR_PARQUET = re.compile(r"/([0-9a-f]{8}|empty)-[0-9a-f]{24}\.parquet$")


def tidy(lake: Lake, tables: Sequence[Table[Any]]) -> None:
    """The caller holds the writer lock."""
    for table in tables:
        _tidy_table(lake, table)
    ledgers = {manifest.ledger for manifest in lake.manifests()}
    for key in [*(lake.store.list(LEDGERS).keys() - ledgers), *lake.store.list(SCRATCH)]:
        lake.store.delete(key)
    lake.put(FORMAT_KEY, orjson.dumps({"format_version": FORMAT_VERSION}))
    for key, text in _guides(tuple(tables)).items():
        lake.put(key, text.encode())


@cache
def _guides(tables: tuple[Table[Any], ...]) -> dict[str, str]:
    return {"views.sql": views_sql(tables), "dictionary.md": dictionary(tables)}


def _tidy_table(lake: Lake, table: Table[Any]) -> None:
    present = lake.store.list(table.name)
    current = {file.key for _, file in lake.files(table)} or {_empty_key(table)}
    if _empty_key(table) in current - present.keys():
        from drivebench_pipeline.storage.parquet import encode

        lake.store.put(_empty_key(table), encode(table, []))
    for key in present.keys() - current:
        if _OUR_PARQUET.search(key):
            lake.store.delete(key)


@cache
def _empty_key(table: Table[Any]) -> str:
    """The file of no rows that gives an empty table its schema."""
    folders = [f"{name}=_" for name in table.partition_by]
    return "/".join([table.name, *folders, f"empty-{fingerprint(table.layout)[:24]}.parquet"])
