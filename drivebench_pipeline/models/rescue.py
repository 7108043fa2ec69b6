"""Where replies that were paid for go when the lake cannot take them, until a later run moves them in."""

import contextlib
import os
from pathlib import Path

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.storage.durable import FREE_SPACE_REMEDY, write_whole

FOLDER = "unsaved-replies"
RESERVE_BYTES = 2**20
_RESERVE = Path(".drivebench", "reserve")


class Rescue:
    """The project's folder comes first, then the user's home, which is often on another disk."""

    def __init__(self, root: Path) -> None:
        self._reserve = root / _RESERVE
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
        self._folders = root / FOLDER, Path(state, "drivebench", FOLDER, fingerprint(str(root.resolve())))

    def reserve(self) -> None:
        """Hold room for the replies in flight, so that there is some on a disk that fills."""
        with contextlib.suppress(OSError):
            if self._reserve.stat().st_size == RESERVE_BYTES:
                return
        try:
            write_whole(self._reserve, os.urandom(RESERVE_BYTES))  # Some file systems compress zeros away.
        except InputError as error:
            problem = f"{error.problem}, so no request is sent: its reply could be lost"
            raise InputError(self._reserve, problem, FREE_SPACE_REMEDY) from None

    def save(self, name: str, data: bytes) -> Path | None:
        """The folder that took the file, if any did."""
        with contextlib.suppress(OSError):
            self._reserve.unlink()
        for folder in self._folders:
            with contextlib.suppress(InputError):
                write_whole(folder / name, data)
                return folder
            with contextlib.suppress(OSError):
                folder.rmdir()
        return None

    def waiting(self) -> list[Path]:
        found: list[Path] = []
        for folder in self._folders:
            with contextlib.suppress(OSError):
                found += sorted(
                    path for path in folder.glob("*-*.log") if path.name.partition("-")[0].isdecimal()
                )
        return found

    def discard(self, path: Path) -> None:
        with contextlib.suppress(OSError):
            path.unlink()
            path.parent.rmdir()
