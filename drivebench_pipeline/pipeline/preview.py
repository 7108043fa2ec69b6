"""What clean-up and alignment would change in the stored graphs, under today's settings and reviews."""

import tempfile
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from drivebench_pipeline.construction.verification.cleanup import CleanupStage
from drivebench_pipeline.construction.verification.in_use import InUseStage
from drivebench_pipeline.construction.verification.reviewing import ReviewStage
from drivebench_pipeline.domain.verification import GraphChange
from drivebench_pipeline.engine.refresh import refresh
from drivebench_pipeline.engine.stage import Deferral
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.demand import Demand, demand
from drivebench_pipeline.pipeline.scope import check_narrowing, partitions_in_scope
from drivebench_pipeline.pipeline.writing import writing
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.tables.graphs import PRUNED_GRAPHS
from drivebench_pipeline.storage.tables.verification import ALIGNMENT_CHANGES, CLEANUP_CHANGES


@dataclass(frozen=True)
class Preview:
    changes: list[dict[str, object]]
    """Each with its `step` and `source`."""
    unsent: list[Demand]
    """What a model would be asked. The rules' wording stands in for its replies."""
    problems: list[str]


def make_preview(project: Project, *, align: bool, spend: bool) -> Preview:
    """Graphs that still wait for review are aligned too. What `spend` buys is journalled for the next run."""
    check_narrowing(project)
    if not project.lake.files(PRUNED_GRAPHS):
        raise InputError(
            project.root, "has no graphs yet", "Run `drivebench run --until pruned_graphs` first."
        )
    folder = project.resources.enter_context(tempfile.TemporaryDirectory(prefix="drivebench-preview-"))
    scratch = project.resources.enter_context(Project(project.root, replace(project.options, rehearsal=True)))
    scratch.rehearse_in(Path(folder))

    changes, problems, in_use = list[dict[str, object]](), list[str](), InUseStage()
    with writing(project) if spend else nullcontext():
        for partition in partitions_in_scope(scratch, in_use):
            scenes = catalog(scratch).scenes_in_scope(partition.source)
            refresh(scratch, CleanupStage(), partition)
            found = [("cleanup", change) for change in scratch.lake.read(CLEANUP_CHANGES, partition)]
            if align:
                refresh(scratch, ReviewStage(), partition)
                units = [
                    u
                    for u in in_use.units_if_cleared(scratch, partition, {})
                    if scenes is None or u.key[0] in scenes
                ]
                for result in in_use.compute(project if spend else scratch, partition, units):
                    item = "/".join(map(str, (partition.source, *result.key)))
                    if isinstance(result, Deferral):
                        problems.append(f"{item}: {result.reason}")
                        continue
                    problems += [f"{item}: {problem.message}" for problem in result.problems]
                    problems += [f"{item}: its wording waits in a batch."] * (result.state == "pending")
                    rows = result.rows.get(ALIGNMENT_CHANGES, ())
                    found += [("alignment", row) for row in rows if isinstance(row, GraphChange)]
            changes += [
                {"step": step, "source": partition.source, **change.model_dump()}
                for step, change in found
                if scenes is None or change.scene_id in scenes
            ]
    return Preview(changes, demand(scratch), problems)
