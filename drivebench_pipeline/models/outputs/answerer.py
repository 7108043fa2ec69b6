"""Predictions from stored outputs. They need no image and no request."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from drivebench_pipeline.config.local import OutputsEntry
from drivebench_pipeline.domain.rows import Problem
from drivebench_pipeline.domain.tasks import BenchmarkTask
from drivebench_pipeline.engine.stage import Result, Unit
from drivebench_pipeline.models.answerer import Answerer, prediction_rows
from drivebench_pipeline.models.outputs.matching import Matches, match, wording
from drivebench_pipeline.models.outputs.store import stored_outputs
from drivebench_pipeline.models.presets import preset_of
from drivebench_pipeline.models.roster import tasks_for
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition

MAX_LINES_LISTED = 20
_REWORDED = "the stored answer is to other wording than today's question"
_AMBIGUOUS = "several questions share this id, and nothing shows which one the stored answer is to"


class OutputsAnswerer(Answerer[Result]):
    """Matching is all the work, so each unit carries its finished result."""

    def __init__(self, project: Project, partition: Partition, entry: OutputsEntry) -> None:
        super().__init__(project, partition)
        self._outputs = stored_outputs(project, entry)
        preset, blocks = preset_of(project, entry), catalog(project).blocks(partition.source)
        self._preset_name = preset.name if preset else None
        self._scene_ids = blocks[partition.block]
        self._names = self._outputs.names_of(partition.source, self._scene_ids)
        self._reports_files = partition.block == min(blocks)

    def settings(self) -> Mapping[str, object]:
        of_files = (
            [self._outputs.malformed_digest, self._outputs.digest(self._strays())]
            if self._reports_files
            else None
        )
        return {"stored outputs": [self._outputs.digest(self._names), of_files], "preset": self._preset_name}

    def units(self, tasks: Sequence[BenchmarkTask]) -> Iterable[Unit[Result]]:
        kinds = tasks_for(self.project, self.partition.model, self.partition.source)
        matches = match((row for row in self._outputs.rows(self._names) if row.task in kinds), tasks)
        results = [self._result(task, matches) for task in tasks]
        if notes := self._notes(tasks, matches) + (self._file_notes() if self._reports_files else []):
            scene_id = min(self._scene_ids)
            results.append(Result((scene_id, "", "", "", "", 0), problems=notes))  # A unit without rows.
        for result in results:
            yield Unit(result.key, {"stored outputs": [list(result.rows.values()), result.problems]}, result)

    def compute(self, units: Sequence[Unit[Result]]) -> Iterable[Result]:
        return [unit.payload for unit in units]

    def _result(self, task: BenchmarkTask, matches: Matches) -> Result:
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
        reworded = wording(last, task.question) == "different"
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

    def _notes(self, tasks: Sequence[BenchmarkTask], matches: Matches) -> list[Problem]:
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
            "were asked with more text than today's question holds": [
                rows[-1].place for task, rows in answered if wording(rows[-1], task.question) == "longer"
            ],
        }
        notes = [
            _warning(self.partition.block, f"{len(places)} of {len(tasks)} tasks {what} (first: {places[0]})")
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
        sources = catalog(self.project)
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
            what = f"{len(strays)} rows are for scenes in no source of this run (first: {strays[0].scene_id})"
            notes.append(_warning(strays[0].place, f"{what}, and were skipped"))
        return notes


def _skipped(lines: Sequence[tuple[str, str]]) -> list[Problem]:
    notes = [_warning(place, f"{place}: {why}; skipped") for place, why in lines[:MAX_LINES_LISTED]]
    if rest := lines[MAX_LINES_LISTED:]:
        place, why = rest[0]
        notes.append(_warning(place, f"{place}: {why}; skipped, with {len(rest) - 1} more like it"))
    return notes


def _warning(item: str, message: str) -> Problem:
    return Problem(item=item, severity="warning", message=f"{message}.")
