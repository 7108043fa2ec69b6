"""Read a sample's questions and trajectories, in any of the release's dialects."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from drivebench_pipeline.benchmarks.causal.values import (
    ProblemLog,
    loose_row,
    mapping,
    objects,
    reason,
    text,
    unpacked,
)
from drivebench_pipeline.domain.graphs import RELEASE
from drivebench_pipeline.domain.questions import (
    LETTERS,
    BandPoint,
    CfTrajectory,
    CheckResult,
    Frame,
    Intervention,
    Question,
    Waypoint,
)
from drivebench_pipeline.domain.records import HISTORY_TIMES_S
from drivebench_pipeline.domain.tables import BTE_QUESTION_ID, Json

_LETTERED = re.compile(rf"\(?([{LETTERS}])(?:\)|[.:](?=\s|$)|$)\s*(.*)", re.IGNORECASE | re.DOTALL)
_YES_NO = {"yes": "Yes", "true": "Yes", "no": "No", "false": "No"}
_VERB = r"(?:is|are|was|were|do|does|did|can|could|will|would|should|has|have|had)"
_OPEN_QUESTION = re.compile(
    rf"""(?:^|[.?!:]\s+)(?:which|what(?!\s+if)|why|how|where|who)\b[^.?!]*\?\W*$  # Which removal would …?
    | [,;—]\s*(?:what|why|how)\s+{_VERB}\b[^.?!]*\?                               # If …, what would …?
    | [,;—]\s*or\s+{_VERB}\s+(?:you|your|it|that|this|the|they|there)\b[^.?!]*\?  # …, or would that …?
    | \bor\s+{_VERB}\s+(?:you|it|they)\b[^.?!]*\?                                 # … or would you …?
    | \bor\s+(?:both|neither)\s*\?""",
    re.IGNORECASE | re.VERBOSE,
)
_LAST_CHARACTERS = 1000

_FRAMES: dict[Frame, str] = {"T=0": r"(t=?)?[+-]?0(\.0+)?s?|tp0p0", "T=-1.5": r"(t=?)?-1\.50*s?|tm1p5"}
_WAYPOINT_KEYS = {"t": "t_s", "x": "x_m", "y": "y_m", "heading": "heading_rad", "speed": "speed_mps"}

QaType = Literal["ladder", "dormant", "distractor"]

CATEGORIES: dict[QaType, tuple[str, ...]] = {
    "ladder": ("CaI", "CA", "AR", "CB", "CoI", "BAS", "CDE", "CR", "SC", "NC", "NIE", "NDE"),
    "dormant": ("DQ", "EL", "AB", "AC"),
    "distractor": ("CI", "NI", "WC", "TWC", "DR"),
}
_CODES = {code.lower(): code for codes in CATEGORIES.values() for code in codes}


def reads_as_open(question: str) -> bool:
    """Whether the wording asks to choose or explain, so that neither Yes nor No answers it."""
    return _OPEN_QUESTION.search(question[-_LAST_CHARACTERS:]) is not None


def yes_or_no(value: Any) -> str | None:
    """`Yes` or `No` for any spelling of them or of a truth value, and otherwise None."""
    return _YES_NO.get((text(value) or "").rstrip(".").lower())


@dataclass(frozen=True)
class StatedQuestion:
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
    key: Json, written: Sequence[StatedQuestion], required: Sequence[str], notes: ProblemLog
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
            message = (
                f"Its correct answer is {question.correct_answer!r}, but it reads as an either/or or open "
                "question."
            )
            own_notes.add("warning", f"{message} It is scored as released.")
        questions.append(question)
        stated = mapping(entry.data.get("meta")).get("alternate_trajectory") or fields.get(
            "alternate_trajectory"
        )
        if trajectory := _read_trajectory(stated, question, own_notes):
            trajectories.append(trajectory)
    return questions, trajectories


def _option_texts(options: Any) -> list[str]:
    """In letter order and without letters, from a list or a letter-keyed object."""
    options = unpacked(options)
    if isinstance(options, dict):
        lettered = [_keyed(key, value) for key, value in options.items() if value is not None]
    elif isinstance(options, list):
        lettered = _listed([text(option) or "" for option in options])
    else:
        raise ValueError("it has no options")
    if not 2 <= len(lettered) <= len(LETTERS):
        raise ValueError(f"it has {len(lettered)} options, not 2 to {len(LETTERS)}")
    letters, texts = zip(*sorted(lettered), strict=True)
    if list(letters) != list(LETTERS[: len(letters)]):
        raise ValueError("its options are not lettered A, B, C and so on")
    if not all(texts):
        raise ValueError("one of its options is blank")
    return list(texts)


def _keyed(key: Any, value: Any) -> tuple[str, str]:
    letter, option = str(key).strip(" ().:").upper(), text(value) or ""
    repeated = _LETTERED.fullmatch(option)
    return letter, repeated[2] if repeated and repeated[2] and repeated[1].upper() == letter else option


def _listed(options: list[str]) -> list[tuple[str, str]]:
    matches = [match for option in options if (match := _LETTERED.fullmatch(option))]
    if len(matches) == len(options):
        return [(match[1].upper(), match[2]) for match in matches]
    if any(match[2] for match in matches):
        raise ValueError("only some of its options are lettered")
    return [(chr(ord("A") + index), option) for index, option in enumerate(options)]


def _letter_of(answer: Any, texts: list[str]) -> str | None:
    """The option that an answer names, by its letter, its text or both."""
    said = (text(answer) or "").casefold()
    by_letter = {letter: option.casefold() for letter, option in zip(LETTERS, texts, strict=False)}
    if (match := _LETTERED.fullmatch(said)) and (letter := match[1].upper()) in by_letter:
        return letter if match[2] in {"", by_letter[letter]} else None
    named = [letter for letter, option in by_letter.items() if option == said]
    return named[0] if len(named) == 1 else None


def _read_rung(value: Any) -> int | None:
    if (written := text(value)) is None:
        return None
    if match := re.fullmatch(r"(?:r|rung)?[ _]?([0-3])(?:\.0+)?", written, re.IGNORECASE):
        return int(match[1])
    raise ValueError(f"its `rung` is {written[:40]!r}, and not 0, 1, 2 or 3")


def _read_trajectory(stated: Any, question: Question, notes: ProblemLog) -> CfTrajectory | None:
    stated = unpacked(stated)
    if not text(stated) or stated == {}:
        return None
    try:
        if not isinstance(stated, dict):
            raise ValueError("it is not an object")
        waypoints, rung = _waypoints(stated), _read_rung(stated.get("rung"))
        frame = _frame(stated.get("frame"), notes)
        waypoints = _from_origin(waypoints, frame, notes)
        results = objects(stated.get("checks"), "checks")
        checks = [loose_row(CheckResult, result, passed=result.get("passed")) for result in results]
        band = [BandPoint.model_validate(point) for point in objects(stated.get("band"), "band")]
        if band and len(band) != sum(point.t_s > 0 for point in waypoints):
            raise ValueError("its `band` does not have one entry for each waypoint after 0 s")
        own = stated.get("intervention")
        intervention = loose_row(Intervention, own) if isinstance(own, dict) else question.intervention
    except ValueError as error:
        notes.add("error", f"Its alternate trajectory is left out ({reason(error)}). Correct or remove it.")
        return None
    if frame != "T=0" and question.intervention and question.intervention.temporal_anchor == "t0":
        message = f"It intervenes at T=0, but its trajectory states the frame {frame}."
        notes.add("warning", f"{message} The stated frame is used.")
    return CfTrajectory(
        scene_id=question.scene_id,
        sample_id=question.sample_id,
        question_id=question.question_id,
        author=text(stated.get("author")) or RELEASE,
        rung=question.rung if rung is None else rung,
        intervention=intervention,
        frame=frame,
        waypoints=waypoints,
        band=band,
        checks=checks,
        checks_passed=all(result.passed is not False for result in checks) if checks else None,
    )


def _waypoints(stated: Json) -> list[Waypoint]:
    waypoints = [
        loose_row(Waypoint, {_WAYPOINT_KEYS.get(name, name): value for name, value in point.items()})
        for point in objects(stated.get("waypoints"), "waypoints")
    ]
    if len({point.t_s for point in waypoints}) < len(waypoints):
        raise ValueError("two waypoints have the same time")
    return sorted(waypoints, key=lambda point: point.t_s)


def _frame(value: Any, notes: ProblemLog) -> Frame:
    if (written := text(value)) is None:
        notes.add("warning", "Its alternate trajectory states no frame. T=0 is assumed.")
        return "T=0"
    plain = written.lower().replace(" ", "").replace("−", "-")
    for frame, spellings in _FRAMES.items():
        if re.fullmatch(spellings, plain):
            return frame
    raise ValueError(f"its frame is not {' or '.join(_FRAMES)}")


def _from_origin(waypoints: list[Waypoint], frame: Frame, notes: ProblemLog) -> list[Waypoint]:
    """A path that starts in the past may count its times from T=0. Ours count from the frame's origin."""
    if frame == "T=-1.5" and waypoints and waypoints[0].t_s < 0:
        notes.add("warning", "Its alternate trajectory counts time from T=0. It now counts from T=-1.5.")
        waypoints = [p.model_copy(update={"t_s": round(p.t_s - HISTORY_TIMES_S[0], 6)}) for p in waypoints]
    if not any(point.t_s > 0 for point in waypoints):
        raise ValueError("it has no waypoint after its start")
    return waypoints


def _fields(data: Json) -> Json:
    """Dialects disagree on which fields go under `meta`."""
    return mapping(data.get("meta")) | {name: value for name, value in data.items() if value is not None}


def _question(key: Json, entry: StatedQuestion, required: Sequence[str]) -> Question:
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
        texts = _option_texts(fields.get("options"))
        accepted, expected = [_letter_of(answer, texts) for answer in answers], "one of its options"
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


def _optional_parts(question: Question, fields: Json, notes: ProblemLog) -> Json:
    """A fault here costs the part, not the question: the denominator stays the published one."""
    tags = [text(mapping(fields.get("distractor_types")).get(letter)) for letter in question.choices]
    parts: Json = {"option_tags": tags} if all(tags) else {}
    try:
        parts["rung"] = _read_rung(fields.get("rung"))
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


def _unique_ids(questions: Sequence[Question], notes: ProblemLog) -> list[str]:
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
