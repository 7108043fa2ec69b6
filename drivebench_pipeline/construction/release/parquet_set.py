"""A release as Parquet for Hugging Face: a folder for each table, and in it a file for each split."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from drivebench_pipeline.construction.release.contents import Item, Release
from drivebench_pipeline.domain.records import Agent
from drivebench_pipeline.domain.releases import ReleasedQuestion, ReleasedRecord
from drivebench_pipeline.domain.rows import Row
from drivebench_pipeline.storage.exports.folder import File
from drivebench_pipeline.storage.table import Table
from drivebench_pipeline.storage.tables.benchmark import CF_TRAJECTORIES, QA
from drivebench_pipeline.storage.tables.graphs import GRAPHS
from drivebench_pipeline.storage.tables.logs import AGENTS, RECORDS

_QA, _RECORDS = replace(QA, row=ReleasedQuestion), replace(RECORDS, row=ReleasedRecord)
_ROWS_PER_GROUP = 1000
"""The Hub's viewer reads a whole group to show one row."""


def parquet_files(release: Release) -> Iterator[File]:
    """No file is empty: the Hub refuses a split without rows."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from drivebench_pipeline.storage.parquet import encode, to_arrow

    pieces = defaultdict(list)
    for block in release.blocks():
        grouped = defaultdict[tuple[Table[Any], str], list[Row]](list)
        for item, agents in block:
            for table, rows in _rows(item, agents).items():
                grouped[table, item.split] += rows
        for (table, split), found in grouped.items():
            if found:
                pieces[table.name, split].append(to_arrow(encode(table, found)))
    for (name, split), tables in pieces.items():
        sink = pa.BufferOutputStream()
        whole = pa.concat_tables(tables).sort_by([("scene_id", "ascending"), ("sample_id", "ascending")])
        pq.write_table(whole, sink, compression="zstd", row_group_size=_ROWS_PER_GROUP)
        yield (name, f"{split}-00000-of-00001.parquet"), bytes(sink.getvalue())


def _rows(item: Item, agents: Sequence[Agent]) -> dict[Table[Any], Sequence[Row]]:
    record = item.record
    shared = record.model_dump(include={"dataset", "synthetic", "log_id", "nav_command"})
    splits = {"split": item.split, "dataset_split": record.split}
    return {
        _QA: [ReleasedQuestion(**dict(question), **shared, split=item.split) for question in item.questions],
        GRAPHS: [item.graph] if item.graph else [],
        CF_TRAJECTORIES: item.trajectories,
        _RECORDS: [ReleasedRecord.model_validate(dict(record) | splits)],
        AGENTS: agents,
    }
