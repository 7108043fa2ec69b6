"""Predictions from models that are sent requests."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from drivebench_pipeline.config.kinds import AskedModel
from drivebench_pipeline.config.local import PlugInEntry
from drivebench_pipeline.domain.observations import query_for
from drivebench_pipeline.domain.records import Record
from drivebench_pipeline.domain.rows import SampleKey
from drivebench_pipeline.domain.tasks import BenchmarkTask
from drivebench_pipeline.engine.stage import Deferral, Result, Unit
from drivebench_pipeline.models.answerer import Sight, Viewer, prediction_rows
from drivebench_pipeline.models.asking import ask, default_cap, identity
from drivebench_pipeline.models.caps import cut_off_error
from drivebench_pipeline.models.frames import Frames, block_frames, block_stamps
from drivebench_pipeline.models.presets import named_preset
from drivebench_pipeline.models.requests import Picture, Reply, Request
from drivebench_pipeline.models.staging import staging_for
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition, UnitState
from drivebench_pipeline.storage.tables.answers import PREDICTIONS

_IMAGES_REMEDY = "Restore the files or correct the source's image folder, or use the preset `text_only`."
_STATES: dict[str, UnitState] = {"ok": "done", "error": "retry", "pending": "pending"}


@dataclass(frozen=True)
class Asking:
    task: BenchmarkTask
    request: Request
    future_shown: list[str]
    fault: tuple[str, str] | None
    """Why the request cannot be sent, and the remedy."""


class AskedAnswerer(Viewer[Asking]):
    def __init__(self, project: Project, partition: Partition, entry: AskedModel) -> None:
        super().__init__(project, partition)
        self._staging = staging_for(project, partition.source, named_preset(project, entry.preset))
        self._entry, self._preset = entry, self._staging.preset
        self.gets_agents = isinstance(entry, PlugInEntry) or "agents" in self._preset.state

    @cached_property
    def _default_cap(self) -> int | None:
        return default_cap(self.project, self._entry)

    @cached_property
    def _model(self) -> object:
        """A reply that was cut off is scored only under a cap of the user's, so whose cap it is counts."""
        model = identity(self.project, self._entry)
        return [model, "default cap"] if self._default_cap else model

    def settings(self) -> Mapping[str, object]:
        return {
            "model": self._model,
            "preset": self._preset.model_dump(exclude={"cleanup"}, exclude_defaults=True),
            "prompt": self._staging.prompts(),
            "images": block_stamps(self.project, self.partition) if self._preset.images else None,
        }

    def frames(self, records: Sequence[Record], also_opened: Collection[str]) -> Mapping[SampleKey, Frames]:
        return block_frames(self.project, self.partition, self._preset, records, also_opened)

    def units_from(self, shown: Iterable[tuple[BenchmarkTask, Sight]]) -> Iterable[Unit[Asking]]:
        preset, system = self._preset, self._staging.system()
        is_plug_in, start_of = isinstance(self._entry, PlugInEntry), cache(self._start)
        for task, sight in shown:
            observation, query = sight.observation, query_for(task)
            shared, common = start_of(sight)
            preamble = task.question.preamble if preset.preamble and task.question else None
            wording = self._staging.wording(observation, query, preamble)
            request = Request(
                system=system,
                shared=shared,
                prompt=wording.prompt,
                group="/".join(task.sample_key),
                repeat=task.repeat,
                observation=observation if is_plug_in else None,
                query=query if is_plug_in else None,
                expected_output_tokens=wording.expected_output_tokens,
            )
            made_from = common | {"question": query, "prompt": [system, request.prompt]}
            has_command = is_plug_in or wording.shows_command
            future = {"nav_command": has_command and observation.nav_command, "preamble": preamble}
            future_shown = [name for name, is_shown in future.items() if is_shown]
            faults = (sight.frames.fault, _IMAGES_REMEDY), (wording.fault, "Restore the file.")
            fault = next(((what, remedy) for what, remedy in faults if what), None)
            yield Unit(task.answer_key, made_from, Asking(task, request, future_shown, fault))

    def _start(self, sight: Sight) -> tuple[tuple[str | Picture, ...], dict[str, object]]:
        """What all the requests with this sight begin with, and what that is made from."""
        shared = self._staging.shared(sight.frames.pictures, sight.observation)
        state = [part for part in shared if isinstance(part, str)]
        return shared, {
            "model": self._model,
            "preset": self._preset.name,
            "images": sight.frames.content,
            "scene state": [state, sight.observation if isinstance(self._entry, PlugInEntry) else None],
        }

    def compute(self, units: Sequence[Unit[Asking]]) -> Iterable[Result | Deferral]:
        yield from (self._unsent(unit, *unit.payload.fault) for unit in units if unit.payload.fault)
        if ready := [unit for unit in units if not unit.payload.fault]:
            replies = ask(
                self.project,
                self._entry,
                [unit.payload.request for unit in ready],
                name=self.partition.model,
                stage=self.stage,
                source=self.partition.source,
            )
            yield from (self._outcome(unit, reply) for unit, reply in zip(ready, replies, strict=True))

    @cached_property
    def _answered(self) -> set[tuple[object, str]]:
        stored = self.project.lake.read(PREDICTIONS, self.partition)
        return {(row.answer_key, row.asked_fingerprint) for row in stored if row.status == "ok"}

    def _unsent(self, unit: Unit[Asking], fault: str, remedy: str) -> Result | Deferral:
        """A drive that is not mounted must not cost the answers that exist."""
        if (unit.key, unit.payload.task.asked_fingerprint) in self._answered:
            return Deferral(unit.key, f"{fault}. The stored answers are kept. {remedy}")
        rows = prediction_rows(unit.payload.task, status="error", error=fault, preset=self._preset.name)
        return Result(unit.key, rows, [unit.problem("error", f"{fault}. {remedy}")])

    def _outcome(self, unit: Unit[Asking], reply: Reply) -> Result | Deferral:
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
