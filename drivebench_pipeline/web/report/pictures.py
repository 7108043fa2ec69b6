"""Small copies of the camera frames and of the questions' marked pictures."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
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

# MERGED Small copies of the camera frames. A frame is copied again only when its file changes.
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
        folder.delete(name)
    return [path for path in files if path.exists()]


def _copy(path: Path) -> bytes | None:
    try:
        return small_frame(path)
    except OSError:
        return None


# MERGED Small copies of the questions' marked pictures. Questions with the same marks share one.
@dataclass(frozen=True)
class _Picture:
    marks: list[Mark]
    name: str
    made_from: str


def picture_id(sample: SampleKey, marks: Sequence[Mark]) -> str:
    return fingerprint(sample, marks)[:20]


def from_above(marks: Sequence[Mark]) -> list[Mark]:
    """The marks as a model without cameras is shown them. None are, unless each has a place on the ground."""
    is_placed = all(mark.outline for mark in marks)
    return [mark.model_copy(update={"camera": FROM_ABOVE}) for mark in marks if is_placed]


def presets_from_above(project: Project) -> list[str]:
    """The presets that get the marks on a view from above, even where there are cameras."""
    try:
        return [name for name, preset in all_presets(project).items() if preset.cameras == {FROM_ABOVE}]
    except InputError:  # The report then says that the project's inputs cannot be read.
        return []


def _markings(project: Project, block: Partition) -> Iterator[tuple[SampleKey, list[Mark]]]:
    """Each question's marks, and the same from above if a model was asked that way."""
    presets = presets_from_above(project)
    is_asked_from_above = any(
        row["preset"] in presets for row in rows_of(project, PREDICTIONS, block, "preset")
    )
    for row in rows_of(project, QA, block, *SAMPLE_KEY, "marks"):
        marks = [Mark(**mark) for mark in row["marks"] or ()]
        for marking in filter(None, [marks, from_above(marks)] if is_asked_from_above else [marks]):
            yield sample_key(row), marking


def copy_marked_pictures(
    project: Project, block: Partition, records: list[Json], frames: Mapping[str, str], folder: ReportFolder
) -> dict[str, str]:
    """The URL of each picture that can be drawn, by its `picture_id`. `frames` has the frames' URLs."""
    frame_urls = {
        (sample_key(record), image["camera"]): frames.get(image["path"])
        for record in records
        for image in record["images"]
        if image["slot"] == NOW_SLOT
    }
    logs, urls = lake_state(project, block, SAMPLE_TABLES), {}
    wanted: dict[tuple[SampleKey, str], dict[str, _Picture]] = defaultdict(dict)
    for key, marks in _markings(project, block):
        view, id_ = (key, marks[0].camera), picture_id(key, marks)
        if drawn_on := logs if marks[0].camera == FROM_ABOVE else frame_urls.get(view):
            name = f"images/marked/{fingerprint(block.source, id_)[:20]}.jpg"
            made_from = fingerprint(code_state(), drawn_on)
            if url := folder.kept(name, made_from):
                urls[id_] = url
            else:
                wanted[view][id_] = _Picture(marks, name, made_from)
    samples = {s.record.sample_key: s for s in read_samples(project, block)} if wanted else {}

    def draw(view: tuple[SampleKey, str]) -> dict[str, bytes]:
        key, camera = view
        try:
            plain = picture_to_mark(catalog(project).source(block.source), samples[key], camera)
            return {id_: small_copy(draw_marks(plain, camera, p.marks)) for id_, p in wanted[view].items()}
        except (OSError, InputError, KeyError):  # The source is unreadable, or no longer configured.
            return {}

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        for pictures, drawn in zip(wanted.values(), pool.map(draw, wanted), strict=True):
            for id_, data in drawn.items():
                urls[id_] = folder.add(pictures[id_].name, data, pictures[id_].made_from)
    return urls
