"""One scene's joined rows, as checked columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from drivebench_pipeline.domain.geometry import Floats, rotation_matrix
from drivebench_pipeline.sources.logs.drive import LARGEST_NUMBER, Whole
from drivebench_pipeline.sources.logs.source import BrokenLogError

EGO_CHANNEL = "LIDAR_TOP"
CAMERAS = ("CAM_FRONT", "CAM_FRONT_LEFT", "CAM_FRONT_RIGHT", "CAM_BACK")


class BrokenSceneError(BrokenLogError):
    """Something is wrong with one scene's rows."""

    def __init__(self, table: str, token: str | None, fault: str) -> None:
        super().__init__(f"{table}.json, row {token}: {fault}. Restore the row from the nuScenes download.")


class SceneRow(NamedTuple):
    """A row of `scene.json` with its log, and a hash of all the scene's other rows."""

    token: str | None
    name: str | None
    log_token: str | None
    logfile: str | None
    location: str | None
    first_sample_token: str | None
    last_sample_token: str | None
    digest: str

    @property
    def synthetic(self) -> bool:
        return (self.location or "").startswith("synthetic")


class CheckedColumns:
    """A table's rows without exact repeats. Not even an error depends on the files' order."""

    def __init__(self, table: str, batch: pa.RecordBatch) -> None:
        self._table, self._batch = table, batch
        self.require(self.has("token"), "it has no token")
        if len(batch["token"].unique()) < len(batch):
            distinct = {repr(row): place for place, row in enumerate(batch.to_pylist())}
            self._batch = batch.take(list(distinct.values()))

    def __len__(self) -> int:
        return len(self._batch)

    def require(self, holds: ArrayLike, fault: str) -> None:
        """Raise `BrokenSceneError` for a row of which this does not hold."""
        if not np.all(holds):
            tokens = self._batch["token"].filter(np.logical_not(holds)).to_pylist()
            raise BrokenSceneError(self._table, min(tokens, key=str), fault)

    def require_distinct(self, keys: Whole, fault: str) -> None:
        """Raise `BrokenSceneError` for a row that shares its key."""
        if len(keys) and (counts := np.bincount(keys)).max() > 1:
            self.require(counts[keys] == 1, fault)

    def has(self, name: str) -> ArrayLike:
        """By row, whether the column has a value; just True if all do."""
        column = self._batch[name]
        return not column.null_count or np.asarray(column.is_valid())

    def listed(self, name: str) -> list[Any]:
        """A column as a list."""
        return list(self._batch[name].to_pylist())

    def values(self, name: str) -> Any:
        """As an array. Whole numbers with a null among them become floats, and the null NaN."""
        return self._batch[name].to_numpy(zero_copy_only=False)

    def coded(self, name: str) -> tuple[list[Any], Whole]:
        """The distinct values, and each row's place among them."""
        coded = self._batch[name].dictionary_encode(null_encoding="encode")
        return coded.dictionary.to_pylist(), coded.indices.to_numpy().astype(int)

    def texts(self, name: str) -> list[str]:
        """Quicker than `listed` where few differ."""
        distinct, places = self.coded(name)
        return list(np.array(distinct, dtype=object)[places].tolist())

    def places_in(self, name: str, known: Sequence[str], fault: str) -> Whole:
        """Each row's place among the known values. Any other value is this fault."""
        distinct, places = self.coded(name)
        place_of = {value: place for place, value in enumerate(known)}
        found: Whole = np.array([place_of.get(value, -1) for value in distinct], dtype=int)[places]
        self.require(found >= 0, fault)
        return found

    def numbers(self, name: str, shape: tuple[int, ...], fault: str, spared: ArrayLike = False) -> Floats:
        """Nested lists of plausible numbers, in every row that is not spared."""
        found = _numbers(self._batch[name], shape)
        if not (plausible := np.abs(found) < LARGEST_NUMBER).all():
            self.require(plausible.reshape(len(found), -1).all(axis=1) | np.asarray(spared), fault)
        return found

    def rotations(self, name: str, fault: str) -> Floats:
        """A column of quaternions as matrices."""
        quaternions = self.numbers(name, (4,), fault)
        self.require(np.einsum("ij,ij->i", quaternions, quaternions) >= LARGEST_NUMBER**-2, fault)
        return rotation_matrix(quaternions)


def _numbers(lists: pa.Array, shape: tuple[int, ...]) -> Floats:
    """NaN for a null, and throughout a list of the wrong length."""
    if not shape:
        return np.asarray(lists.to_numpy(zero_copy_only=False))
    if (fits := lists.value_lengths().to_numpy(zero_copy_only=False) == shape[0]).all():
        return _numbers(lists.flatten(), shape[1:]).reshape(-1, *shape)
    found = np.full((len(lists), *shape), np.nan)
    found[fits] = _numbers(lists.filter(fits), shape)
    return found
