"""A driver's subfolder that has lost its results must not cost its rows, nor pass for another's reruns."""

from pathlib import Path

from drivebench_pipeline.closed_loop.result_sets import as_name, listing, result_sets, result_sets_among
from drivebench_pipeline.config.routes import Bench2DriveEntry
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.tables.routes import ROUTE_FILES

_REMEDY = (
    "Restore the results, or move the folder away. To decide for yourself, give each driver a source, "
    "or set `duplicates` if they are reruns."
)


def check_drivers_remain(project: Project) -> None:
    """Refuse a subfolder that was scored as a driver and is still there, but would now be none."""
    lost = {partition.source for partition, _ in project.lake.files(ROUTE_FILES)} - set(result_sets(project))
    for name, entry in project.config.result_sets.items():
        own = {source for source in lost if source.startswith(f"{name}_")}
        names = result_sets_among(project, [name])
        is_run = not set(names).isdisjoint(result_sets_among(project, project.options.sources))
        if not (own and is_run and isinstance(entry, Bench2DriveEntry)) or entry.duplicates:
            continue
        parts = [project.path(result_sets(project)[part].path) for part in names]
        former = [
            folder
            for folder in _subfolders(project, entry)
            if any(source.endswith(f"_{as_name(folder.name)}") for source in own)
            and not any(part.is_relative_to(folder) for part in parts)
        ]
        if dropped := [folder for folder in former if not any(map(folder.is_relative_to, parts))]:
            raise InputError(dropped[0], "was scored as a driver, and now holds no results", _REMEDY)
        for part in parts:
            if len(merged := [folder.name for folder in former if folder.is_relative_to(part)]) > 1:
                problem = f"{', '.join(merged)} were scored as drivers, and can no longer be told apart"
                raise InputError(part, problem, _REMEDY)


def _subfolders(project: Project, entry: Bench2DriveEntry) -> list[Path]:
    """Those on the way to a result file, and their neighbours. A link to an absent disk is one too."""
    root = project.path(entry.path)
    files = listing(project, entry.path).results
    above = {folder for file in files for folder in file.parents if folder.is_relative_to(root)}
    return sorted(path for folder in above for path in folder.iterdir() if not path.is_file())
