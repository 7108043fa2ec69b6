"""Which partitions a run covers, and which of them have work."""

from dataclasses import dataclass
from typing import Any

from drivebench_pipeline.closed_loop.result_sets import result_sets
from drivebench_pipeline.config.models import BASELINES
from drivebench_pipeline.engine.stage import Stage
from drivebench_pipeline.engine.staleness import why_stale
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.pipeline.stages import STAGES, Phase, Stages
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog, is_scene
from drivebench_pipeline.storage.manifests import Manifest, Partition


@dataclass(frozen=True)
class Work:
    """A phase's stale stages with those that they feed, and the partitions where any is stale."""

    phase: Phase
    stages: Stages
    partitions: frozenset[Partition]


def check_narrowing(project: Project) -> None:
    """Refuse a `--source`, `--model` or `--scene` that names nothing."""
    options, sources = project.options, catalog(project)
    runs = {*project.config.result_sets, *result_sets(project)} if options.sources else set()
    for name in options.sources:
        if name not in runs and not any(sources.is_among(source, [name]) for source in sources.names):
            known = sources.known_names | runs
            raise InputError("--source", f"unknown source {name!r}", suggest(name, known))
    for name in options.models:
        if name not in project.config.all_models:
            raise InputError("--model", f"unknown model {name!r}", suggest(name, project.config.all_models))
    scene_ids = [scene_id for source in sources.names for scene_id in sources.scenes(source)]
    for name in options.scenes:
        if not any(is_scene(scene_id, name) for scene_id in scene_ids):
            raise InputError("--scene", f"unknown scene {name!r}", suggest(name, scene_ids))


def partitions_in_scope(project: Project, stage: Stage[Any]) -> list[Partition]:
    """A stage's partitions that this run covers, in block order, so that neighbours share input files."""
    return [p for source in stage.partitioning.sources(project) for p in _in_scope(project, stage, source)]


def stale_work(project: Project, phase: Phase, selected: Stages = STAGES) -> Work | None:
    """A phase's stale work among the selected stages; None if it is up to date."""
    stages: list[Stage[Any]] = []
    partitions: set[Partition] = set()
    for stage in (stage for stage in phase.stages if stage in selected):
        stale = [p for p in partitions_in_scope(project, stage) if why_stale(project, stage, p)]
        is_fed = any(set(earlier.writes) & set(stage.reads) for earlier in stages)
        if stale or (is_fed and _has_partitions(project, stage)):
            stages.append(stage)
            partitions.update(stale)
    return Work(phase, tuple(stages), frozenset(partitions)) if stages else None


def manifests_in_scope(project: Project, selected: Stages = STAGES) -> list[Manifest]:
    """What these stages have committed, in the partitions that this run covers."""
    found = (project.lake.manifest(s.name, p) for s in selected for p in partitions_in_scope(project, s))
    return [manifest for manifest in found if manifest]


def obsolete_manifests(project: Project, selected: Stages = STAGES) -> list[Manifest]:
    """The partitions of removed sources, models and blocks. A narrowed run sees none."""
    if project.options.narrowed:
        return []
    wanted = {stage.name: set(partitions_in_scope(project, stage)) for stage in selected}
    return [m for m in project.lake.manifests() if m.stage in wanted and m.partition not in wanted[m.stage]]


def _has_partitions(project: Project, stage: Stage[Any]) -> bool:
    """False for a stage that the project does not use, whose Dagster step would only cost time."""
    return any(stage.partitions(project, source) for source in stage.partitioning.sources(project))


def _in_scope(project: Project, stage: Stage[Any], source: str) -> list[Partition]:
    partitions = stage.partitions(project, source)
    if stage.grain not in ("block", "model_block"):
        return partitions
    if project.options.models:
        models = {"", *BASELINES, *project.options.models}
        if not stage.narrowable:  # Scores that exist must follow the questions, whichever model is run.
            models |= {p.model for p in partitions if project.lake.manifest(stage.name, p)}
        partitions = [partition for partition in partitions if partition.model in models]
    scenes = catalog(project).scenes_in_scope(source)
    if scenes is None:
        return partitions
    blocks = {block for block, held in catalog(project).blocks(source).items() if scenes.intersection(held)}
    if not stage.narrowable:
        blocks |= {p.block for table in stage.reads for p, _ in project.lake.files(table, Partition(source))}
    return [partition for partition in partitions if partition.block in blocks]
