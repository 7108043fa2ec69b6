"""Small copies of the questions' marked pictures. Questions with the same marks share one."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from drivebench_pipeline.construction.samples import SAMPLE_TABLES, read_samples
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.marks import FROM_ABOVE, Mark
from drivebench_pipeline.domain.rows import Json, SampleKey
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.pictures.files import marked_picture, small_copy
from drivebench_pipeline.pictures.moments import NOW_SLOT
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import SAMPLE_KEY
from drivebench_pipeline.storage.tables.benchmark import QA
from drivebench_pipeline.web.report.folder import ReportFolder
from drivebench_pipeline.web.report.tables import code_state, lake_state, rows_of, sample_key


def picture_id(sample: SampleKey, marks: Sequence[Mark]) -> str:
    return fingerprint(sample, marks)[:20]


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
    logs, urls, wanted = lake_state(project, block, SAMPLE_TABLES), {}, {}
    for row in rows_of(project, QA, block, *SAMPLE_KEY, "marks"):
        key, marks = sample_key(row), [Mark(**mark) for mark in row["marks"] or ()]
        drawn_on = marks and (
            logs if marks[0].camera == FROM_ABOVE else frame_urls.get((key, marks[0].camera))
        )
        if not drawn_on:
            continue
        id_, made_from = picture_id(key, marks), fingerprint(code_state(), drawn_on)
        name = f"images/marked/{fingerprint(block.source, id_)[:20]}.jpg"
        if url := folder.kept(name, made_from):
            urls[id_] = url
        else:
            wanted[id_] = key, marks, name, made_from
    samples = {s.record.sample_key: s for s in read_samples(project, block)} if wanted else {}

    def draw(id_: str) -> bytes | None:
        key, marks, _, _ = wanted[id_]
        try:
            return small_copy(marked_picture(catalog(project).source(block.source), samples[key], marks))
        except (OSError, InputError, KeyError):  # The source is unreadable, or no longer configured.
            return None

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        for (id_, (_, _, name, made_from)), data in zip(wanted.items(), pool.map(draw, wanted), strict=True):
            if data:
                urls[id_] = folder.add(name, data, made_from)
    return urls
