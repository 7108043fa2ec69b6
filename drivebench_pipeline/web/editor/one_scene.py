"""Read one scene's rows. Decoding a whole block of logs takes seconds, which a reviewer would feel."""

from typing import Any

import pyarrow.compute as pc

from drivebench_pipeline.domain.rows import SampleRow
from drivebench_pipeline.storage.lake import Lake
from drivebench_pipeline.storage.manifests import DataFile
from drivebench_pipeline.storage.parquet import to_arrow
from drivebench_pipeline.storage.store import Store
from drivebench_pipeline.storage.table import R, Table


def scene_rows(lake: Lake, table: Table[R], key: str, scene_id: str) -> list[R]:
    whole = to_arrow(lake.contents(key))
    return [
        table.row.model_validate(row)
        for row in whole.filter(pc.equal(whole["scene_id"], scene_id)).to_pylist()
    ]


class SceneLake(Lake):
    """Shows stages a single scene. Only for a rehearsal: what they commit here lacks the other scenes."""

    def __init__(self, store: Store, scene_id: str) -> None:
        super().__init__(store)
        self._scene_id = scene_id
        self._rows: dict[str, list[Any]] = {}

    def read_file(self, table: Table[R], file: DataFile) -> list[R]:
        if not issubclass(table.row, SampleRow):
            return super().read_file(table, file)
        if file.key not in self._rows:
            self._rows[file.key] = scene_rows(self, table, file.key, self._scene_id)
        return self._rows[file.key]
