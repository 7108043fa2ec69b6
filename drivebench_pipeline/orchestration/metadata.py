"""What the Dagster UI shows about a table: its schema, previews and checks.

No step owns `problems`, `spending`, `models` or the history of runs, so the sensor reports them instead.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import dagster as dg

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.tables import PROBLEMS, Table, columns_of
from drivebench_pipeline.engine.refresh import RefreshCounts
from drivebench_pipeline.evaluation.tables import LEADERBOARD_HISTORY, MODELS, RUNS
from drivebench_pipeline.models.spending import SPENDING
from drivebench_pipeline.storage.lake import Lake
from drivebench_pipeline.storage.manifests import DataFile, Manifest
from drivebench_pipeline.storage.parquet import decode_columns

_PREVIEW_ROWS = 5
_PREVIEW_CHARACTERS = 80
_MOST_PROBLEMS, _MESSAGE_CHARACTERS = 50, 400
_ITEMS_CHECK, _UNDONE_CHECK = "no_failed_items", "nothing_left_undone"
_STAGE_CHECKS = {
    _ITEMS_CHECK: "Passes if no item failed. The table `problems` lists those that did.",
    _UNDONE_CHECK: (
        "Passes if no item is waiting to be asked, to be tried again, or in a batch. The table `problems` "
        "lists those that are."
    ),
}
_COUNTED = {_ITEMS_CHECK: ("errors",), _UNDONE_CHECK: ("waiting", "retry", "pending")}


def column_schema(table: Table[Any]) -> dg.TableSchema:
    """A table's columns, as Dagster shows them."""
    return dg.TableSchema(
        [
            dg.TableColumn(
                column.name,
                column.type_name,
                column.description,
                dg.TableColumnConstraints(nullable=column.nullable),
            )
            for column in table.columns
        ]
    )


def partition_metadata(
    lake: Lake, table: Table[Any], file: DataFile | None, outcome: RefreshCounts
) -> dict[str, Any]:
    """What a step did to one partition of a table, with a preview of its rows."""
    metadata: dict[str, Any] = {
        "dagster/partition_row_count": file.n_rows if file else 0,
        "items computed": outcome.computed,
        "items dropped": outcome.dropped,
        "items left undone": outcome.waiting,
    }
    if outcome.reasons:
        metadata["why"] = ", ".join(outcome.reasons)
    if file:
        metadata["file"] = dg.MetadataValue.path(lake.store.where(file.key))
        metadata["preview"] = _preview(lake, table, file)
    return metadata


def check_specs(table: Table[Any], is_first: bool) -> list[dg.AssetCheckSpec]:
    """Declare a table's checks. A stage's first table also carries the checks on its items."""
    checks = table.check_descriptions | (_STAGE_CHECKS if is_first else {})
    return [dg.AssetCheckSpec(name, asset=table.name, description=text) for name, text in checks.items()]


def check_result(spec: dg.AssetCheckKey, manifests: Sequence[Manifest]) -> dg.AssetCheckResult:
    """Evaluate a check over all the table's partitions, so that a good one never hides a failure."""
    failures: Counter[str] = Counter()
    for manifest in manifests:
        file = manifest.files.get(spec.asset_key.to_user_string())
        violations = file.violations.get(spec.name, 0) if file else 0
        failures[str(manifest.partition)] = violations + manifest.count(*_COUNTED.get(spec.name, ()))
    return dg.AssetCheckResult(
        asset_key=spec.asset_key,
        check_name=spec.name,
        passed=not failures.total(),
        severity=dg.AssetCheckSeverity.WARN if spec.name == _UNDONE_CHECK else dg.AssetCheckSeverity.ERROR,
        metadata={"failures": failures.total(), "by partition": dict((+failures).most_common(20))},
    )


def bookkeeping_events(lake: Lake, shown: dict[str, str]) -> list[dg.AssetMaterialization]:
    """Report the tables that no step owns, if they differ from the versions in `shown`, which it updates."""
    summaries: dict[Table[Any], Callable[[Lake], dict[str, Any]]] = {PROBLEMS: _problems, SPENDING: _spending}
    summaries |= {table: partial(_first_rows, table) for table in (MODELS, RUNS, LEADERBOARD_HISTORY)}
    events = []
    for table, summary in summaries.items():
        files = [file for _, file in lake.files(table)]
        if shown.get(table.name) != (version := fingerprint([file.key for file in files])):
            metadata = {"dagster/row_count": sum(file.n_rows for file in files)} | summary(lake)
            events.append(dg.AssetMaterialization(table.name, metadata=metadata))
            shown[table.name] = version
    return events


def _preview(lake: Lake, table: Table[Any], file: DataFile) -> dg.MetadataValue[Any]:
    """The first rows, with a line for each plain column, so that all of them fit the page."""
    names = [column.name for column in columns_of(table.row) if not column.item and not column.struct]
    rows = decode_columns(lake.contents(file.key), names, _PREVIEW_ROWS)
    header = ["column", *(f"row {number + 1}" for number in range(len(rows)))]
    return _markdown_table(header, ([name, *(row[name] for row in rows)] for name in names))


def _markdown_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], most_characters: int = _PREVIEW_CHARACTERS
) -> dg.MetadataValue[Any]:
    lines = [
        header,
        ["---"] * len(header),
        *([_cell(value, most_characters) for value in row] for row in rows),
    ]
    return dg.MetadataValue.md("\n".join(f"| {' | '.join(line)} |" for line in lines))


def _cell(value: object, most_characters: int) -> str:
    """A value as inert Markdown: a response must not become a link or an image."""
    text = " ".join(
        ("" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)).split()
    )
    text = text if len(text) <= most_characters else text[: most_characters - 1] + "…"
    return "`" + re.sub("[`|]", " ", text) + "`" if text else ""


def _first_rows(table: Table[Any], lake: Lake) -> dict[str, Any]:
    files = lake.files(table)
    return {"preview": _preview(lake, table, files[0][1])} if files else {}


def _problems(lake: Lake) -> dict[str, Any]:
    rows = sorted(
        (problem.severity, partition.source, problem.model or "", problem.item, problem.message)
        for partition, file in lake.files(PROBLEMS)
        for problem in lake.read_file(PROBLEMS, file)
    )
    header = ["severity", "source", "model", "item", "message"]
    return {
        "errors": sum(row[0] == "error" for row in rows),
        "preview": _markdown_table(header, rows[:_MOST_PROBLEMS], _MESSAGE_CHARACTERS),
    }


def _spending(lake: Lake) -> dict[str, Any]:
    costs = defaultdict(list)
    for _, file in lake.files(SPENDING):
        for bill in lake.read_file_columns(file, ["stage", "model", "cost_usd"]):
            costs[bill["stage"], bill["model"]].append(bill["cost_usd"])
    rows = [(*key, len(own), own.count(None), sum(filter(None, own))) for key, own in sorted(costs.items())]
    return {
        "cost_usd": float(sum(row[-1] for row in rows)),
        "preview": _markdown_table(["stage", "model", "requests", "without a price", "cost_usd"], rows),
    }
