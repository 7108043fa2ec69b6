"""The tables joined into each scene's keyframes, captures and annotations. A dangling token gives a null."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from drivebench_pipeline.sources.nuscenes.layout import Layout
from drivebench_pipeline.sources.nuscenes.rows import CAMERAS, EGO_CHANNEL
from drivebench_pipeline.sources.nuscenes.spool import Spool
from drivebench_pipeline.sources.nuscenes.tables import TableFiles

MEMORY_LIMIT = "512MB"
BATCH_ROWS = 32_768

_SMALL = ("scene", "log", "sensor", "category", "attribute", "calibrated_sensor", "sample", "instance")
_SCENES = """
    SELECT DISTINCT s.token, s.name, l.token, l.logfile, l.location, s.first_sample_token, s.last_sample_token
    FROM scene s LEFT JOIN log l ON l.token = s.log_token"""
_KEYFRAMES = "SELECT scene_token, token, timestamp, prev, next FROM sample"
_MOUNTS = """
    CREATE TABLE mount AS SELECT c.*, upper(n.channel) AS channel
    FROM calibrated_sensor c LEFT JOIN sensor n ON n.token = c.sensor_token"""
_USED = f"""is_key_frame AND (calibrated_sensor_token IN
    (SELECT token FROM mount WHERE channel NOT IN {(EGO_CHANNEL, *CAMERAS)})) IS NOT TRUE"""
_POSED = "token IN (SELECT ego_pose_token FROM sample_data)"
_CAPTURES = """
    SELECT s.scene_token, d.token, d.sample_token, m.channel, d.filename, d.width, d.height,
           e.translation AS ego_translation, e.rotation AS ego_rotation,
           m.translation AS sensor_translation, m.rotation AS sensor_rotation, m.camera_intrinsic AS intrinsic
    FROM sample_data d
    JOIN sample s ON s.token = d.sample_token
    LEFT JOIN ego_pose e ON e.token = d.ego_pose_token
    LEFT JOIN mount m ON m.token = d.calibrated_sensor_token"""
_ANNOTATIONS = """
    SELECT s.scene_token, a.token, a.sample_token, a.instance_token, i.token IS NOT NULL AS has_instance,
           c.name AS category, CASE WHEN len(a.attribute_tokens) > 0 THEN t.name ELSE '' END AS attribute,
           coalesce(a.visibility_token, '') AS visibility, a.translation, a.size, a.rotation,
           coalesce(i.nbr_annotations, 0) AS instance_size
    FROM {} a
    LEFT JOIN sample s ON s.token = a.sample_token
    LEFT JOIN instance i ON i.token = a.instance_token
    LEFT JOIN category c ON c.token = i.category_token
    LEFT JOIN attribute t ON t.token = a.attribute_tokens[1]"""
# A box whose keyframe is unknown goes to the scene of its instance, and breaks it.
_STRAYS = """
    SELECT a.* REPLACE (home.scene_token AS scene_token) FROM ({0}) a
    JOIN (SELECT instance_token, min(scene_token) AS scene_token FROM ({0}) GROUP BY ALL) home
      ON home.instance_token = a.instance_token
    WHERE a.scene_token IS NULL"""

Database = duckdb.DuckDBPyConnection


def join_tables(layout: Layout, scratch: Path, spool: Spool) -> list[tuple[Any, ...]]:
    """Fill the spool, and give the scenes. DuckDB reads a JSON list on one thread, so two go at once."""
    files = TableFiles(layout, scratch)
    config: dict[str, Any] = {
        "threads": 1,
        "memory_limit": MEMORY_LIMIT,
        "temp_directory": str(scratch),
        "autoinstall_known_extensions": False,
    }
    with duckdb.connect(config=config) as database, database.cursor() as other, ThreadPoolExecutor(1) as pool:
        # Not knowing a JSON file's size, the planner would hold it in memory and stream the small tables.
        database.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
        for connection in (database, other):
            connection.execute("SET enable_progress_bar = false")
        for name in _SMALL:
            files.load(database, name)
        annotating = pool.submit(_spool_annotations, other, files, spool)
        try:
            database.execute(_MOUNTS)
            files.load(database, "sample_data", _USED)
            files.load(database, "ego_pose", _POSED)
            for part, query in (("keyframes", _KEYFRAMES), ("captures", _CAPTURES)):
                for batch in _batches(database, query):
                    spool.add(part, batch)
            annotating.result()
        except duckdb.IOException as error:  # It could not spill.
            raise OSError(str(error)) from None
        finally:
            other.interrupt()
        files.check_together()
        return database.execute(_SCENES).fetchall()


def _spool_annotations(database: Database, files: TableFiles, spool: Spool) -> None:
    name = "sample_annotation"
    query, n_rows, filled = _ANNOTATIONS.format(files.scan(name)), 0, Counter[str]()
    with files.parsing(name):
        for batch in _batches(database, query):
            n_rows += len(batch)
            filled.update({column: len(batch) - batch[column].null_count for column in batch.schema.names})
            spool.add("annotations", batch)
        files.check(name, n_rows, filled)
        if filled["scene_token"] < n_rows:
            for batch in _batches(database, _STRAYS.format(query)):
                spool.add("annotations", batch)


def _batches(database: Database, query: str) -> Iterator[pa.RecordBatch]:
    hashed = f"SELECT *, hash(hash(*COLUMNS(*))) AS hash FROM ({query})"
    yield from database.sql(hashed).to_arrow_reader(BATCH_ROWS)
