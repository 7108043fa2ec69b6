"""`sql`."""

import json
import sys
from typing import Annotated

import typer

from drivebench_pipeline.cli import options
from drivebench_pipeline.cli.output import print_json, print_table, say
from drivebench_pipeline.domain.wording import counted
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import csv_text

ROWS_SHOWN = 200
CHARACTERS_SHOWN = 300


def sql(
    query: Annotated[str, typer.Argument(help="DuckDB SQL. `SHOW TABLES` lists the tables.")],
    as_json: options.AsJson = False,
    as_csv: Annotated[
        bool, typer.Option("--csv", help="Print CSV that is safe to open as a spreadsheet.")
    ] = False,
) -> None:
    """Query the tables with DuckDB. It is safe during a run."""
    from drivebench_pipeline.config.loading import project_root
    from drivebench_pipeline.project import Project
    from drivebench_pipeline.storage import sql as lake_sql

    if as_json and as_csv:
        raise InputError("--csv", "is given beside --json", "Choose one.")
    result = lake_sql.query(Project(project_root()).lake, query)
    if as_json:
        print_json(result.as_dicts())
    elif as_csv:
        sys.stdout.write(csv_text(result.columns, ([_flat(value) for value in row] for row in result.rows)))
    elif result.columns:
        print_table(result.columns, ([_shown(value) for value in row] for row in result.rows[:ROWS_SHOWN]))
        more = f"; --csv or --json prints those past {ROWS_SHOWN}" * (len(result.rows) > ROWS_SHOWN)
        say(f"{counted(len(result.rows), 'row')}{more}")


def _flat(value: object) -> object:
    return json.dumps(value, default=str, ensure_ascii=False) if isinstance(value, list | dict) else value


def _shown(value: object) -> str:
    text = (
        "NULL" if value is None else f"{round(value, 6)}" if isinstance(value, float) else str(_flat(value))
    )
    return text if len(text) <= CHARACTERS_SHOWN else text[:CHARACTERS_SHOWN] + "…"
