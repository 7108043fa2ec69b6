"""The folder that `simulate` fills, and its archive of replaced runs."""

import contextlib
import shutil
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import is_clutter
from drivebench_pipeline.storage.output_folder import FileGroup, OutputFolder

_ARCHIVE = ".replaced"
"""Hidden, so that no reader takes what it holds for the folder's own runs."""


class RolloutFolder(OutputFolder):
    """A folder of runs. Each run is a group with notes; the suite and the profiles have none.

    Runs can take hours, and a typo is enough to outdate them. So those that one command replaces move to a
    numbered `archive`, which is a source in its own right.
    """

    command, ledger_name = "simulate", ".simulate.jsonl"
    remedy = "Move it away, or choose another --name."

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        places = (root / _ARCHIVE / str(number) for number in count(1))
        self.archive = next(place for place in places if not place.exists())
        self.n_archived = 0

    def retire(self, name: str) -> None:
        """Move a run to the archive. One that crashed, or was only half written, is deleted."""
        run = self.groups[name]
        self.check_free(*run.files)
        if self.is_current(name, run.made_from) and not run.notes.get("error"):
            if not self.n_archived:
                self._archive_suite_and_profiles()
            for file in run.files:
                (self.root / file).rename(self._place_in_archive(file))
            self.n_archived += 1
        for file in reversed(run.files):
            self.delete(file)
        self._note(FileGroup(name=name))

    def _archive_suite_and_profiles(self) -> None:
        for file in (file for group in self.groups.values() if not group.notes for file in group.files):
            if (self.root / file).is_file():
                shutil.copyfile(self.root / file, self._place_in_archive(file))

    def _place_in_archive(self, file: str) -> Path:
        (self.archive / file).parent.mkdir(parents=True, exist_ok=True)
        return self.archive / file

    def _is_absent(self, file: str) -> bool:
        """A power cut can leave a file empty."""
        return super()._is_absent(file) or not (self.root / file).stat().st_size


@contextlib.contextmanager
def open_rollout_folder(root: Path) -> Iterator[RolloutFolder]:
    """Open a new or empty folder, or one that `simulate` made, for one command at a time."""
    ledger = root / RolloutFolder.ledger_name
    is_empty = not root.exists() or (root.is_dir() and all(map(is_clutter, root.iterdir())))
    if not is_empty and not ledger.is_file():
        problem = "holds files that `drivebench simulate` did not write"
        raise InputError(root, problem, "Choose another --name or --out.")
    root.mkdir(parents=True, exist_ok=True)
    ledger.open("ab").close()
    try:
        lock = FileLock(f"{ledger}.lock").acquire(blocking=False)
    except Timeout:
        raise InputError(root, "is being written by another command", "Wait for it to finish.") from None
    with lock:
        yield RolloutFolder(root)
