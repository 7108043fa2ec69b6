"""One model's scores on a source, as columns in key order, whatever blocks they were stored in."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drivebench_pipeline.config.kinds import ModelEntry
from drivebench_pipeline.config.local import BaselineEntry
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.question_audits import QUESTION_FAULTS
from drivebench_pipeline.domain.statistics import Integers
from drivebench_pipeline.models.roster import models_for
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.sources.causaldrivebench.layout import UNKNOWN
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import ANSWER_KEY, Table, columns_of
from drivebench_pipeline.storage.tables.scores import SCORES, TRAJECTORY_SCORES, VARIANT_SCORES

Record = dict[str, Any]
Mask = NDArray[np.bool_]
_UNUSED_COLUMNS = {"waypoints", "flags", "grade"}
_FAILURES = ("missing", "error", "unparsed", "pending")


@dataclass(frozen=True)
class Results:
    model: str
    entry: ModelEntry
    partial: bool
    questions: list[Record]
    variants: list[Record]
    """Rotations and repeats, without faults."""
    trajectories: list[Record]
    """Without repeats."""
    scene_numbers: Mapping[str, int]

    @property
    def is_baseline(self) -> bool:
        return isinstance(self.entry, BaselineEntry)

    @cached_property
    def question_labels(self) -> Record:
        return self.labels(self.questions)

    def labels(self, rows: Sequence[Record]) -> Record:
        """The columns that say what a summary of these rows is about."""
        return {
            "model": self.model,
            "partial": self.partial,
            "protocol": rows[0]["protocol"],
            "benchmark_fingerprint": fingerprint([row["benchmark_fingerprint"] for row in rows]),
        }

    def standing(self, rows: Sequence[Record]) -> Record:
        statuses = Counter(row["status"] for row in rows)
        failures = {f"n_{status}": statuses[status] for status in _FAILURES}
        return {"baseline": self.is_baseline, "preset": rows[0]["preset"], **failures}

    def scenes(self, rows: Sequence[Record]) -> Integers:
        """A number for each row's scene, in the order of their ids; negative where it is unknown."""
        return np.array([self.scene_numbers.get(row["scene_id"], -1) for row in rows], dtype=np.int64)


def column(rows: Sequence[Record], name: str, dtype: Any = object) -> NDArray[Any]:
    return np.array([row[name] for row in rows], dtype=dtype)


def load_results(project: Project, source: str, unfinished: Sequence[str]) -> list[Results]:
    """The configured models' results, in the order of their names."""
    known_scenes = sorted(catalog(project).scenes(source).keys() - {UNKNOWN})
    scene_numbers = {scene_id: number for number, scene_id in enumerate(known_scenes)}
    return [
        Results(
            model=model,
            entry=project.config.all_models[model],
            partial=model in unfinished or "" in unfinished,
            questions=_read(project, SCORES, source, model),
            variants=[
                row
                for row in _read(project, VARIANT_SCORES, source, model)
                if row["variant"] not in QUESTION_FAULTS
            ],
            trajectories=[
                row for row in _read(project, TRAJECTORY_SCORES, source, model) if not row["repeat"]
            ],
            scene_numbers=scene_numbers,
        )
        for model in sorted(models_for(project, source))
    ]


def _read(project: Project, table: Table[Any], source: str, model: str) -> list[Record]:
    names = [found.name for found in columns_of(table.row) if found.name not in _UNUSED_COLUMNS]
    rows = [
        row
        for block in catalog(project).blocks(source)
        for row in project.lake.read_columns(table, Partition(source, block, model), *names)
    ]
    return sorted(rows, key=itemgetter(*ANSWER_KEY))
