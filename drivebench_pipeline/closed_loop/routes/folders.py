"""Find the results, telemetry and drivers under a path."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, islice
from pathlib import Path

from drivebench_pipeline.closed_loop.routes import Bench2DriveEntry
from drivebench_pipeline.closed_loop.routes.result_files import (
    ResultFile,
    RunKey,
    choose_records,
    read_result_file,
)
from drivebench_pipeline.closed_loop.routes.rules import is_crash
from drivebench_pipeline.closed_loop.telemetry import TELEMETRY_NAME
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import exists, is_clutter, listing, read_head
from drivebench_pipeline.files.tables import table_named

_METRIC_FOLDER = "metric"
_PER_TICK_FOLDER = re.compile(r"meta|measurements|boxes|images|anno|bev.*|rgb.*|lidar.*|camera.*")
_BESIDE_A_FILE_DEPTH = 2
_HEAD_BYTES = 2**16
_MOST_FILES_TRIED = 2000
FEWEST_CONFLICTS = 10
_UNLABELLED = Bench2DriveEntry(kind="bench2drive", path="")


@dataclass(frozen=True)
class Listing:
    """Where results and telemetry lie under a path."""

    results: list[Path]
    """The files that may hold records."""
    telemetry: Mapping[str, list[Path]]
    """By the name of the run's folder."""


def list_files(path: Path, skipped: Collection[Path] = ()) -> Listing:
    """Find results and telemetry, opening only a few small files. A lone file's telemetry is beside it."""
    is_lone = path.is_file()
    found = _beside(path) if is_lone else sorted(_walk(path, skipped))
    telemetry = defaultdict(list)
    for file in found:
        if file.name.lower() == TELEMETRY_NAME:
            run = file.parent.parent if file.parent.name.lower() == _METRIC_FOLDER else file.parent
            telemetry[run.name].append(file)
    return Listing([path] if is_lone else [file for file in found if _may_hold_results(file)], telemetry)


def own_suite(path: Path) -> Path | None:
    """The suite that results bring with them."""
    folder = path.parent if path.is_file() else path
    return table_named(folder, "suite") or (xml if exists(xml := folder / "suite.xml") else None)


def holds_results(path: Path) -> bool:
    """Whether a file, or one of the first under a folder, starts like a result file."""
    files = [path] if path.is_file() else filter(_may_hold_results, islice(_walk(path), _MOST_FILES_TRIED))
    try:
        return any(map(_starts_like_results, files))
    except InputError:
        return False


def driver_folders(files: Sequence[Path], *, or_files: bool = False) -> list[Path]:
    """The subfolders with results, if two of them drove over half of all the runs differently. Else none.

    Several drivers' results must not be read as each other's reruns.

    A result file outside them is listed too, even a broken one, so that nothing is passed over. With
    `or_files`, a file can be a driver as well, unless a shard lies beside it.
    """
    if len(files if or_files else {file.parent for file in files}) < 2:
        return []
    read = filter(None, map(read_result_file, files))
    return sorted(_split([found for found in read if found.records or found.problems], or_files))


def _beside(file: Path) -> list[Path]:
    listing(file.parent, lambda name: "RouteScenario_" in name)  # Refuses a run that is out of reach.
    folders = ("*/" * depth for depth in range(1, _BESIDE_A_FILE_DEPTH + 1))
    patterns = [
        f"{above}{inner}{TELEMETRY_NAME}" for above in folders for inner in ("", f"{_METRIC_FOLDER}/")
    ]
    found = {path for pattern in patterns for path in file.parent.glob(pattern)}
    return sorted(path for path in found if not any(map(is_clutter, path.relative_to(file.parent).parts)))


def _walk(root: Path, skipped: Collection[Path] = ()) -> Iterator[Path]:
    """Shallow files first. Links are followed once, and a run's frames are not listed at all."""
    seen, waiting = {os.path.realpath(folder) for folder in skipped}, deque([root])
    while waiting:
        folder = waiting.popleft()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        names = listing(folder, lambda name: not _PER_TICK_FOLDER.fullmatch(name))
        is_run = "RouteScenario_" in folder.name or names.keys() & {TELEMETRY_NAME, _METRIC_FOLDER}
        for name, is_folder in names.items():
            path = folder / name
            if not is_folder:
                yield path
            elif not (is_run and _PER_TICK_FOLDER.fullmatch(name)):
                waiting.append(path)


def _may_hold_results(file: Path) -> bool:
    name = file.name.lower()
    if name == TELEMETRY_NAME or (file.parent.name.lower(), name) == (_METRIC_FOLDER, "metrics.json"):
        return False
    suffix = file.suffix.lower()
    return suffix == ".json" or (suffix in ("", ".txt") and _starts_like_results(file))


def _starts_like_results(file: Path) -> bool:
    try:
        text = read_head(file, _HEAD_BYTES).lstrip()
    except OSError:
        return False
    return text.startswith(("{", "[")) and ('"_checkpoint"' in text or '"score_composed"' in text)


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
    are_whole = or_files and all(len(runs) >= _majority(everything) for runs in everything)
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
