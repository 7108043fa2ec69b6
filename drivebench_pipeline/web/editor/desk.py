"""The editor's view of a project. Graphs come from the lake, and reviews straight from their files."""

import threading
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from drivebench_pipeline.config.loading import CONFIG_NAME
from drivebench_pipeline.construction.authors import is_release
from drivebench_pipeline.construction.samples import SAMPLE_TABLES
from drivebench_pipeline.construction.verification.crosscheck import Trial, try_sample
from drivebench_pipeline.construction.verification.review_files import ReviewFile
from drivebench_pipeline.construction.verification.reviewing import Case, ReviewStage, cases_in
from drivebench_pipeline.construction.verification.standing import Standing, standing_of
from drivebench_pipeline.domain.records import Record, Sample
from drivebench_pipeline.domain.rows import S, SampleKey
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import folded, stamp
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import Table
from drivebench_pipeline.storage.tables.logs import AGENTS, BACKGROUND, MAP_AREAS, MAP_LINES, RECORDS
from drivebench_pipeline.storage.tables.verification import CLEANED_GRAPHS
from drivebench_pipeline.web.editor.messages import Place, RefusedError
from drivebench_pipeline.web.editor.one_scene import scene_rows

T = TypeVar("T")

_READS_KEPT, _TRIALS_KEPT = 100, 256


class Desk:
    """Keeps what it has read under the names of the files, which change with their content."""

    def __init__(self, root: Path) -> None:
        self.root, self._lock = root, threading.Lock()
        self._config_stamp, self.project = stamp(root / CONFIG_NAME), Project(root)
        self._cases: dict[Partition, tuple[object, dict[SampleKey, Case]]] = {}
        self._scene_rows = lru_cache(_READS_KEPT)(self._read)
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

    def blocks(self, source: str = "") -> Iterator[tuple[Partition, dict[SampleKey, Case]]]:
        sources = catalog(self.project).names
        for partition, _ in self.project.lake.files(CLEANED_GRAPHS, Partition(source)):
            if partition.source in sources:
                files = self._files(ReviewStage.reads, partition)
                if partition not in self._cases or self._cases[partition][0] != files:
                    cases = cases_in(self.project, partition)
                    self._cases[partition] = files, {case.cleaned.sample_key: case for case in cases}
                yield partition, self._cases[partition][1]

    def find(self, place: Place) -> tuple[Partition, Case]:
        for partition, cases in self.blocks(place.source):
            if partition.source == place.source and place.sample_key in cases:
                return partition, cases[place.sample_key]
        raise RefusedError(404, "This project has no graph of that sample.")

    def rows(self, table: Table[S], place: Place) -> list[S]:
        files = self.project.lake.files(table, self.find(place)[0])
        rows = (row for _, file in files for row in self._scene_rows(table, file.key, place.scene_id))
        return [row for row in rows if row.sample_id == place.sample_id]

    def record(self, place: Place) -> Record:
        for record in self.rows(RECORDS, place):
            return record
        raise RefusedError(
            404, "That sample's record is gone. `drivebench run` brings the graphs up to date."
        )

    def sample(self, place: Place) -> Sample:
        return Sample(
            record=self.record(place),
            agents=self.rows(AGENTS, place),
            background=self.rows(BACKGROUND, place),
            areas=self.rows(MAP_AREAS, place),
            lines=self.rows(MAP_LINES, place),
        )

    def trial(self, place: Place) -> Trial | None:
        """None for an imported sample, which lacks the futures that the simulator needs."""
        if is_release(self.project, place.source):
            return None
        where = Place(source=place.source, scene_id=place.scene_id, sample_id=place.sample_id)
        return self._trial(where, self._files(SAMPLE_TABLES, self.find(place)[0]))

    def _files(self, tables: tuple[Table[Any], ...], partition: Partition) -> tuple[str, ...]:
        return tuple(file.key for table in tables for _, file in self.project.lake.files(table, partition))

    def _read(self, table: Table[Any], key: str, scene_id: str) -> list[Any]:
        return scene_rows(self.project.lake, table, key, scene_id)

    def _try(self, place: Place, files: object) -> Trial:
        return try_sample(self.sample(place))


def is_same(name: str, other: str) -> bool:
    """Some file systems do not tell letter case apart, so names do not either."""
    return folded(name) == folded(other)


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
