"""The stages that merge and train, and the lineage of the checkpoints that they make."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from drivebench_pipeline.adaptation.folders import build_once, require_extra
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
from drivebench_pipeline.domain.tables import Problem
from drivebench_pipeline.engine.stage import P, Result, SourceStage, Unit
from drivebench_pipeline.engine.staleness import why_stale
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files import read_json, stamp
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.cache import file_digest, kept
from drivebench_pipeline.storage.manifests import Partition

# MERGED The stages that merge and train. Their rows point to folders outside the lake.
MOST_ROUNDED_AWAY = 0.1


class _AdaptationStage(SourceStage[P]):
    grain = "adaptation"

    def sources(self, project: Project) -> list[str]:
        wanted = project.options.adaptations
        return [name for name in project.config.adaptations if not wanted or name in wanted]

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        """A unit costs little to list, and these are what it is made from."""
        units = list(self.units(project, partition))
        return {
            name: [unit.made_from[name] for unit in units] for name in (units[0].made_from if units else ())
        }

    def has_its_files(self, project: Project, partition: Partition) -> bool:
        lake, table = project.lake, self.writes[0]
        folders = kept(
            project.cache_dir,
            ("checkpoint folders", table.name, partition),
            [file.key for _, file in lake.files(table, partition)],
            lambda: [row["folder"] for row in lake.read_columns(table, partition, "folder")],
        )
        return all(project.path(folder).is_dir() for folder in folders)


class MergingStage(_AdaptationStage[MergeRecipe]):
    name = "merged_checkpoints"
    version = MERGE_VERSION
    writes = (MERGED_CHECKPOINTS,)
    unit_columns = ("folder",)

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[MergeRecipe]]:
        for recipe in merge_recipes(project, partition.source).values():
            folder = _shown(project, recipe.folder)
            names = [recipe.base.name, recipe.expert.name, folder]
            yield Unit((folder,), recipe.made_from | {"names": names}, recipe)

    def compute_one(self, project: Project, partition: Partition, unit: Unit[MergeRecipe]) -> Result:
        recipe = unit.payload

        def fill(draft: Path) -> None:
            require_extra("adapt", place(project, partition.source))
            from drivebench_pipeline.adaptation.merging import merge

            label = f"merging {partition} at {recipe.alpha:g}"
            merge(recipe, draft, lambda done, total: project.on_progress(label, done, total))

        build_once(recipe.folder, fill)
        row = MergedCheckpoint(
            alpha=recipe.alpha,
            method=recipe.settings.method,
            folder=_shown(project, recipe.folder),
            fingerprint=weights_fingerprint(recipe.folder, project.cache_dir),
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


def _warnings(row: MergedCheckpoint) -> Iterable[str]:
    if row.rounded_away > MOST_ROUNDED_AWAY:
        yield f"{row.rounded_away:.0%} of the moved weights rounded back to the base's. Use `dtype: float32`."
    if not row.n_spherical + row.n_linear:
        yield "The expert has the base's weights, so merging changed nothing."


class TrainingStage(_AdaptationStage[TrainingRecipe]):
    name = "adapters"
    version = TRAINING_VERSION
    reads = (MERGED_CHECKPOINTS,)
    writes = (ADAPTERS, TRAINING_STEPS)
    unit_columns = ()

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[TrainingRecipe]]:
        if recipe := training_recipe(project, partition.source):
            names = [recipe.adaptation.base, recipe.settings.manifest, _shown(project, recipe.parent)]
            yield Unit((), recipe.made_from | {"names": [names, recipe.examples.logs]}, recipe)

    def compute_one(self, project: Project, partition: Partition, unit: Unit[TrainingRecipe]) -> Result:
        recipe, backbone = unit.payload, unit.payload.backbone
        if not backbone.folder.is_dir():
            return _to_retry(unit, "Its merged checkpoint is missing.")
        job = TrainingJob(
            where=place(project, partition.source, "train"),
            adaptation=recipe.adaptation,
            settings=recipe.settings,
            backbone=backbone.folder,
            backbone_fingerprint=weights_fingerprint(backbone.folder, project.cache_dir),
            manifest=recipe.manifest,
            system=recipe.system,
        )

        def on_step(done: int, total: int, loss: str) -> None:
            project.on_progress(f"training {partition}, loss {loss}", done, total)

        def fill(draft: Path) -> None:
            require_extra("adapt", job.where)
            if (
                stamp(recipe.manifest) != recipe.examples.manifest_stamp
            ):  # Earlier adaptations may have taken hours.
                raise InputError(recipe.manifest, "changed during the run", "Run `drivebench adapt` again.")
            run_job(job, draft, on_step)

        try:
            build_once(recipe.folder, fill)
        except TrainingError as error:
            return _to_retry(unit, str(error))
        steps = [TrainingStep(**step) for step in read_json(recipe.folder / STEPS_NAME)]
        adapter = TrainedAdapter(
            method=recipe.settings.method,
            folder=_shown(project, recipe.folder),
            fingerprint=file_digest(recipe.folder / ADAPTER_NAME),
            backbone=_shown(project, backbone.folder) if isinstance(backbone, MergeRecipe) else backbone.name,
            backbone_fingerprint=job.backbone_fingerprint,
            merged_alpha=recipe.adaptation.chosen_alpha,
            manifest=recipe.settings.manifest,
            manifest_fingerprint=recipe.examples.fingerprint,
            logs=recipe.examples.logs,
            n_examples=recipe.examples.n_examples,
            n_steps=len(steps),
        )
        return Result(unit.key, {ADAPTERS: [adapter], TRAINING_STEPS: steps})


def _to_retry(unit: Unit[TrainingRecipe], message: str) -> Result:
    return Result(
        unit.key, problems=[Problem(item="adapter", severity="error", message=message)], state="retry"
    )


def _shown(project: Project, folder: Path) -> str:
    return (folder.relative_to(project.root) if folder.is_relative_to(project.root) else folder).as_posix()


MERGING, TRAINING = ADAPTATION = MergingStage(), TrainingStage()


# MERGED From a model entry to the checkpoints that an adaptation made for it.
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
