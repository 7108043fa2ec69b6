"""From a model entry to the checkpoints that an adaptation made for it."""

from typing import Any

from drivebench_pipeline.adaptation.recipes import merge_recipes, training_recipe
from drivebench_pipeline.adaptation.stages import ADAPTATION, MERGING
from drivebench_pipeline.config.adaptation import Adaptation
from drivebench_pipeline.config.local import Loading, TransformersEntry
from drivebench_pipeline.engine.staleness import why_stale
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.adaptation import ADAPTERS, MERGED_CHECKPOINTS


def wanted_of(project: Project, entry: TransformersEntry) -> tuple[Adaptation, float | None, bool]:
    """The entry's adaptation, the alpha of its backbone, and whether it takes the adapter."""
    name, known = entry.adaptation or "", project.config.adaptations
    where = f"{project.config_path} (adaptation: {name})"
    if name not in known:
        raise InputError(where, "is not under `adaptations`", suggest(name, known))
    adaptation = known[name]
    alpha = adaptation.chosen_alpha if entry.merged_alpha is None else entry.merged_alpha
    if (adaptation.merge or alpha is not None) and alpha not in adaptation.alphas:
        remedy = f"Set the model's `merged_alpha` to one of {adaptation.alphas}."
        raise InputError(where, "has no such merged checkpoint, or several", remedy)
    return adaptation, alpha, adaptation.train is not None and entry.merged_alpha is None


def why_not_ready(project: Project, entry: TransformersEntry) -> str | None:
    """A checkpoint that the configuration no longer describes must not be scored under its name."""
    _, _, takes_adapter = wanted_of(project, entry)
    partition = Partition(entry.adaptation or "")
    for stage in ADAPTATION if takes_adapter else (MERGING,):
        try:
            is_built = project.lake.manifest(stage.name, partition)  # Else looking would download its base.
            reasons = why_stale(project, stage, partition) if is_built else ["not built yet"]
        except InputError as error:
            return str(error)
        if reasons:
            return f"the adaptation {partition} is not up to date ({reasons[0]}). Run `drivebench adapt`."
    return None


def by_path(project: Project, entry: TransformersEntry) -> TransformersEntry:
    """The same model with its adaptation's folders as `model` and `adapter`, shown images as in training."""
    if not entry.adaptation:
        return entry
    if reason := why_not_ready(project, entry):
        raise InputError(project.config_path, "a model cannot be loaded", reason[0].upper() + reason[1:])
    adaptation, alpha, takes_adapter = wanted_of(project, entry)
    paths = {} if alpha is None else {"model": merge_recipes(project, entry.adaptation)[alpha].folder}
    if takes_adapter and (recipe := training_recipe(project, entry.adaptation)):
        paths = {"model": recipe.backbone.folder, "adapter": recipe.folder}
    inherited = adaptation.model_dump(include=Loading.model_fields.keys() - entry.model_fields_set)
    return entry.model_copy(update=inherited | {key: str(path) for key, path in paths.items()})


def trained_logs(project: Project, entry: TransformersEntry) -> list[str]:
    """The recordings that its adapter has seen, as far as the manifest says."""
    _, _, takes_adapter = wanted_of(project, entry)
    recipe = training_recipe(project, entry.adaptation or "") if takes_adapter else None
    return recipe.examples.logs if recipe else []


def checkpoint_lineage(project: Project, model: str) -> dict[str, Any] | None:
    """The rows behind a model's weights; None unless it names an adaptation."""
    entry = project.config.models.get(model)
    if not isinstance(entry, TransformersEntry) or not entry.adaptation:
        return None
    _, alpha, takes_adapter = wanted_of(project, entry)
    partition = Partition(entry.adaptation)
    merges = [row for row in project.lake.read(MERGED_CHECKPOINTS, partition) if row.alpha == alpha]
    adapters = project.lake.read(ADAPTERS, partition) if takes_adapter else []
    return {
        "adaptation": entry.adaptation,
        "merge": merges[0].model_dump() if merges else None,
        "adapter": adapters[0].model_dump() if adapters else None,
    }
