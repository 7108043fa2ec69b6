"""The two leaderboards, and the stage that sums up a source's scores."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, ClassVar

import numpy as np

from drivebench_pipeline.benchmarks.colt.summaries import decision_settings, decision_summaries
from drivebench_pipeline.benchmarks.colt.tables import DECISION_LEADERBOARD, SPLIT_CONSISTENCY
from drivebench_pipeline.config.models import BaselineEntry
from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.statistics import (
    ALPHA,
    Interval,
    intervals,
    paired_p_value,
    rank_among,
    ratio,
    scene_totals,
)
from drivebench_pipeline.domain.tables import Table
from drivebench_pipeline.engine.stage import Result, Rows, SourceStage, Stage, Unit
from drivebench_pipeline.engine.staleness import partition_inputs, unfinished_models
from drivebench_pipeline.evaluation.summaries.accuracy import (
    Tally,
    accuracies,
    answer_bias,
    answer_counts,
    breakdowns,
    twins_in,
    within,
)
from drivebench_pipeline.evaluation.summaries.columns import Columns, Record
from drivebench_pipeline.evaluation.summaries.comparisons import (
    Pairing,
    comparisons,
    consistency,
    difference_totals,
)
from drivebench_pipeline.evaluation.summaries.correlations import correlations
from drivebench_pipeline.evaluation.summaries.results import ModelScores, load_scores, refer_of
from drivebench_pipeline.evaluation.tables import (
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
    AnswerCount,
    LeaderboardRow,
    TrajectoryErrors,
    TrajectoryLeaderboardRow,
)
from drivebench_pipeline.models.selection import BLIND_BASELINES, models_for
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition


# MERGED The two leaderboards.
def leaderboard(
    tallies: Sequence[Tally], pairing: Pairing, counts: Sequence[AnswerCount]
) -> Iterator[LeaderboardRow]:
    entries = {tally.results.model: tally.results.entry for tally in tallies}
    blind = [
        name for name, e in entries.items() if isinstance(e, BaselineEntry) and e.model in BLIND_BASELINES
    ]
    costs = {t.results.model: -float(t.correct.mean()) for t in tallies if t.rows and not t.results.partial}
    for tally, accuracy in zip(tallies, accuracies((t, t.everything) for t in tallies), strict=True):
        results, ranked = tally.results, tally.results.model in costs
        favoured_answer, bias = answer_bias([count for count in counts if count.model == results.model])
        yield LeaderboardRow(
            **results.question_labels,
            **results.standing(results.questions),
            **accuracy,
            **_position_only(results.questions),
            rank=rank_among(costs[results.model], list(costs.values())) if ranked else None,
            beats_blind_baselines=_beats(tally, pairing, blind) if ranked else None,
            favoured_answer=favoured_answer,
            answer_bias=bias,
            n_refused=int(results.questions.among("ending", "refused").sum()),
        )


def _position_only(questions: Columns) -> Record:
    if "position_only" not in questions:
        return {}
    was_tried, is_solved = questions.mapped("position_only", bool), questions.among("position_only", "solved")
    twins = within(twins_in(questions), was_tried)
    return {
        "position_only_accuracy": float(is_solved[was_tried].mean()) if was_tried.any() else None,
        "position_only_pair_accuracy": float(is_solved[twins].all(axis=1).mean()) if len(twins) else None,
    }


def _beats(tally: Tally, pairing: Pairing, blind: Sequence[str]) -> bool | None:
    """It has to pass every test, so the tests need no correction."""
    contests = [(tally.scenes, tally.correct, tally.best_constant(tally.everything)[1])]
    contests += [shared for name in blind if len((shared := pairing.shared(tally.results.model, name))[0])]
    if any(ours.sum() <= theirs.sum() for _, ours, theirs in contests):
        return False
    p_values = [paired_p_value(difference_totals(*contest)) for contest in contests]
    return None if None in p_values else all(p is not None and p < ALPHA for p in p_values)


def trajectory_leaderboard(results: Sequence[ModelScores]) -> Iterator[TrajectoryLeaderboardRow]:
    """Rungs and frames are ranked apart: their horizons differ."""
    groups: dict[tuple[object, ...], list[tuple[ModelScores, Columns]]] = defaultdict(list)
    for found in results:
        kinds, kind_of = found.trajectories.grouped("task", "rung", "frame")
        for number, kind in enumerate(kinds):
            groups[kind].append((found, found.trajectories.take(kind_of == number)))
    for group in groups.values():
        bounds = intervals([(_penalised_totals(*member), ratio) for member in group])
        standings = [_trajectory_standing(*member, own) for member, own in zip(group, bounds, strict=True)]
        costs = [row["penalised_ade_m"] for row in standings if not row["partial"]]
        for row in standings:
            yield TrajectoryLeaderboardRow(
                **row, rank=None if row["partial"] else rank_among(row["penalised_ade_m"], costs)
            )


def _penalised_totals(results: ModelScores, rows: Columns) -> Floats:
    penalised_m = rows.numbers("penalised_ade_m")
    return scene_totals(results.scenes(rows), np.column_stack([penalised_m, np.ones(len(rows))]))


def _trajectory_standing(results: ModelScores, rows: Columns, bounds_m: Interval) -> Record:
    return {
        **results.labels(rows),
        **results.standing(rows),
        **{name: rows.first(name) for name in ("task", "rung", "frame")},
        **{name: _mean(rows, name) for name in TrajectoryErrors.model_fields},
        "n": len(rows),
        "n_scored": int(rows.among("status", "ok").sum()),
        "penalised_ade_m": fmean(rows["penalised_ade_m"]),
        "ci_low_m": bounds_m[0],
        "ci_high_m": bounds_m[1],
        "answer_accuracy": _mean(rows, "correct"),
    }


def _mean(rows: Columns, name: str) -> float | None:
    values = rows.numbers(name)
    known = values[~np.isnan(values)].tolist()
    return fmean(known) if known else None


# MERGED The stage that sums up a source's scores.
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
        results = load_scores(project, partition.source, unfinished)
        summaries = summarise(results, self._n_benchmark_errors(project, partition.source))
        decisions = decision_summaries(project, self._upstream, partition.source, results)
        return Result(unit.key, {**summaries, **decisions})


def summarise(results: Sequence[ModelScores], n_benchmark_errors: int = 0) -> Rows:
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
