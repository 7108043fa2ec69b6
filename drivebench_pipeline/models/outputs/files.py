"""Read one file of stored outputs. Its columns, and the run that is wanted, are chosen once."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from drivebench_pipeline.config.sources import benchmark_classes
from drivebench_pipeline.domain.tables import BASE_VARIANT
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files import BadLine
from drivebench_pipeline.files.tables import (
    MissingColumnError,
    PlacedRow,
    cell_text,
    number,
    plain,
    table_rows,
)
from drivebench_pipeline.models.outputs.rows import StoredRow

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
_REPLY_NAMES = (*_SURELY_REPLIES, *_LIKELY_REPLIES, *_MAYBE_REPLIES, *_LAST_RESORTS)

_LIKE_A_REPLY = re.compile(r"pred|respon|output|answer|repl[yi]|generat|complet|hypothes", re.IGNORECASE)
_NO_REPLY = re.compile(
    r"(.*[\W_])?(id|idx|index|time|timestamp|date|at|tokens|path|file|format|type|reason|prompt)s?|"
    r"rung|category|difficulty|dataset|source|model(.?name)?|seed|checkpoint|preset|traceback|object|usage|"
    r"instruction|input|system|images?|options|choices|reasoning|superseded.*|notes?|comments?|unnamed.*|"
    r"((is|correct|gt|gold|true|right|expected|reference|target)[\W_]?)+(answer|response|output)?s?|"
    r"ground.?truth.*|labels?|",
    re.IGNORECASE,
)
_MODEL = re.compile(r"(model|llm|vlm|checkpoint|ckpt)(name|id|path|nameorpath)?")
_RUN = re.compile(
    r".*seed|(run|trial|experiment|exp|rep|repetition|generation|completion|rollout)(name|id|idx|index)?|"
    r"temperature|(global)?step|epoch|method|adapter|preset"
)
_OF_ONE_REQUEST = re.compile(r".*(time|timestamp|date|tokens|correct|score)")
COLUMNS_REMEDY = (
    "Each row needs scene_id, sample_id, question_id and response; for CoLT-Drive, sample_id and response; "
    "for DriveLM or a table of questions, id and response. "
    "If the replies are under another name, give it as `column` in the entry, or with `add --column`."
)


_Rows = Sequence[dict[str, Any]]


@dataclass(frozen=True)
class Choice:
    """An entry's `column` and `where`: which column holds the replies, and which rows are wanted."""

    column: str | None = None
    where: Mapping[str, str] = field(default_factory=dict)


class _Line(NamedTuple):
    """One row of a file."""

    place: str
    values: dict[str, Any]
    """Under our names."""
    others: dict[str, Any]
    """The columns that are not read."""


class OutputsFile:
    """One file's rows, and the places of those that cannot be read."""

    def __init__(self, path: Path, choice: Choice) -> None:
        self.path, self._choice = path, choice
        self.results = next(filter(None, (b.read_results(path) for b in benchmark_classes())), None)
        listed = list(self.results.rows if self.results else _table_rows(path, choice))
        self.faults = [(place, row.fault) for place, row in listed if isinstance(row, BadLine)]
        self.rows = {place: row for place, row in listed if isinstance(row, dict)}

    def answers(self) -> Iterator[_Line]:
        """The rows that the entry chooses."""
        rows = {place: row for place, row in self.rows.items() if _is_wanted(row, self._choice.where)}
        names = _names_in([*rows.values()])
        if self._choice.column and rows:
            reply: str | None = _column_named(self.path, self._choice.column, names)
        elif self.results and "response" in names:
            reply = "response"
        else:
            reply = _reply_column(self.path, [*rows.values()])
        columns = _our_columns([name for name in names if name != reply])
        common = self.results.common if self.results else {}
        for line in _renamed(rows, columns | ({"response": reply} if reply else {})):
            yield line._replace(values=line.values | common)

    def prompts(self) -> Iterator[_Line]:
        """The rows of a file of prompts."""
        return _renamed(self.rows, _our_columns(_names_in([*self.rows.values()])))


def check_where(path: Path, where: Mapping[str, str], rows: _Rows) -> None:
    """Refuse a column or a value that no row has."""
    for name, wanted in where.items():
        values = _values(_column_named(path, name, _names_in(rows)), rows)
        if not any(_is_same(value, wanted) for value in values):
            raise InputError(path, f"has no row whose `{name}` is {wanted!r}", suggest(wanted, values))


def check_one_run(path: Path, answers: Sequence[tuple[StoredRow, dict[str, Any]]]) -> None:
    """Refuse several runs, given each answer with the columns that were not read."""
    unread = [others for _, others in answers]
    by_task = defaultdict(list)
    for row, others in answers:
        if not row.failed:
            task = row.scene_id, row.sample_id, row.question_id, row.qa_type, row.prompt_id, row.question_text
            by_task[*task, row.task, row.variant, row.repeat].append(others)
    repeated = [rows for rows in by_task.values() if len(rows) > 1]
    for name in _names_in(unread):
        if _tells_runs_apart(name, unread, repeated):
            raise _several_runs(path, name, _values(name, unread))
    variants = sorted({row.variant for row, _ in answers if not row.variant.startswith("rotation_")})
    if len(variants) > 1 and BASE_VARIANT not in variants:
        raise _several_runs(path, "variant", variants)


def is_sample_folder(folder: Path) -> bool:
    """Whether a folder's name, and its parent's, say which sample the files in it answer."""
    return folder.name.upper().startswith("SAMPLED_")


def _names_in(rows: _Rows) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _column_named(path: Path, name: str, names: Sequence[str]) -> str:
    """The file's spelling of a column that the entry names."""
    alike = [theirs for theirs in names if plain(theirs) == plain(name)]
    if not alike:
        raise InputError(path, f"has no column {name!r}", suggest(name, names))
    return name if name in alike else alike[0]


def _our_columns(names: Sequence[str]) -> dict[str, str]:
    """The file's name for each of `COLUMNS` that it has. None is read as two things."""
    unclaimed, found = {plain(name): name for name in reversed(names)}, {}
    for ours, aliases in COLUMNS.items():
        if alias := next((alias for alias in map(plain, (ours, *aliases)) if alias in unclaimed), None):
            found[ours] = unclaimed.pop(alias)
    return found


def _reply_column(path: Path, rows: _Rows) -> str | None:
    """The one column that can hold the model's replies.

    Scoring the right answers as the model's would give it full marks, so a second candidate is refused.
    """
    names = _names_in(rows)

    def among(wanted: Sequence[str]) -> list[str]:
        return [name for name in names if plain(name) in map(plain, wanted)]

    def is_text(name: str) -> bool:
        return any(isinstance(v := row.get(name), str) and re.search(r"[^\W\d]", v) for row in rows)

    candidates = among((*_SURELY_REPLIES, *_LIKELY_REPLIES, *_MAYBE_REPLIES))
    if not candidates:
        names_sample = among(["sample_id", *COLUMNS["sample_id"]]) or is_sample_folder(path.parent)
        is_benchmark = among(["options", "answer_format"]) or (among(["question"]) and not names_sample)
        benchmarks_own = among(["answer"]) if is_benchmark else []
        candidates = [name for name in among(_LAST_RESORTS) if name not in benchmarks_own]
    if not candidates:
        return None
    chosen = candidates[0]
    if chosen not in among(_SURELY_REPLIES):
        known = among([*_REPLY_NAMES, *COLUMNS, *(alias for names in COLUMNS.values() for alias in names)])
        others = [n for n in names if n not in known and not _NO_REPLY.fullmatch(n.strip()) and is_text(n)]
        candidates += [n for n in others if chosen not in among(_LIKELY_REPLIES) or _LIKE_A_REPLY.search(n)]
    if len(candidates) > 1:
        problem = f"could hold the model's replies in {' or in '.join(map(repr, candidates[:5]))}"
        remedy = "Name the model's column with `column` in its entry, or with `add --column`."
        raise InputError(path, problem, remedy)
    return chosen


def _is_wanted(row: dict[str, Any], where: Mapping[str, str]) -> bool:
    return all(
        any(plain(theirs) == plain(name) and _is_same(cell_text(row[theirs]), wanted) for theirs in row)
        for name, wanted in where.items()
    )


def _is_same(value: str, wanted: str) -> bool:
    """A number is the same in any spelling, as YAML and spreadsheets have their own."""
    return value == wanted or number(value) == number(wanted)


def _tells_runs_apart(name: str, rows: _Rows, repeated: Sequence[_Rows]) -> bool:
    """A seed may differ from request to request, so it counts only between answers to one task. So does a
    column of any other name, if it has one value for each answer to every repeated task.
    """
    if _MODEL.fullmatch(plain(name)):
        return len(_values(name, rows)) > 1
    counts = [len({cell_text(row.get(name)) for row in answers}) for answers in repeated]
    if _RUN.fullmatch(plain(name)):
        return max(counts, default=0) > 1
    if len(repeated) < 2 or _OF_ONE_REQUEST.fullmatch(plain(name)):
        return False
    return counts == [*map(len, repeated)] and max(counts) == len(_values(name, rows))


def _values(name: str, rows: _Rows) -> list[str]:
    return sorted({cell_text(row.get(name)) for row in rows} - {""})


def _several_runs(path: Path, name: str, values: Sequence[str]) -> InputError:
    problem = f"holds the answers of several models or runs: `{name}` is {', '.join(map(repr, values[:5]))}"
    remedy = (
        f"Give each an entry of its own, with `where: {{{name}: {values[0]}}}` or "
        f"`add --where '{name}={values[0]}'`."
    )
    return InputError(path, problem, remedy)


def _renamed(rows: Mapping[str, dict[str, Any]], columns: Mapping[str, str]) -> Iterator[_Line]:
    read = set(columns.values())
    for place, row in rows.items():
        values = {ours: row[theirs] for ours, theirs in columns.items() if theirs in row}
        yield _Line(place, values, {name: value for name, value in row.items() if name not in read})


def _table_rows(path: Path, choice: Choice) -> Iterator[PlacedRow]:
    columns = COLUMNS | {"response": (choice.column,) if choice.column else _REPLY_NAMES}
    columns["sample_id"] = (*COLUMNS["sample_id"], "question_id", *COLUMNS["question_id"])  # Any id will do.
    try:
        return table_rows(path, columns, ("sample_id", "response"))
    except MissingColumnError as error:
        raise MissingColumnError(path, error.problem, COLUMNS_REMEDY) from None
