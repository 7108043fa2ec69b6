"""The stages that merge and train, and the way from a model entry to the checkpoints that they make.

Their rows point to folders outside the lake.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from drivebench_pipeline.adaptation.folders import build_once
from drivebench_pipeline.adaptation.launching import TrainingError, TrainingJob, run_job
from drivebench_pipeline.adaptation.recipes import (
    ADAPTER_NAME,
    MERGE_REPORT_NAME,
    MERGE_VERSION,
    STEPS_NAME,
    TRAINING_VERSION,
    MergeRecipe,
    TrainingRecipe,
    merge_recipes,
    place,
    training_recipe,
)
from drivebench_pipeline.adaptation.tables import (
    ADAPTERS,
    MERGED_CHECKPOINTS,
    TRAINING_STEPS,
    MergedCheckpoint,
    TrainedAdapter,
    TrainingStep,
)
from drivebench_pipeline.adaptation.weights import weights_fingerprint
from drivebench_pipeline.config.adaptation import Adaptation
from drivebench_pipeline.config.models import Loading, TransformersEntry
from drivebench_pipeline.domain.tables import Problem, Table
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Result, Stage, Unit, per_name
from drivebench_pipeline.engine.staleness import why_stale
from drivebench_pipeline.errors import InputError, require_extra, suggest
from drivebench_pipeline.files import read_json, stamp
from drivebench_pipeline.project import Context, Project
from drivebench_pipeline.storage.cache import file_digest, kept
from drivebench_pipeline.storage.manifests import Partition

MOST_ROUNDED_AWAY = 0.1


def _names_in_scope(project: Context) -> list[str]:
    wanted = project.options.adaptations
    return [name for name in project.config.adaptations if not wanted or name in wanted]


class MergingStage(Stage[MergeRecipe]):
    """Merges a base model with an expert, once for each alpha."""

    name = "merged_checkpoints"
    version = MERGE_VERSION
    partitioning = per_name("adaptation", _names_in_scope)
    writes = (MERGED_CHECKPOINTS,)
    unit_columns = ("folder",)

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        return _made_from(list(self.units(inputs)))

    def has_its_files(self, inputs: Inputs) -> bool:
        return _has_folders(inputs, MERGED_CHECKPOINTS)

    def units(self, inputs: Inputs) -> Iterable[Unit[MergeRecipe]]:
        for recipe in merge_recipes(inputs, inputs.source).values():
            folder = inputs.shown(recipe.folder)
            names = [recipe.base.name, recipe.expert.name, folder]
            yield Unit((folder,), recipe.made_from | {"names": names}, recipe)

    def compute_one(self, inputs: Inputs, unit: Unit[MergeRecipe]) -> Result:
        recipe = unit.payload

        def fill(draft: Path) -> None:
            require_extra("adapt", place(inputs, inputs.source))
            from drivebench_pipeline.adaptation.merging import merge

            label = f"Merging {inputs.partition} at {recipe.alpha:g}"
            merge(recipe, draft, lambda done, total: inputs.on_progress(label, done, total))

        build_once(recipe.folder, fill)
        row = MergedCheckpoint(
            alpha=recipe.alpha,
            method=recipe.settings.method,
            folder=inputs.shown(recipe.folder),
            fingerprint=weights_fingerprint(recipe.folder, inputs.cache_dir),
            base=recipe.base.name,
            base_fingerprint=recipe.base.fingerprint,
            expert=recipe.expert.name,
            expert_kind="lora" if recipe.expert.lora_weights else "model",
            expert_fingerprint=recipe.expert.fingerprint,
            **read_json(recipe.folder / MERGE_REPORT_NAME)["counts"],
        )
        return Result(
            unit.key, {MERGED_CHECKPOINTS: [row]}, [unit.problem("warning", w) for w in _warnings(row)]
        )


class TrainingStage(Stage[TrainingRecipe]):
    """Trains an adapter on the base model or on a merged checkpoint."""

    name = "adapters"
    version = TRAINING_VERSION
    partitioning = per_name("adaptation", _names_in_scope)
    reads = (MERGED_CHECKPOINTS,)
    prompts = ("driver",)
    writes = (ADAPTERS, TRAINING_STEPS)

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        return _made_from(list(self.units(inputs)))

    def has_its_files(self, inputs: Inputs) -> bool:
        return _has_folders(inputs, ADAPTERS)

    def units(self, inputs: Inputs) -> Iterable[Unit[TrainingRecipe]]:
        if recipe := training_recipe(inputs, inputs.source):
            names = [recipe.adaptation.base, recipe.settings.manifest, inputs.shown(recipe.parent)]
            yield Unit((), recipe.made_from | {"names": [names, recipe.examples.logs]}, recipe)

    def compute_one(self, inputs: Inputs, unit: Unit[TrainingRecipe]) -> Result:
        recipe, backbone = unit.payload, unit.payload.backbone
        if not backbone.folder.is_dir():
            return _to_retry(unit, "Its merged checkpoint is missing.")
        job = TrainingJob(
            where=place(inputs, inputs.source, "train"),
            adaptation=recipe.adaptation,
            settings=recipe.settings,
            backbone=backbone.folder,
            backbone_fingerprint=weights_fingerprint(backbone.folder, inputs.cache_dir),
            manifest=recipe.manifest,
            system=recipe.system,
        )

        def on_step(done: int, total: int, loss: str) -> None:
            inputs.on_progress(f"Training {inputs.partition}, loss {loss}", done, total)

        def fill(draft: Path) -> None:
            require_extra("adapt", job.where)
            # Earlier adaptations may have taken hours.
            if stamp(recipe.manifest) != recipe.examples.manifest_stamp:
                raise InputError(recipe.manifest, "changed during the run", "Run `drivebench adapt` again.")
            run_job(job, draft, on_step)

        try:
            build_once(recipe.folder, fill)
        except TrainingError as error:
            return _to_retry(unit, str(error))
        steps = [TrainingStep(**step) for step in read_json(recipe.folder / STEPS_NAME)]
        adapter = TrainedAdapter(
            method=recipe.settings.method,
            folder=inputs.shown(recipe.folder),
            fingerprint=file_digest(recipe.folder / ADAPTER_NAME),
            backbone=inputs.shown(backbone.folder) if isinstance(backbone, MergeRecipe) else backbone.name,
            backbone_fingerprint=job.backbone_fingerprint,
            merged_alpha=recipe.adaptation.chosen_alpha,
            manifest=recipe.settings.manifest,
            manifest_fingerprint=recipe.examples.fingerprint,
            logs=recipe.examples.logs,
            n_examples=recipe.examples.n_examples,
            n_steps=len(steps),
        )
        return Result(unit.key, {ADAPTERS: [adapter], TRAINING_STEPS: steps})


MERGING = MergingStage()
ADAPTATION = MERGING, TrainingStage()


def why_not_ready(project: Project, entry: TransformersEntry) -> str | None:
    """Say why an entry's checkpoints are missing or stale, if they are. They must then not be scored."""
    _, _, takes_adapter = _wanted_of(project, entry)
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
    adaptation, alpha, takes_adapter = _wanted_of(project, entry)
    paths = {} if alpha is None else {"model": merge_recipes(project, entry.adaptation)[alpha].folder}
    if takes_adapter and (recipe := training_recipe(project, entry.adaptation)):
        paths = {"model": recipe.backbone.folder, "adapter": recipe.folder}
    inherited = adaptation.model_dump(include=Loading.model_fields.keys() - entry.model_fields_set)
    return entry.model_copy(update=inherited | {key: str(path) for key, path in paths.items()})


def trained_logs(project: Context, entry: TransformersEntry) -> list[str]:
    """The recordings that its adapter has seen, as far as the manifest says."""
    _, _, takes_adapter = _wanted_of(project, entry)
    recipe = training_recipe(project, entry.adaptation or "") if takes_adapter else None
    return recipe.examples.logs if recipe else []


def checkpoint_lineage(project: Project, model: str) -> dict[str, Any] | None:
    """The rows behind a model's weights; None unless it names an adaptation."""
    entry = project.config.models.get(model)
    if not isinstance(entry, TransformersEntry) or not entry.adaptation:
        return None
    _, alpha, takes_adapter = _wanted_of(project, entry)
    partition = Partition(entry.adaptation)
    merges = [row for row in project.lake.read(MERGED_CHECKPOINTS, partition) if row.alpha == alpha]
    adapters = project.lake.read(ADAPTERS, partition) if takes_adapter else []
    return {
        "adaptation": entry.adaptation,
        "merge": merges[0].model_dump() if merges else None,
        "adapter": adapters[0].model_dump() if adapters else None,
    }


def _made_from(units: Sequence[Unit[Any]]) -> Mapping[str, object]:
    """What the units are made from, as their stage's settings. They cost little to list."""
    return {name: [unit.made_from[name] for unit in units] for name in (units[0].made_from if units else ())}


def _has_folders(inputs: Inputs, table: Table[Any]) -> bool:
    folders = kept(
        inputs.cache_dir,
        ("checkpoint folders", table.name, inputs.partition),
        inputs.file_keys([table], inputs.partition),
        lambda: [row["folder"] for row in inputs.columns(table, "folder")],
    )
    return all(inputs.path(folder).is_dir() for folder in folders)


def _warnings(row: MergedCheckpoint) -> Iterable[str]:
    if row.rounded_away > MOST_ROUNDED_AWAY:
        yield (
            f"{row.rounded_away:.0%} of the merged weights were rounded back to the base's values. Use "
            "`dtype: float32`."
        )
    if not row.n_spherical + row.n_linear:
        yield "The expert has the base's weights, so merging changed nothing."


def _to_retry(unit: Unit[TrainingRecipe], message: str) -> Result:
    problem = Problem(item="adapter", severity="error", message=message)
    return Result(unit.key, problems=[problem], state="retry")


def _wanted_of(project: Context, entry: TransformersEntry) -> tuple[Adaptation, float | None, bool]:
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
