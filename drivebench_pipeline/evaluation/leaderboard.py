"""The stage that sums up a source's scores."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

from drivebench_pipeline.engine.stage import Result, Rows, SourceStage, Stage, Unit
from drivebench_pipeline.engine.staleness import partition_inputs, unfinished_models
from drivebench_pipeline.evaluation.decisions.summaries import decision_settings, decision_summaries
from drivebench_pipeline.evaluation.summaries.accuracy import Tally, answer_counts, breakdowns
from drivebench_pipeline.evaluation.summaries.comparisons import Pairing, comparisons
from drivebench_pipeline.evaluation.summaries.consistency import consistency
from drivebench_pipeline.evaluation.summaries.correlations import correlations
from drivebench_pipeline.evaluation.summaries.results import Results, load_results, refer_of
from drivebench_pipeline.evaluation.summaries.standings import leaderboard, trajectory_leaderboard
from drivebench_pipeline.models.roster import models_for
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import Table
from drivebench_pipeline.storage.tables.decisions import DECISION_LEADERBOARD, SPLIT_CONSISTENCY
from drivebench_pipeline.storage.tables.scores import (
    ANSWER_DISTRIBUTION,
    BREAKDOWNS,
    COMPARISONS,
    CONSISTENCY,
    CORRELATIONS,
    LEADERBOARD,
    QUESTION_GROUPS,
    SCORES,
    TRAJECTORY_LEADERBOARD,
    TRAJECTORY_SCORES,
    VARIANT_SCORES,
)


class LeaderboardStage(SourceStage[None]):
    name = "leaderboard"
    version = 1
    reads = (SCORES, VARIANT_SCORES, TRAJECTORY_SCORES, QUESTION_GROUPS)
    writes: ClassVar[tuple[Table[Any], ...]] = (
        LEADERBOARD,
        BREAKDOWNS,
        ANSWER_DISTRIBUTION,
        CONSISTENCY,
        COMPARISONS,
        TRAJECTORY_LEADERBOARD,
        CORRELATIONS,
        DECISION_LEADERBOARD,
        SPLIT_CONSISTENCY,
    )
    unit_columns = ()

    def __init__(self, upstream: Sequence[Stage[Any]]) -> None:
        """`upstream` are the stages whose unfinished work makes a result partial."""
        self._upstream = upstream

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        entries = {name: project.config.all_models[name] for name in models_for(project, partition.source)}
        return {
            "models": {name: [e.kind, e.backbone, refer_of(project, e)] for name, e in entries.items()},
            "unfinished work": unfinished_models(project, self._upstream, partition.source),
            "errors in the benchmark": self._n_benchmark_errors(project, partition.source),
            **decision_settings(project, self._upstream, partition.source, list(entries)),
        }

    def _n_benchmark_errors(self, project: Project, source: str) -> int:
        building = (stage for stage in self._upstream if stage.grain == "block")
        manifests = (
            project.lake.manifest(s.name, p) for s in building for p in s.partitions(project, source)
        )
        return sum(manifest.count("errors") for manifest in manifests if manifest)

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[None]]:
        return [Unit((), partition_inputs(project, self, partition), None)]

    def compute_one(self, project: Project, partition: Partition, unit: Unit[None]) -> Result:
        unfinished = unfinished_models(project, self._upstream, partition.source)
        results = load_results(project, partition.source, unfinished)
        summaries = summarise(results, self._n_benchmark_errors(project, partition.source))
        decisions = decision_summaries(project, self._upstream, partition.source, results)
        return Result(unit.key, {**summaries, **decisions})


def summarise(results: Sequence[Results], n_benchmark_errors: int = 0) -> Rows:
    answering = [found for found in results if found.questions]
    tallies, pairing = [Tally(found) for found in answering], Pairing(answering)
    counts = [count for tally in tallies for count in answer_counts(tally)]
    return {
        LEADERBOARD: [
            row.model_copy(update={"n_benchmark_errors": n_benchmark_errors})
            for row in leaderboard(tallies, pairing, counts)
        ],
        BREAKDOWNS: list(breakdowns(tallies)),
        ANSWER_DISTRIBUTION: counts,
        CONSISTENCY: [row for found in answering for row in consistency(found)],
        COMPARISONS: comparisons(answering, pairing),
        TRAJECTORY_LEADERBOARD: list(trajectory_leaderboard(results)),
        CORRELATIONS: list(correlations(tallies)),
    }
