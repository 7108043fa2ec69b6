"""`problems` and `spending` as the UI shows them. Every stage writes to them, so no step owns them."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import dagster as dg

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.orchestration.metadata import markdown_table
from drivebench_pipeline.storage.lake import Lake
from drivebench_pipeline.storage.table import Table
from drivebench_pipeline.storage.tables.bookkeeping import PROBLEMS
from drivebench_pipeline.storage.tables.spending import SPENDING

_MOST_PROBLEMS, _MESSAGE_CHARACTERS = 50, 400


def _problems(lake: Lake) -> dict[str, Any]:
    rows = sorted(
        (problem.severity, partition.source, problem.model or "", problem.item, problem.message)
        for partition, file in lake.files(PROBLEMS)
        for problem in lake.read_file(PROBLEMS, file)
    )
    header = ["severity", "source", "model", "item", "message"]
    return {
        "errors": sum(row[0] == "error" for row in rows),
        "preview": markdown_table(header, rows[:_MOST_PROBLEMS], _MESSAGE_CHARACTERS),
    }


def _spending(lake: Lake) -> dict[str, Any]:
    costs = defaultdict(list)
    for _, file in lake.files(SPENDING):
        for bill in lake.read_file_columns(file, ["stage", "model", "cost_usd"]):
            costs[bill["stage"], bill["model"]].append(bill["cost_usd"])
    rows = [(*key, len(own), own.count(None), sum(filter(None, own))) for key, own in sorted(costs.items())]
    return {
        "cost_usd": float(sum(row[-1] for row in rows)),
        "preview": markdown_table(["stage", "model", "requests", "without a price", "cost_usd"], rows),
    }


_SUMMARIES: dict[Table[Any], Callable[[Lake], dict[str, Any]]] = {PROBLEMS: _problems, SPENDING: _spending}


def bookkeeping_events(lake: Lake, shown: dict[str, str]) -> list[dg.AssetMaterialization]:
    """An event for each table that has changed. `shown` has the versions last reported, and is updated."""
    events = []
    for table, summary in _SUMMARIES.items():
        files = [file for _, file in lake.files(table)]
        if shown.get(table.name) != (version := fingerprint([file.key for file in files])):
            metadata = {"dagster/row_count": sum(file.n_rows for file in files)} | summary(lake)
            events.append(dg.AssetMaterialization(table.name, metadata=metadata))
            shown[table.name] = version
    return events
