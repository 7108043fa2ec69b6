"""The one staleness test, behind `plan`, `run`, the sensor and the schedule."""

from collections.abc import Iterable
from typing import Any

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.engine.stage import Stage
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition

LAYOUT = "table layout"
_UNFINISHED = {
    "waiting": "left undone",
    "pending": "waiting in a batch",
    "retry": "failed without being billed",
}


def partition_inputs(project: Project, stage: Stage[Any], partition: Partition) -> dict[str, str]:
    """A hash of each thing that a partition is made from. Data files are named after their content."""
    layouts = project.once(("layouts", stage.name), lambda: fingerprint([t.layout for t in stage.tables]))
    inputs: dict[str, object] = {"stage version": stage.version, LAYOUT: layouts}
    for table in stage.reads:
        inputs[table.name] = [file.key for _, file in project.lake.files(table, partition)]
    inputs |= stage.settings(project, partition)
    return {name: fingerprint(value)[:16] for name, value in inputs.items()}


def changed(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return [f"{name} changed" for name in {**new, **old} if old.get(name) != new.get(name)]


def why_stale(project: Project, stage: Stage[Any], partition: Partition) -> list[str]:
    """The reasons to refresh a partition, found without reading its rows. None means it is up to date."""
    manifest = project.lake.manifest(stage.name, partition)
    inputs = partition_inputs(project, stage, partition)
    if manifest is None:
        return ["not built yet"]
    if not (project.lake.is_intact(manifest) and stage.has_its_files(project, partition)):
        return ["a file is missing"]
    unfinished = _UNFINISHED | ({"failed": "failed before"} if project.options.retry_failed else {})
    return changed(manifest.inputs, inputs) + [
        why for state, why in unfinished.items() if manifest.count(state)
    ]


def unfinished_models(project: Project, stages: Iterable[Stage[Any]], source: str) -> list[str]:
    """The models whose results on a source are partial: some stage has work for them that is stale, undone,
    pending or to be tried again. An item that has failed for good is a counted outcome, not unfinished work.
    `""` stands for every model.
    """
    return models_with_work(project, [stage for stage in stages if not stage.is_aside], source)


def models_with_work(project: Project, stages: Iterable[Stage[Any]], source: str) -> list[str]:
    """It looks at every partition, so it is worked out once for each state of the lake."""
    listed = tuple(stages)
    key = "models with work", listed, source, project.lake, project.lake.n_changes
    return list(project.once(key, lambda: _models_with_work(project, listed, source)))


def _models_with_work(project: Project, stages: Iterable[Stage[Any]], source: str) -> list[str]:
    unfinished = set()
    for stage in stages:
        for partition in stage.partitions(project, source):
            manifest = project.lake.manifest(stage.name, partition)
            if (
                manifest is None
                or manifest.count(*_UNFINISHED)
                or manifest.inputs != partition_inputs(project, stage, partition)
            ):
                unfinished.add(partition.model)
    return sorted(unfinished)
