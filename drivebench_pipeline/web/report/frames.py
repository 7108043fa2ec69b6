"""Small copies of the camera frames. A frame is copied again only when its file changes."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import ImageRef
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import stamp
from drivebench_pipeline.pictures.files import small_frame
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.web.report.folder import ReportFolder

_VERSION = 1
_COPY_NAME = re.compile(r"images/([0-9a-f]{2}|marked)/[0-9a-f]{20}\W")


def copy_frames(
    project: Project, source: str, images: list[ImageRef], folder: ReportFolder
) -> dict[str, str]:
    """The URL of each usable frame, by its path in the records."""
    try:
        paths = {image.path: catalog(project).source(source).image_path(image) for image in images}
    except (InputError, KeyError):  # The source is unreadable, or no longer configured.
        return {}
    urls, wanted = {}, []
    for written, path in paths.items():
        name, stamped = fingerprint(source, written)[:20], stamp(path)
        url, made_from = f"images/{name[:2]}/{name}.jpg", fingerprint(_VERSION, stamped)
        if kept := folder.kept(url, made_from):
            urls[written] = kept
        elif stamped:
            wanted.append((written, url, made_from))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        copies = pool.map(_copy, [paths[written] for written, _, _ in wanted])
        for (written, url, made_from), data in zip(wanted, copies, strict=True):
            if data:
                urls[written] = folder.add(url, data, made_from)
    return urls


def remove_pictures(folder: ReportFolder) -> list[Path]:
    """Remove every picture that a report wrote, even if it was recompressed or converted since, and return
    the other files under `images`.
    """
    files = [path for path in sorted(folder.root.glob("images/**/*")) if path.is_file()]
    for name in filter(_COPY_NAME.match, (path.relative_to(folder.root).as_posix() for path in files)):
        folder.remove(name)
    return [path for path in files if path.exists()]


def _copy(path: Path) -> bytes | None:
    try:
        return small_frame(path)
    except OSError:
        return None
