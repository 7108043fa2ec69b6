"""A log's Feather tables, checked column by column."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import feather

from drivebench_pipeline.domain.geometry import Floats, rotation_matrix
from drivebench_pipeline.files import open_plain
from drivebench_pipeline.sources.logs.drive import LARGEST_NUMBER, Whole, are_plausible
from drivebench_pipeline.sources.logs.source import BrokenLogError

MAX_TABLE_BYTES = 256 * 2**20


def broken(log: Path, name: str, fault: str) -> BrokenLogError:
    return BrokenLogError(f"{log.name}/{name}: {fault}. Copy it again from the Argoverse 2 download.")


class Table:
    def __init__(self, log: Path, name: str) -> None:
        self._log, self._name = log, name
        try:
            if (log / name).stat().st_size > MAX_TABLE_BYTES:
                raise self.broken(f"it is larger than the limit of {MAX_TABLE_BYTES >> 20} MiB")
            with open_plain(log / name):
                self._table = feather.read_table(log / name, memory_map=False)
            self._table.validate(full=True)
        except FileNotFoundError:
            raise self.broken("it is missing") from None
        except (pa.ArrowException, OSError, ValueError):
            raise self.broken("it is no Feather table, or is cut short") from None

    def __len__(self) -> int:
        return int(self._table.num_rows)

    def broken(self, fault: str) -> BrokenLogError:
        return broken(self._log, self._name, fault)

    def has(self, column: str) -> bool:
        return bool(self._table.column_names.count(column) == 1)

    def _column(self, name: str, kind: pa.DataType, what: str) -> Any:
        if not self.has(name):
            raise self.broken(f"it lacks the column `{name}`")
        try:
            values = self._table[name].cast(kind)
        except pa.ArrowException:
            raise self.broken(f"`{name}` does not hold {what}") from None
        if values.null_count:
            raise self.broken(f"`{name}` is empty in row {values.to_pylist().index(None) + 1}")
        return values

    def texts(self, name: str) -> list[str]:
        return list(self._column(name, pa.string(), "text").to_pylist())

    def wholes(self, name: str) -> Whole:
        return np.asarray(self._column(name, pa.int64(), "whole numbers").to_numpy())

    def timestamps_ns(self) -> Whole:
        if self.has("timestamp_ns") and pa.types.is_floating(self._table["timestamp_ns"].type) and len(self):
            raise self.broken("`timestamp_ns` was saved as floating point, which loses its last digits")
        return self.wholes("timestamp_ns")

    def numbers(self, *names: str) -> Floats:
        """By row and column."""
        columns = [self._column(name, pa.float64(), "numbers").to_numpy() for name in names]
        for name, values in zip(names, columns, strict=True):
            if not are_plausible(values):
                row = np.argmin(np.abs(values) < LARGEST_NUMBER) + 1
                raise self.broken(f"`{name}` is no usable number in row {row}")
        return np.column_stack(columns)

    def poses(self) -> tuple[Floats, Floats]:
        """Rotations and translations."""
        quaternions = self.numbers("qw", "qx", "qy", "qz")
        if (is_zero := np.linalg.norm(quaternions, axis=1) < 1 / LARGEST_NUMBER).any():
            raise self.broken(f"the rotation in row {is_zero.argmax() + 1} is no quaternion")
        return rotation_matrix(quaternions), self.numbers("tx_m", "ty_m", "tz_m")
