"""Rows as columns that hold each distinct value once, so that a million scores fit in little memory."""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.statistics import Integers
from drivebench_pipeline.storage.lake import Lake
from drivebench_pipeline.storage.manifests import DataFile

if TYPE_CHECKING:
    import pyarrow as pa

Record = dict[str, Any]
Mask = NDArray[np.bool_]
Coded = tuple[NDArray[Any], NDArray[Any]]
"""Values, and each row's position among them."""


class Columns:
    """A list is a tuple here, and a null number is NaN."""

    def __init__(self, columns: Mapping[str, Coded]) -> None:
        self._columns = columns

    def __len__(self) -> int:
        return next((len(codes) for _, codes in self._columns.values()), 0)

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def __getitem__(self, name: str) -> list[Any]:
        values, codes = self._columns[name]
        return list(values[codes].tolist())

    def first(self, name: str) -> Any:
        values, codes = self._columns[name]
        return values[codes[0]]

    def numbers(self, name: str) -> Floats:
        values, codes = self._columns[name]
        return np.asarray(values.astype(float)[codes])

    def mapped(self, name: str, function: Callable[[Any], Any], dtype: type = bool) -> NDArray[Any]:
        """A function of each row's value, called once for each distinct one."""
        values, codes = self._columns[name]
        return np.asarray(np.array([function(value) for value in values], dtype=dtype)[codes])

    def among(self, name: str, *wanted: object) -> Mask:
        return self.mapped(name, wanted.__contains__)

    def grouped(self, *names: str) -> tuple[list[tuple[Any, ...]], Integers]:
        """The combinations of these columns that occur, and each row's position among them."""
        if not self:
            return [], np.zeros(0, dtype=np.int64)
        columns = [self._columns[name] for name in names]
        _, firsts, groups = np.unique(self.combined(*names), return_index=True, return_inverse=True)
        return list(zip(*(values[codes[firsts]] for values, codes in columns), strict=True)), groups

    def combined(self, *names: str) -> Integers:
        """A number for each row, which rows share if they agree in these columns."""
        if not self:
            return np.zeros(0, dtype=np.int64)
        columns = [self._columns[name] for name in names]
        return np.asarray(np.ravel_multi_index([c for _, c in columns], [len(v) for v, _ in columns]))

    def joined(self, other: "Columns", key: Sequence[str]) -> "Columns":
        """With those of the other's columns that hold a value, which are null where it lacks the key."""
        if not (self and other):
            return self
        places = {found: place for place, found in enumerate(zip(*(other[n] for n in key), strict=True))}
        rows = np.array([places.get(found, -1) for found in zip(*(self[n] for n in key), strict=True)])
        added = {
            name: (np.append(values, np.array([None])), np.append(codes, codes.dtype.type(len(values)))[rows])
            for name, (values, codes) in other._columns.items()
            if name not in key and any(values)
        }
        return Columns({**self._columns, **added})

    def take(self, rows: Mask | Integers) -> "Columns":
        if rows.dtype == bool and rows.all():
            return self
        return Columns({name: (values, codes[rows]) for name, (values, codes) in self._columns.items()})

    def exploded(self, name: str) -> "Columns":
        """A row for each item of a list column, which then holds the item."""
        items = np.array([item for listed in self._columns[name][0] for item in listed], dtype=object)
        lengths = np.array([len(listed) for listed in self._columns[name][0]], dtype=np.int64)
        codes = self._columns[name][1]
        rows = np.repeat(np.arange(len(self)), lengths[codes])
        nth = np.arange(len(rows)) - np.searchsorted(rows, rows)
        starts = np.cumsum(lengths) - lengths
        columns = self._columns if np.array_equal(rows, np.arange(len(self))) else self.take(rows)._columns
        return Columns({**columns, name: (items, starts[codes[rows]] + nth)})

    def records(self) -> list[Record]:
        rows = zip(*(self[name] for name in self._columns), strict=True)
        return [dict(zip(self._columns, row, strict=True)) for row in rows]


class ColumnReader:
    """Reads one table for model after model. Columns about the questions are alike in all, and are shared."""

    def __init__(self, lake: Lake, names: Collection[str], key: Sequence[str]) -> None:
        self._lake, self._names, self._key = lake, list(names), key
        self._last: dict[str, tuple[pa.Array, Coded]] = {}

    def read(self, files: Sequence[DataFile]) -> Columns:
        """The files' rows, in the order of the `key` columns."""
        import pyarrow as pa
        import pyarrow.compute as pc

        from drivebench_pipeline.storage.parquet import to_arrow

        if not files:
            return Columns({n: (np.zeros(0, dtype=object), np.zeros(0, dtype=np.uint8)) for n in self._names})
        table = pa.concat_tables(to_arrow(self._lake.contents(file.key), self._names) for file in files)
        order = pc.sort_indices(table.select(self._key), [(name, "ascending") for name in self._key])
        for name in self._names:
            column = table[name].take(order).combine_chunks()
            if name not in self._last or not column.equals(self._last[name][0]):
                self._last[name] = column, _coded(column)
        return Columns({name: coded for name, (_, coded) in self._last.items()})


def _coded(column: "pa.Array") -> Coded:
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_list(column.type):
        joined = _encoded(pc.binary_join(column, "\0"))[1].astype(np.int64)
        is_empty = np.diff(column.offsets.to_numpy()) == 0
        _, firsts, codes = np.unique(2 * joined + is_empty, return_index=True, return_inverse=True)
        values: list[Any] = [tuple(column[first].as_py()) for first in firsts.tolist()]
    else:
        distinct, codes = _encoded(column)
        values = distinct.to_pylist()
        if pa.types.is_string(column.type):  # Every model has the same ids and fingerprints.
            values = [value and sys.intern(value) for value in values]
    dtype = float if pa.types.is_floating(column.type) else object
    return np.fromiter(values, dtype, len(values)), codes.astype(np.min_scalar_type(len(values)))


def _encoded(column: "pa.Array") -> tuple["pa.Array", NDArray[Any]]:
    encoded = column.dictionary_encode(null_encoding="encode")
    return encoded.dictionary, encoded.indices.to_numpy()
