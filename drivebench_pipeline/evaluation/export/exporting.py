"""The formats that results are exported in. Each is a subfolder of the export."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.evaluation.export.folder import File, write_export
from drivebench_pipeline.evaluation.export.formats import latex, markdown
from drivebench_pipeline.evaluation.export.runs import run_files
from drivebench_pipeline.evaluation.export.selection import Selected
from drivebench_pipeline.evaluation.export.tables import csv_files, printed_files
from drivebench_pipeline.project import Project

FORMATS: dict[str, Callable[[Project, Sequence[Selected]], Iterable[File]]] = {
    "markdown": partial(printed_files, render=markdown, suffix="md"),
    "latex": partial(printed_files, render=latex, suffix="tex"),
    "csv": csv_files,
    "upstream": run_files,
}
_ALIASES = {"md": "markdown", "tex": "latex"}


def export_results(
    project: Project, selection: Sequence[Selected], formats: Sequence[str], out: Path
) -> dict[str, int]:
    """Write these formats, or all for none, and return each one's number of files."""
    names = [_ALIASES.get(name.lower(), name.lower()) for name in formats] or list(FORMATS)
    for name in names:
        if name not in FORMATS:
            raise InputError("--format", f"unknown format {name!r}", suggest(name, FORMATS))
    if out.resolve().is_relative_to(project.path(project.config.lake).resolve()):
        raise InputError("--out", "lies inside the lake", "Choose another folder.")
    stored = sorted(file.key for manifest in project.lake.manifests() for file in manifest.files.values())
    state = fingerprint(stored, project.config)
    return write_export(out, {name: FORMATS[name](project, selection) for name in names}, state)
