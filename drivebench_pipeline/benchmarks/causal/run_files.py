"""A model's results as the lines and metrics of CausalDriveBench's own files."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

from drivebench_pipeline.benchmarks.causal.upstream import FILE_ORDER, id_bucket, output_lines, released_id
from drivebench_pipeline.domain.predictions import Prediction
from drivebench_pipeline.domain.questions import Question, Waypoint
from drivebench_pipeline.domain.records import RECORDS, ImageRef
from drivebench_pipeline.domain.tables import BASE_VARIANT, Json
from drivebench_pipeline.domain.tasks import BenchmarkTask
from drivebench_pipeline.evaluation.judging.rubric import DIMENSIONS
from drivebench_pipeline.evaluation.judging.tables import JUDGED_SCORES, TOP_SCORE, JudgedScore
from drivebench_pipeline.evaluation.privacy import published, scrubber
from drivebench_pipeline.evaluation.scoring import Answered, answered_tasks, protocol_for
from drivebench_pipeline.evaluation.tables import NO_ANSWER, SCORES, TRAJECTORY_SCORES, Score, TrajectoryScore
from drivebench_pipeline.models.frames import wanted_frames
from drivebench_pipeline.models.outputs.rows import CTE_PREFIX
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition


@dataclass(frozen=True)
class TaskResult:
    """One task with a model's response to it, its score and its judges' marks."""

    task: BenchmarkTask
    prediction: Prediction | None
    question_id: str
    """As upstream spells it."""
    score: Score | None
    trajectory_score: TrajectoryScore | None
    marks: list[JudgedScore]


@dataclass(frozen=True)
class SampleResults:
    """What a model was asked in one sample, and how it did."""

    scene_id: str
    sample_id: str
    images: list[ImageRef]
    """The frames that the model's preset shows."""
    questions: list[TaskResult]
    trajectories: list[TaskResult]


def block_results(project: Project, partition: Partition) -> Iterator[SampleResults]:
    """A block's results in upstream's order, without rotations and repeats, which it would count twice."""
    lake, preset = project.lake, protocol_for(project, partition.model, partition.source).preset
    scores = {(row.answer_key, row.benchmark_fingerprint): row for row in lake.read(SCORES, partition)}
    paths = {
        (row.answer_key, row.benchmark_fingerprint): row for row in lake.read(TRAJECTORY_SCORES, partition)
    }
    marks = defaultdict(list)
    for mark in lake.read(JUDGED_SCORES, partition):
        marks[mark.answer_key].append(mark.model_copy(update={"judge": scrubber(project)(mark.judge)}))
    records = {record.sample_key: record for record in lake.read(RECORDS, partition)}
    answered = [
        (task, prediction and published(project, prediction))
        for task, prediction in answered_tasks(project, partition)
        if (task.variant, task.repeat) == (BASE_VARIANT, 0)
    ]
    for sample_key, group in groupby(answered, key=lambda pair: pair[0].sample_key):
        pairs = sorted(group, key=_file_place)
        items = []
        for (task, prediction), question_id in zip(pairs, _upstream_ids(pairs), strict=True):
            key = task.answer_key, task.benchmark_fingerprint
            items.append(
                TaskResult(
                    task, prediction, question_id, scores.get(key), paths.get(key), marks[task.answer_key]
                )
            )
        record = records.get(sample_key)
        listed = {(image.slot, image.camera): image for image in record.images} if record else {}
        shown = wanted_frames(preset, record) if preset and record else []
        yield SampleResults(
            scene_id=sample_key[0],
            sample_id=sample_key[1],
            images=[listed[frame] for frame in shown if frame in listed],
            questions=[item for item in items if item.task.task == "qa"],
            trajectories=[item for item in items if item.task.task != "qa"],
        )


class Counted(NamedTuple):
    """One answer that the protocol counts."""

    score: Score
    answer: str

    @property
    def correct(self) -> bool:
        return self.answer in self.score.accepted_answers


def counted_answers(scores: Iterable[Score]) -> list[Counted]:
    """Every answer that these scores count."""
    return [Counted(score, answer) for score in scores for answer in score.counted_answers]


def cell(answers: Sequence[Counted], decimals: int | None = None) -> Json:
    """Accuracy with its counts, as upstream's reports give it for a group."""
    correct = sum(answer.correct for answer in answers)
    accuracy = correct / len(answers) if answers else 0.0
    return {
        "accuracy": round(accuracy, decimals) if decimals else accuracy,
        "n": len(answers),
        "correct": correct,
    }


def metrics(answers: Sequence[Counted], *, unanswered_is_negative: bool) -> Json:
    """The `metrics` object of upstream's reports, with its rounding."""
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
    """A value as upstream writes it, which is empty for None."""
    return "" if value is None else str(value)


def pair_metrics(scores: Iterable[Score]) -> Json:
    """Pair accuracy, if there are twins."""
    twins: dict[object, dict[str, bool]] = defaultdict(dict)
    for score in scores:
        if score.pair_id and score.counted_answers:
            twins[score.sample_key, score.pair_id][score.correct_answer] = bool(score.correct)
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
    """The summary of the one judge with upstream's four dimensions. Of several, none is picked."""
    fitting = [s for s in summaries if s["per_dimension"].keys() <= set(DIMENSIONS)]
    return {"reasoning_score": fitting[0]} if len(fitting) == 1 else {}


def prompt_lines(items: Sequence[TaskResult], images: Sequence[ImageRef]) -> Iterator[Json]:
    """The lines of a sample's file of prompts."""
    image_paths = [
        {"path": image.path, "time_key": image.slot, "camera_key": image.camera} for image in images
    ]
    for number, item in enumerate(items, start=1):
        asked = (
            _question_fields(item.task.question)
            if item.task.task == "qa" and item.task.question
            else _trajectory_fields(item)
        )
        prompt = item.prediction and item.prediction.prompt
        yield {
            **_ids(item, number),
            "is_evaluated": False,
            **asked,
            "qa_text": prompt or asked.get("question_text") or asked.get("vqa_question_text", ""),
            "image_paths": image_paths,
        }


def reply_lines(items: Sequence[TaskResult], written_at: datetime) -> Iterator[Json]:
    """A line for each reply, duplicates included, and none for a task without one."""
    for number, item in enumerate(items, start=1):
        if prediction := item.prediction:
            texts = output_lines(prediction)
            for place, text in enumerate(texts, start=1):
                last = (
                    {"ending": prediction.ending, "traceback": prediction.error}
                    if place == len(texts)
                    else {}
                )
                yield {
                    **_ids(item, number),
                    "raw_output": {"text": text},
                    "inference_time_s": prediction.latency_s,
                    "timestamp": f"{written_at:%Y-%m-%dT%H:%M:%SZ}",
                    **{name: value for name, value in last.items() if value not in {None, "complete"}},
                }


def eval_type(item: TaskResult) -> str:
    """Upstream's name for a kind of trajectory, such as `BTE` or `CTE_R2_CR`."""
    question = item.task.question
    if question is None:
        return "BTE"
    return f"CTE_R{as_text(item.task.rung)}_{(question.category or id_bucket(question)).upper()}"


def waypoint_objects(points: Sequence[Waypoint]) -> list[Json]:
    """A path under upstream's keys."""
    return [{"t": point.t_s, "x": point.x_m, "y": point.y_m} for point in points]


def _file_place(answered: Answered) -> int:
    question = answered[0].question
    return FILE_ORDER.index(question.qa_type) if question else -1


def _upstream_ids(answered: Sequence[Answered]) -> list[str]:
    """The release's ids, except where even a question's type would not tell two of them apart."""
    questions = {task.question_id: task.question for task, _ in answered if task.question}
    uses = Counter((question.qa_type, released_id(question)) for question in questions.values())
    released = {ours: released_id(q) for ours, q in questions.items() if uses[q.qa_type, released_id(q)] == 1}
    return [
        CTE_PREFIX * (task.task == "cte") + released.get(task.question_id, task.question_id)
        for task, _ in answered
    ]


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


def _ids(item: TaskResult, number: int) -> Json:
    return {
        "scene_id": item.task.scene_id,
        "sample_id": item.task.sample_id,
        "question_id": item.question_id,
        "prompt_id": f"{number:06d}",
    }


def _file_type(question: Question) -> str:
    return "active" if question.qa_type == "ladder" else question.qa_type


def _with_options(question: Question) -> str:
    return "\n".join([question.question, *(question.options or [])])


def _question_fields(question: Question) -> Json:
    return {
        "question_json_file": f"{_file_type(question)}_qa.json",
        "answer_format": question.answer_format,
        "question_text": _with_options(question),
    }


def _trajectory_fields(item: TaskResult) -> Json:
    task, question = item.task, item.task.question
    fields = {
        "eval_type": eval_type(item),
        "trajectory_eval": True,
        "answer_format": "vqa+trajectory" if question else "trajectory",
        "parent_question_id": item.question_id.removeprefix(CTE_PREFIX) if question else None,
        "frame": task.frame,
        "gt_timesteps": task.times_s,
        "gt_waypoints": waypoint_objects(task.truth),
    }
    if question is None:
        return fields
    return fields | {
        "parent_qa_type": _file_type(question),
        "rung": task.rung,
        "question_type": question.category or id_bucket(question),
        "gt_answer": question.correct_answer,
        "vqa_question_text": _with_options(question),
    }
