"""A folder that holds several drivers' results, which must not be read as each other's reruns."""

import os
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

from drivebench_pipeline.closed_loop.routes.duplicates import RunKey, choose_records
from drivebench_pipeline.closed_loop.routes.result_files import ResultFile, read_result_file
from drivebench_pipeline.closed_loop.routes.rules import is_crash
from drivebench_pipeline.config.routes import Bench2DriveEntry

FEWEST_CONFLICTS = 10
_UNLABELLED = Bench2DriveEntry(kind="bench2drive", path="")


def driver_folders(files: Sequence[Path], *, or_files: bool = False) -> list[Path]:
    """The subfolders with results, if two of them drove over half of all the runs differently. Else none.

    A result file outside them is listed too, even a broken one, so that nothing is passed over.
    With `or_files`, a file can be a driver as well, unless a shard lies beside it.
    """
    if len(files if or_files else {file.parent for file in files}) < 2:
        return []
    read = [
        found for file in files if (found := read_result_file(file)) and (found.records or found.problems)
    ]
    return sorted(_split(read, or_files))


def _split(read: Sequence[ResultFile], or_files: bool) -> list[Path]:
    if not any(found.records for found in read):
        return []
    top = Path(os.path.commonpath([found.path.parent for found in read if found.records]))
    parts = defaultdict(list)
    for found in read:
        is_inside = found.path.is_relative_to(top)
        parts[top / found.path.relative_to(top).parts[0] if is_inside else found.path].append(found)
    driven = {part: _driven(inside) for part, inside in parts.items()}
    folders = [runs for part, runs in driven.items() if part.is_dir()]
    everything = [runs for runs in driven.values() if runs]
    are_whole = all(len(runs) >= _majority(everything) for runs in everything) if or_files else False
    if not (_conflict(folders) or (are_whole and _conflict(everything))):
        return []
    return [driver for part, inside in parts.items() for driver in _split(inside, or_files) or [part]]


def _majority(driven: Sequence[dict[RunKey, str]]) -> int:
    return max(FEWEST_CONFLICTS, len({key for runs in driven for key in runs}) // 2 + 1)


def _conflict(driven: Sequence[dict[RunKey, str]]) -> bool:
    needed = _majority(driven)
    return any(
        sum(ours[key] != theirs[key] for key in ours.keys() & theirs.keys()) >= needed
        for ours, theirs in combinations([runs for runs in driven if len(runs) >= needed], 2)
    )


def _driven(files: Sequence[ResultFile]) -> dict[RunKey, str]:
    chosen = choose_records(files, "", _UNLABELLED).items()
    return {key: found.record.digest for key, found in chosen if not is_crash(found.record.status)}
