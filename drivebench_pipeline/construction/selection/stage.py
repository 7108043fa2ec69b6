"""The stage that clusters a source's samples and chooses among them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, Literal

from drivebench_pipeline.construction.selection.choice import SampleChoice, budget_of, pinned_choice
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
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import PER_SOURCE, Result, Rows, Stage, Unit
from drivebench_pipeline.project import ProjectReader
from drivebench_pipeline.sources.catalog import catalog, is_imported
from drivebench_pipeline.storage.cache import kept
from drivebench_pipeline.storage.manifests import Partition

_Progress = Literal["whole", "part", "pending"]
"""How far a source's graphs have come: all are there; some were left undone; or some wait in a batch."""
_PROVISIONAL = (
    "samples were chosen from only a part of the source, so the choice is provisional. They are chosen "
    "again when a run has finished every graph."
)


class SelectionStage(Stage[None]):
    """Clusters a source's samples and, if it has a budget, chooses which get questions."""

    name = "selection"
    version = 1
    partitioning = PER_SOURCE
    reads = (RECORDS, REVIEWED_GRAPHS)
    writes = (SELECTION, COVERAGE)

    def __init__(self, upstream: Sequence[Stage[Any]]) -> None:
        """`upstream` are the stages whose unfinished work makes a choice provisional."""
        self.upstream = upstream

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        if (budget := budget_of(inputs, inputs.source)) is None:
            return {}
        progress = self._progress(inputs)
        draw = self._start(inputs, budget, progress).draw
        return {"budget": budget, "finished graphs": progress, "the draw": draw}

    def has_its_files(self, inputs: Inputs) -> bool:
        return (
            budget_of(inputs, inputs.source) is None or pinned_choice(inputs, inputs.source).has_both_copies()
        )

    def compute_one(self, inputs: Inputs, unit: Unit[None]) -> Result:
        from drivebench_pipeline.construction.selection.clusters import Corpus

        profiles = list(_profiles(inputs, inputs.source))
        corpus, keys = Corpus(profiles) if profiles else None, {profile.key for profile in profiles}
        picks: dict[SampleKey, Reason] = dict.fromkeys(keys, "no budget")
        problems = []
        if (budget := budget_of(inputs, inputs.source)) is not None:
            progress = self._progress(inputs)
            start = self._start(inputs, budget, progress)
            picks = _kept(start, keys, budget, progress)
            if corpus and progress != "pending":  # Questions for a passing choice would be paid in vain.
                picks = corpus.filled(picks, budget)
            n_pinned = len(picks) if progress == "whole" else min(start.n_pinned, budget)
            pinned_choice(inputs, inputs.source).save(
                SampleChoice(start.draw, start.fresh_for, picks, n_pinned)
            )
            if n_passing := len(picks) - n_pinned:
                message = f"{n_passing} {_PROVISIONAL}"
                problems.append(Problem(item=inputs.source, severity="warning", message=message))
        rows: Rows = {SELECTION: corpus.rows(picks), COVERAGE: corpus.coverage(picks)} if corpus else {}
        return Result(unit.key, rows, problems)

    def _progress(self, inputs: Inputs) -> _Progress:
        if any(manifest.count("pending") for manifest in inputs.upstream_manifests()):
            return "pending"
        return "part" if inputs.unfinished_models(inputs.source) else "whole"

    def _start(self, inputs: Inputs, budget: int, progress: _Progress) -> SampleChoice:
        """The choice to go on from.

        `--reselect` opens a new draw only if that could give another choice, so the stage is up to date
        afterwards, with the flag or without.
        """
        files = inputs.file_keys(self.reads, inputs.partition)
        made_from = fingerprint(self.version, files, budget, progress)
        stored = pinned_choice(inputs, inputs.source).load()
        if stored and stored.fresh_for == made_from:
            return stored
        if stored and not inputs.options.reselect:
            return SampleChoice(stored.draw, None, stored.picks, stored.n_pinned)
        manifest = inputs.manifest()
        return SampleChoice(fingerprint(manifest and manifest.inputs), made_from)


def _kept(
    start: SampleChoice, present: set[SampleKey], budget: int, progress: _Progress
) -> dict[SampleKey, Reason]:
    """The earlier picks that stay. Only a whole source shows that one is gone; a budget drops the last."""
    picks: Iterable[tuple[SampleKey, Reason]] = start.picks.items()
    if progress == "whole":
        picks = (pick for pick in islice(picks, start.n_pinned) if pick[0] in present)
    return dict(islice(picks, budget))


def _profiles(project: ProjectReader, source: str) -> Iterator[Profile]:
    """A source's profiles. They are cached by block, so that an edit has only its own block read."""
    imported = is_imported(project, source)
    for name in catalog(project).blocks(source):
        block = Partition(source, name)
        files = project.file_keys(SelectionStage.reads, block)
        signature = SelectionStage.version, imported, files
        make = partial(_profiles_in, project, block, imported)
        yield from map(from_json, kept(project.cache_dir, ("profiles", source, name), signature, make))


def _profiles_in(project: ProjectReader, block: Partition, imported: bool) -> list[Any]:
    graphs = {graph.sample_key: graph for graph in project.read(REVIEWED_GRAPHS, block)}
    return [
        as_json(profile_of(record, graph))
        for record in project.read_columns(RECORDS, block, *RECORD_COLUMNS)
        if (graph := graphs.get((record["scene_id"], record["sample_id"]))) or imported
    ]
