"""Predictions from stored outputs. Where a row's task cannot be shown, it is not guessed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from drivebench_pipeline.config.models import OutputsEntry
from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.domain.tables import Problem
from drivebench_pipeline.domain.tasks import BenchmarkTask
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Result, Unit
from drivebench_pipeline.models.asking import Asking, asking_for
from drivebench_pipeline.models.outputs.rows import StoredRow
from drivebench_pipeline.models.outputs.store import stored_outputs
from drivebench_pipeline.models.predictor import Predictor, prediction_rows
from drivebench_pipeline.models.presets import preset_of
from drivebench_pipeline.models.selection import tasks_for, tasks_of
from drivebench_pipeline.project import Project, service
from drivebench_pipeline.sources.catalog import catalog, is_imported
from drivebench_pipeline.storage.cache import Latest

_PROMPT_ORDER = ("ladder", "dormant", "distractor")
"""The order in which upstream numbers a sample's prompts."""
_LABELS = {"question", "options", "choices", "context"}
_MAX_LINES_LISTED = 20
_REWORDED = "the stored answer is to other wording than today's question"
_AMBIGUOUS = "several questions share this id, and nothing shows which one the stored answer is to"

_AnswerKey = tuple[str, str, str, str, str, int]
_Index = dict[object, list[BenchmarkTask]]
"""The tasks that a row with these ids may answer."""
_Candidates = list[tuple[StoredRow, list[BenchmarkTask]]]


@dataclass
class _Matches:
    """Which task each of a block's rows answers."""

    rows: dict[_AnswerKey, list[StoredRow]] = field(default_factory=lambda: defaultdict(list))
    """Each task's rows in the order of the files; the last one counts."""
    ambiguous: dict[_AnswerKey, StoredRow] = field(default_factory=dict)
    """Tasks for which there is a row that may as well answer another."""
    unknown: list[StoredRow] = field(default_factory=list)


class OutputsPredictor(Predictor[Result]):
    """Matches stored rows to tasks. That is all the work, so each unit carries its finished result."""

    def __init__(self, inputs: Inputs, entry: OutputsEntry) -> None:
        super().__init__(inputs)
        self._outputs, self._asking = stored_outputs(inputs, entry), asking_for(inputs, inputs.source)
        preset, blocks = preset_of(inputs, entry), catalog(inputs).blocks(inputs.source)
        self._preset_name = preset.name if preset else None
        self._scene_ids = blocks[inputs.partition.block]
        self._names = self._outputs.names_of(inputs.source, self._scene_ids)
        self._reports_files = inputs.partition.block == min(blocks)

    def settings(self) -> Mapping[str, object]:
        of_files = (
            [self._outputs.malformed_digest, self._outputs.digest(self._strays())]
            if self._reports_files
            else None
        )
        return {"stored outputs": [self._outputs.digest(self._names), of_files], "preset": self._preset_name}

    def lists_by_sample(self) -> bool:
        """Not if a row could suit tasks of two samples, as under a release's own ids."""
        names = [name.casefold() for scene in self._scene_ids for name in self._asking.stored_scenes([scene])]
        return len(names) == len(set(names)) and not is_imported(self.inputs, self.inputs.source)

    def units(self, tasks: Sequence[BenchmarkTask]) -> Iterable[Unit[Result]]:
        kinds = tasks_for(self.inputs, self.inputs.model, self.inputs.source)
        rows = (row for row in self._outputs.rows(self._names) if row.task in kinds)
        of_block = tasks if self.inputs.samples is None else tasks_of(self.inputs, self.inputs.partition)
        _, index = _indexes(self.inputs).get(
            tuple(map(id, of_block)), lambda: (of_block, _index(of_block, self._asking))
        )
        matches = _match(rows, index)
        results = [self._result(task, matches) for task in tasks]
        if notes := self._notes(of_block, matches) + (self._file_notes() if self._reports_files else []):
            scene_id = min(self._scene_ids)
            results.append(Result((scene_id, "", "", "", "", 0), problems=notes))  # A unit without rows.
        for result in results:
            yield Unit(result.key, {"stored outputs": [list(result.rows.values()), result.problems]}, result)

    def compute(self, units: Sequence[Unit[Result]]) -> Iterable[Result]:
        return [unit.payload for unit in units]

    def _result(self, task: BenchmarkTask, matches: _Matches) -> Result:
        key, preset = task.answer_key, self._preset_name

        def problem(severity: Literal["warning", "error"], message: str) -> list[Problem]:
            return [Problem(item="/".join(map(str, key)), severity=severity, message=message)]

        if key not in matches.rows:
            if unclear := matches.ambiguous.get(key):
                remedy = "Put prompts.jsonl beside it, or add a `qa_type` column."
                rows = prediction_rows(task, status="error", error=_AMBIGUOUS, preset=preset)
                return Result(key, rows, problem("error", f"{unclear.place}: {_AMBIGUOUS}. {remedy}"))
            return Result(key, prediction_rows(task, status="missing", preset=preset))

        *earlier, last = matches.rows[key]
        reworded = self._wording(last, task) == "different"
        error = _REWORDED if reworded else last.text if last.failed else None
        rows = prediction_rows(
            task,
            status="error" if error else "ok",
            response=None if error else last.text,
            ending=None if error else last.ending,
            superseded_responses=[row.text for row in earlier],
            error=error,
            preset=preset,
            prompt=last.prompt or last.question_text,
            latency_s=last.latency_s,
        )
        remedy = "Run the model again, or use the release that it answered."
        return Result(key, rows, problem("error", f"{last.place}: {_REWORDED}. {remedy}") if reworded else [])

    def _wording(self, row: StoredRow, task: BenchmarkTask) -> str:
        return _wording(row, task.question) if self._asking.compares_wording else "same"

    def _notes(self, tasks: Sequence[BenchmarkTask], matches: _Matches) -> list[Problem]:
        """One warning for each kind of gap in the block, however many answers share it."""
        answered = [
            (task, matches.rows[task.answer_key]) for task in tasks if task.answer_key in matches.rows
        ]
        gaps = {
            "have no stored answer, and count as `missing`": [
                "/".join(task.question_key)
                for task in tasks
                if task.answer_key not in matches.rows and task.answer_key not in matches.ambiguous
            ],
            "hold an error instead of an answer": [rows[-1].place for _, rows in answered if rows[-1].failed],
            "have duplicate answers, of which the last counts": [r[-1].place for _, r in answered if r[1:]],
            "were asked with more text than the current question has": [
                rows[-1].place for task, rows in answered if self._wording(rows[-1], task) == "longer"
            ],
        }
        notes = [
            _warning(
                self.inputs.partition.block,
                f"{len(places)} of {len(tasks)} tasks {what} (first: {places[0]})",
            )
            for what, places in gaps.items()
            if places
        ]
        unknown = [
            (row.place, f"{row.scene_id}/{row.sample_id} has no {row.task} task {row.question_id!r}")
            for row in matches.unknown
        ]
        return notes + _skipped(unknown)

    def _strays(self) -> list[str]:
        """The scenes in the outputs that no source has."""
        sources = catalog(self.inputs)
        known = {
            n
            for source in sources.opened_names
            for n in self._outputs.names_of(source, sources.scenes(source))
        }
        return sorted(set(self._outputs.scene_names) - known)

    def _file_notes(self) -> list[Problem]:
        """What belongs to no block is reported with a source's first."""
        notes = _skipped(self._outputs.malformed)
        if strays := self._outputs.rows(self._strays()):
            what = (
                f"{len(strays)} rows are for scenes that no source of this run has (first: "
                f"{strays[0].scene_id})"
            )
            notes.append(_warning(strays[0].place, f"{what}, and were skipped"))
        return notes


@service
def _indexes(project: Project) -> Latest[tuple[Sequence[BenchmarkTask], _Index]]:
    """By the identity of the tasks, which a block's models share. They are held, so that it stays theirs."""
    return Latest()


def _index(tasks: Iterable[BenchmarkTask], asking: Asking) -> _Index:
    index: _Index = defaultdict(list)
    for task in tasks:
        for ids in {_folded(*ids) for ids in asking.stored_ids(task)}:
            index[ids, task.task, task.variant, task.repeat].append(task)
    return index


def _match(rows: Iterable[StoredRow], index: _Index) -> _Matches:
    groups: dict[object, _Candidates] = defaultdict(list)
    matches = _Matches()
    for row in rows:
        key = _folded(row.scene_id, row.sample_id, row.question_id), row.task, row.variant, row.repeat
        if found := _narrowed(row, index.get(key, [])):
            groups[found[0].sample_key, key[1:]].append((row, found))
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


def _folded(scene_id: str, sample_id: str, question_id: str) -> tuple[str, str, str]:
    return scene_id.casefold(), sample_id.casefold().removeprefix("sampled_"), question_id.casefold()


def _narrowed(row: StoredRow, tasks: list[BenchmarkTask]) -> list[BenchmarkTask]:
    """The tasks left by what the row itself says of its question."""
    tasks = [t for t in tasks if not (row.qa_type and t.question) or t.question.qa_type == row.qa_type]
    if len(tasks) < 2:
        return tasks
    spelt = [t for t in tasks if t.question and row.question_id in {t.question_id, t.question.original_id}]
    tasks = spelt or tasks
    return [task for task in tasks if _wording(row, task.question) != "different"] or tasks


def _rank(task: BenchmarkTask) -> int:
    qa_type = task.question.qa_type if task.question else None
    return _PROMPT_ORDER.index(qa_type) if qa_type in _PROMPT_ORDER else 0


def _by_prompt_order(row: StoredRow, tasks: list[BenchmarkTask], group: _Candidates) -> list[BenchmarkTask]:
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
    latest = min((rank for number, rank in certain if number > row.prompt_id), default=len(_PROMPT_ORDER))
    allowed = [task for task in allowed if earliest <= _rank(task) <= latest]
    return allowed if len(allowed) == 1 else tasks


def _wording(row: StoredRow, question: Question | None) -> Literal["same", "longer", "different"]:
    """How the text stored with a row compares with today's question. No text counts as the same."""
    stored = row.question_text or row.prompt
    if stored is None or question is None:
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


def _skipped(lines: Sequence[tuple[str, str]]) -> list[Problem]:
    notes = [_warning(place, f"{place}: {why}; skipped") for place, why in lines[:_MAX_LINES_LISTED]]
    if rest := lines[_MAX_LINES_LISTED:]:
        place, why = rest[0]
        notes.append(_warning(place, f"{place}: {why}; skipped, with {len(rest) - 1} more like it"))
    return notes


def _warning(item: str, message: str) -> Problem:
    return Problem(item=item, severity="warning", message=f"{message}.")
