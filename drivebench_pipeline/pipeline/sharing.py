"""Bundle models' responses for someone else, and find the sources here that a bundle answers."""

from collections.abc import Iterator
from pathlib import Path

from drivebench_pipeline.config.editing import as_configured
from drivebench_pipeline.config.models import BaselineEntry
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.predictions import PREDICTIONS, Prediction
from drivebench_pipeline.domain.questions import CF_TRAJECTORIES, QA
from drivebench_pipeline.domain.records import RECORDS
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.domain.tasks import TaskOptions, benchmark_tasks
from drivebench_pipeline.domain.text import counted
from drivebench_pipeline.engine.staleness import unfinished_models
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation.privacy import scrubber
from drivebench_pipeline.evaluation.summaries.notes import EVERY_MODEL
from drivebench_pipeline.models.outputs.bundles import (
    Bundle,
    BundledModel,
    TaskHashes,
    is_bundle,
    read_bundle,
)
from drivebench_pipeline.models.outputs.rows import ERROR_PREFIX
from drivebench_pipeline.models.presets import Preset, all_presets, preset_of
from drivebench_pipeline.models.selection import models_for, tasks_for
from drivebench_pipeline.pipeline.scope import check_narrowing
from drivebench_pipeline.pipeline.stages import stages_until
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.durable import write_whole
from drivebench_pipeline.storage.manifests import Partition

_FAILED = f"{ERROR_PREFIX} the request failed"
"""It stands for every error's own text, which may name a host or a path."""


def write_bundle(project: Project, out: Path) -> Bundle:
    """Write the whole results of the run's models on its sources. Partial ones get a notice instead."""
    check_narrowing(project)
    if out.exists() and not is_bundle(out):
        raise InputError(out, "already exists, and is not a bundle", "Choose another file with --out.")
    entries = project.config.all_models
    names = [name for name in project.options.models if not isinstance(entries[name], BaselineEntry)]
    if not names:
        raise InputError("MODEL", "names only baselines, which every project has", "Name a model of yours.")
    models = {name: _bundled(project, name) for name in names}
    sources = sorted({source for model in models.values() for source in model.predictions})
    benchmarks = {source: _task_hashes(project, source) for source in sources}
    bundle = Bundle(drivebench_bundle=1, models=models, benchmarks=benchmarks)
    write_whole(out.absolute(), bundle.model_dump_json(exclude_defaults=True).encode())
    return bundle


def bundle_entries(project: Project, path: Path) -> dict[str, Json]:
    """An entry for each of a bundle's models. Raises `InputError` unless this project has its benchmarks."""
    bundle, presets = read_bundle(project, path), all_presets(project)
    ours = {source: _task_hashes(project, source) for source in catalog(project).names}
    here = {theirs: _same_source(path, theirs, tasks, ours) for theirs, tasks in bundle.benchmarks.items()}
    if len(set(here.values())) < len(here):
        remedy = "Ask for a bundle of one of them, with `bundle --source`."
        raise InputError(path, "has two sources that both match the same source of this project", remedy)
    entries = {}
    for name, model in bundle.models.items():
        preset = presets.get(model.preset or "")
        optional = {
            "source_names": {here[theirs]: theirs for theirs in model.predictions if here[theirs] != theirs},
            "preset": model.preset if _preset_fingerprint(preset) == model.preset_fingerprint else None,
            "title": model.title,
            "tags": model.tags,
        }
        entries[name] = {
            "kind": "bundle",
            "path": as_configured(project.root, path),
            "model": name,
            "sources": [here[theirs] for theirs in model.predictions],
            "tasks": model.tasks,
        } | {key: value for key, value in optional.items() if value}
    return entries


def _bundled(project: Project, name: str) -> BundledModel:
    entry, predictions = project.config.all_models[name], {}
    for source in (source for source in catalog(project).names if name in models_for(project, source)):
        if {name, EVERY_MODEL}.intersection(
            unfinished_models(project, stages_until(PREDICTIONS.name), source)
        ):
            project.on_notice(f"Warning: the results of {name} on {source} are partial, and so left out.")
        elif rows := project.read(PREDICTIONS, Partition(source, model=name)):
            predictions[source] = list(map(_shared, rows))
    if not predictions:
        raise InputError(name, "has no complete results to share", "Finish them with `drivebench run`.")
    preset, scrub = preset_of(project, entry), scrubber(project)
    return BundledModel(
        title=scrub(entry.title),
        tags={key: scrub(value) if isinstance(value, str) else value for key, value in entry.tags.items()},
        tasks=sorted({task for source in predictions for task in tasks_for(project, name, source)}),
        preset=preset.name if preset else None,
        preset_fingerprint=_preset_fingerprint(preset),
        predictions=predictions,
    )


def _shared(row: Prediction) -> Prediction:
    earlier = [
        _FAILED if text.lstrip().startswith(ERROR_PREFIX) else text for text in row.superseded_responses
    ]
    private = dict.fromkeys(("prompt", "preset", "request_key"))
    return row.model_copy(update={**private, "error": row.error and _FAILED, "superseded_responses": earlier})


def _preset_fingerprint(preset: Preset | None) -> str | None:
    return fingerprint(preset.model_dump(exclude_defaults=True)) if preset else None


def _task_hashes(project: Project, source: str) -> TaskHashes:
    hashes = {}
    for block in catalog(project).blocks(source):
        at = Partition(source, block)
        rows = project.read(RECORDS, at), project.read(QA, at), project.read(CF_TRAJECTORIES, at)
        for task in benchmark_tasks(*rows, TaskOptions()):
            name = "/".join(task.question_key) + ("/cte" if task.task == "cte" else "")
            hashes[name] = task.asked_fingerprint[:16], task.benchmark_fingerprint[:16]
    return hashes


def _same_source(path: Path, name: str, theirs: TaskHashes, sources: dict[str, TaskHashes]) -> str:
    """The source here with exactly these tasks. The error compares them with the nearest."""
    same = [source for source, ours in sources.items() if ours == theirs]
    if name in same or len(same) == 1:
        return name if name in same else same[0]
    if same:
        problem = f"has answers to {name!r}, which could be {' or '.join(same)} in this project"
        raise InputError(path, problem, f"Rename the right source to {name!r}.")
    nearest = max(sources, key=lambda source: len(sources[source].keys() & theirs.keys()), default="")
    if not sources.get(nearest, {}).keys() & theirs.keys():
        problem = f"has answers to {name!r}, but this project has none of its {counted(len(theirs), 'task')}"
        raise InputError(path, problem, "Add that benchmark as a source, and run `drivebench run` first.")
    differences = "; ".join(_differences(theirs, sources[nearest]))
    problem = (
        f"has answers to a different benchmark. Its {name!r} differs from {nearest!r} here: {differences}"
    )
    remedy = (
        "Both projects need the same data, settings and reviews, and a complete run. Otherwise, share the "
        "benchmark itself with `drivebench export`."
    )
    raise InputError(path, problem, remedy)


def _differences(theirs: TaskHashes, ours: TaskHashes) -> Iterator[str]:
    changed = {name for name in theirs.keys() & ours.keys() if theirs[name] != ours[name]}
    reworded = {name for name in changed if theirs[name][0] != ours[name][0]}
    for what, names in {
        "only in the bundle": theirs.keys() - ours.keys(),
        "only here": ours.keys() - theirs.keys(),
        "with other words or marks": reworded,
        "with another right answer": changed - reworded,
    }.items():
        if names:
            yield f"{counted(len(names), 'task')} {what} (first: {min(names)})"
