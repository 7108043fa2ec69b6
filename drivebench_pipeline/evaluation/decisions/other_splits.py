"""The splits that a CoLT-Drive split is compared with, which `--source` may leave behind."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from drivebench_pipeline.engine.stage import Stage
from drivebench_pipeline.engine.staleness import unfinished_models
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation.summaries.outdating import EVERY_MODEL
from drivebench_pipeline.models.roster import models_for
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.decisions import DECISIONS
from drivebench_pipeline.storage.tables.scores import SCORES


def other_sources(project: Project, source: str) -> list[str]:
    """From the lake, since `--source` may leave their entries unopened."""
    return sorted({partition.source for partition, _ in project.lake.files(DECISIONS)} - {source})


def lagging_models(project: Project, upstream: Sequence[Stage[Any]], source: str, other: str) -> set[str]:
    """The models whose scores on the other split are not known to be whole and current."""
    lagging = {partition.model for partition, _ in project.lake.files(SCORES, Partition(other))}
    if other in catalog(project).opened_names:
        return lagging - _finished(project, upstream, other)
    # Stored outputs note the rows that suit no opened source, so it may be current alone or among the rest.
    for sources in ((source, *other_sources(project, source)), (other,)):
        if lagging:
            lagging -= _finished(_opened_for(project, sources), upstream, other)
    return lagging


def _opened_for(project: Project, sources: tuple[str, ...]) -> Project:
    options = replace(project.options, sources=sources)
    opened = project.once(
        ("opened for", sources),
        lambda: project.resources.enter_context(Project(project.root, options, project.config)),
    )
    opened.lake = project.lake
    return opened


def _finished(project: Project, upstream: Sequence[Stage[Any]], source: str) -> set[str]:
    try:
        if source not in catalog(project).opened_names:
            return set()
        unfinished = unfinished_models(project, upstream, source)
        return set() if EVERY_MODEL in unfinished else set(models_for(project, source)) - set(unfinished)
    except InputError:  # Its inputs cannot be read to tell.
        return set()
