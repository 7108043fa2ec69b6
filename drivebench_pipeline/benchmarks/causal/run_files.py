"""A model's results as the lines and metrics of CausalDriveBench's own files."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from statistics import fmean
from typing import Any, NamedTuple

import orjson

from drivebench_pipeline.benchmarks.causal.upstream import FILE_ORDER, id_bucket, output_lines, released_id
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.predictions import PREDICTIONS, Prediction
from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.domain.records import RECORDS, Record
from drivebench_pipeline.domain.tables import ANSWER_KEY, BASE_VARIANT, Json, SampleKey, Table
from drivebench_pipeline.domain.tasks import BenchmarkTask
from drivebench_pipeline.evaluation.judging.rubric import DIMENSIONS
from drivebench_pipeline.evaluation.judging.tables import JUDGED_SCORES, TOP_SCORE
from drivebench_pipeline.evaluation.privacy import published, scrubber
from drivebench_pipeline.evaluation.scoring import protocol_for, with_replies
from drivebench_pipeline.evaluation.tables import NO_ANSWER, SCORES, TRAJECTORY_SCORES
from drivebench_pipeline.models.frames import wanted_frames
from drivebench_pipeline.models.outputs.rows import CTE_PREFIX
from drivebench_pipeline.models.presets import Preset
from drivebench_pipeline.models.selection import tasks_for, tasks_of
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition

_SCORED = (*ANSWER_KEY, "benchmark_fingerprint", "protocol", "preset", "correct")
_GROUPS = ("qa_type", "category", "graph_structure", "rung", "causal_status")
_SCORE = (*_GROUPS, "answer_format", "correct_answer", "accepted_answers", "counted_answers", "pair_id")
_PATH_SCORE = ("status", "frame", "waypoints", "ade_m", "fde_m", "predicted", "qa_predicted")
ANALYSIS = ("grade", "flags", "divergence_m")
_JUDGE = ("judge", "judge_prompt_hash", "judge_fingerprint")

Verdict = tuple[tuple[str, str, str], tuple[tuple[str, int | None], ...]]
"""A judge with its prompt's hash and its fingerprint, and the mark that it gave one answer per dimension."""


class UpstreamTask:
    """A task as upstream's files name and describe it, which is the same for every model."""

    def __init__(self, task: BenchmarkTask, question_id: str, number: int) -> None:
        self.task, self.question_id = task, question_id
        self.key = task.answer_key
        self.ids = {
            "scene_id": task.scene_id,
            "sample_id": task.sample_id,
            "question_id": question_id,
            "prompt_id": f"{number:06d}",
        }

    @cached_property
    def fields(self) -> Json:
        """What its line among the prompts says of it."""
        question = self.task.question
        return _question_fields(question) if self.task.task == "qa" and question else _trajectory_fields(self)


class TaskResult(NamedTuple):
    """One task with a model's response to it, its score and its judges' verdicts."""

    asked: UpstreamTask
    prediction: Prediction | None
    score: Json | None
    """Some columns of `scores` or `trajectory_scores`."""
    verdicts: list[Verdict]


@dataclass(frozen=True)
class SampleResults:
    """What a model was asked in one sample, and how it did."""

    scene_id: str
    sample_id: str
    images: orjson.Fragment
    """The frames that the model's preset shows."""
    questions: list[TaskResult]
    trajectories: list[TaskResult]


class BlockResults:
    """A block's results in upstream's order, without rotations and repeats, which it would count twice.

    What models have in common is worked out once.
    """

    def __init__(self, project: Project, block: Partition) -> None:
        self._project, self._block = project, block
        self._records = {record.sample_key: record for record in project.lake.read(RECORDS, block)}
        self._tasks: dict[frozenset[str], list[UpstreamTask]] = {}
        self._images: dict[str, dict[SampleKey, orjson.Fragment]] = defaultdict(dict)

    def of(self, model: str) -> Iterator[SampleResults]:
        project, partition = self._project, Partition(self._block.source, self._block.block, model)
        if (kinds := frozenset(tasks_for(project, model, partition.source))) not in self._tasks:
            self._tasks[kinds] = list(_upstream_tasks(tasks_of(project, partition)))
        tasks, preset = self._tasks[kinds], protocol_for(project, model, partition.source).preset
        scores = self._scores(SCORES, partition, *_SCORE)
        scores |= self._scores(TRAJECTORY_SCORES, partition, *_PATH_SCORE, *ANALYSIS)
        verdicts, images = _verdicts(project, partition), self._images[fingerprint(preset)]
        answered = with_replies([asked.task for asked in tasks], project.read(PREDICTIONS, partition))
        results = (
            TaskResult(
                asked,
                prediction and published(project, prediction),
                scores.get((*asked.key, task.benchmark_fingerprint)),
                verdicts.get(asked.key, []),
            )
            for asked, (task, prediction) in zip(tasks, answered, strict=True)
        )
        for key, group in groupby(results, key=lambda item: item.asked.key[:2]):
            if key not in images:
                images[key] = _image_paths(preset, self._records.get(key))
            items = list(group)
            questions = [item for item in items if item.asked.task.task == "qa"]
            trajectories = [item for item in items if item.asked.task.task != "qa"]
            yield SampleResults(key[0], key[1], images[key], questions, trajectories)

    def _scores(self, table: Table[Any], partition: Partition, *names: str) -> dict[tuple[Any, ...], Json]:
        key = itemgetter(*ANSWER_KEY, "benchmark_fingerprint")
        return {key(row): row for row in self._project.lake.read_columns(table, partition, *_SCORED, *names)}


class Counted(NamedTuple):
    """One answer that the protocol counts, with its question's groups as upstream writes them."""

    qa_type: str
    category: str
    graph_structure: str
    rung: str
    answer_format: str
    truth: str
    answer: str
    correct: bool


def counted_answers(score: Json) -> list[Counted]:
    """Every answer that a score counts."""
    groups = score["qa_type"], score["category"] or "", score["graph_structure"] or "", as_text(score["rung"])
    accepted = score["accepted_answers"]
    return [
        Counted(*groups, score["answer_format"], score["correct_answer"], answer, answer in accepted)
        for answer in score["counted_answers"]
    ]


def cell(n: int, correct: int, decimals: int | None = None) -> Json:
    """Accuracy with its counts, as upstream's reports give it for a group."""
    accuracy = correct / n if n else 0.0
    return {"accuracy": round(accuracy, decimals) if decimals else accuracy, "n": n, "correct": correct}


def metrics(answers: Mapping[Counted, int], *, unanswered_is_negative: bool) -> Json:
    """The `metrics` object of upstream's reports, with its rounding, from how often each answer occurs."""
    counts = [(n, n * answer.correct) for answer, n in answers.items()]

    def cells(groups: Iterable[str], decimals: int | None = 4) -> Json:
        sums: dict[str, tuple[int, int]] = {}
        for group, (n, correct) in zip(groups, counts, strict=True):
            earlier = sums.get(group, (0, 0))
            sums[group] = earlier[0] + n, earlier[1] + correct
        return {group: cell(*sums[group], decimals) for group in sorted(sums)}

    overall = cell(sum(answers.values()), sum(correct for _, correct in counts))
    by_truth = cells([answer.truth.upper() for answer in answers])
    by_answer = cells([answer.answer.upper() for answer in answers], None)
    return {
        "overall": overall,
        "per_qa_type": cells([answer.qa_type for answer in answers], None),
        "per_question_type": cells([answer.category for answer in answers]),
        "per_graph_structure": cells([answer.graph_structure for answer in answers]),
        "per_rung": cells([answer.rung for answer in answers]),
        "answer_stats": _answer_stats(by_truth, by_answer, overall["n"]),
        "binary_metrics": _binary_metrics(answers, unanswered_is_negative),
    }


def as_text(value: object) -> str:
    """A value as upstream writes it, which is empty for None."""
    return "" if value is None else str(value)


def pair_outcomes(scores: Iterable[Json]) -> list[bool]:
    """For each pair of twins among one sample's scores, whether both are right."""
    twins: dict[str, dict[str, bool]] = defaultdict(dict)
    for score in scores:
        if score["pair_id"] and score["counted_answers"]:
            twins[score["pair_id"]][score["correct_answer"]] = bool(score["correct"])
    return [pair["Yes"] and pair["No"] for pair in twins.values() if "Yes" in pair and "No" in pair]


def pair_metrics(outcomes: Sequence[bool]) -> Json:
    """Pair accuracy, if there are twins."""
    return {"n_pairs": len(outcomes), "pair_accuracy": _mean(outcomes)} if outcomes else {}


def reasoning_scores(verdicts: Counter[Verdict]) -> list[Json]:
    """One summary for each judge, prompt and judging model."""
    by_judge = defaultdict(list)
    for judge, marks in verdicts.elements():
        by_judge[judge].append(marks)
    return [
        {"judge": judge, "judge_prompt_hash": prompt_hash, **_reasoning_score(found)}
        for (judge, prompt_hash, _), found in sorted(by_judge.items())
    ]


def upstream_reasoning_score(summaries: Sequence[Json]) -> Json:
    """The summary of the one judge with upstream's four dimensions. Of several, none is picked."""
    fitting = [s for s in summaries if s["per_dimension"].keys() <= set(DIMENSIONS)]
    return {"reasoning_score": fitting[0]} if len(fitting) == 1 else {}


def prompt_lines(items: Sequence[TaskResult], images: orjson.Fragment) -> Iterator[Json]:
    """The lines of a sample's file of prompts."""
    for asked, prediction, *_ in items:
        prompt, fields = prediction and prediction.prompt, asked.fields
        yield {
            **asked.ids,
            "is_evaluated": False,
            **fields,
            "qa_text": prompt or fields.get("question_text") or fields.get("vqa_question_text", ""),
            "image_paths": images,
        }


def reply_lines(items: Sequence[TaskResult], timestamp: str) -> Iterator[Json]:
    """A line for each reply, duplicates included, and none for a task without one."""
    for asked, prediction, *_ in items:
        if prediction and (texts := output_lines(prediction)):
            rest = {"inference_time_s": prediction.latency_s, "timestamp": timestamp}
            lines = [{**asked.ids, "raw_output": {"text": text}, **rest} for text in texts]
            for name, value in (("ending", prediction.ending), ("traceback", prediction.error)):
                if value not in {None, "complete"}:
                    lines[-1][name] = value
            yield from lines


def _upstream_tasks(tasks: Iterable[BenchmarkTask]) -> Iterator[UpstreamTask]:
    """Each sample's questions, then its trajectories, in the order of upstream's files."""
    plain = (task for task in tasks if (task.variant, task.repeat) == (BASE_VARIANT, 0))
    for _, group in groupby(plain, key=lambda task: task.sample_key):
        ordered = sorted(group, key=lambda t: FILE_ORDER.index(t.question.qa_type) if t.question else -1)
        named = list(zip(ordered, _upstream_ids(ordered), strict=True))
        for is_question in (True, False):
            own = [(task, question_id) for task, question_id in named if (task.task == "qa") == is_question]
            yield from (UpstreamTask(*pair, number) for number, pair in enumerate(own, start=1))


def _upstream_ids(tasks: Sequence[BenchmarkTask]) -> list[str]:
    """The release's ids, except where even a question's type would not tell two of them apart."""
    questions = {task.question_id: task.question for task in tasks if task.question}
    uses = Counter((question.qa_type, released_id(question)) for question in questions.values())
    released = {ours: released_id(q) for ours, q in questions.items() if uses[q.qa_type, released_id(q)] == 1}
    return [CTE_PREFIX * (t.task == "cte") + released.get(t.question_id, t.question_id) for t in tasks]


def _image_paths(preset: Preset | None, record: Record | None) -> orjson.Fragment:
    listed = {(image.slot, image.camera): image.path for image in record.images} if record else {}
    shown = filter(listed.__contains__, wanted_frames(preset, record) if preset and record else [])
    paths = [{"path": listed[frame], "time_key": frame[0], "camera_key": frame[1]} for frame in shown]
    return orjson.Fragment(orjson.dumps(paths))


def _verdicts(project: Project, partition: Partition) -> dict[tuple[Any, ...], list[Verdict]]:
    """By answer key."""
    scrub, key_of = scrubber(project), itemgetter(*ANSWER_KEY)
    marks, verdicts = defaultdict(list), defaultdict(list)
    for row in project.lake.read_columns(
        JUDGED_SCORES, partition, *ANSWER_KEY, *_JUDGE, "dimension", "score"
    ):
        judge = scrub(row["judge"]) or "", row["judge_prompt_hash"], row["judge_fingerprint"]
        marks[key_of(row), judge].append((row["dimension"], row["score"]))
    for (key, judge), own in marks.items():
        verdicts[key].append((judge, tuple(own)))
    return verdicts


def _answer_stats(by_truth: Json, by_answer: Json, n: int) -> Json:
    truth, predicted = (
        {label: {"count": own["n"], "pct": round(100 * own["n"] / n, 1)} for label, own in cells.items()}
        for cells in (by_truth, by_answer)
    )
    return {
        "gt_distribution": truth,
        "predicted_distribution": predicted,
        "per_answer_accuracy": by_truth,
        "answer_bias": round(max(share["pct"] for share in predicted.values()) - 100 / len(truth), 2)
        if truth
        else 0.0,
        "n_answer_classes": len(truth),
    }


def _binary_metrics(answers: Mapping[Counted, int], unanswered_is_negative: bool) -> Json:
    def outcome(answer: Counted) -> str:
        if answer.answer == NO_ANSWER and unanswered_is_negative:
            return "tn"
        if answer.truth == "Yes":
            return "tp" if answer.correct else "fn"
        return "tn" if answer.correct else "fp"

    def share(part: float, whole: float) -> float:
        return round(part / whole, 4) if whole else 0.0

    outcomes = dict.fromkeys(("tp", "fp", "fn", "tn"), 0)
    for answer, count in answers.items():
        if answer.answer_format == "binary":
            outcomes[outcome(answer)] += count
    tp, fp, fn, tn = outcomes.values()
    return {
        "n": tp + fp + fn + tn,
        "accuracy": share(tp + tn, tp + fp + fn + tn),
        "precision": share(tp, tp + fp),
        "recall": share(tp, tp + fn),
        "f1": share(2 * tp, 2 * tp + fp + fn),
        **outcomes,
    }


def _reasoning_score(verdicts: Sequence[Sequence[tuple[str, int | None]]]) -> Json:
    whole = [verdict for verdict in verdicts if all(mark is not None for _, mark in verdict)]
    scores: dict[str, list[int]] = {dimension: [] for verdict in verdicts for dimension, _ in verdict}
    for dimension, mark in (pair for verdict in whole for pair in verdict):
        scores[dimension].append(mark or 0)
    return {
        "n": len(whole),
        "n_unscored": len(verdicts) - len(whole),
        "composite_mean": _mean([fmean([mark or 0 for _, mark in verdict]) for verdict in whole]),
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


def _eval_type(task: BenchmarkTask) -> str:
    """Upstream's name for a kind of trajectory, such as `BTE` or `CTE_R2_CR`."""
    if task.question is None:
        return "BTE"
    return f"CTE_R{as_text(task.rung)}_{(task.question.category or id_bucket(task.question)).upper()}"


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


def _trajectory_fields(item: UpstreamTask) -> Json:
    task, question = item.task, item.task.question
    fields = {
        "eval_type": _eval_type(task),
        "trajectory_eval": True,
        "answer_format": "vqa+trajectory" if question else "trajectory",
        "parent_question_id": item.question_id.removeprefix(CTE_PREFIX) if question else None,
        "frame": task.frame,
        "gt_timesteps": task.times_s,
        "gt_waypoints": [{"t": point.t_s, "x": point.x_m, "y": point.y_m} for point in task.truth],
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
