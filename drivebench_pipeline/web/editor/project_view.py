"""The editor's view of a project: its graphs, its queue, and reviews straight from their files."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import pyarrow.compute as pc

from drivebench_pipeline.config.schema import CONFIG_NAME
from drivebench_pipeline.construction.records import SAMPLE_TABLES
from drivebench_pipeline.construction.selection.choice import chosen_in
from drivebench_pipeline.construction.verification.checks import SimulatorVerdicts, simulator_verdicts
from drivebench_pipeline.construction.verification.review_files import ReviewFile
from drivebench_pipeline.construction.verification.review_queue import (
    ReviewCase,
    ReviewStage,
    cases_in,
    queue_entry,
)
from drivebench_pipeline.construction.verification.review_status import ReviewState, agreements, review_state
from drivebench_pipeline.construction.verification.tables import CLEANED_GRAPHS, HELD
from drivebench_pipeline.domain.records import (
    AGENTS,
    BACKGROUND,
    MAP_AREAS,
    MAP_LINES,
    RECORDS,
    Record,
    Sample,
)
from drivebench_pipeline.domain.tables import Json, R, S, SampleKey, SampleRow, Table
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import folded, stamp
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog, is_imported
from drivebench_pipeline.storage.lake import Lake, Samples
from drivebench_pipeline.storage.manifests import DataFile, Partition
from drivebench_pipeline.storage.parquet import to_arrow
from drivebench_pipeline.storage.store import Store
from drivebench_pipeline.web.editor.messages import RefusedError, SampleRef

T = TypeVar("T")

_READS_KEPT, _VERDICTS_KEPT = 100, 256


class ProjectView:
    """The open project, with a cache of rows under their files' names, which change with their content."""

    def __init__(self, root: Path) -> None:
        self.root, self._lock = root, threading.Lock()
        self._config_stamp, self.project = stamp(root / CONFIG_NAME), Project(root)
        self._cases: dict[Partition, tuple[object, dict[SampleKey, ReviewCase]]] = {}
        self._scene_rows = lru_cache(_READS_KEPT)(lambda *args: _scene_rows(self.project.lake, *args))
        self._verdicts = lru_cache(_VERDICTS_KEPT)(lambda ref, files: simulator_verdicts(self.sample(ref)))

    def use(self, work: Callable[[], T]) -> T:
        """Do one piece of work at a time, on the project as it is now."""
        with self._lock:
            if (now := stamp(self.root / CONFIG_NAME)) != self._config_stamp:
                self.project, self._config_stamp = Project(self.root), now
            self.project.lake.reload()
            try:
                return work()
            except InputError:  # A run that ended meanwhile may have cleared away a file.
                self.project.lake.reload()
                return work()

    def blocks(self, source: str = "") -> Iterator[tuple[Partition, dict[SampleKey, ReviewCase]]]:
        """The blocks of a source, or of all, each with its samples that have a graph to review."""
        sources = catalog(self.project).names
        for partition, _ in self.project.lake.files(CLEANED_GRAPHS, Partition(source)):
            if partition.source in sources:
                files = self.project.file_keys(ReviewStage.reads, partition)
                if partition not in self._cases or self._cases[partition][0] != files:
                    cases = cases_in(self.project, partition)
                    self._cases[partition] = files, {case.cleaned.sample_key: case for case in cases}
                yield partition, self._cases[partition][1]

    def find(self, ref: SampleRef) -> tuple[Partition, ReviewCase]:
        """A sample's block, and what there is to review of it."""
        for partition, cases in self.blocks(ref.source):
            if partition.source == ref.source and ref.sample_key in cases:
                return partition, cases[ref.sample_key]
        raise RefusedError(404, "This project has no graph of that sample.")

    def state(self, ref: SampleRef) -> ReviewState:
        """Where a sample's reviews leave it."""
        return self.find(ref)[1].state(self.project)

    def rows(self, table: Table[S], ref: SampleRef) -> list[S]:
        """A sample's rows of a table."""
        keys = self.project.file_keys([table], self.find(ref)[0])
        rows = (row for key in keys for row in self._scene_rows(table, key, ref.scene_id))
        return [row for row in rows if row.sample_id == ref.sample_id]

    def record(self, ref: SampleRef) -> Record:
        """A sample's record."""
        for record in self.rows(RECORDS, ref):
            return record
        raise RefusedError(
            404, "That sample's record is gone. `drivebench run` brings the graphs up to date."
        )

    def sample(self, ref: SampleRef) -> Sample:
        """A sample with its road users and map."""
        return Sample(
            record=self.record(ref),
            agents=self.rows(AGENTS, ref),
            background=self.rows(BACKGROUND, ref),
            areas=self.rows(MAP_AREAS, ref),
            lines=self.rows(MAP_LINES, ref),
        )

    def verdicts(self, ref: SampleRef) -> SimulatorVerdicts | None:
        """The simulator's verdicts on a sample. None if it is imported, and so lacks the futures."""
        if is_imported(self.project, ref.source):
            return None
        where = SampleRef(source=ref.source, scene_id=ref.scene_id, sample_id=ref.sample_id)
        return self._verdicts(where, tuple(self.project.file_keys(SAMPLE_TABLES, self.find(ref)[0])))


class SceneLake(Lake):
    """Shows stages a single scene. Only for a rehearsal: what they commit here lacks the other scenes."""

    def __init__(self, store: Store, scene_id: str) -> None:
        super().__init__(store)
        self._scene_id = scene_id
        self._rows: dict[str, list[Any]] = {}

    def read_file(self, table: Table[R], file: DataFile, samples: Samples = None) -> list[R]:
        if not issubclass(table.row, SampleRow):
            return super().read_file(table, file)
        if file.key not in self._rows:
            self._rows[file.key] = _scene_rows(self, table, file.key, self._scene_id)
        return self._rows[file.key]


def queue(view: ProjectView, reviewer: str) -> list[Json]:
    """List every sample for a reviewer: worst disagreement first, and among equals imported graphs last."""
    rows = []
    for partition, cases in view.blocks():
        chosen = chosen_in(view.project, partition)
        for key, case in cases.items():
            state = as_seen_by(case, case.state(view.project), reviewer)
            entry, is_selected = queue_entry(view.project, case, state), chosen is None or key in chosen
            more = {"source": case.source, "selected": is_selected, "reasons": entry.reasons[:1]}
            more |= {"to_do": is_selected and _is_to_do(state, reviewer), "held": entry.status in HELD}
            more |= {"causes": sorted({edge.source for edge in state.graph.ego_edges if edge.active})}
            rows.append(entry.model_dump(exclude={"graph_fingerprint", "reviews_fingerprint"}) | more)
    return sorted(rows, key=lambda row: (-row["disagreement"], is_imported(view.project, row["source"])))


def progress(view: ProjectView, reviewer: str | None) -> Json:
    """How far review has come, and how well the reviewers agree, without what `reviewer` is blind to."""
    cases = [case for _, block in view.blocks() for case in block.values()]
    states = [case.state(view.project) for case in cases]
    assigned = Counter(name for state in states for name in state.assigned_to)
    reviewed = Counter(opinion.reviewer for state in states for opinion in state.opinions)
    to_do = Counter(name for name in assigned for s in states if s.assigned_to and _is_to_do(s, name))
    if reviewer:
        states = [as_seen_by(case, s, reviewer) for case, s in zip(cases, states, strict=True)]
    pairs = agreements((case.cleaned, s.opinions) for case, s in zip(cases, states, strict=True))
    return {
        "statuses": dict(Counter(state.status for state in states).most_common()),
        "reviewers": [
            {"name": name, "assigned": assigned[name], "reviewed": reviewed[name], "to_do": to_do[name]}
            for name in sorted({*view.project.config.review.reviewers, *reviewed})
        ],
        "agreement": [asdict(pair) for pair in pairs],
    }


def is_same(name: str, other: str) -> bool:
    """Whether two reviewers' names are the same. Letter case does not count, as on some file systems."""
    return folded(name) == folded(other)


def own_file(state: ReviewState, reviewer: str) -> ReviewFile | None:
    """A reviewer's own review of a sample, if there is one."""
    return next((f for f in state.files if not f.is_settlement and is_same(f.reviewer, reviewer)), None)


def is_blind(state: ReviewState, reviewer: str) -> bool:
    """Whether a reviewer may not see the others' verdicts yet, because they still owe their own."""
    is_due = state.status == "awaits_second" or any(is_same(n, reviewer) for n in state.assigned_to)
    has_spoken = any(is_same(opinion.reviewer, reviewer) for opinion in state.opinions)
    return len(state.assigned_to) > 1 and is_due and not has_spoken and not state.settlement


def as_seen_by(case: ReviewCase, state: ReviewState, reviewer: str) -> ReviewState:
    """A sample's review state without the reviews that this reviewer is blind to."""
    if not is_blind(state, reviewer):
        return state
    files = [file for file in state.files if file.review is None or file is own_file(state, reviewer)]
    return review_state(case.cleaned, case.labels, files, state.assigned_to)


def _scene_rows(lake: Lake, table: Table[R], key: str, scene_id: str) -> list[R]:
    """Decode one scene's rows of a file. A whole block of logs takes seconds, which a reviewer would feel."""
    whole = to_arrow(lake.contents(key))
    return [
        table.row.model_validate(row)
        for row in whole.filter(pc.equal(whole["scene_id"], scene_id)).to_pylist()
    ]


def _is_to_do(state: ReviewState, reviewer: str) -> bool:
    is_mine = not state.assigned_to or any(is_same(name, reviewer) for name in state.assigned_to)
    if state.settlement or not is_mine or any(is_same(o.reviewer, reviewer) for o in state.opinions):
        return False
    return len(state.opinions) < max(len(state.assigned_to), 1)
