"""nuScenes' official splits, and the custom ones that the devkit allows."""

import ast
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_json


@cache
def official_splits() -> dict[str, frozenset[str]]:
    """The lists in the devkit's `splits` module, read as data: importing the devkit takes seconds."""
    devkit = find_spec("nuscenes")
    if devkit is None or devkit.origin is None:
        raise InputError("nuscenes-devkit", "is not installed", "Run `make setup`.")
    module = ast.parse((Path(devkit.origin).parent / "utils" / "splits.py").read_bytes())
    splits = {
        ast.unparse(node.targets[0]): frozenset(ast.literal_eval(node.value))
        for node in module.body
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.List)
    }
    return splits | {"train": splits["train_detect"] | splits["train_track"]}


def split_of(scene_name: str | None) -> str | None:
    return next((name for name in ("train", "val", "test") if scene_name in official_splits()[name]), None)


def custom_splits(path: Path) -> dict[str, frozenset[str]]:
    splits = read_json(path) if path.exists() else {}
    if not isinstance(splits, dict) or not all(isinstance(names, list) for names in splits.values()):
        raise InputError(path, "is no list of splits", 'Write it as {"my_split": ["scene-0001", …]}.')
    return {split: frozenset(map(str, names)) for split, names in splits.items()}
