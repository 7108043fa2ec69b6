"""The `metrics` object of upstream's reports, with its rounding."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from drivebench_pipeline.domain.judgements import TOP_SCORE, JudgedScore
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.domain.scores import NO_ANSWER, Score

DIMENSIONS = {
    "spatial_grounding",
    "mechanism_identification",
    "conditionality_awareness",
    "answer_consistency",
}


class Counted(NamedTuple):
    """One answer that the protocol counts."""

    score: Score
    answer: str

    @property
    def correct(self) -> bool:
        return self.answer in self.score.accepted_answers


def counted_answers(scores: Iterable[Score]) -> list[Counted]:
    return [Counted(score, answer) for score in scores for answer in score.counted_answers]


def cell(answers: Sequence[Counted], decimals: int | None = None) -> Json:
    correct = sum(answer.correct for answer in answers)
    accuracy = correct / len(answers) if answers else 0.0
    return {
        "accuracy": round(accuracy, decimals) if decimals else accuracy,
        "n": len(answers),
        "correct": correct,
    }


def metrics(answers: Sequence[Counted], *, unanswered_is_negative: bool) -> Json:
    return {
        "overall": cell(answers),
        "per_qa_type": _cells(answers, lambda score: score.qa_type, None),
        "per_question_type": _cells(answers, lambda score: score.category, 4),
        "per_graph_structure": _cells(answers, lambda score: score.graph_structure, 4),
        "per_rung": _cells(answers, lambda score: score.rung, 4),
        "answer_stats": _answer_stats(answers),
        "binary_metrics": _binary_metrics(answers, unanswered_is_negative),
    }


def as_text(value: object) -> str:
    return "" if value is None else str(value)


def _cells(answers: Sequence[Counted], group_of: Callable[[Score], object], decimals: int | None) -> Json:
    groups = defaultdict(list)
    for answer in answers:
        groups[as_text(group_of(answer.score))].append(answer)
    return {name: cell(groups[name], decimals) for name in sorted(groups)}


def _answer_stats(answers: Sequence[Counted]) -> Json:
    def distribution(labels: Iterable[str]) -> Json:
        counts = Counter(label.upper() for label in labels)
        return {
            label: {"count": n, "pct": round(100 * n / len(answers), 1)}
            for label, n in sorted(counts.items())
        }

    truth = distribution(answer.score.correct_answer for answer in answers)
    predicted = distribution(answer.answer for answer in answers)
    return {
        "gt_distribution": truth,
        "predicted_distribution": predicted,
        "per_answer_accuracy": _cells(answers, lambda score: score.correct_answer.upper(), 4),
        "answer_bias": round(max(share["pct"] for share in predicted.values()) - 100 / len(truth), 2)
        if truth
        else 0.0,
        "n_answer_classes": len(truth),
    }


def _binary_metrics(answers: Sequence[Counted], unanswered_is_negative: bool) -> Json:
    def outcome(answer: Counted) -> str:
        if answer.answer == NO_ANSWER and unanswered_is_negative:
            return "tn"
        if answer.score.correct_answer == "Yes":
            return "tp" if answer.correct else "fn"
        return "tn" if answer.correct else "fp"

    def share(part: float, whole: float) -> float:
        return round(part / whole, 4) if whole else 0.0

    outcomes = Counter(outcome(answer) for answer in answers if answer.score.answer_format == "binary")
    tp, fp, fn, tn = (outcomes[name] for name in ("tp", "fp", "fn", "tn"))
    return {
        "n": outcomes.total(),
        "accuracy": share(tp + tn, outcomes.total()),
        "precision": share(tp, tp + fp),
        "recall": share(tp, tp + fn),
        "f1": share(2 * tp, 2 * tp + fp + fn),
        "tp": tp,
        "fp": fp,
        "fn": fn,
        "tn": tn,
    }


def pair_metrics(scores: Iterable[Score]) -> Json:
    """Nothing where there are no twins."""
    twins: dict[object, dict[str, bool]] = defaultdict(dict)
    for score in scores:
        if score.pair_id and score.counted_answers:
            twins[score.sample_key, score.pair_id][score.correct_answer] = score.correct
    pairs = [pair["Yes"] and pair["No"] for pair in twins.values() if pair.keys() >= {"Yes", "No"}]
    return {"n_pairs": len(pairs), "pair_accuracy": _mean(pairs)} if pairs else {}


def reasoning_scores(marks: Iterable[Iterable[JudgedScore]]) -> list[Json]:
    """One summary for each judge, prompt and judging model, from each judged answer's marks."""
    verdicts: dict[tuple[str, str, str], list[list[JudgedScore]]] = defaultdict(list)
    for of_answer in marks:
        by_judge = defaultdict(list)
        for mark in of_answer:
            by_judge[mark.judge, mark.judge_prompt_hash, mark.judge_fingerprint].append(mark)
        for judge, verdict in by_judge.items():
            verdicts[judge].append(verdict)
    return [
        {"judge": judge, "judge_prompt_hash": prompt_hash, **_reasoning_score(found)}
        for (judge, prompt_hash, _), found in sorted(verdicts.items())
    ]


def upstream_reasoning_score(summaries: Sequence[Json]) -> Json:
    """`metrics` has room for one judge of upstream's four dimensions. With several, none is picked."""
    fitting = [s for s in summaries if s["per_dimension"].keys() <= DIMENSIONS]
    return {"reasoning_score": fitting[0]} if len(fitting) == 1 else {}


def _reasoning_score(verdicts: Sequence[Sequence[JudgedScore]]) -> Json:
    whole = [verdict for verdict in verdicts if all(mark.score is not None for mark in verdict)]
    scores: dict[str, list[int]] = {mark.dimension: [] for verdict in verdicts for mark in verdict}
    for mark in (mark for verdict in whole for mark in verdict):
        scores[mark.dimension].append(mark.score or 0)
    return {
        "n": len(whole),
        "n_unscored": len(verdicts) - len(whole),
        "composite_mean": _mean([fmean(mark.score or 0 for mark in verdict) for verdict in whole]),
        "per_dimension": {
            dimension: {
                "mean": _mean(found),
                "distribution": {str(n): found.count(n) for n in range(TOP_SCORE + 1)},
            }
            for dimension, found in sorted(scores.items())
        },
    }


def _mean(values: Sequence[float]) -> float | None:
    return round(fmean(values), 4) if values else None
