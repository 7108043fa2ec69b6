"""Accuracy on just the questions that a narrowed run covers. The leaderboard counts the rest as missing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from drivebench_pipeline.config.models import BaselineEntry
from drivebench_pipeline.domain.tables import QUESTION_KEY, Json
from drivebench_pipeline.domain.text import counted
from drivebench_pipeline.engine.stage import Stage
from drivebench_pipeline.engine.trial import questions_in_scope
from drivebench_pipeline.evaluation.tables import SCORES
from drivebench_pipeline.models.selection import models_for
from drivebench_pipeline.project import Project
from drivebench_pipeline.reporting.display import PrintedTable, model_name, percent, text
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition

_COLUMNS = (*QUESTION_KEY, "correct", "status", "ending", "pair_id")
_NOTE = "Missing, failed and unreadable answers count as wrong. The leaderboard ranks only complete results."
_UNSCORED_NOTE = "Free-text answers are scored only if you configure a judge and use the strict protocol."


@dataclass(frozen=True)
class TrialScore:
    """How one model did on the questions that the run covers of one source."""

    source: str
    model: str
    baseline: bool
    n: int
    n_correct: int
    accuracy: float | None
    """None if no question is scored."""
    pair_accuracy: float | None
    n_unanswered: int
    """Missing, failed, unread or pending."""
    n_truncated: int
    n_unscored: int
    """Free text without a judge's verdict, which is not in `n`."""


def trial_scores(project: Project, stages: Sequence[Stage[Any]]) -> list[TrialScore]:
    """The run's models and the baselines, each source's best first. None for a run that asks everything."""
    if not (project.options.asks_a_part and any(SCORES in stage.writes for stage in stages)):
        return []
    return [
        score
        for source in catalog(project).names
        for score in sorted(_of_source(project, source), key=lambda s: (-(s.accuracy or 0), s.model))
    ]


def trial_tables(project: Project, stages: Sequence[Stage[Any]]) -> Iterator[PrintedTable]:
    """`trial_scores` as a table for each source. One that only baselines answer is shown only if all are."""
    scores = trial_scores(project, stages)
    asked = {score.source for score in scores if not score.baseline}
    for source, group in groupby(scores, key=lambda score: score.source):
        if source in asked or not asked:
            rows = list(group)
            n_asked = max(row.n + row.n_unscored for row in rows)
            title = f"Accuracy (%) on {counted(n_asked, 'question')} of {source}"
            notes = [_NOTE, _UNSCORED_NOTE] if any(row.n_unscored for row in rows) else [_NOTE]
            table = PrintedTable.of(title, [_cells(row) for row in rows], notes)
            yield table.without(table.empty_columns)


def _of_source(project: Project, source: str) -> Iterator[TrialScore]:
    chosen = questions_in_scope(project, source)
    for model in models_for(project, source):
        is_baseline = isinstance(project.config.all_models[model], BaselineEntry)
        if not (is_baseline or model in (project.options.models or [model])):
            continue
        stored = project.read_columns(SCORES, Partition(source, model=model), *_COLUMNS)
        if asked := [row for row in stored if tuple(row[name] for name in QUESTION_KEY) in chosen]:
            rows = [row for row in asked if row["correct"] is not None]
            n_correct = sum(row["correct"] for row in rows)
            yield TrialScore(
                source,
                model,
                is_baseline,
                n=len(rows),
                n_correct=n_correct,
                accuracy=n_correct / len(rows) if rows else None,
                pair_accuracy=_pair_accuracy(rows),
                n_unanswered=sum(row["status"] != "ok" for row in rows),
                n_truncated=sum(row["ending"] == "truncated" for row in rows),
                n_unscored=len(asked) - len(rows),
            )


def _pair_accuracy(rows: Sequence[Json]) -> float | None:
    twins = defaultdict(list)
    for row in rows:
        if row["pair_id"]:
            twins[row["scene_id"], row["sample_id"], row["pair_id"]].append(row["correct"])
    pairs = [all(both) for both in twins.values() if len(both) == 2]
    return sum(pairs) / len(pairs) if pairs else None


def _cells(score: TrialScore) -> dict[str, str]:
    flags = ["cut_off"] if score.n_truncated else []
    return {
        "Model": model_name({"model": score.model, "baseline": score.baseline, "flags": flags}),
        "Right": f"{score.n_correct}/{score.n}",
        "Accuracy": percent(score.accuracy),
        "Pairs": percent(score.pair_accuracy),
        "Unanswered": str(score.n_unanswered),
        "Unscored": text(score.n_unscored or None),
    }
