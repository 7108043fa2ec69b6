"""The one way for a command or a program to run stages. Dagster is imported only if there is work."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from drivebench_pipeline.engine.pool import pool
from drivebench_pipeline.engine.refresh import RefreshCounts
from drivebench_pipeline.pipeline.consent import Confirm
from drivebench_pipeline.pipeline.run import await_a_batch, due_work, updating
from drivebench_pipeline.pipeline.scope import manifests_in_scope
from drivebench_pipeline.pipeline.stages import STAGES, Stages
from drivebench_pipeline.project import Project, service
from drivebench_pipeline.storage.manifests import Partition

if TYPE_CHECKING:
    from drivebench_pipeline.orchestration.runner import Runner


@dataclass(frozen=True)
class RunSummary:
    """What a run did, and what it left."""

    done: dict[str, RefreshCounts]
    """By stage, for those that had work."""
    dropped: list[Partition]
    """The partitions of removed sources, models and blocks."""
    n_pending: int
    """The requests that still wait in batches."""
    n_errors: int
    """The errors in `problems` for the run's stages and scope, earlier ones included."""


def run_stages(
    project: Project,
    stages: Stages = STAGES,
    *,
    confirm: Confirm | None = None,
    report: Callable[[str], None] = lambda line: None,
    wait: bool = False,
) -> RunSummary:
    """Bring these stages up to date, as Dagster runs in this process.

    `confirm` is shown each estimate, and says whether the user agrees. Without it, a run that needs consent
    raises `InputError`. `report` gets a line for each stage that ran and each partition dropped; progress and
    notices go to the project. With `wait`, it returns only once no batch is pending.
    """

    def count(what: str) -> int:
        return sum(manifest.count(what) for manifest in manifests_in_scope(project, stages))

    done, dropped = defaultdict[str, RefreshCounts](RefreshCounts), list[Partition]()
    while True:
        with updating(project, stages, confirm) as retired:
            for work in due_work(project, stages, confirm):
                for stage, counts in _runner(project).run(work).items():
                    done[stage].add(counts)
                    report(f"{stage:<18} {_described(counts)}")
        pool(project).stop()
        for partition in sorted({manifest.partition for manifest in retired}, key=str):
            dropped.append(partition)
            report(f"Dropped the rows of {partition}, which is no longer in the project.")
        if not (wait and count("pending")):
            return RunSummary(dict(done), dropped, count("pending"), count("errors"))
        project.on_notice(
            f"{count('pending'):,} requests wait in batches. Ctrl-C leaves them for a later run."
        )
        await_a_batch(project)


@service
def _runner(project: Project) -> "Runner":
    from drivebench_pipeline.orchestration.runner import Runner

    return Runner(project)


def _described(counts: RefreshCounts) -> str:
    parts = {"computed": counts.computed, "dropped": counts.dropped, "left undone": counts.waiting}
    return ", ".join(f"{count:,} {what}" for what, count in parts.items() if count) or "unchanged"
