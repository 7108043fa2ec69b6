"""The two leaderboards, and the stage that sums up a source's scores."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from drivebench_pipeline.config.models import BaselineEntry
from drivebench_pipeline.domain.records import RECORDS
from drivebench_pipeline.domain.statistics import (
    ALPHA,
    Estimated,
    paired_p_value,
    rank_among,
    ratio,
    scene_totals,
    with_intervals,
)
from drivebench_pipeline.domain.tables import Json, Table
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import PER_SOURCE, Result, Rows, Stage, Unit
from drivebench_pipeline.evaluation.benchmark import (
    Groups,
    all_benchmarks,
    all_reading_tables,
    all_summary_tables,
    benchmark_of,
)
from drivebench_pipeline.evaluation.metrics import twins_in
from drivebench_pipeline.evaluation.summaries.accuracy import (
    CountedAnswers,
    accuracies,
    answer_bias,
    answer_counts,
    breakdowns,
)
from drivebench_pipeline.evaluation.summaries.comparisons import (
    Pairing,
    comparisons,
    consistency,
    difference_totals,
)
from drivebench_pipeline.evaluation.summaries.correlations import correlations
from drivebench_pipeline.evaluation.summaries.results import ModelScores, first, load_scores, refer_of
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
from drivebench_pipeline.models.asking import BLIND_BASELINES
from drivebench_pipeline.models.selection import models_for

if TYPE_CHECKING:
    import pandas as pd


SUMMARY_TABLES: tuple[Table[Any], ...] = (
    LEADERBOARD, BREAKDOWNS, ANSWER_DISTRIBUTION, CONSISTENCY, COMPARISONS, TRAJECTORY_LEADERBOARD,
    CORRELATIONS,
)  # fmt: skip
"""Those that every benchmark has."""


class LeaderboardStage(Stage[None]):
    """Sums up a source's scores: the leaderboards, breakdowns, comparisons and correlations."""

    name = "leaderboard"
    version = 1
    partitioning = PER_SOURCE
    reads = (SCORES, VARIANT_SCORES, TRAJECTORY_SCORES, QUESTION_GROUPS)

    def __init__(self, upstream: Sequence[Stage[Any]]) -> None:
        """`upstream` are the stages whose unfinished work makes a result partial."""
        self.upstream = upstream
        self.consults = (RECORDS, *all_reading_tables())
        self.prompts = tuple(name for b in all_benchmarks() if b.summary_tables for name in b.prompts)
        self.writes = (*SUMMARY_TABLES, *all_summary_tables())

    def __reduce__(self) -> tuple[object, ...]:
        """A table is known by its identity, so a worker process makes the stage again."""
        return LeaderboardStage, (self.upstream,)

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        entries = {name: inputs.config.all_models[name] for name in models_for(inputs, inputs.source)}
        return {
            "models": {name: [e.kind, e.backbone, refer_of(inputs, e)] for name, e in entries.items()},
            "unfinished work": inputs.unfinished_models(inputs.source),
            "errors in the benchmark": self._n_benchmark_errors(inputs),
            **benchmark_of(inputs, inputs.source).summary_settings(inputs),
        }

    def _n_benchmark_errors(self, inputs: Inputs) -> int:
        building = {stage.name for stage in self.upstream if stage.grain == "block"}
        return sum(
            manifest.count("errors") for manifest in inputs.upstream_manifests() if manifest.stage in building
        )

    def compute_one(self, inputs: Inputs, unit: Unit[None]) -> Result:
        unfinished = inputs.unfinished_models(inputs.source)
        results = load_scores(inputs, inputs.source, unfinished)
        benchmark = benchmark_of(inputs, inputs.source)
        summaries = summarise(results, self._n_benchmark_errors(inputs), benchmark.groups())
        own = benchmark.summarise(inputs, results)
        return Result(unit.key, {**summaries, **own})


def summarise(
    scores: Sequence[ModelScores], n_benchmark_errors: int = 0, groups: Groups | None = None
) -> Rows:
    """The rows of every summary table that all benchmarks have."""
    answering = [found for found in scores if len(found.questions)]
    answers, pairing = [CountedAnswers(found) for found in answering], Pairing(answering)
    counts = [count for own in answers for count in answer_counts(own)]
    return {
        LEADERBOARD: list(_leaderboard(answers, pairing, counts, n_benchmark_errors)),
        BREAKDOWNS: list(breakdowns(answers, groups or {})),
        ANSWER_DISTRIBUTION: counts,
        CONSISTENCY: [row for found in answering for row in consistency(found)],
        COMPARISONS: comparisons(answering, pairing),
        TRAJECTORY_LEADERBOARD: list(_trajectory_leaderboard(scores)),
        CORRELATIONS: list(correlations(answers)),
    }


def _leaderboard(
    models: Sequence[CountedAnswers], pairing: Pairing, counts: Sequence[AnswerCount], n_benchmark_errors: int
) -> Iterator[LeaderboardRow]:
    entries = {answers.scores.model: answers.scores.entry for answers in models}
    blind = [
        name for name, e in entries.items() if isinstance(e, BaselineEntry) and e.model in BLIND_BASELINES
    ]
    costs = {m.scores.model: -float(m.correct.mean()) for m in models if len(m.rows) and not m.scores.partial}
    for answers, accuracy in zip(models, accuracies((m, m.everything) for m in models), strict=True):
        scores, ranked = answers.scores, answers.scores.model in costs
        favoured_answer, bias = answer_bias([count for count in counts if count.model == scores.model])
        yield LeaderboardRow(
            **scores.question_labels,
            **scores.reply_counts(scores.questions),
            **accuracy,
            **_position_only(scores.questions),
            rank=rank_among(costs[scores.model], list(costs.values())) if ranked else None,
            beats_blind_baselines=_beats(answers, pairing, blind) if ranked else None,
            favoured_answer=favoured_answer,
            answer_bias=bias,
            n_unscored=int((scores.questions["status"] == "unscored").sum()),
            n_refused=int((scores.questions["ending"] == "refused").sum()),
            n_benchmark_errors=n_benchmark_errors,
        )


def _position_only(questions: "pd.DataFrame") -> Json:
    """What the classifier of marks' places scores, on the questions that it was tried on."""
    if not (was_tried := questions["position_only"].notna().to_numpy()).any():
        return {}
    is_solved, twins = (questions["position_only"] == "solved").to_numpy(), twins_in(questions)
    twins = twins[was_tried[twins].all(axis=1)]
    return {
        "position_only_accuracy": float(is_solved[was_tried].mean()),
        "position_only_pair_accuracy": float(is_solved[twins].all(axis=1).mean()) if len(twins) else None,
    }


def _beats(answers: CountedAnswers, pairing: Pairing, blind: Sequence[str]) -> bool | None:
    """Whether a model is significantly above the best constant answer and every blind baseline.

    It has to pass every test, so the tests need no correction.
    """
    contests = [(answers.scenes, answers.correct, answers.best_constant(answers.everything)[1])]
    contests += [shared for name in blind if len((shared := pairing.shared(answers.scores.model, name))[0])]
    if any(ours.sum() <= theirs.sum() for _, ours, theirs in contests):
        return False
    p_values = [paired_p_value(difference_totals(*contest)) for contest in contests]
    return None if None in p_values else all(p is not None and p < ALPHA for p in p_values)


def _trajectory_leaderboard(models: Sequence[ModelScores]) -> Iterator[TrajectoryLeaderboardRow]:
    """A row for each model, task, rung and frame. These are ranked apart, since their horizons differ."""
    groups: dict[tuple[object, ...], list[Estimated]] = defaultdict(list)
    kind = ["task", "rung", "frame"]
    for scores in models:
        for _, rows in scores.trajectories.groupby(kind, observed=True, dropna=False):
            labels = {name: first(rows, name) for name in kind}
            penalised_m = rows["penalised_ade_m"].to_numpy()
            totals = scene_totals(scores.scenes(rows), np.column_stack([penalised_m, np.ones(len(rows))]))
            fields = labels | _trajectory_fields(scores, rows)
            groups[tuple(labels.values())].append((fields, {"ci": (totals, ratio)}))
    for ranked in map(with_intervals, groups.values()):
        costs = [row["penalised_ade_m"] for row in ranked if not row["partial"]]
        for row in ranked:
            row["ci_low_m"], row["ci_high_m"] = row.pop("ci_low"), row.pop("ci_high")
            rank = None if row["partial"] else rank_among(row["penalised_ade_m"], costs)
            yield TrajectoryLeaderboardRow(**row, rank=rank)


def _trajectory_fields(scores: ModelScores, rows: "pd.DataFrame") -> Json:
    return {
        **scores.labels(rows),
        **scores.reply_counts(rows),
        **{name: _mean(rows, name) for name in (*TrajectoryErrors.model_fields, "penalised_ade_m")},
        "n": len(rows),
        "n_scored": int((rows["status"] == "ok").sum()),
        "answer_accuracy": _mean(rows, "correct"),
        **{name: _mean(rows, name) for name in ("in_band", "right_way")},
    }


def _mean(rows: "pd.DataFrame", name: str) -> float | None:
    """The mean of a column's known values. Unlike pandas, `fmean` sums exactly."""
    values = rows[name].to_numpy(dtype=float)
    known = values[~np.isnan(values)].tolist()
    return fmean(known) if known else None
