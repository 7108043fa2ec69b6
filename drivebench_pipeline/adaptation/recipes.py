"""What each checkpoint is made from. Its folder is named after that, so nothing is ever made twice."""

from dataclasses import dataclass
from pathlib import Path

from drivebench_pipeline.adaptation import folders
from drivebench_pipeline.adaptation.examples import ManifestSummary, summarise
from drivebench_pipeline.adaptation.weights import weights_fingerprint
from drivebench_pipeline.config.adaptation import Adaptation, Merge, Training
from drivebench_pipeline.config.documents import parse_document
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Context, Project, service
from drivebench_pipeline.storage.cache import kept_digest

MERGE_VERSION = TRAINING_VERSION = 1
MERGE_REPORT_NAME = "merge_config.json"
ADAPTER_NAME = "adapter.safetensors"
STEPS_NAME = "steps.json"
_KEY_LENGTH = 12


@dataclass(frozen=True)
class Origin:
    """A model or a LoRA that the user gave."""

    name: str
    folder: Path
    fingerprint: str
    companions: dict[str, str | None]
    lora_weights: Path | None = None


@dataclass(frozen=True)
class MergeRecipe:
    """What one merged checkpoint is made from."""

    base: Origin
    expert: Origin
    settings: Merge
    alpha: float
    parent: Path

    @property
    def made_from(self) -> dict[str, object]:
        return {
            "base": [self.base.fingerprint, self.base.companions],
            "expert": self.expert.fingerprint,
            "merge settings": [self.settings.method, self.settings.dtype, self.alpha],
        }

    @property
    def folder(self) -> Path:
        digits = f"{self.alpha:.6f}".replace(".", "").rstrip("0").ljust(3, "0")
        key = fingerprint(MERGE_VERSION, self.made_from)[:_KEY_LENGTH]
        return self.parent / f"{self.settings.method}_alpha{digits}_{key}"


@dataclass(frozen=True)
class TrainingRecipe:
    """What one adapter is made from."""

    adaptation: Adaptation
    settings: Training
    backbone: Origin | MergeRecipe
    manifest: Path
    examples: ManifestSummary
    system: str | None
    parent: Path

    @property
    def made_from(self) -> dict[str, object]:
        on = self.backbone
        return {
            "backbone": on.folder.name if isinstance(on, MergeRecipe) else [on.fingerprint, on.companions],
            "examples": self.examples.fingerprint,
            "prompt": self.system,
            "training settings": self.settings.deciding,
            "processor": self.adaptation.model_dump(include={"processor", "min_pixels", "max_pixels"}),
        }

    @property
    def folder(self) -> Path:
        key = fingerprint(TRAINING_VERSION, self.made_from)[:_KEY_LENGTH]
        return self.parent / f"{self.settings.method}_{key}"


def merge_recipes(project: Context, name: str) -> dict[float, MergeRecipe]:
    """Return an adaptation's merges, by alpha."""
    adaptation = project.config.adaptations[name]
    if not (merge := adaptation.merge):
        return {}
    base = _origin(project, adaptation.base, adaptation.revision)
    expert = _origin(project, merge.expert, merge.revision, may_be_lora=True)
    return {a: MergeRecipe(base, expert, merge, a, _parent(project, name)) for a in adaptation.alphas}


def training_recipe(project: Context, name: str) -> TrainingRecipe | None:
    """Return an adaptation's training, if it has one."""
    adaptation = project.config.adaptations[name]
    if not (train := adaptation.train):
        return None
    manifest, need_regimes = project.path(train.manifest), train.method == "regmoe"
    examples = _examples(project, manifest, need_regimes)
    system = _system_prompt(project, name, train.system_prompt) if train.system_prompt else None
    alpha = adaptation.chosen_alpha
    backbone = (
        _origin(project, adaptation.base, adaptation.revision)
        if alpha is None
        else merge_recipes(project, name)[alpha]
    )
    return TrainingRecipe(adaptation, train, backbone, manifest, examples, system, _parent(project, name))


def place(project: Context, *keys: str) -> str:
    """Say where a key under `adaptations` stands in the configuration."""
    return parse_document(project.config_path).place(["adaptations", *keys])


@service
def _examples(project: Project, manifest: Path, need_regimes: bool) -> ManifestSummary:
    return summarise(manifest, project.cache_dir, need_regimes=need_regimes)


@service
def _system_prompt(project: Project, adaptation: str, name: str) -> str:
    """The configuration names this file, so no stage can declare it."""
    if not project.prompt_path(name).is_file():
        remedy = "Give the name of a file in prompts/ without its .md, or null for none."
        raise InputError(place(project, adaptation, "train", "system_prompt"), "names no prompt", remedy)
    return project.prompt(name)


def _parent(project: Context, name: str) -> Path:
    folder = project.path(project.config.adaptations[name].folder)
    if project.is_in_lake(folder):
        raise InputError(
            place(project, name, "folder"),
            "is inside the lake, which is only for the project's tables",
            "Choose another folder.",
        )
    return folder


@service
def _origin(project: Project, name: str, revision: str | None, *, may_be_lora: bool = False) -> Origin:
    configs = [folders.CONFIG_NAME, folders.LORA_CONFIG_NAME] if may_be_lora else [folders.CONFIG_NAME]
    folder, cache = folders.whole_folder(project, name, revision, configs), project.cache_dir
    if may_be_lora and (config := folder / folders.LORA_CONFIG_NAME).is_file():
        weights = next((folder / n for n in folders.LORA_WEIGHTS_NAMES if (folder / n).is_file()), None)
        if weights is None:
            raise InputError(folder, f"holds no {folders.LORA_WEIGHTS_NAMES[0]}", "Copy it again.")
        return Origin(
            name, folder, fingerprint([kept_digest(p, cache) for p in (config, weights)]), {}, weights
        )
    companions = {path.name: kept_digest(path, cache) for path in folders.companion_files(folder)}
    return Origin(name, folder, weights_fingerprint(folder, cache), companions)
