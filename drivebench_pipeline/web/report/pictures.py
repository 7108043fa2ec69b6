"""Small copies of the camera frames and of the marked pictures, redrawn only when their sources change."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from drivebench_pipeline.construction.records import SAMPLE_TABLES, read_samples
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.predictions import PREDICTIONS
from drivebench_pipeline.domain.questions import FROM_ABOVE, QA, Mark
from drivebench_pipeline.domain.records import ImageRef
from drivebench_pipeline.domain.tables import SAMPLE_KEY, Json, SampleKey
from drivebench_pipeline.engine.parallel import share_out
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import stamp
from drivebench_pipeline.models.presets import all_presets
from drivebench_pipeline.pictures.files import small_frame, small_marked_pictures
from drivebench_pipeline.pictures.marks import views_from_above
from drivebench_pipeline.pictures.scene import NOW_SLOT
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.web.report.data import code_state, lake_state, rows_of, sample_key, value_counts
from drivebench_pipeline.web.report.folder import ReportFolder

_VERSION = 1
"""Raise it when a frame's copy would be drawn otherwise."""
_THREADS = min(os.cpu_count() or 1, 16)
_COPY_NAME = re.compile(r"images/([0-9a-f]{2}|marked)/[0-9a-f]{20}\W")
_PICTURE_S = 0.004

_Wanted = dict[tuple[SampleKey, Path | None], dict[str, list[Mark]]]
"""By sample and the report's copy of a frame, the marks of each `picture_id`. None is the view from above."""


def copy_frames(
    project: Project, source: str, records: Iterable[Json], folder: ReportFolder
) -> dict[str, str]:
    """Copy each of these records' usable frames, and return its URL by its path in the records."""
    images = {image["path"]: image for record in records for image in record["images"]}
    try:
        opened = catalog(project).source(source)
        paths = {written: opened.image_path(ImageRef(**image)) for written, image in images.items()}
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
        for number, ((written, url, made_from), data) in enumerate(zip(wanted, copies, strict=True)):
            project.on_progress(f"Copying the camera frames of {source}", number, len(wanted))
            if data:
                urls[written] = folder.add(url, data, made_from)
    return urls


def copy_marked_pictures(
    project: Project,
    records: Mapping[Partition, list[Json]],
    frames: Mapping[str, str],
    folder: ReportFolder,
) -> dict[Partition, dict[str, str]]:
    """Draw each block's marked pictures, and return their URLs by `picture_id`. `frames` has frames' URLs."""
    urls: dict[Partition, dict[str, str]] = {block: {} for block in records}
    wanted: dict[Partition, _Wanted] = defaultdict(lambda: defaultdict(dict))
    files: dict[str, tuple[Partition, str, str]] = {}
    for block, own in records.items():
        logs = lake_state(project, block, SAMPLE_TABLES)
        now = {
            (sample_key(r), i["camera"]): i["path"] for r in own for i in r["images"] if i["slot"] == NOW_SLOT
        }
        for id_, (key, marks) in _markings(project, block).items():
            is_from_above, written = marks[0].camera == FROM_ABOVE, now.get((key, marks[0].camera), "")
            if drawn_on := logs if is_from_above else frames.get(written):
                name = f"images/marked/{fingerprint(block.source, id_)[:20]}.jpg"
                made_from = fingerprint(code_state(), drawn_on)
                if url := folder.kept(name, made_from):
                    urls[block][id_] = url
                else:
                    files[id_] = block, name, made_from
                    wanted[block][key, None if is_from_above else folder.root / drawn_on][id_] = marks

    def add(_: int, drawn: dict[str, bytes]) -> None:
        for id_, data in drawn.items():
            block, name, made_from = files[id_]
            urls[block][id_] = folder.add(name, data, made_from)

    jobs = [partial(_draw, block=block, wanted=views) for block, views in wanted.items()]
    share_out(project, "Drawing the marked pictures", jobs, add, _PICTURE_S * len(files))
    return urls


def _draw(project: Project, block: Partition, wanted: _Wanted) -> dict[str, bytes]:
    """A block's marked pictures, without those whose frame has become unusable."""
    needs_samples = any(path is None for _, path in wanted)
    samples = {s.record.sample_key: s for s in read_samples(project, block)} if needs_samples else {}
    drawn: dict[str, bytes] = {}
    for (key, path), markings in wanted.items():
        with contextlib.suppress(OSError):
            plain = (
                path.read_bytes()
                if path
                else views_from_above(samples[key])[NOW_SLOT].draw(with_labels=False)
            )
            drawn.update(zip(markings, small_marked_pictures(plain, markings.values()), strict=True))
    return drawn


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


def _markings(project: Project, block: Partition) -> dict[str, tuple[SampleKey, list[Mark]]]:
    """By `picture_id`, each question's marks, and the same from above if a model was asked that way."""
    used = {preset for _, counts in value_counts(project, PREDICTIONS, block, "preset") for preset in counts}
    is_asked_from_above, found = not used.isdisjoint(presets_from_above(project)), {}
    for row in rows_of(project, QA, block, *SAMPLE_KEY, "marks"):
        key, marks = sample_key(row), [Mark(**mark) for mark in row["marks"] or ()]
        for marking in filter(None, [marks, from_above(marks)] if is_asked_from_above else [marks]):
            found[picture_id(key, marking)] = key, marking
    return found
