"""Reading the lake for the report, and the form in which pages get their data."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import orjson
import pyarrow.compute as pc

from drivebench_pipeline.construction.graphs.tables import GRAPHS
from drivebench_pipeline.construction.verification.tables import REVIEWED_GRAPHS, VERIFIED_GRAPHS
from drivebench_pipeline.domain.fingerprints import content_digest, fingerprint
from drivebench_pipeline.domain.tables import ANSWER_KEY, BASE_VARIANT, Json, SampleKey, Table
from drivebench_pipeline.evaluation.privacy import published_responses, scrubber
from drivebench_pipeline.pipeline.tables import ALL_TABLES
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.parquet import to_arrow

GRAPH_TABLES = (GRAPHS, REVIEWED_GRAPHS, VERIFIED_GRAPHS)
_MAY_HOLD_PATHS = {"error", "message", "item", "author", "basis", "verified_by", "judge", "provider_model"}
"""An author or a judge is named after its model, and a local model after its folder."""


def rows_of(project: Project, table: Table[Any], within: Partition, *names: str) -> list[Json]:
    """Read these columns, or all, without local paths or keys. A table that is partitioned by model gains
    `model`.
    """
    columns, scrub, rows = names or list(table.row.model_fields), scrubber(project), []
    for partition, file in project.lake.files(table, within):
        own = project.lake.read_file_columns(file, columns)
        for name in _MAY_HOLD_PATHS.intersection(columns):
            for row in own:
                row[name] = row[name] and scrub(row[name])
        for row in own if "superseded_responses" in columns else ():
            if earlier := row["superseded_responses"]:
                row["superseded_responses"] = published_responses(project, earlier)
        for row in own if "model" in table.partition_by else ():
            row["model"] = partition.model
        rows += own
    return rows


def base_rows(project: Project, table: Table[Any], within: Partition, *names: str) -> list[Json]:
    """Read these columns of a table of answers, leaving out rotations and repeats."""
    rows = rows_of(project, table, within, *ANSWER_KEY, *names)
    return [row for row in rows if row["variant"] == BASE_VARIANT and not row["repeat"]]


def value_counts(
    project: Project, table: Table[Any], within: Partition, name: str
) -> Iterator[tuple[Partition, Counter[Any]]]:
    """For each of a table's files, how often each value of a column occurs. It makes no rows."""
    for partition, file in project.lake.files(table, within):
        counts = pc.value_counts(to_arrow(project.lake.contents(file.key), [name])[name]).to_pylist()
        yield partition, Counter({count["values"]: count["counts"] for count in counts})


def graphs_of(project: Project, within: Partition, *names: str) -> dict[SampleKey, Json]:
    """Each sample's graph in use or, failing that, its latest one."""
    return {
        sample_key(row): row | {"in_use": table is VERIFIED_GRAPHS}
        for table in GRAPH_TABLES
        for row in rows_of(project, table, within, *names)
    }


def sample_key(row: Json) -> SampleKey:
    """The scene and sample that a row is about."""
    return row["scene_id"], row["sample_id"]


def question_key(row: Json) -> tuple[str, str, str]:
    """The scene, sample and question that a row is about."""
    return row["scene_id"], row["sample_id"], row["question_id"]


def lake_state(project: Project, within: Partition, tables: Iterable[Table[Any]] = ALL_TABLES) -> str:
    """A hash that changes when any row of these tables does. One without partition columns counts whole."""
    return fingerprint([project.file_keys([t], within if t.partition_by else Partition()) for t in tables])


@cache
def code_state() -> str:
    """A hash of the package's code, so that another release makes the report's data again."""
    paths = sorted(Path(__file__).parents[2].rglob("*.py"))
    return fingerprint([content_digest(path.read_bytes()) for path in paths])


def packed(rows: Iterable[Json], names: Sequence[str] = ()) -> Json:
    """Pack rows as one list of columns and lists of values. The page's loader unpacks them."""
    listed = list(rows)
    columns = list(names or (listed[0] if listed else ()))
    return {"$columns": columns, "$rows": [[*map(row.get, columns)] for row in listed]}


def script_name(source: str, *parts: str) -> str:
    """The file for one of a source's lists, or for a sample. Ids may be any text, so they are hashed."""
    leaf = parts[0] if len(parts) == 1 else f"samples/{fingerprint(parts)[:16]}"
    return f"data/{fingerprint(source)[:10]}/{leaf}.js"


def script(data: object) -> bytes:
    """Wrap data in a script, since a page opened from disk may run a script but may not fetch a file."""
    return b"drivebench.arrived(" + orjson.dumps(data) + b");\n"
