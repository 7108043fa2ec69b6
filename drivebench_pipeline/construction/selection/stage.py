"""The stage that clusters a source's samples and chooses among them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, Literal

from drivebench_pipeline.construction.selection.choice import (
    Choice,
    budget_of,
    has_both_copies,
    store_choice,
    stored_choice,
)
from drivebench_pipeline.construction.selection.profiles import (
    RECORD_COLUMNS,
    Profile,
    as_json,
    from_json,
    profile_of,
)
from drivebench_pipeline.construction.selection.tables import COVERAGE, SELECTION, Reason
from drivebench_pipeline.construction.verification.tables import REVIEWED_GRAPHS
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import RECORDS
from drivebench_pipeline.domain.tables import Problem, SampleKey
from drivebench_pipeline.engine.stage import Result, Rows, SourceStage, Stage, Unit
from drivebench_pipeline.engine.staleness import partition_inputs, unfinished_models
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.cache import kept
from drivebench_pipeline.storage.manifests import Partition

Progress = Literal["whole", "part", "pending"]
"""How far a source's graphs have come: all are there; some were left undone; or some wait in a batch."""
_PROVISIONAL = (
    "samples were chosen from a part of the source, and are not pinned. They are chosen again when a run "
    "has finished every graph."
)


class SelectionStage(SourceStage[None]):
    name = "selection"
    version = 1
    reads = (RECORDS, REVIEWED_GRAPHS)
    writes = (SELECTION, COVERAGE)
    unit_columns = ()

    def __init__(self, upstream: Sequence[Stage[Any]]) -> None:
        """`upstream` are the stages whose unfinished work makes a choice provisional."""
        self._upstream = upstream

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        if (budget := budget_of(project, partition.source)) is None:
            return {}
        progress = self._progress(project, partition)
        draw = self._start(project, partition, budget, progress).draw
        return {"budget": budget, "finished graphs": progress, "the draw": draw}

    def has_its_files(self, project: Project, partition: Partition) -> bool:
        return budget_of(project, partition.source) is None or has_both_copies(project, partition.source)

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[None]]:
        return [Unit((), partition_inputs(project, self, partition), None)]

    def compute_one(self, project: Project, partition: Partition, unit: Unit[None]) -> Result:
        from drivebench_pipeline.construction.selection.clusters import Corpus

        profiles = list(_profiles(project, partition.source))
        corpus, keys = Corpus(profiles) if profiles else None, {profile.key for profile in profiles}
        picks: dict[SampleKey, Reason] = dict.fromkeys(keys, "no budget")
        problems = []
        if (budget := budget_of(project, partition.source)) is not None:
            progress = self._progress(project, partition)
            start = self._start(project, partition, budget, progress)
            picks = _kept(start, keys, budget, progress)
            if corpus and progress != "pending":  # Questions for a passing choice would be paid in vain.
                picks = corpus.filled(picks, budget)
            n_pinned = len(picks) if progress == "whole" else min(start.n_pinned, budget)
            store_choice(project, partition.source, Choice(start.draw, start.fresh_for, picks, n_pinned))
            if n_passing := len(picks) - n_pinned:
                message = f"{n_passing} {_PROVISIONAL}"
                problems.append(Problem(item=partition.source, severity="warning", message=message))
        rows: Rows = {SELECTION: corpus.rows(picks), COVERAGE: corpus.coverage(picks)} if corpus else {}
        return Result(unit.key, rows, problems)

    def _progress(self, project: Project, partition: Partition) -> Progress:
        manifests = [
            manifest
            for stage in self._upstream
            for block in stage.partitions(project, partition.source)
            if (manifest := project.lake.manifest(stage.name, block))
        ]
        if any(manifest.count("pending") for manifest in manifests):
            return "pending"
        return "part" if unfinished_models(project, self._upstream, partition.source) else "whole"

    def _start(self, project: Project, partition: Partition, budget: int, progress: Progress) -> Choice:
        """The choice to go on from. `--reselect` opens a new draw only if that could give another choice, so
        the stage is up to date afterwards, with the flag or without.
        """
        files = [file.key for table in self.reads for _, file in project.lake.files(table, partition)]
        inputs = fingerprint(self.version, files, budget, progress)
        stored = stored_choice(project, partition.source)
        if stored and stored.fresh_for == inputs:
            return stored
        if stored and not project.options.reselect:
            return Choice(stored.draw, None, stored.picks, stored.n_pinned)
        manifest = project.lake.manifest(self.name, partition)
        return Choice(fingerprint(manifest and manifest.inputs), inputs)


def _kept(start: Choice, present: set[SampleKey], budget: int, progress: Progress) -> dict[SampleKey, Reason]:
    """Only a whole source shows that a sample is gone. A smaller budget drops the last ones chosen."""
    picks: Iterable[tuple[SampleKey, Reason]] = start.picks.items()
    if progress == "whole":
        picks = (pick for pick in islice(picks, start.n_pinned) if pick[0] in present)
    return dict(islice(picks, budget))


def _profiles(project: Project, source: str) -> Iterator[Profile]:
    """Each block's are kept in the cache, so that an edit has only its own block's graphs read."""
    is_benchmark = catalog(project).source(source).is_benchmark
    for name in catalog(project).blocks(source):
        block = Partition(source, name)
        files = [file.key for table in SelectionStage.reads for _, file in project.lake.files(table, block)]
        signature = SelectionStage.version, is_benchmark, files
        make = partial(_profiles_in, project, block, is_benchmark)
        yield from map(from_json, kept(project.cache_dir, ("profiles", source, name), signature, make))


def _profiles_in(project: Project, block: Partition, is_benchmark: bool) -> list[Any]:
    graphs = {graph.sample_key: graph for graph in project.lake.read(REVIEWED_GRAPHS, block)}
    return [
        as_json(profile_of(record, graph))
        for record in project.lake.read_columns(RECORDS, block, *RECORD_COLUMNS)
        if (graph := graphs.get((record["scene_id"], record["sample_id"]))) or is_benchmark
    ]
