"""One model's scores on a source, as columns in key order, whatever blocks they were stored in."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from drivebench_pipeline.config.models import BaselineEntry, ModelEntry
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.question_faults import QUESTION_FAULTS
from drivebench_pipeline.domain.statistics import Integers
from drivebench_pipeline.domain.tables import ANSWER_KEY, QUESTION_KEY, UNKNOWN, Table, columns_of
from drivebench_pipeline.evaluation.summaries.columns import ColumnReader, Columns, Record
from drivebench_pipeline.evaluation.summaries.notes import EVERY_MODEL, flags_of, n_replies
from drivebench_pipeline.evaluation.tables import (
    QUESTION_GROUPS,
    SCORES,
    TRAJECTORY_SCORES,
    VARIANT_SCORES,
    QuestionGroups,
    Refer,
)
from drivebench_pipeline.models.presets import preset_of
from drivebench_pipeline.models.selection import models_for
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition

_UNUSED_COLUMNS = {"waypoints", "flags", "grade", "horizon_s", "qa_predicted", "divergence_m", "read_by"}
_FAILURES = ("missing", "error", "unparsed", "pending")


@dataclass(frozen=True)
class ModelScores:
    model: str
    entry: ModelEntry
    partial: bool
    questions: Columns
    """With the columns of `question_groups` that hold a value."""
    variants: Columns
    """Rotations and repeats, without faults."""
    trajectories: Columns
    """Without repeats."""
    scene_numbers: Mapping[str, int]
    refer: Refer | None = None

    @property
    def is_baseline(self) -> bool:
        return isinstance(self.entry, BaselineEntry)

    @cached_property
    def question_labels(self) -> Record:
        return self.labels(self.questions)

    def labels(self, rows: Columns) -> Record:
        """The columns that say what a summary of these rows is about."""
        return {
            "model": self.model,
            "partial": self.partial,
            "protocol": rows.first("protocol"),
            "benchmark_fingerprint": fingerprint(rows["benchmark_fingerprint"]),
        }

    def standing(self, rows: Columns) -> Record:
        failures = {f"n_{status}": int(rows.among("status", status).sum()) for status in _FAILURES}
        return failures | {
            "baseline": self.is_baseline,
            "preset": rows.first("preset"),
            "refer": self.refer,
            "flags": flags_of(rows),
            "n_replies": n_replies(rows),
            "n_truncated": int(rows.among("ending", "truncated").sum()),
        }

    def scenes(self, rows: Columns) -> Integers:
        """A number for each row's scene, in the order of their ids; negative where it is unknown."""
        return rows.mapped("scene_id", lambda scene_id: self.scene_numbers.get(scene_id, -1), int)


def load_scores(project: Project, source: str, unfinished: Sequence[str]) -> list[ModelScores]:
    """The configured models' results, in the order of their names."""
    known_scenes = sorted(catalog(project).scenes(source).keys() - {UNKNOWN})
    scene_numbers = {scene_id: number for number, scene_id in enumerate(known_scenes)}

    readers = [_reader(project, table, source) for table in (SCORES, VARIANT_SCORES, TRAJECTORY_SCORES)]
    group_reader = ColumnReader(project.lake, QuestionGroups.model_fields, QUESTION_KEY)
    groups = group_reader.read([file for _, file in project.lake.files(QUESTION_GROUPS, Partition(source))])
    has_marks = groups.mapped("subject_class", bool).any()

    def results_of(model: str) -> ModelScores:
        questions, variants, trajectories = (read(model) for read in readers)
        entry = project.config.all_models[model]
        return ModelScores(
            model=model,
            entry=entry,
            partial=model in unfinished or EVERY_MODEL in unfinished,
            questions=questions.joined(groups, QUESTION_KEY),
            variants=variants.take(~variants.among("variant", *QUESTION_FAULTS)),
            trajectories=trajectories.take(trajectories.among("repeat", 0)),
            scene_numbers=scene_numbers,
            refer=refer_of(project, entry) if has_marks else None,
        )

    return [results_of(model) for model in sorted(models_for(project, source))]


def refer_of(project: Project, entry: ModelEntry) -> Refer | None:
    """How a model is told what a question is about; None if it has no preset."""
    if (preset := preset_of(project, entry)) is None:
        return None
    return "words" if preset.refers_in_words else "mark"


def _reader(project: Project, table: Table[Any], source: str) -> Callable[[str], Columns]:
    """From a model's name to its rows."""
    names = [found.name for found in columns_of(table.row) if found.name not in _UNUSED_COLUMNS]
    reader, blocks = ColumnReader(project.lake, names, ANSWER_KEY), catalog(project).blocks(source)
    files = defaultdict(list)
    for partition, file in project.lake.files(table, Partition(source)):
        if partition.block in blocks:
            files[partition.model].append(file)
    return lambda model: reader.read(files[model])
