"""The file that `drivebench bundle` writes, and predictions from it. It holds responses and no score."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from drivebench_pipeline.config.models import BundleEntry
from drivebench_pipeline.domain.predictions import PREDICTIONS, Prediction
from drivebench_pipeline.domain.tables import Task
from drivebench_pipeline.domain.tasks import BenchmarkTask
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Deferral, Result, Unit
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files import read_head, read_json
from drivebench_pipeline.models.predictor import Predictor
from drivebench_pipeline.project import Project, service
from drivebench_pipeline.storage.cache import kept_digest
from drivebench_pipeline.storage.versions import refuse_newer

_FORMAT_KEY, _HEAD_BYTES = "drivebench_bundle", 256
_UNANSWERED = "the bundle has no answer to the current version of the task. Ask its sender for a new one."

TaskHashes = dict[str, tuple[str, str]]
"""A benchmark: for each task's id, a hash of what is asked and one that also covers the truth."""


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


class BundledModel(_Part):
    """One model's entry, as far as it is shared, and its predictions by source."""

    title: str | None
    tags: dict[str, Any]
    tasks: list[Task]
    preset: str | None
    preset_fingerprint: str | None
    predictions: dict[str, list[Prediction]] = Field(min_length=1)


class Bundle(_Part):
    """Some models' responses, and the benchmarks that they answer, by source."""

    drivebench_bundle: Literal[1]
    models: dict[str, BundledModel] = Field(min_length=1)
    benchmarks: dict[str, TaskHashes]


def is_bundle(path: Path) -> bool:
    """Whether a file is named as a bundle, or begins as one."""
    with contextlib.suppress(OSError):
        return path.is_file() and (
            path.suffix.lower() == ".bundle" or _FORMAT_KEY in read_head(path, _HEAD_BYTES)
        )
    return False


@service
def read_bundle(project: Project, path: Path) -> Bundle:
    """Read a bundle, and check all of it: it comes from someone else."""

    def damaged(problem: str) -> InputError:
        return InputError(
            path, f"is not a complete bundle: {problem}", "Ask for it again, from `drivebench bundle`."
        )

    content = read_json(path)
    if isinstance(content, dict):
        refuse_newer(path, "the bundle", content.get(_FORMAT_KEY), 1)
    try:
        bundle = Bundle.model_validate(content)
    except ValidationError as failure:
        error = failure.errors()[0]
        raise damaged(f"{'.'.join(map(str, error['loc']))[:200]}: {error['msg']}") from None
    for name, model in bundle.models.items():
        for source, rows in model.predictions.items():
            if source not in bundle.benchmarks:
                raise damaged(f"it does not say what the benchmark {source!r} is")
            if faults := PREDICTIONS.violations(rows):
                raise damaged(f"the rows of {name!r} fail the check {min(faults)}")
    return bundle


class BundlePredictor(Predictor[Prediction | None]):
    """Takes a response only for the very task that it answered. Any other task is left undone."""

    def __init__(self, inputs: Inputs, entry: BundleEntry) -> None:
        super().__init__(inputs)
        self._entry = entry

    def settings(self) -> Mapping[str, object]:
        entry, path = self._entry, self.inputs.path(self._entry.path)
        if (digest := kept_digest(path, self.inputs.cache_dir)) is None:
            raise InputError(path, "does not exist", f"Restore it, or remove the model {self.inputs.model}.")
        return {"bundle": [digest, entry.model, entry.source_names], "preset": entry.preset}

    def units(self, tasks: Sequence[BenchmarkTask]) -> Iterable[Unit[Prediction | None]]:
        rows = _by_task(self.inputs, self._entry, self.inputs.source)
        for task in tasks:
            row = rows.get((task.answer_key, task.asked_fingerprint))
            yield Unit(task.answer_key, {"bundle": row}, row)

    def compute(self, units: Sequence[Unit[Prediction | None]]) -> Iterable[Result | Deferral]:
        for unit in units:
            if unit.payload is None or unit.payload.status == "pending":
                yield Deferral(unit.key, _UNANSWERED, "warning")
            else:
                yield Result(unit.key, {PREDICTIONS: [unit.payload]})


@service
def _by_task(project: Project, entry: BundleEntry, source: str) -> dict[object, Prediction]:
    """A request's key would lead to this project's own journal, so none is taken."""
    path = project.path(entry.path)
    if entry.model not in (models := read_bundle(project, path).models):
        raise InputError(path, f"holds no model {entry.model!r}", suggest(entry.model, models))
    rows = models[entry.model].predictions.get(entry.source_names.get(source, source), [])
    ours = {"preset": entry.preset, "request_key": None}
    return {(row.answer_key, row.asked_fingerprint): row.model_copy(update=ours) for row in rows}
