"""Which results an export holds, and which of them are partial."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from drivebench_pipeline.engine.stage import Stage
from drivebench_pipeline.engine.staleness import unfinished_models
from drivebench_pipeline.evaluation.judging.stage import partly_judged
from drivebench_pipeline.evaluation.summaries.outdating import EVERY_MODEL
from drivebench_pipeline.models.roster import models_for
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.scores import SCORES, TRAJECTORY_SCORES


@dataclass(frozen=True)
class Selected:
    """The scored models of one source."""

    source: str
    models: list[str]
    partial: set[str]
    """As things stand now, which may be later than the last run."""
    partly_judged: set[str]


def select(
    project: Project, stages: Sequence[Stage[Any]], sources: Sequence[str], models: Sequence[str]
) -> list[Selected]:
    """No model means all. `stages` are those up to the leaderboard."""
    selection = []
    for source in sources:
        scored = [
            model
            for model in models_for(project, source)
            if (not models or model in models)
            and any(
                project.lake.files(table, Partition(source, model=model))
                for table in (SCORES, TRAJECTORY_SCORES)
            )
        ]
        unfinished = unfinished_models(project, stages, source)
        if scored:
            partial = {
                model
                for model in models_for(project, source)
                if {model, EVERY_MODEL}.intersection(unfinished)
            }
            selection.append(Selected(source, sorted(scored), partial, partly_judged(project, source)))
    return selection
