"""A sample's questions, from any of the release's dialects."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from drivebench_pipeline.domain.graphs import RELEASE
from drivebench_pipeline.domain.questions import LETTERS, CfTrajectory, Intervention, Question
from drivebench_pipeline.domain.rows import BTE_QUESTION_ID, Json
from drivebench_pipeline.sources.causaldrivebench.answers import (
    letter_of,
    option_texts,
    reads_as_open,
    yes_or_no,
)
from drivebench_pipeline.sources.causaldrivebench.trajectories import read_rung, read_trajectory
from drivebench_pipeline.sources.causaldrivebench.values import (
    Notes,
    loose_row,
    mapping,
    reason,
    text,
    unpacked,
)

QaType = Literal["ladder", "dormant", "distractor"]

CATEGORIES: dict[QaType, tuple[str, ...]] = {
    "ladder": ("CaI", "CA", "AR", "CB", "CoI", "BAS", "CDE", "CR", "SC", "NC", "NIE", "NDE"),
    "dormant": ("DQ", "EL", "AB", "AC"),
    "distractor": ("CI", "NI", "WC", "TWC", "DR"),
}
_CODES = {code.lower(): code for codes in CATEGORIES.values() for code in codes}


@dataclass(frozen=True)
class Written:
    """A question as the release has it."""

    data: Any
    qa_type: QaType
    place: str
    """Its file, and where in it."""


def category_of(data: Json) -> str | None:
    """The first known code, as in `DQ-Binary`, `D0_CR_1` or `NI1a`; else the category as stated."""
    stated = [text(data.get(key)) or "" for key in ("category", "question_type", "id")]
    words = re.findall("[a-z]+", " ".join(stated).lower())
    return next((_CODES[word] for word in words if word in _CODES), stated[0] or None)


def read_questions(
    key: Json, written: Sequence[Written], required: Sequence[str], notes: Notes
) -> tuple[list[Question], list[CfTrajectory]]:
    """The valid questions of the sample with this key, and their alternate trajectories."""
    valid = []
    for entry in written:
        try:
            valid.append((entry, _question(key, entry, required)))
        except ValueError as error:
            name = text(mapping(entry.data).get("id"))
            message = f"{entry.place} is left out of the benchmark: {reason(error)}. Correct or remove it."
            (notes.within(name) if name else notes).add("error", message)
    questions, trajectories = [], []
    for (entry, question), name in zip(valid, _unique_ids([q for _, q in valid], notes), strict=True):
        fields, own_notes = _fields(entry.data), notes.within(name)
        question = question.model_copy(
            update={"question_id": name, **_optional_parts(question, fields, own_notes)}
        )
        if question.answer_format == "binary" and reads_as_open(question.question):
            message = f"It is keyed {question.correct_answer!r}, but reads as an either/or or open question."
            own_notes.add("warning", f"{message} It is scored as released.")
        questions.append(question)
        stated = mapping(entry.data.get("meta")).get("alternate_trajectory") or fields.get(
            "alternate_trajectory"
        )
        if trajectory := read_trajectory(stated, question, own_notes):
            trajectories.append(trajectory)
    return questions, trajectories


def _fields(data: Json) -> Json:
    """Dialects disagree on which fields go under `meta`."""
    return mapping(data.get("meta")) | {name: value for name, value in data.items() if value is not None}


def _question(key: Json, entry: Written, required: Sequence[str]) -> Question:
    if not isinstance(entry.data, dict):
        raise ValueError("it is not an object")
    if lacking := [name for name in required if not text(entry.data.get(name))]:
        raise ValueError(f"it has no `{lacking[0]}`")
    fields = _fields(entry.data)
    if marked := mapping(fields.get("marked")):  # Our own releases, whose `question` is the form in words.
        fields |= marked | {"question_in_words": fields.get("question")}
    return loose_row(
        Question,
        fields | {"referenced_elements": fields.get("referenced_elements") or fields.get("target_element")},
        **key,
        **_answers(fields),
        question_id=text(fields["id"]),
        original_id=text(fields.get("original_id")) or text(fields["id"]),
        qa_type=entry.qa_type,
        category=category_of(fields),
        difficulty=(text(fields.get("difficulty")) or "").lower() or None,
        reasoning=text(fields.get("reasoning")) or "",
        author=text(fields.get("author")) or RELEASE,
        request_keys=[],
        rung=None,
        intervention=None,
    )


def _answers(fields: Json) -> Json:
    also = unpacked(fields.get("accepted_answers"))
    answers = [fields["correct_answer"], *(also if isinstance(also, list) else [])]
    answer_format, options = (text(fields.get("answer_format")) or "").lower(), None
    if answer_format == "binary":
        accepted, expected = [yes_or_no(answer) for answer in answers], "Yes or No"
    elif answer_format == "mcq":
        texts = option_texts(fields.get("options"))
        accepted, expected = [letter_of(answer, texts) for answer in answers], "one of its options"
        options = [f"{letter}) {option}" for letter, option in zip(LETTERS, texts, strict=False)]
    else:
        raise ValueError("its `answer_format` is neither `binary` nor `mcq`")
    if None in accepted:
        raise ValueError(f"its answer is not {expected}")
    return {
        "answer_format": answer_format,
        "options": options,
        "correct_answer": accepted[0],
        "accepted_answers": sorted(set(filter(None, accepted))),
    }


def _optional_parts(question: Question, fields: Json, notes: Notes) -> Json:
    """A fault here costs the part, not the question: the denominator stays the published one."""
    tags = [text(mapping(fields.get("distractor_types")).get(letter)) for letter in question.choices]
    parts: Json = {"option_tags": tags} if all(tags) else {}
    try:
        parts["rung"] = read_rung(fields.get("rung"))
    except ValueError as error:
        notes.add("error", f"It is scored, but under no rung: {error}. Correct or remove that field.")
    if stated := mapping(fields.get("counterfactual_intervention") or fields.get("intervention")):
        if marked_detail := stated.get("marked_detail"):
            stated = stated | {
                "operation_detail": marked_detail,
                "detail_in_words": stated.get("operation_detail"),
            }
        try:
            parts["intervention"] = loose_row(Intervention, stated)
        except ValueError as error:
            notes.add("warning", f"Its intervention is left out ({reason(error)}).")
    return parts


def _unique_ids(questions: Sequence[Question], notes: Notes) -> list[str]:
    """Ids that collide gain their type, and a number if that is not enough."""
    uses = Counter([BTE_QUESTION_ID, *(question.question_id for question in questions)])
    taken, names = {name for name, count in uses.items() if count == 1}, []
    for question in questions:
        name = question.question_id
        if uses[name] > 1:
            name = prefixed = f"{question.qa_type}_{name}"
            number = 1
            while name in taken:
                number += 1
                name = f"{prefixed}_{number}"
            taken.add(name)
            if number > 1:
                message = (
                    f"Another {question.qa_type} question has the id {question.question_id}. Both count."
                )
                notes.within(name).add("warning", message)
        names.append(name)
    return names
