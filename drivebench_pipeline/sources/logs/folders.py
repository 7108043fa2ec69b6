"""Datasets that keep each log in a file or folder of its own, under a folder for each split."""

from collections import Counter
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files import exists, listing
from drivebench_pipeline.sources.base import Source
from drivebench_pipeline.sources.logs.extending import Released
from drivebench_pipeline.sources.logs.source import LogSource, Names, Opening, check_scenes

Logs = Mapping[str, Path]
"""By the log's name."""
Splits = Mapping[str, Logs]
"""By the split's name, which is empty where the folders give none."""


def entries(folder: Path) -> list[Path]:
    """Nothing for a folder that is absent. One that is out of reach must not pass for an empty one."""
    return [folder / name for name in listing(folder)] if exists(folder) and folder.is_dir() else []


class FolderSource(LogSource):
    dataset: str
    id_length: int
    """How much of a log's name CausalDriveBench keeps in a scene id."""

    def __init__(self, opening: Opening, split: str, logs: Logs) -> None:
        super().__init__(opening)
        self._split, self._logs = split or None, logs

    @cached_property
    def _scene_ids(self) -> dict[str, str]:
        return _scene_ids(self.dataset, self.id_length, self._logs, self._opening.released)

    def _names(self) -> Names:
        return self._scene_ids

    def _log(self, scene_id: str) -> Path:
        return self._logs[self._scene_ids[scene_id]]

    @classmethod
    def open(cls, opening: Opening, splits: Splits, **options: Any) -> dict[str, Source]:
        """By the suffix that each adds to the entry's name: none, unless there are several splits."""
        if wanted := opening.entry.split:
            if wanted not in splits:
                remedy = suggest(wanted, filter(None, splits))
                raise InputError(opening.place("split"), f"there is no split {wanted!r}", remedy)
            splits = {wanted: splits[wanted]}
        sources = {split: cls(opening, split, logs, **options) for split, logs in splits.items()}
        if opening.entry.scenes:
            check_scenes(opening, [source._names() for source in sources.values()])
            sources = {split: source for split, source in sources.items() if source._chosen}
        return {split if len(splits) > 1 else "": source for split, source in sources.items()}


def _scene_ids(dataset: str, length: int, logs: Collection[str], released: Released) -> dict[str, str]:
    """Scene id to log name. A log keeps its whole name wherever the cut one could mean another log."""
    sharing = Counter(log[:length] for log in logs)
    named = {}
    for log in logs:
        cut, whole = f"{dataset}-{log[:length]}", f"{dataset}-{log}"
        owners = {moment.log_id for moment in released.of(cut) if moment.log_id}
        is_clear = owners == {log} if owners else sharing[log[:length]] == 1
        is_released_whole = bool(released.of(whole))
        named[cut if is_clear and not is_released_whole else whole] = log
    return named
