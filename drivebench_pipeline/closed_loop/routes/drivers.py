"""A folder that holds several drivers' results, which must not be read as each other's reruns."""

import os
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

from drivebench_pipeline.closed_loop.routes.duplicates import RunKey, choose_records
from drivebench_pipeline.closed_loop.routes.result_files import read_result_file
from drivebench_pipeline.closed_loop.routes.rules import is_crash
from drivebench_pipeline.config.routes import Bench2DriveEntry

FEWEST_CONFLICTS = 10
_UNLABELLED = Bench2DriveEntry(kind="bench2drive", path="")


def driver_folders(files: Sequence[Path]) -> list[Path]:
    """The subfolders with results, if two of them drove over half of all the runs differently. Else none."""
    if len({file.parent for file in files}) < 2:
        return []
    read = [found for file in files if (found := read_result_file(file)) and found.records]
    if not read:
        return []
    top = Path(os.path.commonpath([found.path.parent for found in read]))
    if any(found.path.parent == top for found in read):
        return []
    by_folder = defaultdict(list)
    for found in read:
        by_folder[top / found.path.relative_to(top).parts[0]].append(found)
    driven: list[dict[RunKey, str]] = [
        {
            key: chosen.record.digest
            for key, chosen in choose_records(inside, "", _UNLABELLED).items()
            if not is_crash(chosen.record.status)
        }
        for inside in by_folder.values()
    ]
    needed = max(FEWEST_CONFLICTS, len({key for runs in driven for key in runs}) // 2 + 1)
    pairs = combinations([runs for runs in driven if len(runs) >= needed], 2)
    differ = any(
        sum(ours[k] != theirs[k] for k in ours.keys() & theirs.keys()) >= needed for ours, theirs in pairs
    )
    return sorted(by_folder) if differ else []
