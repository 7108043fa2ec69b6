"""An export folder, with a subfolder for each part. It knows its own files by their hashes, and touches no
other.
"""

import contextlib
import hashlib
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

import orjson

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_json
from drivebench_pipeline.files.names import escape_file_name

INDEX_NAME = ".drivebench-export.json"
INDEX_VERSION = 1
_STAGING = ".drivebench-staging"
_ELSEWHERE = "Move it away, or choose another folder with --out."

File = tuple[tuple[str, ...], str | bytes]
"""The names on the way to a file, which may be any text, and its content."""
Digests = dict[str, list[str]]
"""By relative path, the contents that count as ours."""


def json_file(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def write_export(
    root: Path, parts: Mapping[str, Iterable[File]], states: Mapping[str, str]
) -> dict[str, int]:
    """Replace these parts, and return how many files each changed part now has. `states` say what every part
    would be made from today: another part that was made from something else is removed.

    Nothing changes until every file is made. Then each part is swapped in whole, or file by file if the user
    keeps files of their own in it.
    """
    if root.exists() and not root.is_dir():
        raise InputError(root, "is not a folder", _ELSEWHERE)
    old_states, old = _read_index(root)
    stale = [part for part, state in old_states.items() if state != states.get(part)]
    changed, staging = list(dict.fromkeys([*parts, *stale])), root / _STAGING
    shutil.rmtree(staging, ignore_errors=True)  # A killed export leaves it.
    try:
        new = _stage(staging, parts)
        whole = {part for part in changed if _is_all_ours(root, part, _within(old, part))}
        for name in (name for name in new if name.partition("/")[0] not in whole):
            if not _is_inside(root, name) or (_is_taken(root / name) and not _is_ours(root, name, old)):
                raise InputError(root / name, "is in the way, and is not as an export left it", _ELSEWHERE)
        # Both versions are ours until the end, so that an export that is killed can be repeated.
        both = {name: old.get(name, []) + new.get(name, []) for name in old | new}
        _write_index(root, old_states | dict.fromkeys(changed, ""), both)
        for part in changed:
            if part in whole:
                _swap(root, part)
            else:
                _replace_files(root, _within(old, part), _within(new, part))
        kept = {name: found for name, found in old.items() if name.partition("/")[0] not in changed}
        present = [*parts, *(part for part in old_states if part not in changed)]
        _write_index(root, {part: states[part] for part in present}, kept | new)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return {part: len(_within(new, part)) for part in changed}


def _within(digests: Digests, part: str) -> Digests:
    return {name: found for name, found in digests.items() if name.startswith(f"{part}/")}


def _stage(staging: Path, parts: Mapping[str, Iterable[File]]) -> Digests:
    digests: Digests = {}
    folded, last_parent = set(), ""
    staging.mkdir(parents=True)
    for part, files in parts.items():
        for names, content in files:
            name = "/".join([part, *map(escape_file_name, names)])
            if name.casefold() in folded:  # Many file systems ignore letter case.
                raise InputError(name, "would be written twice", "Export its sources or models one by one.")
            folded.add(name.casefold())
            data = content.encode() if isinstance(content, str) else content
            if (parent := name.rpartition("/")[0]) != last_parent:
                (staging / (last_parent := parent)).mkdir(parents=True, exist_ok=True)
            (staging / name).write_bytes(data)
            digests[name] = [_digest(data)]
    return digests


def _is_all_ours(root: Path, part: str, old: Digests) -> bool:
    return not _is_taken(root / part) or (bool(old) and _holds_only(root, root / part, old))


def _swap(root: Path, part: str) -> None:
    folder, staging = root / part, root / _STAGING
    if folder.exists():
        folder.rename(staging / f".old-{part}")
    if (staging / part).exists():
        (staging / part).rename(folder)


def _replace_files(root: Path, old: Digests, new: Digests) -> None:
    staging = root / _STAGING
    for name in old.keys() - new.keys():
        if _is_inside(root, name) and _is_ours(root, name, old):
            (root / name).unlink()
            with contextlib.suppress(OSError):  # At the first folder that is not empty.
                for parent in Path(name).parents[:-1]:
                    (root / parent).rmdir()
    for name in new:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / name).replace(root / name)


def _holds_only(root: Path, path: Path, known: Digests) -> bool:
    """An empty folder is the user's: an export makes none."""
    if path.is_symlink() or not path.is_dir():
        return _is_ours(root, path.relative_to(root).as_posix(), known)
    inside = list(path.iterdir())
    return bool(inside) and all(_holds_only(root, inner, known) for inner in inside)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def _is_taken(path: Path) -> bool:
    return path.is_symlink() or path.exists()


def _is_inside(root: Path, name: str) -> bool:
    """Whether only real folders, or nothing yet, lie on the way."""
    return not any(
        path.is_symlink() or path.is_file() for path in map(root.joinpath, Path(name).parents[:-1])
    )


def _is_ours(root: Path, name: str, known: Digests) -> bool:
    path = root / name
    return (
        name in known
        and not path.is_symlink()
        and path.is_file()
        and _digest(path.read_bytes()) in known[name]
    )


def _read_index(root: Path) -> tuple[dict[str, str], Digests]:
    path = root / INDEX_NAME
    if not _is_taken(path):
        return {}, {}
    index = read_json(path)
    with contextlib.suppress(KeyError, TypeError, AttributeError, ValueError):
        states, files = dict(index["parts"]), {name: list(found) for name, found in index["files"].items()}
        steps = {step for name in [*states, *files] for step in name.replace("\\", "/").split("/")}
        if index["version"] == INDEX_VERSION and not any(s in {"", ".", ".."} or ":" in s for s in steps):
            return states, files
    raise InputError(path, "is not an export index that this drivebench reads", _ELSEWHERE)


def _write_index(root: Path, states: Mapping[str, str], files: Digests) -> None:
    draft = root / _STAGING / INDEX_NAME
    draft.write_bytes(orjson.dumps({"version": INDEX_VERSION, "parts": states, "files": files}))
    draft.replace(root / INDEX_NAME)
