"""A file may hold the answers of several models or seeds, and an entry takes those of one."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from drivebench_pipeline.domain.rows import BASE_VARIANT
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files.spreadsheets import number, plain
from drivebench_pipeline.files.tables import cell_text
from drivebench_pipeline.models.outputs.columns import Rows, column_named, names_in
from drivebench_pipeline.models.outputs.rows import StoredRow

_MODEL = re.compile(r"(model|llm|vlm|checkpoint|ckpt)(name|id|path|nameorpath)?")
_RUN = re.compile(
    r".*seed|(run|trial|experiment|exp|rep|repetition|generation|completion|rollout)(name|id|idx|index)?|"
    r"temperature|(global)?step|epoch|method|adapter|preset"
)
_OF_ONE_REQUEST = re.compile(r".*(time|timestamp|date|tokens|correct|score)")


def check_where(path: Path, where: Mapping[str, str], rows: Rows) -> None:
    """Refuse a column or a value that no row has."""
    for name, wanted in where.items():
        values = _values(column_named(path, name, names_in(rows)), rows)
        if not any(_is_same(value, wanted) for value in values):
            raise InputError(path, f"has no row whose `{name}` is {wanted!r}", suggest(wanted, values))


def is_wanted(row: dict[str, Any], where: Mapping[str, str]) -> bool:
    return all(
        any(plain(theirs) == plain(name) and _is_same(cell_text(row[theirs]), wanted) for theirs in row)
        for name, wanted in where.items()
    )


def _is_same(value: str, wanted: str) -> bool:
    """A number is the same in any spelling, as YAML and spreadsheets have their own."""
    return value == wanted or number(value) == number(wanted)


def check_one_run(path: Path, answers: Sequence[tuple[StoredRow, dict[str, Any]]]) -> None:
    """Refuse several runs, given each answer with the columns that were not read."""
    unread = [others for _, others in answers]
    by_task = defaultdict(list)
    for row, others in answers:
        if not row.failed:
            task = row.scene_id, row.sample_id, row.question_id, row.qa_type, row.prompt_id, row.question_text
            by_task[*task, row.task, row.variant, row.repeat].append(others)
    repeated = [rows for rows in by_task.values() if len(rows) > 1]
    for name in names_in(unread):
        if _tells_runs_apart(name, unread, repeated):
            raise _several_runs(path, name, _values(name, unread))
    variants = sorted({row.variant for row, _ in answers if not row.variant.startswith("rotation_")})
    if len(variants) > 1 and BASE_VARIANT not in variants:
        raise _several_runs(path, "variant", variants)


def _tells_runs_apart(name: str, rows: Rows, repeated: Sequence[Rows]) -> bool:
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


def _values(name: str, rows: Rows) -> list[str]:
    return sorted({cell_text(row.get(name)) for row in rows} - {""})


def _several_runs(path: Path, name: str, values: Sequence[str]) -> InputError:
    problem = f"holds the answers of several models or runs: `{name}` is {', '.join(map(repr, values[:5]))}"
    remedy = (
        f"Give each an entry of its own, with `where: {{{name}: {values[0]}}}` or "
        f"`add --where '{name}={values[0]}'`."
    )
    return InputError(path, problem, remedy)
