"""Predictions from models that are sent requests: hosted ones, local ones and plug-ins."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

from drivebench_pipeline.adaptation.stages import trained_logs, why_not_ready
from drivebench_pipeline.config.models import AskedModel, PlugInEntry, TransformersEntry
from drivebench_pipeline.domain.predictions import PREDICTIONS
from drivebench_pipeline.domain.questions import FROM_ABOVE, Question
from drivebench_pipeline.domain.records import RECORDS, Record
from drivebench_pipeline.domain.tables import Problem, SampleKey
from drivebench_pipeline.domain.tasks import BenchmarkTask, Observation, query_for
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Deferral, Result, Unit
from drivebench_pipeline.models.asking import asking_for
from drivebench_pipeline.models.caps import cut_off_error
from drivebench_pipeline.models.client import ask, default_cap, identity
from drivebench_pipeline.models.frames import Frames, block_frames, block_stamps, marked_picture
from drivebench_pipeline.models.predictor import (
    AwaitedPredictor,
    Predictor,
    Showing,
    ShownSample,
    prediction_rows,
)
from drivebench_pipeline.models.presets import named_preset
from drivebench_pipeline.models.prompting import terms_text
from drivebench_pipeline.models.requests import Picture, Reply, Request
from drivebench_pipeline.models.selection import tasks_of
from drivebench_pipeline.project import service
from drivebench_pipeline.storage.manifests import UnitState

_IMAGES_REMEDY = (
    "Restore the files or correct the source's image folder. Without cameras, use the preset `birds_eye` or "
    "`text_only`."
)
_NOT_SHOWN = (
    "its preset does not show what this question or its twin is about, so it is not asked. Choose a preset "
    "that does, or build questions for fewer cameras with `questions.cameras`."
)
_STATES: dict[str, UnitState] = {"ok": "done", "error": "retry", "pending": "pending"}
_SEEN = "The model was trained on this log, so its scores here are not a fair test. Give it other `sources`."
_TRAINED_ON = "training logs"
_why_not_ready = service(why_not_ready)


@dataclass(frozen=True)
class TaskRequest:
    """A task with the request that asks it."""

    task: BenchmarkTask
    request: Request
    future_shown: list[str]
    fault: tuple[str, str] | None
    """Why the request cannot be sent, and the remedy."""
    is_shown: bool = True
    """Whether the preset shows what the question is about."""


class ModelPredictor(Predictor[TaskRequest]):
    """Puts each task to a hosted model, a local one or a plug-in, as its preset says."""

    def __init__(self, inputs: Inputs, entry: AskedModel) -> None:
        super().__init__(inputs)
        self._benchmark = asking_for(inputs, inputs.source)
        self._prompter = self._benchmark.prompter(inputs, named_preset(inputs, entry.preset))
        self._entry, self._preset = entry, self._prompter.preset

    @cached_property
    def _default_cap(self) -> int | None:
        return default_cap(self.inputs, self._entry)

    @cached_property
    def _model(self) -> object:
        """A reply that was cut off is scored only under a cap of the user's, so whose cap it is counts."""
        model = identity(self.inputs, self._entry)
        return [model, "default cap"] if self._default_cap else model

    def settings(self) -> Mapping[str, object]:
        return {
            "model": self._model,
            "preset": self._preset.model_dump(exclude={"cleanup"}, exclude_defaults=True),
            "prompt": self._prompter.texts(self._benchmark.prompts),
            "images": block_stamps(self.inputs, self.inputs.partition) if self._preset.images else None,
        }

    def frames(self, records: Sequence[Record], also_opened: Collection[str]) -> Mapping[SampleKey, Frames]:
        marked: defaultdict[SampleKey, set[str]] = defaultdict(set)
        if not self._preset.refers_in_words and self._preset.cameras - {FROM_ABOVE}:
            for question in self._marked_questions:
                marked[question.sample_key] |= {question.marks[0].camera} - {FROM_ABOVE}
        return block_frames(self.inputs, self.inputs.partition, self._preset, records, also_opened, marked)

    @cached_property
    def _marked_questions(self) -> list[Question]:
        return [
            task.question
            for task in tasks_of(self.inputs, self.inputs.partition)
            if task.question and task.question.marks
        ]

    @cached_property
    def _not_shown(self) -> set[tuple[str, str, str]]:
        """Twins are left out together, so that what is asked stays balanced."""
        questions = self._marked_questions
        unseen = [q for q in questions if not all(map(self._preset.shows, q.marks))]
        pairs = {question.pair_id for question in unseen} - {None}
        return {q.question_key for q in (*unseen, *(q for q in questions if q.pair_id in pairs))}

    def units(self, tasks: Sequence[BenchmarkTask]) -> Iterable[Unit[TaskRequest]]:
        return self.units_from(self.showing(tasks, with_agents="agents" in self._preset.state))

    def units_from(self, shown: Iterable[Showing]) -> Iterable[Unit[TaskRequest]]:
        preset, system = self._preset, self._prompter.system()
        is_plug_in, start_of = isinstance(self._entry, PlugInEntry), cache(self._start)
        for task, sample in shown:
            query = query_for(task, in_words=preset.refers_in_words)
            observation, shared, common = start_of(sample)
            marks = task.question.marks if task.question else []
            is_marked = bool(marks) and not preset.refers_in_words
            marked = marked_picture(sample.frames.pictures, marks) if is_marked else None
            preamble = task.question.preamble if preset.preamble and task.question else None
            wording = self._prompter.wording(sample.observation, query, preamble)
            request = Request(
                system=system,
                shared=shared,
                marked=marked,
                prompt=f"{self._terms}\n\n{wording.prompt}" if marks else wording.prompt,
                group="/".join(task.sample_key),
                repeat=task.repeat,
                task=query.task,
                observation=observation,
                query=query if is_plug_in else None,
                expected_output_tokens=wording.expected_output_tokens,
            )
            made_from = common | {"question": query, "prompt": [system, request.prompt]}
            made_from |= {"marks": marked.sha256} if marked else {}
            future = {
                "nav_command": wording.shows_command and sample.observation.nav_command,
                "preamble": preamble,
            }
            future_shown = [name for name, is_shown in future.items() if is_shown]
            faults = (sample.frames.fault, _IMAGES_REMEDY), (wording.fault, "Restore the file.")
            fault = next(((what, remedy) for what, remedy in faults if what), None)
            is_shown = task.question_key not in self._not_shown
            yield Unit(task.answer_key, made_from, TaskRequest(task, request, future_shown, fault, is_shown))

    @cached_property
    def _terms(self) -> str:
        return terms_text(self.inputs, marked=not self._preset.refers_in_words)

    def _start(
        self, sample: ShownSample
    ) -> tuple[Observation | None, tuple[str | Picture, ...], dict[str, object]]:
        """A plug-in's data, what all requests about this sample begin with, and what both are made from."""
        data = self._preset.narrowed(sample.observation) if isinstance(self._entry, PlugInEntry) else None
        shared = self._prompter.shared(sample.frames.unmarked, sample.observation)
        state = [part for part in shared if isinstance(part, str)]
        return (
            data,
            shared,
            {
                "model": self._model,
                "preset": self._preset.name,
                "images": sample.frames.content,
                "scene state": [state, data],
            },
        )

    def compute(self, units: Sequence[Unit[TaskRequest]]) -> Iterable[Result | Deferral]:
        unseen = [unit for unit in units if not unit.payload.is_shown]
        yield from (Deferral(unit.key, _NOT_SHOWN, "warning") for unit in unseen)
        units = [unit for unit in units if unit.payload.is_shown]
        yield from (self._unsent(unit, *unit.payload.fault) for unit in units if unit.payload.fault)
        if ready := [unit for unit in units if not unit.payload.fault]:
            replies = ask(
                self.inputs,
                self._entry,
                [unit.payload.request for unit in ready],
                name=self.inputs.model,
                stage=self.inputs.stage_name,
                source=self.inputs.source,
            )
            yield from (self._outcome(unit, reply) for unit, reply in zip(ready, replies, strict=True))

    @cached_property
    def _answered(self) -> set[tuple[object, str]]:
        stored = self.inputs.rows(PREDICTIONS)
        return {(row.answer_key, row.asked_fingerprint) for row in stored if row.status == "ok"}

    def _unsent(self, unit: Unit[TaskRequest], fault: str, remedy: str) -> Result | Deferral:
        """A drive that is not mounted must not cost the answers that exist."""
        if (unit.key, unit.payload.task.asked_fingerprint) in self._answered:
            return Deferral(unit.key, f"{fault}. The stored answers are kept. {remedy}")
        rows = prediction_rows(unit.payload.task, status="error", error=fault, preset=self._preset.name)
        return Result(unit.key, rows, [unit.problem("error", f"{fault}. {remedy}")])

    def _outcome(self, unit: Unit[TaskRequest], reply: Reply) -> Result | Deferral:
        if reply.status == "deferred":
            return Deferral(unit.key, reply.reason or "not sent", reply.severity)
        error = (reply.reason or "the request failed").rstrip(".") if reply.status == "error" else None
        status = reply.status
        if self._default_cap and reply.ending == "truncated":
            status, error = "error", cut_off_error(self._default_cap)
        rows = prediction_rows(
            unit.payload.task,
            status=status,
            response=(reply.text or "") if status == "ok" else None,
            ending=reply.ending,
            error=error,
            preset=self._preset.name,
            future_shown=unit.payload.future_shown,
            prompt=unit.payload.request.prompt,
            request_key=reply.key,
            latency_s=reply.latency_s,
        )
        problems = [unit.problem("error", _with_remedy(error))] if error else []
        return Result(unit.key, rows, problems, _STATES[status])


def _with_remedy(error: str) -> str:
    has_one = "--retry-failed" in error or "sets no `max_tokens`" in error
    return f"{error}." if has_one else f"{error}. The next run asks again."


def adapted_predictor(inputs: Inputs, entry: TransformersEntry) -> AwaitedPredictor | ModelPredictor:
    """Return the predictor of an adapted model, or one that waits until `adapt` has made it."""
    if reason := _why_not_ready(inputs, entry):
        return AwaitedPredictor(inputs, reason)
    return _AdaptedPredictor(inputs, entry)


class _AdaptedPredictor(ModelPredictor):
    """Warns of every answer about a log that the adapter was trained on."""

    def __init__(self, inputs: Inputs, entry: TransformersEntry) -> None:
        super().__init__(inputs, entry)
        self._logs = set(trained_logs(inputs, entry))

    def settings(self) -> Mapping[str, object]:
        return {**super().settings(), _TRAINED_ON: self._logs}

    def units_from(self, shown: Iterable[Showing]) -> Iterable[Unit[TaskRequest]]:
        records = self.inputs.rows(RECORDS)
        seen = {record.scene_id: record.recording for record in records if record.recording in self._logs}
        for unit in super().units_from(shown):
            log = seen.get(unit.payload.task.scene_id)
            yield replace(unit, made_from={**unit.made_from, _TRAINED_ON: log})

    def compute(self, units: Sequence[Unit[TaskRequest]]) -> Iterable[Result | Deferral]:
        logs = {unit.key: unit.made_from[_TRAINED_ON] for unit in units}
        for result in super().compute(units):
            if isinstance(result, Result) and (log := logs[result.key]):
                warning = Problem(item=str(log), severity="warning", message=_SEEN)
                result = replace(result, problems=[*result.problems, warning])
            yield result
