"""Small copies of the camera frames and of the marked pictures, redrawn only when their sources change."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from drivebench_pipeline.construction.records import SAMPLE_TABLES, read_samples
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.predictions import PREDICTIONS
from drivebench_pipeline.domain.questions import FROM_ABOVE, QA, Mark
from drivebench_pipeline.domain.records import ImageRef
from drivebench_pipeline.domain.tables import SAMPLE_KEY, Json, SampleKey
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import stamp
from drivebench_pipeline.models.presets import all_presets
from drivebench_pipeline.pictures.files import picture_to_mark, small_copy, small_frame
from drivebench_pipeline.pictures.marks import draw_marks
from drivebench_pipeline.pictures.scene import NOW_SLOT
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.web.report.data import code_state, lake_state, rows_of, sample_key
from drivebench_pipeline.web.report.folder import ReportFolder

_VERSION = 1
"""Raise it when a frame's copy would be drawn otherwise."""
_THREADS = min(os.cpu_count() or 1, 16)
_COPY_NAME = re.compile(r"images/([0-9a-f]{2}|marked)/[0-9a-f]{20}\W")


def copy_frames(
    project: Project, source: str, images: list[ImageRef], folder: ReportFolder
) -> dict[str, str]:
    """Copy each usable frame into the report, and return its URL by its path in the records."""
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
    with ThreadPoolExecutor(_THREADS) as pool:
        copies = pool.map(_copy, [paths[written] for written, _, _ in wanted])
        for (written, url, made_from), data in zip(wanted, copies, strict=True):
            if data:
                urls[written] = folder.add(url, data, made_from)
    return urls


def copy_marked_pictures(
    project: Project, block: Partition, records: list[Json], frames: Mapping[str, str], folder: ReportFolder
) -> dict[str, str]:
    """Draw a block's marked pictures, and return their URLs by `picture_id`. `frames` has frames' URLs."""
    frame_urls = {
        (sample_key(record), image["camera"]): frames.get(image["path"])
        for record in records
        for image in record["images"]
        if image["slot"] == NOW_SLOT
    }
    logs, urls = lake_state(project, block, SAMPLE_TABLES), {}
    wanted: dict[tuple[SampleKey, str], dict[str, list[Mark]]] = defaultdict(dict)
    files: dict[str, tuple[str, str]] = {}
    for key, marks in _markings(project, block):
        view, id_ = (key, marks[0].camera), picture_id(key, marks)
        if drawn_on := logs if marks[0].camera == FROM_ABOVE else frame_urls.get(view):
            name = f"images/marked/{fingerprint(block.source, id_)[:20]}.jpg"
            files[id_] = name, fingerprint(code_state(), drawn_on)
            if url := folder.kept(*files[id_]):
                urls[id_] = url
            else:
                wanted[view][id_] = marks
    samples = {s.record.sample_key: s for s in read_samples(project, block)} if wanted else {}

    def draw(view: tuple[SampleKey, str]) -> dict[str, bytes]:
        key, camera = view
        try:
            plain = picture_to_mark(catalog(project).source(block.source), samples[key], camera)
            return {id_: small_copy(draw_marks(plain, camera, marks)) for id_, marks in wanted[view].items()}
        except (OSError, InputError, KeyError):  # The source is unreadable, or no longer configured.
            return {}

    with ThreadPoolExecutor(_THREADS) as pool:
        for drawn in pool.map(draw, wanted):
            for id_, data in drawn.items():
                name, made_from = files[id_]
                urls[id_] = folder.add(name, data, made_from)
    return urls


def remove_pictures(folder: ReportFolder) -> list[Path]:
    """Remove every picture that a report wrote, even if converted since. Return what is left in `images`."""
    files = [path for path in sorted(folder.root.glob("images/**/*")) if path.is_file()]
    for name in filter(_COPY_NAME.match, (path.relative_to(folder.root).as_posix() for path in files)):
        folder.delete(name)
    return [path for path in files if path.exists()]


def picture_id(sample: SampleKey, marks: Sequence[Mark]) -> str:
    """Name a marked picture. Questions with the same marks share one."""
    return fingerprint(sample, marks)[:20]


def from_above(marks: Sequence[Mark]) -> list[Mark]:
    """The marks as a model without cameras is shown them; empty unless each has a place on the ground."""
    is_placed = all(mark.outline for mark in marks)
    return [mark.model_copy(update={"camera": FROM_ABOVE}) for mark in marks if is_placed]


def presets_from_above(project: Project) -> list[str]:
    """The presets that get the marks on a view from above, even where there are cameras."""
    try:
        return [name for name, preset in all_presets(project).items() if preset.cameras == {FROM_ABOVE}]
    except InputError:  # The report then says that the project's inputs cannot be read.
        return []


def _copy(path: Path) -> bytes | None:
    try:
        return small_frame(path)
    except OSError:
        return None


def _markings(project: Project, block: Partition) -> Iterator[tuple[SampleKey, list[Mark]]]:
    """Each question's marks, and the same from above if a model was asked that way."""
    presets = presets_from_above(project)
    used = {row["preset"] for row in rows_of(project, PREDICTIONS, block, "preset")}
    for row in rows_of(project, QA, block, *SAMPLE_KEY, "marks"):
        marks = [Mark(**mark) for mark in row["marks"] or ()]
        for marking in filter(None, [marks, from_above(marks)] if used.intersection(presets) else [marks]):
            yield sample_key(row), marking
