"""The few questions that a trial asks, which are the same for every model."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.questions import QA
from drivebench_pipeline.domain.tables import ANSWER_KEY, QUESTION_KEY
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Stage, Unit
from drivebench_pipeline.project import Project, service
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition, UnitKey


def questions_in_scope(project: Project, source: str) -> set[UnitKey]:
    """The keys of the questions that `--scene`, `--limit` and `--questions` leave of a source."""
    return _drawn(project, source, tuple(project.file_keys([QA], Partition(source))))


def within_trial(
    project: Project, stage: Stage[Any], inputs: Inputs, units: Sequence[Unit[Any]]
) -> list[Unit[Any]]:
    """Leave out the answers that are no part of the trial, wherever a model could be asked about them."""
    is_by_answer = stage.unit_columns[: len(ANSWER_KEY)] == ANSWER_KEY
    if not (project.options.questions and units and is_by_answer and stage.may_send(inputs)):
        return list(units)
    chosen, task = questions_in_scope(project, inputs.source), ANSWER_KEY.index("task")
    return [unit for unit in units if unit.key[task] == "qa" and unit.key[: len(QUESTION_KEY)] in chosen]


@service
def _drawn(project: Project, source: str, files: tuple[str, ...]) -> set[UnitKey]:
    """Draw by a stable hash, anew for each state of the `files`. Twins come together or not at all."""
    scenes, most = catalog(project).scenes_in_scope(source), project.options.questions
    groups: dict[object, list[UnitKey]] = defaultdict(list)
    for row in project.read_columns(QA, Partition(source), *QUESTION_KEY, "pair_id"):
        key = tuple(row[name] for name in QUESTION_KEY)
        if scenes is None or row["scene_id"] in scenes:
            groups[row["scene_id"], row["sample_id"], row["pair_id"] or row["question_id"]].append(key)
    chosen: set[UnitKey] = set()
    for name in sorted(groups, key=fingerprint):
        if not (most and chosen) or len(chosen) + len(groups[name]) <= most:
            chosen.update(groups[name])
    return chosen
