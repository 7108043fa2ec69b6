"""What `export` writes: a subfolder for each format."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from drivebench_pipeline.closed_loop.result_sets import result_sets
from drivebench_pipeline.construction.release.checks import BlockedError, require_current
from drivebench_pipeline.construction.release.contents import DEFAULT_SPLITS
from drivebench_pipeline.construction.release.packaging import built_among, package, timestep_files
from drivebench_pipeline.construction.training_set import training_files
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.engine.staleness import is_earlier_edition
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.pipeline.results import (
    RESULT_ALIASES,
    RESULT_FORMATS,
    SCORE_FORMATS,
    exported_results,
)
from drivebench_pipeline.pipeline.stages import CONSTRUCTION, Stages, stages_until
from drivebench_pipeline.project import Project
from drivebench_pipeline.reporting.export import ExportRequest, FilesByFormat
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.output_folder import ExportFolder

_LAYOUT, _PARQUET, _RECORDS, _TRAINING = "release", "huggingface", "records", "training"
_MADE_BY: dict[str, Stages] = {
    _LAYOUT: CONSTRUCTION,
    _PARQUET: CONSTRUCTION,
    _RECORDS: stages_until("records"),
    _TRAINING: stages_until("records"),
    **RESULT_FORMATS,
}
_NAMES = {
    **{name: (name,) for name in _MADE_BY},
    **RESULT_ALIASES,
    "causaldrivebench": (_LAYOUT,),
    "parquet": (_PARQUET,),
    "hf": (_PARQUET,),
}


@dataclass(frozen=True)
class ExportOptions:
    """The options of `export`, as typed. No name means all."""

    formats: Sequence[str] = ()
    sources: Sequence[str] = ()
    models: Sequence[str] = ()
    splits: str = DEFAULT_SPLITS
    allow_leaks: bool = False


def export(project: Project, wanted: ExportOptions, out: Path, warn: Callable[[str], None]) -> dict[str, int]:
    """Write the export, and return the number of files in each subfolder that changed.

    Without formats, it holds the results that there are, and the release of what was built.
    """
    known, asked = catalog(project), [n.strip().lower() for text in wanted.formats for n in text.split(",")]
    _check("--format", asked, _NAMES)
    _check(
        "--source", wanted.sources, known.known_names | {*project.config.result_sets, *result_sets(project)}
    )
    models = project.config.matching_models(wanted.models)
    _check("--model", models, project.config.all_models)
    if project.is_in_lake(out):
        raise InputError(
            "--out", "is inside the lake, which is only for the project's tables", "Choose another folder."
        )
    _check_no_input_within(project, out)
    sources = [name for name in known.names if known.is_among(name, wanted.sources or None)]
    built = built_among(project, sources)
    formats = {name for typed in asked for name in _NAMES[typed]}
    results = exported_results(project, ExportRequest(formats, wanted.sources, models, warn))
    has_scores = not results.keys().isdisjoint(SCORE_FORMATS)
    if not formats:
        formats = {_LAYOUT, _PARQUET} if built and not wanted.models else set(SCORE_FORMATS)
    try:
        parts = _benchmark(project, wanted, formats, sources if wanted.sources else built or sources, warn)
    except BlockedError as error:
        remedy = f"{error.remedy} Nothing was written."
        if has_scores:
            remedy += " `--format results` exports the results alone."
        raise InputError(error.where, error.problem, remedy) from None
    if formats.intersection(SCORE_FORMATS) and not has_scores:
        raise InputError(project.root, "has no such scores to export", "Run `drivebench run` first.")
    project.cache_dir.mkdir(parents=True, exist_ok=True)
    with FileLock(project.cache_dir / "export.lock"):
        states = {name: _state(project, stages) for name, stages in _MADE_BY.items()}
        return ExportFolder(out).replace(parts | results, states, project.on_progress)


def _check_no_input_within(project: Project, out: Path) -> None:
    entries = {**project.config.models, **project.config.all_sources}
    for name, entry in entries.items():
        path = project.path(entry.path).resolve() if hasattr(entry, "path") else None
        for folder in (out.resolve() / part for part in _MADE_BY):
            if path and (path.is_relative_to(folder) or (path == out.resolve() and folder.is_dir())):
                problem = f"is read by {name!r}, and an export would replace or remove it"
                raise InputError(folder, problem, "Move it elsewhere, or choose another folder with --out.")


def _benchmark(
    project: Project,
    wanted: ExportOptions,
    formats: set[str],
    sources: Sequence[str],
    warn: Callable[[str], None],
) -> FilesByFormat:
    parts: FilesByFormat = {}
    if formats & {_LAYOUT, _PARQUET}:
        made = package(project, CONSTRUCTION, sources, wanted.splits, allow_leaks=wanted.allow_leaks)
        parts = {_LAYOUT: made.layout(), _PARQUET: made.parquet_set()}
        for message in made.warnings():
            warn(message)
        for source in sources:
            if is_earlier_edition(project, CONSTRUCTION, source):
                warn(
                    f"{source} is exported as an earlier version of drivebench built it, without any later "
                    "edit."
                )
    if _RECORDS in formats:
        require_current(project, _MADE_BY[_RECORDS], sources)
        parts[_RECORDS] = timestep_files(project, sources, warn)
    if _TRAINING in formats:  # Every source counts, since the others' logs are held out.
        require_current(project, _MADE_BY[_TRAINING], catalog(project).names)
        parts[_TRAINING] = training_files(project, wanted.sources, wanted.splits)
    return {name: files for name, files in parts.items() if name in formats}


def _state(project: Project, stages: Stages) -> str:
    tables = (table for stage in stages for table in stage.writes)
    return fingerprint([file.key for table in tables for _, file in project.lake.files(table)])


def _check(option: str, names: Iterable[str], known: Iterable[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(option, f"unknown name {name!r}", suggest(name, known))
