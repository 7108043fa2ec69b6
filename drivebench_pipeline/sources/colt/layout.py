"""CoLT-Drive's folders, its manifest, and what its ids say."""

import re
from pathlib import Path

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import exists, read_json
from drivebench_pipeline.sources.logs.folders import entries
from drivebench_pipeline.sources.paths import inner_path

MANIFEST, TRUTH, META, CONTEXT = "manifest.json", "gt.json", "meta.json", "prompt.txt"
IMAGE_NAMES = tuple(f"front_camera.{suffix}" for suffix in ("jpg", "jpeg", "png"))
SPLITS = ("vfull", "vclean")
MAX_SAMPLES = 1_000_000
_MAX_NAME_BYTES = 255
_ENTRIES_TO_RECOGNISE = 50
_SCENE = re.compile(r"(.+?)_O\d+(?:_|$)")
_SPLIT = re.compile(r"(?:^|[\W_])v_?(full|clean)$", re.IGNORECASE)


def is_colt(path: Path) -> bool:
    return any(map(_is_split, split_folders(path).values()))


def split_folders(path: Path) -> dict[str, Path]:
    """By the suffix that each adds to the entry's name. A split that lost its manifest is still one."""
    for parent in () if _is_split(path) else (path, path / "data"):
        folders = [f for f in entries(parent) if f.is_dir() and (f.name in SPLITS or _is_split(f))]
        if folders:
            return {folder.name: folder for folder in folders}
    return {"": path} if exists(path / MANIFEST) else {}


def _is_split(folder: Path) -> bool:
    return exists(folder / MANIFEST) and any(
        exists(sample / TRUTH) for sample in entries(folder)[:_ENTRIES_TO_RECOGNISE]
    )


def listed_ids(split: Path) -> list[str]:
    """The manifest's ids, in order and with their repeats."""
    path = split / MANIFEST
    items, remedy = read_json(path), "It should list ids, or objects with `sample_id`."
    if not isinstance(items, list) or not items:
        raise InputError(path, "lists no sample", remedy)
    if len(items) > MAX_SAMPLES:
        raise InputError(path, f"lists over {MAX_SAMPLES:,} samples", "Check that it is the right file.")
    ids = []
    for number, item in enumerate(items, start=1):
        written = item.get("sample_id") if isinstance(item, dict) else item
        name = str(written).strip() if isinstance(written, str | int) else ""
        if (
            inner_path(name) != name
            or "/" in name
            or not name.isprintable()
            or len(name.encode()) > _MAX_NAME_BYTES
        ):
            raise InputError(f"{path}, item {number}", "is not the name of a sample's folder", remedy)
        ids.append(name)
    return ids


def scene_in(sample_id: str) -> str | None:
    """`NP01` in `NP01_O10_center_v_full`."""
    found = _SCENE.match(sample_id)
    return found[1] if found else None


def split_in(name: str) -> str | None:
    """`vfull` or `vclean`, if an id or a path ends with it."""
    found = _SPLIT.search(name.rstrip("/\\"))
    return f"v{found[1].lower()}" if found else None


def target_in(sample_id: str) -> str:
    """What a sample shares with its twin in the other split."""
    return _SPLIT.sub("", sample_id) or sample_id
