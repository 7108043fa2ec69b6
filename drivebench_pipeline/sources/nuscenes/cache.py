"""The tables, joined and sorted by scene, as Parquet: the JSON is parsed once, not for every block."""

import contextlib
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb
from filelock import FileLock

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import stamp
from drivebench_pipeline.sources.nuscenes.layout import TABLES, Layout
from drivebench_pipeline.sources.nuscenes.rows import CAMERAS, EGO_CHANNEL
from drivebench_pipeline.sources.nuscenes.tables import load_tables, sql_path

FORMAT = 1
MAX_THREADS = 2
MEMORY_LIMIT = "640MB"
ROW_GROUP_ROWS = 16_384

# Each gives `scene_token`, then the fields of its class in `rows`. A dangling token gives a null.
_PARTS = {
    "keyframes": "SELECT scene_token, token, timestamp, prev, next FROM sample",
    "captures": f"""
        SELECT s.scene_token, d.token, d.sample_token, n.channel, d.filename, d.width, d.height,
               e.translation AS ego_translation, e.rotation AS ego_rotation,
               c.translation AS sensor_translation, c.rotation AS sensor_rotation, c.camera_intrinsic
        FROM sample_data d
        JOIN sample s ON s.token = d.sample_token
        LEFT JOIN ego_pose e ON e.token = d.ego_pose_token
        LEFT JOIN calibrated_sensor c ON c.token = d.calibrated_sensor_token
        LEFT JOIN sensor n ON n.token = c.sensor_token
        WHERE n.channel IS NULL OR n.channel IN {(EGO_CHANNEL, *CAMERAS)}""",
    "annotations": """
        WITH home AS (
            SELECT instance_token, min(scene_token) AS scene_token
            FROM sample_annotation a JOIN sample s ON s.token = a.sample_token GROUP BY ALL
        )
        SELECT coalesce(s.scene_token, home.scene_token) AS scene_token, a.token, s.token AS sample_token,
               i.token AS instance_token, c.name AS category,
               CASE WHEN len(a.attribute_tokens) > 0 THEN t.name ELSE '' END AS attribute,
               coalesce(a.visibility_token, '') AS visibility, a.translation, a.size, a.rotation,
               i.nbr_annotations
        FROM sample_annotation a
        LEFT JOIN sample s ON s.token = a.sample_token
        LEFT JOIN home ON home.instance_token = a.instance_token
        LEFT JOIN instance i ON i.token = a.instance_token
        LEFT JOIN category c ON c.token = i.category_token
        LEFT JOIN attribute t ON t.token = a.attribute_tokens[1]""",
}
# A sum of row hashes needs neither an order nor memory.
_DIGEST = """
    SELECT scene_token, sum(md5_number_lower(r::VARCHAR)) AS digest
    FROM read_parquet(?, hive_partitioning = false) r GROUP BY ALL"""
_SCENES = f"""
    SELECT DISTINCT s.token, s.name, l.token AS log_token, l.logfile, l.location, s.first_sample_token,
           s.last_sample_token,
           concat_ws(' ', {", ".join(f"{part}_digest.digest" for part in _PARTS)}) AS digest
    FROM scene s LEFT JOIN log l ON l.token = s.log_token
    {" ".join(f"LEFT JOIN {part}_digest ON {part}_digest.scene_token = s.token" for part in _PARTS)}"""

Rows = list[tuple[Any, ...]]


class TableCache:
    """Disposable. One process at a time uses it, and a copy gets its name only once it is whole."""

    def __init__(self, layout: Layout, cache_dir: Path) -> None:
        self._layout = layout
        self._folder = cache_dir / "nuscenes" / fingerprint(str(layout.tables.resolve()))[:16]

    def scenes(self) -> Rows:
        return self._select({"scenes": "true"}, [])["scenes"]

    def parts(self, scene_tokens: Sequence[str]) -> defaultdict[str, defaultdict[str, Rows]]:
        """By scene token, its `keyframes`, `captures` and `annotations`."""
        found: defaultdict[str, defaultdict[str, Rows]] = defaultdict(lambda: defaultdict(list))
        among = f"scene_token IN ({', '.join('?' * len(scene_tokens)) or 'NULL'})"
        for part, rows in self._select(dict.fromkeys(_PARTS, among), scene_tokens).items():
            for row in rows:
                found[row[0]][part].append(row[1:])
        return found

    def _select(self, conditions: dict[str, str], values: Sequence[str]) -> dict[str, Rows]:
        try:
            with FileLock(self._folder.with_suffix(".lock")):
                stamps = [stamp(self._layout.table(name)) for name in TABLES]
                copy = self._folder / fingerprint(FORMAT, stamps)[:16]
                if copy.is_dir():
                    with contextlib.suppress(duckdb.Error):  # Partly deleted, or damaged.
                        return _query(copy, conditions, values)
                self._build(copy)
                return _query(copy, conditions, values)
        except (OSError, duckdb.IOException) as error:
            remedy = "Check the disk's free space and the folder's permissions, then run again."
            raise InputError(self._folder, f"cannot be written ({error})", remedy) from None

    def _build(self, copy: Path) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        scratch, unfinished = self._folder / "scratch", self._folder / "unfinished"
        scratch.mkdir(parents=True)
        unfinished.mkdir()
        try:
            with _database(scratch) as database:
                load_tables(database, self._layout, scratch)
                for part, query in _PARTS.items():
                    path = _write(database, f"{query} ORDER BY scene_token", unfinished / f"{part}.parquet")
                    database.execute(f"CREATE TABLE {part}_digest AS {_DIGEST}", [sql_path(path)])
                _write(database, _SCENES, unfinished / "scenes.parquet")
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        unfinished.rename(copy)


@contextlib.contextmanager
def _database(scratch: Path | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    config: dict[str, Any] = {
        "threads": MAX_THREADS,
        "memory_limit": MEMORY_LIMIT,
        "temp_directory": str(scratch or ""),
        "autoinstall_known_extensions": False,
    }
    with duckdb.connect(config=config) as database:
        database.execute("SET enable_progress_bar = false")
        yield database


def _write(database: duckdb.DuckDBPyConnection, query: str, path: Path) -> Path:
    database.sql(query).write_parquet(str(path), compression="zstd", row_group_size=ROW_GROUP_ROWS)
    return path


def _query(copy: Path, conditions: dict[str, str], values: Sequence[str]) -> dict[str, Rows]:
    with _database() as database:
        return {
            part: database.execute(
                f"FROM read_parquet(?, hive_partitioning = false) WHERE {condition}",
                [sql_path(copy / f"{part}.parquet"), *values],
            ).fetchall()
            for part, condition in conditions.items()
        }
