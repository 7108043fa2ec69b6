"""Rows to Parquet bytes and back. Equal rows give equal bytes."""

from collections.abc import Container, Sequence
from functools import cache
from itertools import groupby
from typing import Any, Generic

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from drivebench_pipeline.domain.tables import (
    SAMPLE_KEY,
    Column,
    R,
    Row,
    SampleKey,
    Table,
    columns_of,
    sorted_by,
)

_ARROW_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


def _arrow_type(column: Column) -> pa.DataType:
    if column.item:
        return pa.list_(_arrow_type(column.item))
    if column.struct:
        return pa.struct([pa.field(inner.name, _arrow_type(inner)) for inner in columns_of(column.struct)])
    return _ARROW_TYPES[column.scalar]


@cache
def _schema(row: type[Row]) -> pa.Schema:
    return pa.schema(
        [pa.field(column.name, _arrow_type(column), column.nullable) for column in columns_of(row)]
    )


@cache
def _adapter(row: type[Row]) -> TypeAdapter[list[Any]]:
    return TypeAdapter(list[row])  # type: ignore[valid-type]


def encode(table: Table[R], rows: Sequence[R]) -> bytes:
    """Encode rows as a Parquet file."""
    return from_arrow(_from_rows(table, rows))


def spliced(table: Table[R], kept: pa.Table, rows: Sequence[R]) -> bytes:
    """As `encode` of all these rows in order, without making objects of the `kept` ones."""
    both = pa.concat_tables([kept.cast(_schema(table.row)), _from_rows(table, rows)])
    order = sorted_by(range(len(both)), keys_of(both, table.key).__getitem__)
    return from_arrow(both.take(order).combine_chunks())


def _from_rows(table: Table[R], rows: Sequence[R]) -> pa.Table:
    return pa.Table.from_pylist(_adapter(table.row).dump_python(list(rows)), _schema(table.row))


def from_arrow(rows: pa.Table) -> bytes:
    """Encode an Arrow table as a Parquet file."""
    sink = pa.BufferOutputStream()
    pq.write_table(rows, sink, compression="zstd")
    return bytes(sink.getvalue())


def keys_of(rows: pa.Table, names: Sequence[str]) -> list[tuple[Any, ...]]:
    """Each row's values in these columns."""
    columns = (rows[name] for name in names)
    values = (column.to_pylist() if column.null_count else column.to_numpy().tolist() for column in columns)
    return list(zip(*values, strict=True))


def only(rows: pa.Table, names: Sequence[str], keys: Container[tuple[Any, ...]]) -> pa.Table:
    """The rows whose values in these columns are among the keys."""
    return rows.filter(pa.array([key in keys for key in keys_of(rows, names)], pa.bool_()))


def to_arrow(data: bytes, names: Sequence[str] | None = None) -> pa.Table:
    """Read a Parquet file's bytes as an Arrow table.

    It uses this thread alone: an Arrow thread that lets go of `data` while Python exits aborts the process.
    """
    file = pq.ParquetFile(pa.BufferReader(data), pre_buffer=False)
    return file.read(columns=None if names is None else list(names), use_threads=False)


def decode(table: Table[R], data: bytes, samples: Container[SampleKey] | None = None) -> list[R]:
    """Decode a Parquet file into rows: all of them, or those of some samples."""
    rows = _todays_columns(table, data)
    wanted = rows if samples is None else only(rows, SAMPLE_KEY, samples)
    return _adapter(table.row).validate_python(wanted.to_pylist())


def _todays_columns(table: Table[R], data: bytes) -> pa.Table:
    """Read a file without the columns that have since been retired."""
    rows = to_arrow(data)
    return rows.select([name for name in rows.column_names if name in table.row.model_fields])


class RowsBySample(Generic[R]):
    """A file whose rows are in the order of their samples. A sample's are decoded when they are asked for."""

    def __init__(self, table: Table[R], data: bytes) -> None:
        self._adapter, self._rows = _adapter(table.row), _todays_columns(table, data)
        self.spans: dict[tuple[str, str], tuple[int, int]] = {}
        """The first row of each sample, and how many it has."""
        start = 0
        for key, rows in groupby(keys_of(self._rows, SAMPLE_KEY)):
            self.spans[key] = start, len(list(rows))
            start = sum(self.spans[key])

    def of(self, key: tuple[str, str]) -> list[R]:
        """Decode one sample's rows."""
        span = self.spans.get(key)
        return self._adapter.validate_python(self._rows.slice(*span).to_pylist()) if span else []


def decode_columns(data: bytes, names: Sequence[str], first: int | None = None) -> list[dict[str, Any]]:
    """Decode some columns as plain values. One that an earlier release did not write is null."""
    table = to_arrow(data, names).slice(0, first)
    for name in [name for name in names if name not in table.column_names]:
        table = table.append_column(name, pa.nulls(len(table)))
    return list(table.to_pylist())
