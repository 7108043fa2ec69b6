"""Writing a report. Each file is made again only when what it is made from has changed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from filelock import FileLock

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import ImageRef
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation.judging.stage import partly_judged
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import SAMPLE_KEY
from drivebench_pipeline.storage.tables.benchmark import QA
from drivebench_pipeline.storage.tables.logs import RECORDS
from drivebench_pipeline.storage.tables.selection import SELECTION
from drivebench_pipeline.web.assets import bundle, viewer_script, viewer_style
from drivebench_pipeline.web.report.folder import ReportFolder
from drivebench_pipeline.web.report.frames import copy_frames
from drivebench_pipeline.web.report.lists import LISTS
from drivebench_pipeline.web.report.samples import PAGE_TABLES, sample_pages
from drivebench_pipeline.web.report.scenes import scene_list
from drivebench_pipeline.web.report.sections import SECTIONS
from drivebench_pipeline.web.report.summary import summary, unfinished_now
from drivebench_pipeline.web.report.tables import lake_state, rows_of, sample_key, script, script_name

DEFAULT_FOLDER = "report"
_HERE = Path(__file__).parent
_SCRIPTS = ("app.js", "parts.js", "charts.js", "filters.js", "audit_matrix.js", "playback.js")
_STYLES = ("report.css", "charts.css", "sample.css", "audits.css", "phone.css")


@dataclass
class Report:
    index: Path
    n_written: int = 0
    """The files that changed."""
    has_licensed_images: bool = False
    warnings: list[str] = field(default_factory=list)


def write_report(project: Project, out: Path | None = None, *, images: bool = True) -> Report:
    """Write or update the report in `out`, by default the project's `report/`."""
    root = out or project.root / DEFAULT_FOLDER
    if project.is_in_lake(root):
        raise InputError(root, "lies inside the lake", "Choose another folder with --out.")
    project.cache_dir.mkdir(parents=True, exist_ok=True)
    with FileLock(project.cache_dir / "report.lock"):
        project.lake.reload()
        state = lake_state(project, Partition())
        try:
            return _write(project, ReportFolder(root), images)
        except InputError:
            project.lake.reload()
            if lake_state(project, Partition()) == state:
                raise
            raise InputError(
                root, "a run changed the tables meanwhile", "Try again when it has ended."
            ) from None


def _write(project: Project, folder: ReportFolder, images: bool) -> Report:
    pages = sorted(f"pages/{path.name}" for path in _HERE.glob("pages/[!.]*.js"))
    folder.put("index.html", bundle(_HERE, ["index.html"]).encode())
    folder.put("report.css", (viewer_style() + bundle(_HERE, _STYLES)).encode())
    folder.put("report.js", (viewer_script() + bundle(_HERE, [*_SCRIPTS, *pages])).encode())
    report = Report(folder.root / "index.html")

    def size_first(source: str) -> tuple[int, str]:
        return -sum(file.n_rows for _, file in project.lake.files(QA, Partition(source))), source

    names = sorted({partition.source for partition, _ in project.lake.files(RECORDS)}, key=size_first)
    sources = [_write_source(project, folder, name, images, report) for name in names]
    sections = list(_write_sections(project, folder))
    if not (sources or sections):
        report.warnings.append(
            "There are no results yet, so the report is empty. `drivebench run` makes them."
        )
    folder.put("data/index.js", script({"sources": sources, "sections": sections}))
    folder.finish()
    report.n_written = folder.n_written
    return report


def _write_sections(project: Project, folder: ReportFolder) -> Iterator[tuple[str, str]]:
    """The name and file of each section that has data. They may read any input, so none is kept."""
    for name, make in SECTIONS.items():
        if (data := make(project)) is not None:
            folder.put(file := f"data/sections/{name}.js", script(data))
            yield name, file


def _write_source(project: Project, folder: ReportFolder, source: str, images: bool, report: Report) -> Json:
    within = Partition(source)
    unselected = {
        sample_key(row)
        for row in rows_of(project, SELECTION, within, *SAMPLE_KEY, "selected")
        if not row["selected"]
    }
    blocks = [partition for partition, _ in project.lake.files(RECORDS, within)]
    urls: dict[str, str] = {}
    n_unusable = 0
    for number, block in enumerate(blocks):
        project.on_progress(f"report on {source}", number, len(blocks))
        records = rows_of(project, RECORDS, block, *SAMPLE_KEY, "images", "synthetic")
        shown = [record for record in records if images and sample_key(record) not in unselected]
        frames = [ImageRef(**image) for record in shown for image in record["images"]]
        copied = copy_frames(project, source, frames, folder)
        urls |= copied
        n_unusable += len({frame.path for frame in frames}) - len(copied)
        report.has_licensed_images |= bool(copied) and not all(record["synthetic"] for record in shown)
        made_from = fingerprint(_code(), lake_state(project, block, PAGE_TABLES), copied)
        if not all(folder.keep(script_name(source, *sample_key(record)), made_from) for record in records):
            for key, page in sample_pages(project, block, copied):
                folder.put(script_name(source, *key), script(page), made_from)
    unfinished = unfinished_now(project, source)
    unjudged = [] if unfinished is None else sorted(partly_judged(project, source))
    parts: dict[str, tuple[object, Callable[[], Json]]] = {
        "summary": ((unfinished, unjudged), partial(summary, project, source, unfinished, unjudged)),
        "scenes": (urls, partial(scene_list, project, source, urls)),
        **{name: (None, partial(make, project, source)) for name, make in LISTS.items()},
    }
    state = _code(), lake_state(project, within)
    for name, (inputs, make) in parts.items():
        if not folder.keep(script_name(source, name), made_from := fingerprint(state, inputs)):
            folder.put(script_name(source, name), script(make()), made_from)
    if n_unusable:
        report.warnings.append(
            f"{n_unusable:,} camera frames of {source} are missing or broken, and left out."
        )
    if unfinished is None:
        report.warnings.append(f"The inputs of {source} cannot be read, so its results may be out of date.")
    elif unfinished:
        report.warnings.append(f"Some results on {source} are partial. `drivebench run` finishes them.")
    elif unjudged:
        report.warnings.append(
            f"Some reasoning scores on {source} are partial. `drivebench run` finishes them."
        )
    return {"name": source, "files": [(name, script_name(source, name)) for name in parts]}


@cache
def _code() -> str:
    """Another release of the code that makes the data makes it again."""
    paths = [*_HERE.glob("*.py"), _HERE.parent / "scenes.py", *_HERE.parents[1].glob("pictures/*.py")]
    return fingerprint([path.read_bytes().hex() for path in sorted(paths)])
