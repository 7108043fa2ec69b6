"""CausalDriveBench's published scorer, faults included, for comparing with published numbers. Every quirk is
in this module.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.predictions import Prediction
from drivebench_pipeline.domain.questions import Question, Waypoint
from drivebench_pipeline.domain.records import State
from drivebench_pipeline.domain.tasks import BenchmarkTask
from drivebench_pipeline.evaluation.parsing.waypoints import FARTHEST_M
from drivebench_pipeline.evaluation.protocols import ScoringProtocol, as_array, distances_m, positions_at
from drivebench_pipeline.evaluation.tables import NO_ANSWER
from drivebench_pipeline.models.outputs.rows import ERROR_PREFIX

FILE_ORDER = ("ladder", "dormant", "distractor")
TIME_SLACK_S = 1e-6

_BINARY_RULES = (
    r"(?i)\banswer\s*+:\s*+(yes|no)\b",
    r"(?i)\banswer\s++is\s++(yes|no)\b",
    r"(?im)^(yes|no)[.,\s]",
    r"(?i)\b(yes|no)\b",
)
_MCQ_RULES = (
    r"(?i)\banswer\s*+:\s*+([A-D])\b",
    r"(?i)\banswer\s++is\s++([A-D])\b",
    r"(?i)\boption\s++([A-D])\b",
    r"\b([A-D])[).]\s",
    r"\A([A-D])[^\S\n]*+(?:\n|\Z)",
    r"\b([A-D])\b",
)
_RULES_BY_PRESET = {
    ("qwen25vl", "mcq"): (
        *_MCQ_RULES[:3],
        r"(?i)\b([A-D])[).]\s",
        r"(?im)^[^\S\n]*+([A-D])[^\S\n]*+$",
        r"(?i)\b([A-D])\b",
    ),
    ("safeauto", "binary"): (
        r"(?i)\banswer\s*+[:-]?\s*+(yes|no)\b",
        r"(?i)\A(yes|no)[.,\s]",
        _BINARY_RULES[3],
    ),
    ("safeauto", "mcq"): (
        r"(?i)\banswer\b\s*+[:-]?\s*+([A-D])\b",
        _MCQ_RULES[1],
        r"\A([A-D])[).]\s",
        *_MCQ_RULES[4:],
    ),
}

_POINTS = r"(?P<points>\[[^\[\]]*+\])"
_JSON_FORMS = (
    rf'\{{\s*+"answer"\s*+:\s*+"(?P<answer>[^"]*+)"\s*+,\s*+"waypoints"\s*+:\s*+{_POINTS}\s*+,?\s*+\}}',
    rf'\{{\s*+"waypoints"\s*+:\s*+{_POINTS}\s*+,?\s*+\}}',
    r"(?P<points>\[\s*+\{[^\[\]]*+\])",
)
_PROSE_POINT = r"(?i)\b" + r"[\s,;]*+".join(rf"{key}\s*+[=:]\s*+([-+]?\d++(?:\.\d++)?)" for key in "txy")


class UpstreamProtocol(ScoringProtocol):
    """Reads and measures as CausalDriveBench's own scorer does."""

    name = "upstream"
    counts_every_question = False

    def questions_scored(self, tasks: Sequence[BenchmarkTask]) -> list[Question]:
        """An id used twice in a sample stands for its last use, and categories are cut from ids."""
        asked = [(task.variant, task.question) for task in tasks if task.question]
        in_file_order = sorted(asked, key=lambda pair: FILE_ORDER.index(pair[1].qa_type))
        last = {(variant, q.sample_key, released_id(q)): q for variant, q in in_file_order}
        standing = (last[variant, q.sample_key, released_id(q)] for variant, q in asked)
        return [question.model_copy(update={"category": id_bucket(question)}) for question in standing]

    def answers(self, prediction: Prediction | None, question: Question) -> list[str]:
        """One for each line of output: a missing line is not counted, and a duplicate is counted again."""
        preset = self.preset.name if self.preset else ""
        return [
            extract(self.clean(text), question.answer_format, preset) for text in output_lines(prediction)
        ]

    def trajectory(
        self, prediction: Prediction | None, task: BenchmarkTask
    ) -> tuple[list[Waypoint], str | None]:
        lines = output_lines(prediction)
        points, answer = parse_trajectory(lines[-1]) if lines else ([], None)
        choices = task.question.choices if task.question else []
        return points, next((c for c in choices if answer and c.upper() == answer.strip().upper()), None)

    def errors(self, points: Sequence[Waypoint], truth: Sequence[Waypoint]) -> tuple[Floats, Floats]:
        """At the predicted times, however few, that lie within the truth's."""
        path, true_path = as_array(points), as_array(truth)
        first_s, last_s = true_path[0, 0] - TIME_SLACK_S, true_path[-1, 0] + TIME_SLACK_S
        path = path[(path[:, 0] >= first_s) & (path[:, 0] <= last_s)]
        return path[:, 0], distances_m(path, np.round(positions_at(true_path, path[:, 0]), 6))

    def divergence_m(
        self,
        task: BenchmarkTask,
        points: Sequence[Waypoint],
        factual: Sequence[Waypoint],
        history: Sequence[State],
    ) -> float | None:
        """The two paths are compared as they stand, even in different frames."""
        if not factual:
            return None
        path = as_array(points)
        return float(distances_m(path, positions_at(as_array(factual), path[:, 0])).mean())

    def rounded(self, distance_m: float) -> float:
        return round(distance_m, 4)


def released_id(question: Question) -> str:
    """A question's id as its release has it."""
    return question.original_id or question.question_id


def id_bucket(question: Question) -> str:
    """The category that upstream cuts from a question's id."""
    return question.question_type or released_id(question).rstrip("0123456789")


def output_lines(prediction: Prediction | None) -> list[str]:
    """The texts that upstream's run folder holds for a task. It writes a failure as if it were a reply."""
    if prediction is None or prediction.status in {"missing", "pending"}:
        return []
    if prediction.response is not None:
        return [*prediction.superseded_responses, prediction.response]
    if prediction.error and prediction.error.lstrip().startswith(ERROR_PREFIX):
        return [*prediction.superseded_responses, prediction.error]
    return [ERROR_PREFIX]  # Our own words for a failure are nothing that upstream would have read.


def extract(text: str, answer_format: str, preset: str = "") -> str:
    """The first match of the first rule that matches, inside the first think block before anywhere else."""
    rules = _RULES_BY_PRESET.get(
        (preset, answer_format), _BINARY_RULES if answer_format == "binary" else _MCQ_RULES
    )
    inside, closed, _ = text.partition("<think>")[2].partition("</think>")
    for searched in [inside.strip(), text] if closed else [text]:
        for rule in rules:
            if match := re.search(rule, searched):
                return match[1].capitalize()
    return NO_ANSWER


def parse_trajectory(text: str) -> tuple[list[Waypoint], str | None]:
    """The first form that parses, and the answer if it has one."""
    for form in _JSON_FORMS:
        if (match := re.search(form, text)) and (points := _json_points(match["points"])):
            return points, match.groupdict().get("answer")
    return _waypoints(
        [dict(zip("txy", found, strict=True)) for found in re.findall(_PROSE_POINT, text)]
    ), None


def _json_points(array: str) -> list[Waypoint]:
    try:
        return _waypoints(json.loads(re.sub(r",\s*+(?=[\]}])", "", array)))
    except (ValueError, RecursionError):
        return []


def _waypoints(found: list[Any]) -> list[Waypoint]:
    """Incomplete points are dropped. Upstream lets NaN through to its means; no table here can hold that, so
    it voids the trajectory.
    """
    complete = [point for point in found if isinstance(point, dict) and point.keys() >= set("txy")]
    try:
        rows = sorted(([float(point[key]) for key in "txy"] for point in complete), key=lambda row: row[0])
    except (TypeError, ValueError, OverflowError):
        return []
    if not all(abs(value) < FARTHEST_M for row in rows for value in row):
        return []
    return [Waypoint(t_s=t_s, x_m=x_m, y_m=y_m) for t_s, x_m, y_m in rows]
