"""What a user should hear before a run pays for replies that the project once had."""

from collections.abc import Iterator

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.hosted.entries import place_of
from drivebench_pipeline.models.hosted.servers import unrecognised_servers
from drivebench_pipeline.models.journal import SEGMENTS, journal_summary, n_written
from drivebench_pipeline.models.rescue import Rescue
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.spending import SPENDING


def forewarnings(project: Project) -> list[str]:
    """Cheap enough for every run: no reply is read."""
    return [f"Warning: {risk}" for risk in risks(project)]


def risks(project: Project) -> Iterator[InputError]:
    store, manifest = project.lake.store, project.lake.manifest(SPENDING.name, Partition())
    n_paid = manifest.files[SPENDING.name].n_rows if manifest and SPENDING.name in manifest.files else 0
    n_elsewhere = sum(n_written(path.name) for path in Rescue(project.root).waiting())
    if n_paid and (n_gone := n_paid - journal_summary(store)[0] - n_elsewhere) > 0:
        yield InputError(
            store.where(SEGMENTS),
            f"lacks {n_gone:,} of the {n_paid:,} replies that `spending` lists",
            "Restore its files from a backup, or those replies are paid for again when they are needed.",
        )
    for name, labels in unrecognised_servers(project):
        yield InputError(
            place_of(project, name.partition(".")[2]),
            "names a server that is new to the journal, so its model is asked afresh",
            f"If it is the one that answered before, add `server: {labels[0]}` to keep those replies.",
        )
