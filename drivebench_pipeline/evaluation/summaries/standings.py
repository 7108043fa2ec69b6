"""The two leaderboards."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np

from drivebench_pipeline.config.local import BaselineEntry
from drivebench_pipeline.domain.scores import TrajectoryErrors
from drivebench_pipeline.domain.statistics import (
    ALPHA,
    interval,
    paired_p_value,
    rank_among,
    ratio,
    scene_totals,
)
from drivebench_pipeline.domain.summaries import AnswerCount, LeaderboardRow, TrajectoryStanding
from drivebench_pipeline.evaluation.summaries.accuracy import Tally, answer_bias
from drivebench_pipeline.evaluation.summaries.comparisons import Pairing, difference_totals
from drivebench_pipeline.evaluation.summaries.results import Record, Results, column
from drivebench_pipeline.models.roster import BLIND_BASELINES


def leaderboard(
    tallies: Sequence[Tally], pairing: Pairing, counts: Sequence[AnswerCount]
) -> Iterator[LeaderboardRow]:
    entries = {tally.results.model: tally.results.entry for tally in tallies}
    blind = [
        name for name, e in entries.items() if isinstance(e, BaselineEntry) and e.model in BLIND_BASELINES
    ]
    costs = {t.results.model: -float(t.correct.mean()) for t in tallies if t.rows and not t.results.partial}
    for tally in tallies:
        results, ranked = tally.results, tally.results.model in costs
        favoured_answer, bias = answer_bias([count for count in counts if count.model == results.model])
        endings = Counter(row["ending"] for row in results.questions)
        yield LeaderboardRow(
            **results.question_labels,
            **results.standing(results.questions),
            **tally.accuracy(tally.everything),
            rank=rank_among(costs[results.model], list(costs.values())) if ranked else None,
            beats_blind_baselines=_beats(tally, pairing, blind) if ranked else None,
            favoured_answer=favoured_answer,
            answer_bias=bias,
            n_refused=endings["refused"],
            n_truncated=endings["truncated"],
        )


def _beats(tally: Tally, pairing: Pairing, blind: Sequence[str]) -> bool | None:
    """It has to pass every test, so the tests need no correction."""
    contests = [(tally.scenes, tally.correct, tally.best_constant(tally.everything)[1])]
    contests += [shared for name in blind if len((shared := pairing.shared(tally.results.model, name))[0])]
    if any(ours.sum() <= theirs.sum() for _, ours, theirs in contests):
        return False
    p_values = [paired_p_value(difference_totals(*contest)) for contest in contests]
    return None if None in p_values else all(p is not None and p < ALPHA for p in p_values)


def trajectory_leaderboard(results: Sequence[Results]) -> Iterator[TrajectoryStanding]:
    """Rungs and frames are ranked apart: their horizons differ."""
    groups: dict[tuple[str, int | None, str], list[Record]] = defaultdict(list)
    for found in results:
        kinds: dict[tuple[str, int | None, str], list[Record]] = defaultdict(list)
        for row in found.trajectories:
            kinds[row["task"], row["rung"], row["frame"]].append(row)
        for kind, rows in kinds.items():
            groups[kind].append(_trajectory_standing(found, rows))
    for standings in groups.values():
        costs = [row["penalised_ade_m"] for row in standings if not row["partial"]]
        for row in standings:
            yield TrajectoryStanding(
                **row, rank=None if row["partial"] else rank_among(row["penalised_ade_m"], costs)
            )


def _trajectory_standing(results: Results, rows: Sequence[Record]) -> Record:
    penalised_m = column(rows, "penalised_ade_m", float)
    totals = scene_totals(results.scenes(rows), np.column_stack([penalised_m, np.ones(len(rows))]))
    ci_low_m, ci_high_m = interval(totals, ratio)
    return {
        **results.labels(rows),
        **results.standing(rows),
        **{name: rows[0][name] for name in ("task", "rung", "frame")},
        **{name: _mean(rows, name) for name in TrajectoryErrors.model_fields},
        "n": len(rows),
        "n_scored": sum(row["status"] == "ok" for row in rows),
        "penalised_ade_m": fmean(penalised_m),
        "ci_low_m": ci_low_m,
        "ci_high_m": ci_high_m,
        "answer_accuracy": _mean(rows, "correct"),
    }


def _mean(rows: Sequence[Record], name: str) -> float | None:
    values = [row[name] for row in rows if row[name] is not None]
    return fmean(values) if values else None
