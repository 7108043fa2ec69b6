"""Which models answer which source, which tasks they get, and the checks of their entries."""

from collections.abc import Collection
from itertools import combinations

from drivebench_pipeline.config.documents import parse_document
from drivebench_pipeline.config.models import (
    AskedModel,
    BaselineEntry,
    ModelEntry,
    OutputsEntry,
    TransformersEntry,
)
from drivebench_pipeline.domain.questions import CF_TRAJECTORIES, QA
from drivebench_pipeline.domain.records import RECORDS
from drivebench_pipeline.domain.tables import Task
from drivebench_pipeline.domain.tasks import BenchmarkTask, benchmark_tasks
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import per_model
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.models.asking import BLIND_BASELINES, asking_for
from drivebench_pipeline.models.client import identity
from drivebench_pipeline.models.outputs.store import stored_outputs
from drivebench_pipeline.models.presets import all_presets
from drivebench_pipeline.project import Context, Project, ProjectReader, service
from drivebench_pipeline.sources.catalog import catalog, is_imported
from drivebench_pipeline.storage.cache import Latest
from drivebench_pipeline.storage.manifests import Partition

TASK_TABLES = (RECORDS, QA, CF_TRAJECTORIES)
_OPERATIONAL = {"sources", "tasks", "backbone", "devices", "batch_size", "timeout_s"}


def models_for(project: Context, source: str) -> list[str]:
    """The names of the models that answer a source."""
    return [name for name, entry in project.config.all_models.items() if _answers(project, entry, source)]


PER_MODEL = per_model(models_for)


def tasks_for(project: Context, model: str, source: str) -> list[Task]:
    """The kinds of task that a model takes on in a source. Unless `tasks:` says otherwise, stored outputs are
    held only to the kinds that they have a row for.
    """
    entry = project.config.all_models[model]
    if isinstance(entry, OutputsEntry) and "tasks" not in entry.model_fields_set:
        return [task for task in entry.tasks if task in _attempted_tasks(project, entry, source)]
    return entry.supported_tasks if isinstance(entry, BaselineEntry) else entry.tasks


def task_settings(inputs: Inputs) -> dict[str, object]:
    """What `tasks_of` depends on besides `TASK_TABLES`."""
    return {"tasks": [tasks_for(inputs, inputs.model, inputs.source), inputs.config.scoring.task_options]}


def tasks_of(project: ProjectReader, partition: Partition) -> list[BenchmarkTask]:
    """What a model is asked in a block, and scored on."""

    def of_all_models() -> list[BenchmarkTask]:
        return benchmark_tasks(
            project.read(RECORDS, partition),
            project.read(QA, partition),
            project.read(CF_TRAJECTORIES, partition),
            project.config.scoring.task_options,
        )

    tasks = _block_tasks(project).get(tuple(project.file_keys(TASK_TABLES, partition)), of_all_models)
    wanted = tasks_for(project, partition.model, partition.source)
    return [task for task in tasks if task.task in wanted]


def tasks_to_list(inputs: Inputs) -> list[BenchmarkTask]:
    """A partition's tasks, or just those of its `samples`."""
    if inputs.samples is None:
        return tasks_of(inputs, inputs.partition)
    rows = inputs.rows(RECORDS), inputs.rows(QA), inputs.rows(CF_TRAJECTORIES)
    wanted = tasks_for(inputs, inputs.model, inputs.source)
    return [t for t in benchmark_tasks(*rows, inputs.config.scoring.task_options) if t.task in wanted]


def check_models(project: Project) -> None:
    """Raise `InputError` for any model of this run that could not be run."""
    for source in catalog(project).names:
        asking_for(project, source).check(project, source)
    for keys, helper in project.config.helping_models.items():
        _check_sources(project, keys, helper)
    for name, entry in project.config.models.items():
        if project.options.models and name not in project.options.models:
            continue
        _check_sources(project, ("models", name), entry)
        if isinstance(entry, AskedModel) and entry.dimensions:
            where = _place(project, name, "dimensions")
            raise InputError(
                where,
                "is a key that only a judge can have",
                "Move the entry to `judges:`, or remove the key.",
            )
        if isinstance(entry, OutputsEntry):
            _check_outputs(project, name, entry)
        if not isinstance(entry, BaselineEntry) and entry.preset is not None:
            presets = all_presets(project)
            if entry.preset not in presets:
                where = _place(project, name, "preset")
                raise InputError(where, f"unknown preset {entry.preset!r}", suggest(entry.preset, presets))
    _check_distinct(project)


def _answers(project: Context, entry: ModelEntry, source: str) -> bool:
    if isinstance(entry, OutputsEntry) and entry.sources is None:
        return bool(_stored_scenes(project, entry, source)) and not _is_of_a_release(project, entry, source)
    if (
        isinstance(entry, BaselineEntry)
        and entry.model not in BLIND_BASELINES
        and not asking_for(project, source).has_tracks
    ):
        return False
    return catalog(project).is_among(source, entry.sources)


def _is_of_a_release(project: Context, entry: OutputsEntry, source: str) -> bool:
    """A benchmark built from logs has a release's scene ids, but other questions."""
    sources, scenes = catalog(project), set(_stored_scenes(project, entry, source))
    releases = [name for name in sources.names if is_imported(project, name)]
    return source not in releases and any(scenes & {*_stored_scenes(project, entry, r)} for r in releases)


@service
def _stored_scenes(project: Project, entry: OutputsEntry, source: str) -> list[str]:
    return stored_outputs(project, entry).names_of(source, catalog(project).scenes(source))


@service
def _attempted_tasks(project: Project, entry: OutputsEntry, source: str) -> Collection[str]:
    outputs = stored_outputs(project, entry)
    return outputs.tasks(_stored_scenes(project, entry, source) or outputs.scene_names)


@service
def _block_tasks(project: Project) -> Latest[list[BenchmarkTask]]:
    return Latest()


def _check_distinct(project: Project) -> None:
    """Two entries that make the same requests would show one model's replies under both names."""
    chosen = project.options.models or project.config.models
    asked = [(name, entry) for name, entry in project.config.models.items() if isinstance(entry, AskedModel)]
    for (first, one), (second, other) in combinations(asked, 2):
        if (first in chosen or second in chosen) and _ask_alike(project, one, other):
            remedy = "If they are different weights, give each its own `revision`. Otherwise remove one."
            raise InputError(_place(project, second), f"would make the same requests as {first!r}", remedy)


def _ask_alike(project: Project, one: AskedModel, other: AskedModel) -> bool:
    sources = catalog(project)
    if (
        any(
            getattr(one, key, None) != getattr(other, key, None)
            for key in ("kind", "model", "command", "preset")
        )
        or set(one.tasks).isdisjoint(other.tasks)
        or not any(
            sources.is_among(s, one.sources) and sources.is_among(s, other.sources) for s in sources.names
        )
    ):
        return False
    if isinstance(one, TransformersEntry):  # Its identity needs weights that may not be there yet.
        return one.model_dump(exclude=_OPERATIONAL) == other.model_dump(exclude=_OPERATIONAL)
    return identity(project, one) == identity(project, other)


def _place(project: Project, *keys: str) -> str:
    return parse_document(project.config_path).place(["models", *keys])


def _check_sources(project: Project, keys: tuple[str, ...], entry: ModelEntry) -> None:
    sources = catalog(project)
    # Under `--source` the other entries are not opened, so what they would expand to is unknown.
    unopened = [s for s in project.config.sources if not any(sources.is_among(n, [s]) for n in sources.names)]
    for source in entry.sources or []:
        if source not in sources.known_names and not any(source.startswith(f"{s}_") for s in unopened):
            where = parse_document(project.config_path).place([*keys, "sources"])
            raise InputError(where, f"unknown source {source!r}", suggest(source, sources.known_names))


def _check_outputs(project: Project, name: str, entry: OutputsEntry) -> None:
    sources, names = catalog(project), stored_outputs(project, entry).scene_names
    matched = {
        source: set(_stored_scenes(project, entry, source))
        for source in sources.names
        if _answers(project, entry, source)
    }
    if not any(matched.values()) and not project.options.sources:
        problem = f"has no answer to any scene of its sources (it has, for example, {names[0]!r})"
        raise InputError(
            _place(project, name, "path"), problem, "Add the benchmark that it answers as a source."
        )
    for one, other in combinations(matched if entry.sources is None else [], 2):
        both_released = is_imported(project, one) and is_imported(project, other)
        splits = {asking_for(project, source).stored_split for source in (one, other)}
        if matched[one] & matched[other] and (not both_released or len(splits) > 1):
            problem = f"has answers to scenes that are in both {one!r} and {other!r}"
            raise InputError(_place(project, name), problem, "Name the one that it answers under `sources:`.")
