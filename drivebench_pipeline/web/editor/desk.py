"""The editor's view of a project. Graphs come from the lake, and reviews straight from their files."""

import threading
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from drivebench_pipeline.config.loading import CONFIG_NAME
from drivebench_pipeline.construction.samples import SAMPLE_TABLES, read_samples
from drivebench_pipeline.construction.verification.crosscheck import Trial, try_sample
from drivebench_pipeline.construction.verification.review_files import ReviewFile, SampleKey
from drivebench_pipeline.construction.verification.reviewing import Case, ReviewStage, cases_in
from drivebench_pipeline.construction.verification.standing import Standing, standing_of
from drivebench_pipeline.domain.graphs import RELEASE
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import stamp
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import Table
from drivebench_pipeline.storage.tables.verification import CLEANED_GRAPHS
from drivebench_pipeline.web.editor.messages import Place, RefusedError

T = TypeVar("T")

_BLOCKS_OF_SAMPLES_KEPT, _TRIALS_KEPT = 4, 256


class Desk:
    """Keeps what it has read under the names of the files, which change with their content."""

    def __init__(self, root: Path) -> None:
        self.root, self._lock = root, threading.Lock()
        self._config_stamp, self.project = stamp(root / CONFIG_NAME), Project(root)
        self._cases: dict[Partition, tuple[object, dict[SampleKey, Case]]] = {}
        self._samples = lru_cache(_BLOCKS_OF_SAMPLES_KEPT)(self._read_samples)
        self._trial = lru_cache(_TRIALS_KEPT)(self._try)

    def use(self, work: Callable[[], T]) -> T:
        """One piece of work at a time, on the project as it is now."""
        with self._lock:
            if (now := stamp(self.root / CONFIG_NAME)) != self._config_stamp:
                self.project, self._config_stamp = Project(self.root), now
            self.project.lake.reload()
            try:
                return work()
            except InputError:  # A run that ended meanwhile may have cleared away a file.
                self.project.lake.reload()
                return work()

    def blocks(self) -> Iterator[tuple[Partition, dict[SampleKey, Case]]]:
        sources = catalog(self.project).names
        for partition, _ in self.project.lake.files(CLEANED_GRAPHS):
            if partition.source in sources:
                files = self._files(ReviewStage.reads, partition)
                if partition not in self._cases or self._cases[partition][0] != files:
                    cases = cases_in(self.project, partition)
                    self._cases[partition] = files, {case.cleaned.sample_key: case for case in cases}
                yield partition, self._cases[partition][1]

    def find(self, place: Place) -> tuple[Partition, Case]:
        for partition, cases in self.blocks():
            if partition.source == place.source and place.sample_key in cases:
                return partition, cases[place.sample_key]
        raise RefusedError(404, "This project has no graph of that sample.")

    def sample(self, place: Place) -> Sample:
        partition, _ = self.find(place)
        if sample := self._samples(partition, self._files(SAMPLE_TABLES, partition)).get(place.sample_key):
            return sample
        raise RefusedError(
            404, "That sample's record is gone. `drivebench run` brings the graphs up to date."
        )

    def trial(self, place: Place) -> Trial | None:
        """None for an imported sample, which lacks the futures that the simulator needs."""
        partition, case = self.find(place)
        if case.cleaned.author == RELEASE:
            return None
        where = Place(source=place.source, scene_id=place.scene_id, sample_id=place.sample_id)
        return self._trial(where, self._files(SAMPLE_TABLES, partition))

    def _files(self, tables: tuple[Table[Any], ...], partition: Partition) -> tuple[str, ...]:
        return tuple(file.key for table in tables for _, file in self.project.lake.files(table, partition))

    def _read_samples(self, partition: Partition, files: object) -> dict[SampleKey, Sample]:
        return {sample.record.sample_key: sample for sample in read_samples(self.project, partition)}

    def _try(self, place: Place, files: object) -> Trial:
        return try_sample(self.sample(place))


def is_same(name: str, other: str) -> bool:
    """Some file systems do not tell letter case apart, so names do not either."""
    return name.casefold() == other.casefold()


def own_file(standing: Standing, reviewer: str) -> ReviewFile | None:
    return next((f for f in standing.files if not f.is_settlement and is_same(f.reviewer, reviewer)), None)


def is_blind(standing: Standing, reviewer: str) -> bool:
    """Until they give their own verdict, the reviewers of an overlap learn nothing of each other's."""
    is_due = standing.status == "awaits_second" or any(is_same(n, reviewer) for n in standing.assigned_to)
    has_spoken = any(is_same(opinion.reviewer, reviewer) for opinion in standing.opinions)
    return len(standing.assigned_to) > 1 and is_due and not has_spoken and not standing.settlement


def as_seen_by(case: Case, standing: Standing, reviewer: str) -> Standing:
    if not is_blind(standing, reviewer):
        return standing
    files = [file for file in standing.files if file.review is None or file is own_file(standing, reviewer)]
    return standing_of(case.cleaned, case.labels, files, standing.assigned_to)
