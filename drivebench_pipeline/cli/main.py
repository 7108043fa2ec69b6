"""The entry point: registers the commands and turns failures into exit statuses."""

import os
import sys

import typer

from drivebench_pipeline.cli import (
    adapt,
    audit,
    batches,
    draw,
    export,
    plan,
    preview,
    report,
    review,
    run,
    setting_up,
    simulate,
    sql,
    ui,
    why,
)
from drivebench_pipeline.cli.output import ExitStatus, complain
from drivebench_pipeline.errors import InputError

app = typer.Typer(
    help="Build causal driving benchmarks from raw logs, and evaluate models on them.\n\n"
    "Commands use the project in the current folder, or in DRIVEBENCH_PROJECT.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for _command in (
    run.demo,
    setting_up.init,
    setting_up.add,
    plan.plan,
    run.run,
    batches.batches,
    sql.sql,
    why.why,
    ui.ui,
    report.report,
    review.review,
    preview.preview,
    draw.draw,
    export.export,
    simulate.simulate,
    adapt.adapt,
):
    app.command()(_command)
app.add_typer(audit.app, name="audit")


def main() -> None:
    try:
        app(prog_name="drivebench")
    except InputError as error:
        complain(f"Error: {error}")
        sys.exit(ExitStatus.UNUSABLE_INPUT)
    except BrokenPipeError:  # As in `drivebench sql … | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        if error.filename is None:
            raise
        complain(f"Error: {error.filename}: {error.strerror}. Check the path and its permissions.")
        sys.exit(ExitStatus.UNUSABLE_INPUT)
