"""Writing a report. Each file is made again only when what it is made from has changed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from string import Template

from filelock import FileLock

from drivebench_pipeline.construction.selection.tables import SELECTION
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.questions import QA
from drivebench_pipeline.domain.records import RECORDS
from drivebench_pipeline.domain.tables import SAMPLE_KEY, Json
from drivebench_pipeline.engine.parallel import share_out
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation.judging.stage import partly_judged
from drivebench_pipeline.evaluation.summaries.metric_stage import metric_fingerprints
from drivebench_pipeline.evaluation.tables import SCORES
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.web.assets import bundle, viewer_script, viewer_style
from drivebench_pipeline.web.report.data import (
    code_state,
    lake_state,
    rows_of,
    sample_key,
    script,
    script_name,
)
from drivebench_pipeline.web.report.folder import INDEX_NAME, ReportFolder
from drivebench_pipeline.web.report.lists import filterable_lists, scene_list
from drivebench_pipeline.web.report.pictures import (
    copy_frames,
    copy_marked_pictures,
    presets_from_above,
    remove_pictures,
)
from drivebench_pipeline.web.report.samples import PAGE_TABLES, sample_pages
from drivebench_pipeline.web.report.sections import project_sections
from drivebench_pipeline.web.report.summary import history, summary, unfinished_now

_DEFAULT_FOLDER = "report"
_PAGE_S = 0.015
_HERE = Path(__file__).parent
_SCRIPTS = ("app.js", "downloads.js", "parts.js", "charts.js", "filters.js", "audit_matrix.js", "playback.js")
_STYLES = ("report.css", "charts.css", "sample.css", "audits.css", "phone.css")


@dataclass
class Report:
    """A written report: where its first page is, and what to tell the user."""

    index: Path
    n_written: int = 0
    """The files that changed."""
    has_licensed_images: bool = False
    warnings: list[str] = field(default_factory=list)


def write_report(project: Project, out: Path | None = None, *, images: bool = True) -> Report:
    """Write or update the report in `out`, by default the project's `report/`."""
    root = out or project.root / _DEFAULT_FOLDER
    if project.is_in_lake(root):
        raise InputError(
            root,
            "is inside the lake, which is only for the project's tables",
            "Choose another folder with --out.",
        )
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
    report = Report(folder.root / INDEX_NAME)
    names = sorted({p.source for p, _ in project.lake.files(RECORDS)}, key=partial(_main_first, project))
    sources = [_write_source(project, folder, name, images, report) for name in names]
    sections = [
        (name, folder.add(f"data/sections/{name}.js", script(data)))
        for name, data in project_sections(project)
    ]
    if not (sources or sections):
        report.warnings.append(
            "There are no results yet, so the report is empty. `drivebench run` makes them."
        )
    urls = {
        "style": folder.add("report.css", (viewer_style() + bundle(_HERE, _STYLES)).encode()),
        "script": folder.add("report.js", (viewer_script() + bundle(_HERE, [*_SCRIPTS, *pages])).encode()),
        "index": folder.add("data/index.js", script({"sources": sources, "sections": sections})),
    }
    folder.finish(Template(bundle(_HERE, [INDEX_NAME])).substitute(urls).encode())
    if not images and (left := remove_pictures(folder)):
        report.warnings.append(
            f"The report still holds files that drivebench did not write, such as {left[0]}."
        )
    report.n_written = folder.n_written
    return report


def _main_first(project: Project, source: str) -> tuple[int, int, int, str]:
    """Order sources by how many models they score, then as the configuration lists them, then by size."""
    n_models = len({partition.model for partition, _ in project.lake.files(SCORES, Partition(source))})
    n_questions = sum(file.n_rows for _, file in project.lake.files(QA, Partition(source)))
    entries = list(project.config.sources)
    entry = source if source in entries else next((e for e in entries if source.startswith(f"{e}_")), None)
    return -n_models, entries.index(entry) if entry else len(entries), -n_questions, source


def _write_source(project: Project, folder: ReportFolder, source: str, images: bool, report: Report) -> Json:
    """Write a source's pictures, sample pages and lists, and return its entry in the report's index."""
    within = Partition(source)
    project.on_progress(f"Reading the results of {source}", 0, 0)
    selection = rows_of(project, SELECTION, within, *SAMPLE_KEY, "selected")
    unselected = {sample_key(row) for row in selection if not row["selected"]}
    records = {
        block: rows_of(project, RECORDS, block, *SAMPLE_KEY, "images", "synthetic")
        for block, _ in project.lake.files(RECORDS, within)
    }
    shown = [r for own in records.values() for r in own if images and sample_key(r) not in unselected]
    urls = copy_frames(project, source, shown, folder)
    n_unusable = len({image["path"] for record in shown for image in record["images"]}) - len(urls)
    report.has_licensed_images |= bool(urls) and not all(record["synthetic"] for record in shown)
    marked = copy_marked_pictures(project, records, urls, folder) if images else {}

    data, state = _DataFiles(project, folder), (code_state(), lake_state(project, within))
    pages = {sample_key(r): script_name(source, *sample_key(r)) for own in records.values() for r in own}
    for block, own in records.items():
        frames = {i["path"]: urls[i["path"]] for r in own for i in r["images"] if i["path"] in urls}
        pictures = marked.get(block, {})
        made_from = fingerprint(code_state(), lake_state(project, block, PAGE_TABLES), frames, pictures)
        job = partial(_sample_scripts, block=block, frames=frames, marked=pictures)
        data.want([pages[sample_key(record)] for record in own], made_from, job)
    unfinished = unfinished_now(project, source)
    unjudged = [] if unfinished is None else sorted(partly_judged(project, source))
    labels = [(name, entry.title, list(entry.tags.items())) for name, entry in project.config.models.items()]
    lists: dict[str, str] = {}

    def want_list(name: str, make: Callable[[Project], Json], *other_inputs: object) -> None:
        lists[name] = file = script_name(source, name)
        data.want([file], fingerprint(state, other_inputs), partial(_list_script, file=file, make=make))

    make_summary = partial(summary, source=source, unfinished=unfinished, partly_judged=unjudged)
    want_list("summary", make_summary, unfinished, unjudged, metric_fingerprints(project), labels)
    for name, make in (filterable_lists(source) | {"history": partial(history, source=source)}).items():
        want_list(name, make)
    data.make(f"Writing the pages of {source}")
    page_urls = {key: data.urls[file] for key, file in pages.items()}
    want_list(
        "scenes", partial(scene_list, source=source, urls=urls, pages=page_urls), urls, [*page_urls.values()]
    )
    data.make(f"Listing the scenes of {source}")
    files = [(name, data.urls[file]) for name, file in lists.items()]
    warn = report.warnings.append
    if n_unusable:
        warn(f"{n_unusable:,} camera frames of {source} are missing or broken, and left out.")
    if unfinished is None:
        warn(f"The inputs of {source} cannot be read, so its results may be out of date.")
    elif unfinished or unjudged:
        what = "results" if unfinished else "reasoning scores"
        warn(f"Some {what} on {source} are partial. `drivebench run` finishes them.")
    return {"name": source, "files": files, "presets_from_above": presets_from_above(project)}


class _DataFiles:
    """Collects the jobs that make data files, leaves out those whose files can be kept, and does the rest."""

    def __init__(self, project: Project, folder: ReportFolder) -> None:
        self._project, self._folder = project, folder
        self._wanted: list[tuple[Callable[[Project], dict[str, bytes]], str, int]] = []
        self.urls: dict[str, str] = {}
        """By file name."""

    def want(self, names: list[str], made_from: str, job: Callable[[Project], dict[str, bytes]]) -> None:
        kept = {name: url for name in names if (url := self._folder.kept(name, made_from))}
        self.urls |= kept
        if len(kept) < len(names):
            self._wanted.append((job, made_from, len(names)))

    def make(self, label: str) -> None:
        wanted, self._wanted = self._wanted, []

        def add(number: int, files: dict[str, bytes]) -> None:
            for name, content in files.items():
                self.urls[name] = self._folder.add(name, content, made_from=wanted[number][1])

        work_s = _PAGE_S * sum(n_files for *_, n_files in wanted)
        share_out(self._project, label, [job for job, *_ in wanted], add, work_s)


def _sample_scripts(
    project: Project, block: Partition, frames: Mapping[str, str], marked: Mapping[str, str]
) -> dict[str, bytes]:
    pages = sample_pages(project, block, frames, marked)
    return {script_name(block.source, *key): script(page) for key, page in pages}


def _list_script(project: Project, file: str, make: Callable[[Project], Json]) -> dict[str, bytes]:
    return {file: script(make(project))}
