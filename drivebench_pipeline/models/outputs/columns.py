"""Which column of a file of stored outputs holds what, whatever its author called it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files.spreadsheets import plain

_SURELY_REPLIES = (
    "raw_output", "raw_output_text", "raw_response", "model_response", "model_output", "model_answer",
    "prediction", "predicted", "pred", "pred_answer", "predicted_answer", "generated_text", "generation",
)  # fmt: skip
_LIKELY_REPLIES = ("response", "reply")
_MAYBE_REPLIES = ("output", "completion")
"""Training sets keep the right answer under these names."""
_LAST_RESORTS = ("answer", "text", "messages", "conversation", "conversations")
"""Beside any of the names above, these hold the question or the right answer."""

COLUMNS = {
    "scene_id": ("scene", "scene_name"),
    "sample_id": ("sample", "sample_name"),
    "question_id": ("qid", "id", "question"),
    "question_text": ("vqa_question_text", "question"),
    "prompt": ("qa_text",),
    "qa_type": ("parent_qa_type", "question_json_file"),
    "latency_s": ("inference_time_s",),
    "split": ("version",),
    **dict.fromkeys(("prompt_id", "task", "variant", "repeat", "status", "error", "ending", "waypoints"), ()),
}
"""Each column's other names, best first. Letter case, spaces and punctuation do not count."""
REPLY_NAMES = (*_SURELY_REPLIES, *_LIKELY_REPLIES, *_MAYBE_REPLIES, *_LAST_RESORTS)

_LIKE_A_REPLY = re.compile(r"pred|respon|output|answer|repl[yi]|generat|complet|hypothes", re.IGNORECASE)
_NO_REPLY = re.compile(
    r"(.*[\W_])?(id|idx|index|time|timestamp|date|at|tokens|path|file|format|type|reason|prompt)s?|"
    r"rung|category|difficulty|dataset|source|model(.?name)?|seed|checkpoint|preset|traceback|object|usage|"
    r"instruction|input|system|images?|options|choices|reasoning|superseded.*|notes?|comments?|unnamed.*|"
    r"((is|correct|gt|gold|true|right|expected|reference|target)[\W_]?)+(answer|response|output)?s?|"
    r"ground.?truth.*|labels?|",
    re.IGNORECASE,
)

Rows = Sequence[dict[str, Any]]


def names_in(rows: Rows) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def column_named(path: Path, name: str, names: Sequence[str]) -> str:
    """The file's spelling of a column that the entry names."""
    alike = [theirs for theirs in names if plain(theirs) == plain(name)]
    if not alike:
        raise InputError(path, f"has no column {name!r}", suggest(name, names))
    return name if name in alike else alike[0]


def our_columns(names: Sequence[str]) -> dict[str, str]:
    """The file's name for each of `COLUMNS` that it has. None is read as two things."""
    unclaimed, found = {plain(name): name for name in reversed(names)}, {}
    for ours, aliases in COLUMNS.items():
        if alias := next((alias for alias in map(plain, (ours, *aliases)) if alias in unclaimed), None):
            found[ours] = unclaimed.pop(alias)
    return found


def reply_column(path: Path, rows: Rows) -> str | None:
    """The one column that can hold the model's replies.

    Scoring the right answers as the model's would give it full marks, so a second candidate is refused.
    """
    names = names_in(rows)

    def among(wanted: Sequence[str]) -> list[str]:
        return [name for name in names if plain(name) in map(plain, wanted)]

    def is_text(name: str) -> bool:
        return any(isinstance(v := row.get(name), str) and re.search(r"[^\W\d]", v) for row in rows)

    candidates = among((*_SURELY_REPLIES, *_LIKELY_REPLIES, *_MAYBE_REPLIES))
    if not candidates:
        benchmarks_own = among(["answer"]) if among(["options", "answer_format"]) else []
        candidates = [name for name in among(_LAST_RESORTS) if name not in benchmarks_own]
    if not candidates:
        return None
    chosen = candidates[0]
    if chosen not in among(_SURELY_REPLIES):
        known = among([*REPLY_NAMES, *COLUMNS, *(alias for names in COLUMNS.values() for alias in names)])
        others = [n for n in names if n not in known and not _NO_REPLY.fullmatch(n.strip()) and is_text(n)]
        candidates += [n for n in others if chosen not in among(_LIKELY_REPLIES) or _LIKE_A_REPLY.search(n)]
    if len(candidates) > 1:
        problem = f"could hold the model's replies in {' or in '.join(map(repr, candidates[:5]))}"
        remedy = "Name the model's column with `column` in its entry, or with `add --column`."
        raise InputError(path, problem, remedy)
    return chosen
