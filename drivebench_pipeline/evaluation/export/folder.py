"""An export folder. It knows its own files by their hashes, and touches no other."""

import contextlib
import hashlib
import json
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_json
from drivebench_pipeline.sources.paths import inner_path
from drivebench_pipeline.storage.manifests import escape

INDEX_NAME = ".drivebench-export.json"
INDEX_VERSION = 1
_ELSEWHERE = "Move it away, or choose another folder with --out."

File = tuple[tuple[str, ...], str]
"""The names on the way to a file, which may be any text, and its content."""
Digests = dict[str, list[str]]


def safe_name(name: str) -> str:
    """One path component, whatever the id holds. A leading dot would climb, or hide the file."""
    escaped = escape(name) or "_"
    return f"%2E{escaped[1:]}" if escaped.startswith(".") else escaped


def write_export(root: Path, parts: Mapping[str, Iterable[File]], state: str) -> dict[str, int]:
    """Replace these subfolders of an earlier export, and return how many files each now has. Its other
    subfolders stay only if they were made from the same `state`. On a conflict nothing is changed.
    """
    if root.exists() and not root.is_dir():
        raise InputError(root, "is not a folder", _ELSEWHERE)
    root.mkdir(parents=True, exist_ok=True)
    old_state, old = _read_index(root)
    kept = {name: old[name] for name in old if old_state == state and name.partition("/")[0] not in parts}
    with tempfile.TemporaryDirectory(dir=root, prefix=".staging-") as staging:
        new = _stage(Path(staging), parts)
        for name in new:
            if not _is_inside(root, name) or (_is_taken(root / name) and not _is_ours(root, name, old)):
                raise InputError(root / name, "is in the way, and is not as an export left it", _ELSEWHERE)
        # Both versions are ours until the end, so that an export that is killed can be repeated.
        _write_index(root, None, {name: old.get(name, []) + new.get(name, []) for name in old | new})
        for name in old.keys() - new.keys() - kept.keys():
            _remove(root, name, old)
        for number, name in enumerate(new):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            Path(staging, str(number)).replace(root / name)
    _write_index(root, state, kept | new)
    return {part: sum(name.startswith(f"{part}/") for name in new) for part in parts}


def _stage(staging: Path, parts: Mapping[str, Iterable[File]]) -> Digests:
    digests: Digests = {}
    folded = set()
    for part, files in parts.items():
        for names, text in files:
            name, data = "/".join([part, *map(safe_name, names)]), text.encode()
            if name.casefold() in folded:  # Many file systems ignore letter case.
                raise InputError(name, "would be written twice", "Rename one of the two models or sources.")
            folded.add(name.casefold())
            (staging / str(len(digests))).write_bytes(data)
            digests[name] = [_digest(data)]
    return digests


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def _is_taken(path: Path) -> bool:
    return path.is_symlink() or path.exists()


def _is_inside(root: Path, name: str) -> bool:
    """Whether only real folders, or nothing yet, lie on the way."""
    folders = [root / parent for parent in Path(name).parents[:-1]]
    return inner_path(name) == name and not any(f.is_symlink() or f.is_file() for f in folders)


def _is_ours(root: Path, name: str, known: Digests) -> bool:
    path = root / name
    return not path.is_symlink() and path.is_file() and _digest(path.read_bytes()) in known.get(name, [])


def _remove(root: Path, name: str, known: Digests) -> None:
    if _is_inside(root, name) and _is_ours(root, name, known):
        (root / name).unlink()
        with contextlib.suppress(OSError):  # At the first folder that is not empty.
            for parent in Path(name).parents[:-1]:
                (root / parent).rmdir()


def _read_index(root: Path) -> tuple[str | None, Digests]:
    path = root / INDEX_NAME
    if not _is_taken(path):
        return None, {}
    index = read_json(path)
    try:
        if index["version"] == INDEX_VERSION:
            return index["state"], {name: list(digests) for name, digests in index["files"].items()}
    except (KeyError, TypeError, AttributeError):
        pass
    raise InputError(
        path, "is not an export index that this drivebench reads", "Choose another folder with --out."
    )


def _write_index(root: Path, state: str | None, files: Digests) -> None:
    with tempfile.TemporaryDirectory(dir=root, prefix=".staging-") as staging:
        draft = Path(staging, INDEX_NAME)
        draft.write_text(
            json.dumps({"version": INDEX_VERSION, "state": state, "files": files}, sort_keys=True)
        )
        draft.replace(root / INDEX_NAME)
