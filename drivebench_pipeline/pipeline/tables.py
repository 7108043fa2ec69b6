"""Every table of the lake, in the order of the pipeline, and the data dictionary that describes them."""

from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import Any

from drivebench_pipeline.adaptation import tables as adaptation
from drivebench_pipeline.audits import tables as audits
from drivebench_pipeline.audits.questions import tables as question_audits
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
from drivebench_pipeline.evaluation.benchmark import all_benchmarks, all_summary_tables
from drivebench_pipeline.evaluation.judging import tables as judgements
from drivebench_pipeline.models import spending
from drivebench_pipeline.pipeline.views import VIEWS


def _declared_in(*modules: ModuleType) -> list[Table[Any]]:
    return [found for module in modules for found in vars(module).values() if isinstance(found, Table)]


_SUBJECTS = {
    "records": _declared_in(records),
    "graphs": _declared_in(graphs, verification, subgraphs),
    "questions": _declared_in(selection, questions, balance),
    "adaptation": _declared_in(adaptation),
    "predictions": _declared_in(predictions),
    "question_audits": _declared_in(question_audits),
    "scores": [
        *(table for benchmark in all_benchmarks() for stage in benchmark.stages for table in stage.writes),
        *all_summary_tables(),
        *_declared_in(scores, judgements),
    ],
    "routes": _declared_in(routes),
    "driving_styles": _declared_in(styles),
    "audits": _declared_in(audits),
    "bookkeeping": _declared_in(spending, bookkeeping),
}
SUBJECT_OF = {table: subject for subject, tables in _SUBJECTS.items() for table in tables}
"""Each table's subject, which is its group in Dagster."""
ALL_TABLES = tuple(SUBJECT_OF)

_INTRODUCTION = """\
# Data dictionary

Generated from the table declarations. Most people need only the view `results` and these few tables.
"""
_CONVENTIONS = """
Each table is Zstandard Parquet under `lake/<table>/`; its partition columns appear only in the paths. A
view is no file: `drivebench sql` and `lake/views.sql` offer it. Positions are in the frame of the ego at
T=0 (x forward, y left, yaw counter-clockwise) unless a `frame` column says otherwise. `?` marks a column
that may be null, `[]` a list.
"""


def dictionary(tables: Sequence[Table[Any]]) -> str:
    """Describe the views, the main tables, the other tables and their structs, in Markdown."""
    main, others = [t for t in tables if t.main], [t for t in tables if not t.main]
    lines = [_INTRODUCTION, "| Name | Holds |", "|---|---|"]
    lines += [f"| {_link(view.name)} | {view.description} |" for view in VIEWS]
    lines += [f"| {_link(table.name)} | {table.description} |" for table in main]
    lines += [_CONVENTIONS, "The other tables: " + " · ".join(_link(table.name) for table in others)]
    for view in VIEWS:
        rows = ((column.name, column.type_name, column.description) for column in view.columns)
        lines += ["", f"## {view.name}", "", f"A view. {view.description}", "", *_markdown_table(rows)]
    described: dict[type[Row], str] = {}
    for table in main + others:
        key = _names([*(name for name in table.partition_by if name != "block"), *table.key])
        partitions = f" Partitioned by {_names(table.partition_by)}." if table.partition_by else ""
        lines += ["", f"## {table.name}", "", table.description, "", f"Key: {key}.{partitions}", ""]
        if table.row in described:
            lines.append(f"The columns are those of {_link(described[table.row])}.")
        else:
            lines += _column_table(table.columns)
            described[table.row] = table.name
        if table.checks:
            lines += ["", "Checks:", "", *(f"- `{c.name}`: {c.description}" for c in table.checks)]
    lines += ["", "## Structs"]
    for struct in dict.fromkeys(_structs(column for table in tables for column in table.columns)):
        lines += ["", f"### {struct.__name__}", "", *_column_table(columns_of(struct))]
    return "\n".join(lines) + "\n"


def _link(name: str) -> str:
    return f"[{name}](#{name})"


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _column_table(columns: Iterable[Column]) -> list[str]:
    return _markdown_table((c.name, c.type_name + ("?" if c.nullable else ""), c.meaning) for c in columns)


def _markdown_table(rows: Iterable[tuple[str, str, str]]) -> list[str]:
    cells = ((f"`{name}`", type_name, meaning.replace("|", "\\|")) for name, type_name, meaning in rows)
    return ["| Column | Type | Meaning |", "|---|---|---|", *(f"| {' | '.join(row)} |" for row in cells)]


def _structs(columns: Iterable[Column]) -> Iterable[type[Row]]:
    for column in columns:
        if column.item:
            yield from _structs([column.item])
        elif column.struct:
            yield column.struct
            yield from _structs(columns_of(column.struct))


if __name__ == "__main__":
    print(dictionary(ALL_TABLES), end="")
