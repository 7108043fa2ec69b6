"""Runs can take hours, and a typo is enough to outdate them. So `simulate` moves them and deletes none."""

import shutil
from itertools import count
from pathlib import Path

from drivebench_pipeline.closed_loop.rollouts.folder import Folder

REPLACED = ".replaced"
"""Hidden, so that no reader takes what it holds for the folder's own runs."""


class KeepingFolder(Folder):
    """What one command replaces goes to a numbered folder, which is a source in its own right."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        places = (root / REPLACED / str(number) for number in count(1))
        self.aside = next(place for place in places if not place.exists())
        self.n_set_aside = 0

    def remove(self, name: str) -> None:
        """A run that crashed, or was only half written, is not worth keeping."""
        entry = self.entries[name]
        if self.is_current(name, entry.made_from) and not entry.notes.get("error"):
            self.check_ours(*entry.files)
            if not self.n_set_aside:
                self._copy_suite_and_profiles()
            for file in entry.files:
                (self.root / file).rename(self._place_for(file))
            self.n_set_aside += 1
        super().remove(name)

    def _copy_suite_and_profiles(self) -> None:
        for file in (file for entry in self.entries.values() if not entry.notes for file in entry.files):
            if (self.root / file).is_file():
                shutil.copyfile(self.root / file, self._place_for(file))

    def _place_for(self, file: str) -> Path:
        (self.aside / file).parent.mkdir(parents=True, exist_ok=True)
        return self.aside / file
