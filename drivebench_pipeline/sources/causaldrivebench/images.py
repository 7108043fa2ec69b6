"""Where a release's camera frames are. It ships only their paths."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from drivebench_pipeline.sources.causaldrivebench.layout import IMAGE_FOLDER
from drivebench_pipeline.sources.paths import inner_path

Images = Path | Mapping[str, Path] | None
"""The parent of `raw_data`, or each dataset's own folder."""

_REFUSED = Path(os.devnull, "refused, since it leads out of the release")
"""No file can lie below it, so a refused frame is a missing one, and its error says why."""


class ImageFolders:
    """Follows the links on the way to a folder that the user named, and any link outside the release.

    Any other link may have come with the release, so it must stay inside.
    """

    def __init__(self, images: Images, release: Path, dataset_folder: Path) -> None:
        self._images, self._dataset_folder = images, dataset_folder
        self._release = {release.resolve(), dataset_folder.resolve()}
        self._folders: dict[str, tuple[Path, Path | None]] = {}

    def path(self, written: str) -> Path:
        folder_name, _, name = written.rpartition("/")
        if folder_name not in self._folders:
            self._folders[folder_name] = self._folder(folder_name)
        folder, real = self._folders[folder_name]
        return folder / name if self._follow(real, [name]) else _REFUSED / written.lstrip("/")

    def _folder(self, name: str) -> tuple[Path, Path | None]:
        """The folder as the user knows it, and where it really is, or None if it is refused."""
        if name and inner_path(name) != name:
            return _REFUSED, None
        start, rest = self._start(name.split("/") if name else [])
        return start.joinpath(*rest), self._follow(Path(os.path.realpath(start)), rest)

    def _start(self, parts: list[str]) -> tuple[Path, list[str]]:
        """The folder that the user vouches for, and the way on from it."""
        images, own = self._images, self._dataset_folder
        if parts[:1] != [IMAGE_FOLDER] or len(parts) < 2:
            return images if isinstance(images, Path) else own, parts
        if isinstance(images, Path):
            is_image_folder = images.name == IMAGE_FOLDER and not (images / IMAGE_FOLDER).is_dir()
            return (images if is_image_folder else images / IMAGE_FOLDER) / parts[1], parts[2:]
        if images and parts[1].lower() in images:
            return images[parts[1].lower()], parts[2:]
        return own if (own / IMAGE_FOLDER).is_dir() else own.parent, parts

    def _follow(self, real: Path | None, names: Sequence[str]) -> Path | None:
        for name in names:
            if real is None:
                break
            if not os.path.islink(step := real / name):  # noqa: PTH114 - Unlike pathlib's, it never raises.
                real = step
                continue
            target = Path(os.path.realpath(step))
            real = None if self._in_release(real) and not self._in_release(target) else target
        return real

    def _in_release(self, real: Path) -> bool:
        return any(real.is_relative_to(folder) for folder in self._release)
