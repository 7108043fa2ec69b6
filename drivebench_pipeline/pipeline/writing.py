"""What every writer of the lake does before and after its stages."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from filelock import Timeout

from drivebench_pipeline.audits.questions.scope import check_question_audit
from drivebench_pipeline.closed_loop.routes import stages as routes
from drivebench_pipeline.closed_loop.styles import stages as styles
from drivebench_pipeline.construction.selection.budgets import check_budgets
from drivebench_pipeline.engine.refresh import refresh
from drivebench_pipeline.models.budget import check_prices
from drivebench_pipeline.models.roster import check_models
from drivebench_pipeline.pipeline.scope import check_narrowing, obsolete_manifests
from drivebench_pipeline.pipeline.stages import SPENDING, STAGES, Stages
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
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
    routes.check_sources(project)
    styles.check_sources(project)


@contextmanager
def writing(project: Project, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Be the lake's only writer, so that no two runs pay for one request, and leave it tidy."""
    lock = project.lake.store.writer_lock()
    try:
        lock.acquire(blocking=False)
    except Timeout:
        on_wait()
        lock.acquire()
    try:
        project.lake.reload()
        for source in catalog(project).names:
            catalog(project).save_blocks(source)
        try:
            yield
        finally:
            refresh(project, SPENDING, Partition())
            tidy(project.lake, ALL_TABLES)
    finally:
        lock.release()


def retire(project: Project, selected: Stages = STAGES) -> list[Manifest]:
    """Drop the partitions of removed sources, models and blocks. Their replies stay in the journal."""
    obsolete = obsolete_manifests(project, selected)
    for manifest in obsolete:
        project.lake.drop(manifest)
    return obsolete
