"""What every writer of the lake does before and after its stages."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from drivebench_pipeline.audits.questions.scope import check_question_audit
from drivebench_pipeline.closed_loop.routes import stages as routes
from drivebench_pipeline.closed_loop.styles import stages as styles
from drivebench_pipeline.construction.selection.budgets import check_budgets
from drivebench_pipeline.engine.refresh import refresh
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.budget import check_prices
from drivebench_pipeline.models.in_flight import settle_kills
from drivebench_pipeline.models.journal import take_in_saved
from drivebench_pipeline.models.roster import check_models
from drivebench_pipeline.models.spares import keep_spares
from drivebench_pipeline.pipeline.scope import check_narrowing, obsolete_manifests
from drivebench_pipeline.pipeline.stages import SPENDING, STAGES, Stages
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.durable import lack_of_room
from drivebench_pipeline.storage.locks import Waiting
from drivebench_pipeline.storage.manifests import Manifest, Partition
from drivebench_pipeline.storage.tables import ALL_TABLES
from drivebench_pipeline.storage.tidying import tidy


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


@contextmanager
def writing(
    project: Project, on_wait: Callable[[], None] = lambda: None, *, shared: bool = False
) -> Iterator[None]:
    """Hold the lake's writer lock, and leave the lake tidy. With the lock held already it does nothing.

    Steps that only commit partitions may be `shared`: they run side by side, and the last one out tidies.
    """
    writers, waiting = project.lake.store.writers, Waiting(on_wait)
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


def _errors(project: Project) -> list[InputError]:
    return project.once("errors while writing", list)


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


def waiting_notice(project: Project) -> str:
    return f"Waiting for {' and '.join(project.lake.store.writers.holders()) or 'another run'} to finish."


def _finish_if_last(project: Project) -> None:
    with project.lake.store.writers.alone_if_last() as is_last:
        if is_last:
            project.lake.reload()
            _finish(project)


def _finish(project: Project) -> None:
    settle_kills(project)
    segments = keep_spares(project.lake)
    refresh(project, SPENDING, Partition())
    tidy(project.lake, ALL_TABLES)
    project.lake.check_files(segments)


def retire(project: Project, selected: Stages = STAGES) -> list[Manifest]:
    """Drop the partitions of removed sources, models and blocks. Their replies stay in the journal."""
    if selected == STAGES and not project.options.narrowed:
        project.lake.drop_unreadable()
    obsolete = obsolete_manifests(project, selected)
    for manifest in obsolete:
        project.lake.drop(manifest)
    return obsolete
