"""Where a `transformers` model's weights are, and what identifies them."""

import re
from dataclasses import dataclass
from pathlib import Path

from drivebench_pipeline.config.local import TransformersEntry
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import is_clutter
from drivebench_pipeline.models.local.contents import digests
from drivebench_pipeline.project import Project

CONFIG_NAME = "config.json"
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_NOT_LOADED = re.compile(r"(optimizer|scheduler|rng_state|trainer_state|training_args).*|.*\.(md|log)")


@dataclass(frozen=True)
class Checkpoint:
    """`name` and `commit` are what `from_pretrained` takes."""

    name: str
    commit: str | None
    identity: object


def checkpoint_of(project: Project, entry: TransformersEntry) -> Checkpoint:
    folder = project.path(entry.model)
    if (folder / CONFIG_NAME).is_file():
        files = [
            path
            for path in sorted(folder.iterdir())
            if path.is_file() and not is_clutter(path) and not _NOT_LOADED.fullmatch(path.name)
        ]
        return Checkpoint(str(folder), None, [digests(project, folder, files), entry.revision])
    if project.path(entry.model.partition("/")[0]).exists() or not _HUB_NAME.fullmatch(entry.model):
        remedy = "Give the folder that `save_pretrained` wrote, or a hub name such as owner/model."
        raise InputError(folder, f"holds no {CONFIG_NAME}" if folder.exists() else "does not exist", remedy)
    commit = _commit(entry.model, entry.revision)
    return Checkpoint(entry.model, commit, [entry.model, commit])


def _commit(name: str, revision: str | None) -> str:
    """The commit that a name stands for on this machine. Only a name that is new here is asked of the hub,
    whose client then remembers it, so that the weights downloaded later are the ones identified now.
    """
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, CONFIG_NAME, revision=revision)
        if not isinstance(config, str):
            config = hf_hub_download(name, CONFIG_NAME, revision=revision)
    except Exception as error:  # The hub's client passes on its HTTP library's errors as well as its own.
        problem = f"is no folder here, and the model hub did not supply it ({type(error).__name__})"
        remedy = "Check the name, `revision` and the network; a gated model needs `hf auth login`."
        raise InputError(name, problem, remedy) from None
    return Path(config).parent.name
