"""The `results` view, and the SQL that reads the lake's tables in plain DuckDB."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.predictions import PREDICTIONS
from drivebench_pipeline.domain.questions import QA
from drivebench_pipeline.domain.records import RECORDS
from drivebench_pipeline.domain.tables import Table
from drivebench_pipeline.evaluation.benchmark import all_reading_tables
from drivebench_pipeline.evaluation.judging.tables import JUDGED_SCORES
from drivebench_pipeline.evaluation.tables import MODELS, QUESTION_GROUPS, SCORES


@dataclass(frozen=True)
class ViewColumn:
    """A column of a view: what the dictionary says of it, and the SQL that gives it."""

    name: str
    type_name: str
    description: str
    expression: str


@dataclass(frozen=True)
class SqlView:
    """A query that `drivebench sql` and `views.sql` offer beside the tables."""

    name: str
    description: str
    columns: Sequence[ViewColumn]
    subqueries: str
    joins: str

    @property
    def definition(self) -> str:
        """The statement that creates it."""
        columns = ",\n".join(f'  {column.expression} AS "{column.name}"' for column in self.columns)
        return f"CREATE OR REPLACE VIEW {self.name} AS{self.subqueries}SELECT\n{columns}{self.joins};"


def _columns_of(table: Table[Any], names: str) -> list[ViewColumn]:
    """Take columns over from a table. Any but those of `scores` may be null, where no row joins."""
    declared = {column.name: column for column in table.columns}
    return [
        ViewColumn(
            column.name,
            column.type_name + ("?" if column.nullable or table is not SCORES else ""),
            column.meaning,
            f'{table.name}."{column.name}"',
        )
        for column in (declared[name] for name in names.split())
    ]


_QUESTION = "source, scene_id, sample_id, question_id"
_ANSWER = f"model, {_QUESTION}, task, variant, repeat"
_IS_PLAIN = "task = 'qa' AND variant = 'base' AND repeat = 0"
_OTHER_USES = "\n  ".join(
    f"UNION SELECT model, {_QUESTION}, request_key, false FROM {table.name}"
    for table in (JUDGED_SCORES, *all_reading_tables())
)

# Everything that is joined to `scores` has at most one row for its key. A request's payments are divided
# among the rows that use it, and go to plain answers first: a fault that changes nothing costs nothing.
_SUBQUERIES = f"""
WITH uses AS (
  SELECT model, {_QUESTION}, request_key, {_IS_PLAIN} AS is_plain FROM predictions
  {_OTHER_USES}
), payers AS (
  FROM uses QUALIFY is_plain = max(is_plain) OVER (PARTITION BY request_key)
), shares AS (
  SELECT payers.*, paid_usd / count(*) OVER (PARTITION BY request_key) AS share_usd
  FROM payers
  JOIN (SELECT request_key, sum(cost_usd) AS paid_usd FROM spending GROUP BY ALL) USING (request_key)
), costs AS (
  SELECT model, {_QUESTION},
    sum(share_usd) FILTER (is_plain) AS answer_usd, sum(share_usd) FILTER (NOT is_plain) AS other_usd
  FROM shares GROUP BY ALL
), judgements AS (
  SELECT {_ANSWER},
    map_from_entries(list((judge || '.' || dimension, score) ORDER BY judge, dimension)) AS judge_scores
  FROM judged_scores GROUP BY ALL
), paths AS (
  SELECT model, {_QUESTION}, ade_m
  FROM trajectory_scores WHERE task = 'cte' AND variant = 'base' AND repeat = 0
)
"""
_JOINS = f"""
FROM scores
LEFT JOIN qa USING ({_QUESTION})
LEFT JOIN question_groups USING ({_QUESTION})
LEFT JOIN records USING (source, scene_id, sample_id)
LEFT JOIN models USING (model)
LEFT JOIN costs USING (model, {_QUESTION})
LEFT JOIN paths USING (model, {_QUESTION})
LEFT JOIN judgements USING ({_ANSWER})
LEFT JOIN (
  FROM predictions ANTI JOIN (FROM scores WHERE status = 'missing') USING ({_ANSWER})
) AS predictions USING ({_ANSWER})"""

RESULTS = SqlView(
    "results",
    "One row per model and question, answered or not: the question, its key, the response, its score and "
    "cost, and the scene. Repeats, rotations and faults are in `variant_scores`, and the observed trajectory "
    "in `trajectory_scores`.",
    [
        *_columns_of(SCORES, "model source scene_id sample_id question_id"),
        *_columns_of(QA, "question question_in_words options"),
        *_columns_of(SCORES, "correct_answer accepted_answers"),
        *_columns_of(PREDICTIONS, "response error latency_s"),
        *_columns_of(SCORES, "status ending predicted read_by correct"),
        ViewColumn(
            "judge_scores",
            "MAP(VARCHAR, BIGINT)?",
            "Each judge's score on each dimension, such as `judge_scores['grounding.subject_effect']`.",
            "judgements.judge_scores",
        ),
        ViewColumn(
            "cte_ade_m",
            "DOUBLE?",
            "The mean error of the question's counterfactual trajectory; null where none was read.",
            "paths.ade_m",
        ),
        ViewColumn(
            "cost_usd",
            "DOUBLE?",
            "What was paid for this response; null without a request or a price. Rows that share a request "
            "share its cost, so a sum counts each payment once.",
            "costs.answer_usd",
        ),
        ViewColumn(
            "other_cost_usd",
            "DOUBLE?",
            "Likewise for its repeats, rotations, faults, counterfactual trajectory, reader and judges.",
            "costs.other_usd",
        ),
        *_columns_of(SCORES, "rung category qa_type answer_format difficulty pair_id preset protocol"),
        *_columns_of(SCORES, "graph_structure causal_status obstacle_type position"),
        *_columns_of(QUESTION_GROUPS, "subject_class distance"),
        *_columns_of(RECORDS, "dataset synthetic location split nav_command ego_speed_mps"),
        *_columns_of(MODELS, "title tags"),
    ],
    _SUBQUERIES,
    _JOINS,
)
VIEWS = (RESULTS,)


def views_sql(tables: Sequence[Table[Any]], folder: Path | None) -> str:
    """Write `views.sql` for a lake in this folder, or on S3.

    A script cannot ask DuckDB where it lies, so it looks for itself: nearby first, which is right after a
    move or a copy, and then where it was written. The mark keeps it from taking another lake for its own.
    """
    mark = fingerprint(str(folder))[:16]
    places = [Path(), Path("lake"), *filter(None, [folder])]
    lines = [
        "-- From any folder: duckdb -init PATH/TO/lake/views.sql",
        "-- These globs are right between runs. During one, use `drivebench sql`.",
        "SET VARIABLE drivebench_lake = coalesce(",
        *(
            f"  (SELECT {path_literal(place)} FROM read_text({path_literal(place / 'views.sql')})"
            f" WHERE contains(content, '{mark}')),"
            for place in places
        ),
        "  error('This lake has moved. Start DuckDB in its folder, or run `drivebench run` once.'));",
    ]
    for table in tables:
        glob = "/".join(["", table.name, *["*"] * len(table.partition_by), "*.parquet"])
        files = f"getvariable('drivebench_lake') || '{glob}'"
        lines.append(f"CREATE OR REPLACE VIEW {table.name} AS {select_from_files(table, files)};")
    return "\n".join([*lines, *(view.definition for view in VIEWS), ""])


def select_from_files(table: Table[Any], files: str) -> str:
    """The query that reads a table from a SQL glob or list of Parquet files.

    Partition values come from the last folders alone. DuckDB's own reading would prefer a folder above the
    lake with a name such as `model=a`.
    """
    depth = len(table.partition_by) + 1
    in_paths = "".join(
        f"url_decode(split_part(parse_path(_path)[{index - depth}], '=', 2)) AS \"{name}\", "
        for index, name in enumerate(table.partition_by)
    )
    options = "filename = '_path', hive_partitioning = false, union_by_name = true"
    return f"SELECT {in_paths}* EXCLUDE (_path) FROM read_parquet({files}, {options})"


def path_literal(path: Path) -> str:
    """A SQL string that DuckDB does not expand as a glob."""
    return "'" + re.sub(r"([*?\[])", r"[\1]", str(path)).replace("'", "''") + "'"
