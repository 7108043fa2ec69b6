"""Which models answer which source, and the stages partitioned by model."""

from itertools import combinations

from drivebench_pipeline.benchmarks.colt.prompts import decision_prompt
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
from drivebench_pipeline.engine.stage import P, Stage
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.models.client import identity
from drivebench_pipeline.models.outputs.store import stored_outputs
from drivebench_pipeline.models.presets import all_presets
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog, colt_split
from drivebench_pipeline.storage.manifests import Partition

TASK_TABLES = (RECORDS, QA, CF_TRAJECTORIES)
BLIND_BASELINES = ("random", "most_frequent")
_OPERATIONAL = {"sources", "tasks", "backbone", "devices", "batch_size", "timeout_s"}


def models_for(project: Project, source: str) -> list[str]:
    return [name for name, entry in project.config.all_models.items() if _answers(project, entry, source)]


def _answers(project: Project, entry: ModelEntry, source: str) -> bool:
    if isinstance(entry, OutputsEntry) and entry.sources is None:
        return bool(_stored_scenes(project, entry, source)) and not _is_of_a_release(project, entry, source)
    if (
        isinstance(entry, BaselineEntry)
        and entry.model not in BLIND_BASELINES
        and colt_split(project, source)
    ):
        return False  # The others work from tracks, and it has none.
    return catalog(project).is_among(source, entry.sources)


def _is_of_a_release(project: Project, entry: OutputsEntry, source: str) -> bool:
    """A benchmark built from logs has a release's scene ids, but other questions."""
    sources, scenes = catalog(project), set(_stored_scenes(project, entry, source))
    releases = [name for name in sources.names if sources.source(name).is_benchmark]
    return source not in releases and any(scenes & {*_stored_scenes(project, entry, r)} for r in releases)


def _stored_scenes(project: Project, entry: OutputsEntry, source: str) -> list[str]:
    return project.once(
        ("stored scenes", entry.path, source),
        lambda: stored_outputs(project, entry).names_of(source, catalog(project).scenes(source)),
    )


def tasks_for(project: Project, model: str, source: str) -> list[Task]:
    """The kinds of task that a model takes on in a source. Unless `tasks:` says otherwise, stored outputs are
    held only to the kinds that they have a row for.
    """
    entry = project.config.all_models[model]
    if isinstance(entry, OutputsEntry) and "tasks" not in entry.model_fields_set:
        outputs = stored_outputs(project, entry)
        attempted = project.once(
            ("attempted tasks", entry.path, source),
            lambda: outputs.tasks(_stored_scenes(project, entry, source) or outputs.scene_names),
        )
        return [task for task in entry.tasks if task in attempted]
    return entry.supported_tasks if isinstance(entry, BaselineEntry) else entry.tasks


def task_settings(project: Project, partition: Partition) -> dict[str, object]:
    """What `tasks_of` depends on besides `TASK_TABLES`."""
    return {
        "tasks": [tasks_for(project, partition.model, partition.source), project.config.scoring.task_options]
    }


def tasks_of(project: Project, partition: Partition) -> list[BenchmarkTask]:
    """What a model is asked in a block, and scored on."""
    wanted = tasks_for(project, partition.model, partition.source)
    return [task for task in _block_tasks(project, partition) if task.task in wanted]


def _block_tasks(project: Project, partition: Partition) -> list[BenchmarkTask]:
    """The last block's are kept, since its models come one after another."""
    lake = project.lake
    last: dict[object, list[BenchmarkTask]] = project.once("the last block's tasks", dict)
    files = tuple(file.key for table in TASK_TABLES for _, file in lake.files(table, partition))
    if files not in last:
        last.clear()
        last[files] = benchmark_tasks(
            lake.read(RECORDS, partition),
            lake.read(QA, partition),
            lake.read(CF_TRAJECTORIES, partition),
            project.config.scoring.task_options,
        )
    return last[files]


class ModelStage(Stage[P]):
    grain = "model_block"

    def partitions(self, project: Project, source: str) -> list[Partition]:
        models = models_for(project, source)
        return [
            Partition(source, block, model) for block in catalog(project).blocks(source) for model in models
        ]


def check_models(project: Project) -> None:
    """Raise `InputError` for any model of this run that could not be run."""
    for source in catalog(project).names:
        if split := colt_split(project, source):
            decision_prompt(project, split.entry)
    for keys, helper in project.config.helping_models.items():
        _check_sources(project, keys, helper)
    for name, entry in project.config.models.items():
        if project.options.models and name not in project.options.models:
            continue
        _check_sources(project, ("models", name), entry)
        if isinstance(entry, OutputsEntry):
            _check_outputs(project, name, entry)
        if not isinstance(entry, BaselineEntry) and entry.preset is not None:
            presets = all_presets(project)
            if entry.preset not in presets:
                where = _place(project, name, "preset")
                raise InputError(where, f"unknown preset {entry.preset!r}", suggest(entry.preset, presets))
    _check_distinct(project)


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
        both_released = sources.source(one).is_benchmark and sources.source(other).is_benchmark
        splits = {split.split for source in (one, other) if (split := colt_split(project, source))}
        if matched[one] & matched[other] and (not both_released or len(splits) > 1):
            problem = f"has answers to scenes that are in both {one!r} and {other!r}"
            raise InputError(_place(project, name), problem, "Name the one that it answers under `sources:`.")
