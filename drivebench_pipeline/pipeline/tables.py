"""Every table of the lake, and the data dictionary and `views.sql` that are generated from them."""

from collections.abc import Iterable, Sequence
from typing import Any

from drivebench_pipeline.adaptation import tables
from drivebench_pipeline.audits import tables as audits
from drivebench_pipeline.audits.questions import tables as question_audits
from drivebench_pipeline.benchmarks.colt import tables as decisions
from drivebench_pipeline.closed_loop.routes import tables as routes
from drivebench_pipeline.closed_loop.styles import tables as styles
from drivebench_pipeline.construction.balancing import tables as balance
from drivebench_pipeline.construction.graphs import tables as graphs
from drivebench_pipeline.construction.selection import tables as selection
from drivebench_pipeline.construction.verification import tables as verification
from drivebench_pipeline.domain import graphs as subgraphs
from drivebench_pipeline.domain import predictions, questions, records
from drivebench_pipeline.domain import tables as bookkeeping
from drivebench_pipeline.domain.tables import Column, Row, Table, columns_of
from drivebench_pipeline.evaluation import tables as scores
from drivebench_pipeline.evaluation.judging import tables as judgements
from drivebench_pipeline.models import spending

# MERGED Every table of the lake, in the order of the pipeline.
ALL_TABLES: tuple[Table[Any], ...] = tuple(
    declared
    for module in (
        *(records, graphs, verification, subgraphs, selection, questions, balance),
        *(
            tables,
            predictions,
            question_audits,
            decisions,
            scores,
            judgements,
            routes,
            styles,
            audits,
            spending,
            bookkeeping,
        ),
    )
    for declared in vars(module).values()
    if isinstance(declared, Table)
)


# MERGED The data dictionary and `views.sql`, generated from the table declarations.
_INTRODUCTION = """\
# Data dictionary

Generated from the table declarations. Each table is Zstandard Parquet under `lake/<table>/`; its partition
columns appear only in the paths. Positions are in the frame of the ego at T=0 (x forward, y left, yaw
counter-clockwise) unless a `frame` column says otherwise. `?` marks a column that may be null, `[]` a list.
"""


def dictionary(tables: Sequence[Table[Any]]) -> str:
    lines = [_INTRODUCTION, " · ".join(f"[{table.name}](#{table.name})" for table in tables)]
    described: dict[type[Row], str] = {}
    for table in tables:
        key = _names([*(name for name in table.partition_by if name != "block"), *table.key])
        partitions = f" Partitioned by {_names(table.partition_by)}." if table.partition_by else ""
        lines += ["", f"## {table.name}", "", table.description, "", f"Key: {key}.{partitions}", ""]
        if table.row in described:
            lines.append(f"The columns are those of [{described[table.row]}](#{described[table.row]}).")
        else:
            lines += _column_table(table.columns)
            described[table.row] = table.name
        if table.checks:
            lines += [
                "",
                "Checks:",
                "",
                *(f"- `{check.name}`: {check.description}" for check in table.checks),
            ]
    lines += ["", "## Structs"]
    for struct in dict.fromkeys(_structs(column for table in tables for column in table.columns)):
        lines += ["", f"### {struct.__name__}", "", *_column_table(columns_of(struct))]
    return "\n".join(lines) + "\n"


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _column_table(columns: Iterable[Column]) -> list[str]:
    lines = ["| Column | Type | Meaning |", "|---|---|---|"]
    for column in columns:
        values = f" One of {_names(map(str, column.values))}." if column.values else ""
        meaning = (column.description + values).strip().replace("|", "\\|")
        lines.append(f"| `{column.name}` | {column.type_name}{'?' * column.nullable} | {meaning} |")
    return lines


def _structs(columns: Iterable[Column]) -> Iterable[type[Row]]:
    for column in columns:
        if column.item:
            yield from _structs([column.item])
        elif column.struct:
            yield column.struct
            yield from _structs(columns_of(column.struct))


def select_from_files(table: Table[Any], files: str) -> str:
    """The query that reads a table from a SQL glob or list of Parquet files."""
    in_paths = "".join(f'"{name}", ' for name in table.partition_by)
    excluded = f" EXCLUDE ({in_paths[:-2]})" if in_paths else ""
    options = f"hive_partitioning = {bool(in_paths)}, hive_types_autocast = false, union_by_name = true"
    return f"SELECT {in_paths}*{excluded} FROM read_parquet({files}, {options.lower()})"


def views_sql(tables: Sequence[Table[Any]]) -> str:
    lines = [
        "-- In this folder: duckdb -init views.sql",
        "-- These globs are right between runs. During one, use `drivebench sql`.",
    ]
    for table in tables:
        glob = "/".join([table.name, *["*"] * len(table.partition_by), "*.parquet"])
        lines.append(f"CREATE OR REPLACE VIEW {table.name} AS {select_from_files(table, repr(glob))};")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(dictionary(ALL_TABLES), end="")
