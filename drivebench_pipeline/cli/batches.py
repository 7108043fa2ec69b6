"""`batches`."""

import dataclasses
from typing import TYPE_CHECKING, Annotated

import typer

from drivebench_pipeline.cli import options
from drivebench_pipeline.cli.output import complain, dollars, print_json, print_table, say
from drivebench_pipeline.errors import InputError

if TYPE_CHECKING:
    from drivebench_pipeline.models.batches.managing import PendingBatch


def batches(
    as_json: options.AsJson = False,
    cancel: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Cancel a batch. What it has finished is still collected."),
    ] = None,
    settle: Annotated[
        str | None, typer.Option(metavar="ID", help="With --as: say what became of an unconfirmed batch.")
    ] = None,
    provider_id: Annotated[
        str | None, typer.Option("--as", metavar="PROVIDER_ID", help="The provider's id for --settle.")
    ] = None,
    forget: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Give a batch up. The next run submits its requests again."),
    ] = None,
) -> None:
    """List the batches that wait at providers, or cancel one."""
    from drivebench_pipeline.config.loading import project_root
    from drivebench_pipeline.models.batches import managing
    from drivebench_pipeline.project import Project

    if (settle is None) != (provider_id is None):
        raise InputError("--settle", "goes together with --as", "Give both: --settle ID --as PROVIDER_ID.")
    with Project(project_root()) as project:
        if cancel:
            managing.cancel_batch(project, cancel)
            complain(f"Cancelled {cancel}. `drivebench run` collects what it had finished.")
        if settle and provider_id:
            managing.settle_batch(project, settle, provider_id)
            complain(f"Settled {settle}. `drivebench run` collects it.")
        if forget:
            managing.forget_batch(project, forget)
            complain(f"Forgot {forget}. `drivebench run` submits its requests again.")
        pending = managing.list_batches(project, poll=True)
    if as_json:
        print_json([dataclasses.asdict(batch) for batch in pending])
    elif pending:
        header = ["id", "provider's id", "stage", "model", "source", "requests", "at most", "sent", "state"]
        print_table(header, map(_row, pending))
    else:
        say("No batch is pending.")


def _row(batch: "PendingBatch") -> list[object]:
    who = batch.id, batch.provider_id, batch.stage, batch.name, batch.source
    return [*who, f"{batch.requests:,}", dollars(batch.max_cost_usd), batch.submitted_at, batch.state]
