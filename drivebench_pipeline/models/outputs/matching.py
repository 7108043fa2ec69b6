"""Which task a stored row answers. Where that cannot be shown, it is not guessed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from drivebench_pipeline.domain.decisions import DECISION
from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.domain.tasks import BenchmarkTask
from drivebench_pipeline.models.outputs.rows import StoredRow
from drivebench_pipeline.models.outputs.store import spellings

PROMPT_ORDER = ("ladder", "dormant", "distractor")
"""The order in which upstream numbers a sample's prompts."""
_LABELS = {"question", "options", "choices", "context"}

AnswerKey = tuple[str, str, str, str, str, int]
Candidates = list[tuple[StoredRow, list[BenchmarkTask]]]


@dataclass
class Matches:
    rows: dict[AnswerKey, list[StoredRow]] = field(default_factory=lambda: defaultdict(list))
    """Each task's rows in the order of the files; the last one counts."""
    ambiguous: dict[AnswerKey, StoredRow] = field(default_factory=dict)
    """Tasks for which there is a row that may as well answer another."""
    unknown: list[StoredRow] = field(default_factory=list)


def match(rows: Iterable[StoredRow], tasks: Iterable[BenchmarkTask]) -> Matches:
    index = defaultdict(list)
    for task in tasks:
        ids = {task.question_id, (task.question and task.question.original_id) or task.question_id}
        for scene in {DECISION} if task.question_id == DECISION else spellings(task.scene_id):
            for question_id in {known.casefold() for known in ids}:
                index[
                    scene, _sample(task.sample_id), task.task, task.variant, task.repeat, question_id
                ].append(task)

    groups: dict[object, Candidates] = defaultdict(list)
    matches = Matches()
    for row in rows:
        scene = DECISION if row.question_id == DECISION else row.scene_id.casefold()
        key = scene, _sample(row.sample_id), row.task, row.variant, row.repeat
        if found := _narrowed(row, index.get((*key, row.question_id.casefold()), [])):
            groups[found[0].sample_key, key[2:]].append((row, found))
        else:
            matches.unknown.append(row)
    for group in groups.values():
        for row, found in group:
            found = _by_prompt_order(row, found, group) if len(found) > 1 else found
            if len(found) == 1:
                matches.rows[found[0].answer_key].append(row)
            else:
                matches.ambiguous |= {task.answer_key: row for task in found}
    return matches


def _sample(sample_id: str) -> str:
    return sample_id.casefold().removeprefix("sampled_")


def _narrowed(row: StoredRow, tasks: list[BenchmarkTask]) -> list[BenchmarkTask]:
    """The tasks left by what the row itself says of its question."""
    tasks = [t for t in tasks if not (row.qa_type and t.question) or t.question.qa_type == row.qa_type]
    if len(tasks) < 2:
        return tasks
    spelt = [t for t in tasks if t.question and row.question_id in {t.question_id, t.question.original_id}]
    tasks = spelt or tasks
    return [task for task in tasks if wording(row, task.question) != "different"] or tasks


def _rank(task: BenchmarkTask) -> int:
    return PROMPT_ORDER.index(task.question.qa_type) if task.question else 0


def _by_prompt_order(row: StoredRow, tasks: list[BenchmarkTask], group: Candidates) -> list[BenchmarkTask]:
    """The one task that a row's `prompt_id` allows among tasks that share an id, or else all of them."""
    if row.prompt_id is None:
        return tasks
    numbered = [(other.prompt_id, found) for other, found in group if other.prompt_id is not None]
    rivals = sorted({number for number, found in numbered if found == tasks})
    if len(rivals) == len(tasks) == len({_rank(task) for task in tasks}):
        allowed = [sorted(tasks, key=_rank)[rivals.index(row.prompt_id)]]
    else:
        allowed = tasks
    certain = [(number, _rank(found[0])) for number, found in numbered if len(found) == 1]
    earliest = max((rank for number, rank in certain if number < row.prompt_id), default=0)
    latest = min((rank for number, rank in certain if number > row.prompt_id), default=len(PROMPT_ORDER))
    allowed = [task for task in allowed if earliest <= _rank(task) <= latest]
    return allowed if len(allowed) == 1 else tasks


def wording(row: StoredRow, question: Question | None) -> Literal["same", "longer", "different"]:
    """How the text stored with a row compares with today's question. No text counts as the same."""
    stored = row.question_text or row.prompt
    if stored is None or question is None or question.answer_format == DECISION:
        return "same"
    if question.marks and _words(question.question) not in _words(stored):
        question = question.in_words()
    has_options = re.search(r"(?<!\w)A[).:]\s.*(?<!\w)B[).:]\s", stored, re.DOTALL)
    rest = _words(stored)
    for part in [question.question, *((question.options or []) if has_options else [])]:
        if _words(part) not in rest:
            return "different"
        rest = rest.replace(_words(part), " ", 1)
    if row.question_text is None:  # A whole prompt holds instructions too.
        return "same"
    return (
        "longer"
        if set(_without(rest, [question.preamble, question.spatial_context]).split()) - _LABELS
        else "same"
    )


def _words(text: str) -> str:
    """Between spaces, so that one text is found in another by whole words only."""
    return " {} ".format(" ".join(re.findall(r"\w+", text.casefold())))


def _without(words: str, parts: Sequence[str | None]) -> str:
    for part in filter(None, parts):
        words = words.replace(_words(part), " ", 1)
    return words
