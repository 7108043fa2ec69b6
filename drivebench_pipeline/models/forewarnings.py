"""What a user should hear before a run pays for replies that the project once had."""

from collections.abc import Iterator

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.journal import SEGMENTS, journal_summary
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.spending import SPENDING


def forewarnings(project: Project) -> list[str]:
    """Cheap enough for every run: no reply is read."""
    return [f"Warning: {risk}" for risk in risks(project)]


def risks(project: Project) -> Iterator[InputError]:
    store, manifest = project.lake.store, project.lake.manifest(SPENDING.name, Partition())
    n_paid = manifest.files[SPENDING.name].n_rows if manifest and SPENDING.name in manifest.files else 0
    if n_paid and (n_gone := n_paid - journal_summary(store)[0]) > 0:
        yield InputError(
            store.where(SEGMENTS),
            f"lacks {n_gone:,} of the {n_paid:,} replies that `spending` lists",
            "Restore its files from a backup, or those replies are paid for again when they are needed.",
        )
