"""Where a `transformers` model's weights are, and what identifies them."""

from dataclasses import dataclass
from pathlib import Path

from drivebench_pipeline.adaptation.folders import loaded_files, local_folder, snapshot, whole_folder
from drivebench_pipeline.adaptation.recipes import ADAPTER_NAME
from drivebench_pipeline.adaptation.weights import weights_fingerprint
from drivebench_pipeline.config.local import TransformersEntry
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.local.contents import digests
from drivebench_pipeline.project import Project

UPSTREAM_ADAPTER_NAMES = ("moe_weights.pt", "moe_config.json")


@dataclass(frozen=True)
class Checkpoint:
    """`name` and `commit` are what `from_pretrained` takes."""

    name: str
    commit: str | None
    adapter_files: list[Path]
    identity: object

    def backbone_fingerprint(self, project: Project) -> str:
        return weights_fingerprint(whole_folder(project, self.name, self.commit), project.cache_dir)


def checkpoint_of(project: Project, entry: TransformersEntry) -> Checkpoint:
    files = _adapter_files(project.path(entry.adapter)) if entry.adapter else []
    adapter = list(digests(project, files[0].parent, files).values()) if files else []
    if folder := local_folder(project, entry.model):
        identity = [digests(project, folder, loaded_files(folder)), entry.revision, *adapter]
        return Checkpoint(str(folder), None, files, identity)
    commit = snapshot(entry.model, entry.revision).name
    return Checkpoint(entry.model, commit, files, [entry.model, commit, *adapter])


def _adapter_files(path: Path) -> list[Path]:
    """Ours, or upstream's weights and configuration; from the weights' file or a folder around it."""
    upstream, config = UPSTREAM_ADAPTER_NAMES
    for weights in (path, path / ADAPTER_NAME, path / upstream, path / "final_moe" / upstream):
        if weights.is_file():
            return [weights] if weights.suffix == ".safetensors" else [weights, weights.with_name(config)]
    problem = f"holds no {ADAPTER_NAME} or {upstream}" if path.exists() else "does not exist"
    remedy = "Give a folder that `drivebench adapt` wrote. To use a PEFT LoRA, merge it with an alpha of 1."
    raise InputError(path, problem, remedy)
