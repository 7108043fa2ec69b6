"""What every writer of the lake does before and after its stages: check, warn, lock, retire and tidy."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from drivebench_pipeline.audits.questions.scope import check_question_audit
from drivebench_pipeline.closed_loop.routes import stages as routes
from drivebench_pipeline.closed_loop.styles import stages as styles
from drivebench_pipeline.construction.selection.choice import check_budgets
from drivebench_pipeline.domain.fingerprints import content_digest, fingerprint
from drivebench_pipeline.domain.tables import Table
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.budget import check_prices, settle_kills
from drivebench_pipeline.models.journal import (
    SEGMENTS,
    UnsavedReplies,
    journal_summary,
    keep_spares,
    n_written,
    take_in_saved,
)
from drivebench_pipeline.models.selection import check_models
from drivebench_pipeline.models.servers import place_of, unrecognised_servers
from drivebench_pipeline.models.spending import SPENDING, refresh_spending
from drivebench_pipeline.pipeline.history import keep_history
from drivebench_pipeline.pipeline.scope import check_narrowing, obsolete_manifests
from drivebench_pipeline.pipeline.stages import STAGES, Stages
from drivebench_pipeline.pipeline.tables import ALL_TABLES, dictionary
from drivebench_pipeline.pipeline.views import views_sql
from drivebench_pipeline.project import Project, service
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.durable import lack_of_room
from drivebench_pipeline.storage.lake import Lake
from drivebench_pipeline.storage.locks import LockWait
from drivebench_pipeline.storage.manifests import LEDGERS, Manifest
from drivebench_pipeline.storage.store import SCRATCH
from drivebench_pipeline.storage.versions import LAKE_FORMAT, write_format

OUR_PARQUET = re.compile(r"/(empty-)?[0-9a-f]{8}-[0-9a-f]{24}\.parquet$")


def check_inputs(project: Project) -> None:
    """Raise `InputError` for whatever is unusable, before any row is touched or any request sent."""
    if project.options.audits:  # Route audits ask no model, and check their own inputs.
        return
    check_narrowing(project)
    check_models(project)
    check_question_audit(project)
    check_prices(project)
    check_budgets(project)
    with project.lake.as_if_mended():
        routes.check_sources(project)
        styles.check_sources(project)


def forewarnings(project: Project) -> list[str]:
    """The `risks` as lines to print. Cheap enough for every run: no reply is read."""
    return [f"Warning: {risk}" for risk in risks(project)]


def risks(project: Project) -> Iterator[InputError]:
    """What a user should hear before a run pays for replies that the project once had."""
    store, manifests = project.lake.store, project.lake.manifests()
    n_paid = sum(m.files[SPENDING.name].n_rows for m in manifests if SPENDING.name in m.files)
    n_elsewhere = sum(n_written(path.name) for path in UnsavedReplies(project.root).waiting())
    if n_paid and (n_gone := n_paid - journal_summary(store)[0] - n_elsewhere) > 0:
        yield InputError(
            store.where(SEGMENTS),
            f"lacks {n_gone:,} of the {n_paid:,} replies that `spending` lists",
            "Restore its files from a backup, or those replies are paid for again when they are needed.",
        )
    for name, labels in unrecognised_servers(project):
        yield InputError(
            place_of(project, name.partition(".")[2]),
            "has a server address that this project has not used before, so its model will be asked "
            "everything again",
            f"If it is the same server that answered before, add `server: {labels[0]}` to keep those "
            "replies.",
        )


@contextmanager
def writing(
    project: Project, on_wait: Callable[[], None] = lambda: None, *, shared: bool = False
) -> Iterator[None]:
    """Hold the lake's writer lock, and leave the lake tidy. With the lock held already it does nothing.

    Steps that only commit partitions may be `shared`: they run side by side, and the last one out tidies.
    """
    writers, waiting = project.lake.store.writers, LockWait(on_wait)
    if writers.is_alone or writers.is_shared:
        with _keeping_the_first_error(project):
            yield
        return
    _errors(project).clear()
    with _keeping_the_first_error(project), ExitStack() as stack:
        if shared:
            stack.callback(_finish_if_last, project)
        stack.enter_context(writers.shared(waiting) if shared else writers.alone(waiting))
        project.lake.reload()
        take_in_saved(project)
        with writers.turn("blocks"):
            for source in catalog(project).names:
                catalog(project).save_blocks(source)
        if not shared:
            stack.callback(_finish, project)
        with _keeping_the_first_error(project):
            yield


def waiting_notice(project: Project) -> str:
    """The line that says which runs hold the lake."""
    return f"Waiting for {' and '.join(project.lake.store.writers.holders()) or 'another run'} to finish."


def retire(project: Project, selected: Stages = STAGES) -> list[Manifest]:
    """Drop the partitions of removed sources, models and blocks. Their replies stay in the journal."""
    if selected == STAGES and not project.options.narrowed:
        project.lake.drop_unreadable()
    obsolete = obsolete_manifests(project, selected)
    for manifest in obsolete:
        project.lake.drop(manifest)
    return obsolete


def tidy(lake: Lake, tables: Sequence[Table[Any]], folder: Path | None = None) -> None:
    """Leave the lake as plain DuckDB and pandas expect it: current files only, and every table present.

    The caller holds the writer lock.
    """
    for table in tables:
        _tidy_table(lake, table)
    ledgers = {manifest.ledger for manifest in lake.manifests()}
    for key in [*(lake.store.list(LEDGERS).keys() - ledgers), *lake.store.list(SCRATCH)]:
        lake.store.delete(key)
    write_format(lake.store, LAKE_FORMAT)
    for key, text in _guides(tuple(tables), folder and folder.resolve()).items():
        lake.put(key, text.encode())


@cache
def empty_prefix(table: Table[Any]) -> str:
    """How the key of an empty table's one file begins."""
    folders = [f"{name}=_" for name in table.partition_by]
    return "/".join([table.name, *folders, f"empty-{fingerprint(table.layout)[:8]}-"])


@cache
def _guides(tables: tuple[Table[Any], ...], folder: Path | None) -> dict[str, str]:
    return {"views.sql": views_sql(tables, folder), "dictionary.md": dictionary(tables)}


def _tidy_table(lake: Lake, table: Table[Any]) -> None:
    present = lake.store.list(table.name)
    current = {file.key for _, file in lake.files(table)} or {_empty_file(lake, table, present)}
    for key in present.keys() - current:
        if OUR_PARQUET.search(key):
            lake.store.delete(key)


def _empty_file(lake: Lake, table: Table[Any], present: Iterable[str]) -> str:
    """The key of the file of no rows that gives an empty table its schema."""
    prefix = empty_prefix(table)
    if key := next((key for key in present if key.startswith(prefix) and lake.is_sound(key)), None):
        return key
    from drivebench_pipeline.storage.parquet import encode

    data = encode(table, [])
    lake.store.put(key := f"{prefix}{content_digest(data)}.parquet", data)
    return key


@service
def _errors(project: Project) -> list[InputError]:
    return []


@contextmanager
def _keeping_the_first_error(project: Project) -> Iterator[None]:
    """On a full disk Dagster's history and the tidying fail too, but the first error says what is lost."""
    try:
        yield
    except Exception as error:
        if _errors(project) and (isinstance(error, InputError) or lack_of_room(error)):
            raise _errors(project)[0] from None
        if isinstance(error, InputError):
            _errors(project).append(error)
        raise


def _finish_if_last(project: Project) -> None:
    with project.lake.store.writers.alone_if_last() as is_last:
        if is_last:
            project.lake.reload()
            _finish(project)


def _finish(project: Project) -> None:
    project.on_progress("Tidying up, and recording the run", 0, 0)
    settle_kills(project)
    segments = keep_spares(project)
    refresh_spending(project)
    history = [] if project.options.rehearsal else keep_history(project)
    tidy(project.lake, ALL_TABLES, project.lake_folder)
    project.lake.check_files([*segments, *history])
