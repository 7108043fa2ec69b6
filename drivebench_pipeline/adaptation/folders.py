"""Checkpoint folders: finding a model's files, and writing new ones whole or not at all."""

import contextlib
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import orjson
from filelock import FileLock

from drivebench_pipeline.adaptation.weights import shard_files
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import is_clutter
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.versions import refuse_newer

CONFIG_NAME = "config.json"
LORA_CONFIG_NAME = "adapter_config.json"
LORA_WEIGHTS_NAMES = ("adapter_model.safetensors", "adapter_model.bin")

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_NOT_LOADED = re.compile(r"(optimizer|scheduler|rng_state|trainer_state|training_args).*|.*\.(md|log)")
_WEIGHTS = re.compile(r".*\.(safetensors|bin|pt|pth|h5|msgpack|gguf|onnx)(\.index\.json)?")
_DOWNLOADS = (("*.json", "*.txt", "*.jinja", "*.model", "*.py"), ("*.safetensors", LORA_WEIGHTS_NAMES[1]))

FORMAT_VERSION = 1
METADATA_KEY = "drivebench_adapter"
_MAX_HEADER_BYTES = 2**24


def loaded_files(folder: Path) -> list[Path]:
    """The files that make the model what it is."""
    files = (path for path in sorted(folder.iterdir()) if path.is_file() and not is_clutter(path))
    return [path for path in files if not _NOT_LOADED.fullmatch(path.name)]


def companion_files(folder: Path) -> list[Path]:
    """List a model's configuration, tokenizer, processor and code."""
    return [path for path in loaded_files(folder) if not _WEIGHTS.fullmatch(path.name)]


def local_folder(project: Project, name: str, configs: Sequence[str] = (CONFIG_NAME,)) -> Path | None:
    """The folder that holds one of these files; None for a hub name."""
    folder = project.path(name)
    if any((folder / config).is_file() for config in configs):
        return folder
    if project.path(name.partition("/")[0]).exists() or not _HUB_NAME.fullmatch(name):
        problem = f"holds no {' or '.join(configs)}" if folder.exists() else "does not exist"
        remedy = "Give the folder that `save_pretrained` wrote, or a hub name such as owner/model."
        raise InputError(folder, problem, remedy)
    return None


def snapshot(name: str, revision: str | None, configs: Sequence[str] = (CONFIG_NAME,)) -> Path:
    """The cache's folder, named after the commit that a hub name stands for on this machine. Only a name
    that is new here is asked of the hub, so the weights downloaded later are the ones identified now.
    """
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    for config in configs:
        if isinstance(cached := try_to_load_from_cache(name, config, revision=revision), str):
            return Path(cached).parent
    failures = []
    for config in configs:
        try:
            return Path(hf_hub_download(name, config, revision=revision)).parent
        except Exception as error:  # The hub's client passes on its HTTP library's errors as well as its own.
            failures.append(error)
    raise _not_supplied(name, failures[0])


def whole_folder(
    project: Project, name: str, revision: str | None, configs: Sequence[str] = (CONFIG_NAME,)
) -> Path:
    """A model's folder with its weights in it, downloaded if need be."""
    if folder := local_folder(project, name, configs):
        return folder
    from huggingface_hub import snapshot_download

    folder = snapshot(name, revision, configs)
    if _is_whole(folder):
        return folder
    project.on_notice(f"Downloading {name}.")
    for patterns in _DOWNLOADS:  # Weights come last, and so mark the end.
        try:
            snapshot_download(
                name, revision=folder.name, allow_patterns=list(patterns), ignore_patterns="*/*"
            )
        except Exception as error:
            raise _not_supplied(name, error) from None
    return folder


def is_downloaded(name: str, commit: str) -> bool:
    """Whether this machine has the weights of a model on the hub."""
    return _is_whole(snapshot(name, commit))


def first_line(error: Exception) -> str:
    """Return the type and first line of an error that a model's own code raised."""
    return f"{type(error).__name__}: {str(error).strip()}".splitlines()[0]


def unfinished(folder: Path) -> Path:
    """Return where a checkpoint folder is while it is being written."""
    return folder.with_name(f".{folder.name}.unfinished")


def build_once(folder: Path, fill: Callable[[Path], None]) -> None:
    """Unless the folder exists, have `fill` write it under another name. It finds there whatever an
    interrupted call left. The lock is for projects that share their checkpoints.
    """
    if folder.exists():
        return
    draft = unfinished(folder)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{folder.name}.lock")):
            if not folder.exists():
                draft.mkdir(exist_ok=True)
                fill(draft)
                for path in draft.iterdir():
                    _sync(path)
                draft.rename(folder)
    except OSError as error:
        remedy = "Check the disk's free space and the folder's permissions, then run again."
        raise InputError(error.filename or draft, f"cannot be used ({error.strerror})", remedy) from None


def replace_file(path: Path, write: Callable[[Path], object]) -> None:
    """Have `write` make a file under another name, so that a kill leaves the old one or the new."""
    draft = path.with_name(f"{path.name}.partial")
    write(draft)
    _sync(draft)
    draft.replace(path)


def check_adapter_format(path: Path) -> None:
    """Refuse an adapter from a later release, without PyTorch. Other faults show when it is loaded."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError), path.open("rb") as file:
        header = orjson.loads(file.read(min(int.from_bytes(file.read(8), "little"), _MAX_HEADER_BYTES)))
        description = orjson.loads(header["__metadata__"][METADATA_KEY])
        refuse_newer(path, "the adapter", description["format_version"], FORMAT_VERSION)


def _is_whole(folder: Path) -> bool:
    if (folder / LORA_CONFIG_NAME).exists():
        return any((folder / name).exists() for name in LORA_WEIGHTS_NAMES)
    return all(path.exists() for path in (*shard_files(folder), folder / "tokenizer_config.json"))


def _not_supplied(name: str, error: Exception) -> InputError:
    problem = f"is not a local folder, and the model hub did not supply it ({type(error).__name__})"
    remedy = "Check the name, `revision` and the network; a gated model needs `hf auth login`."
    return InputError(name, problem, remedy)


def _sync(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
