"""Reviews that apply to nothing, because their folder is named after no source or scene of the project."""

from dataclasses import dataclass
from urllib.parse import unquote

from drivebench_pipeline.construction.verification.review_files import FOLDER, all_review_files, file_name
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog


@dataclass(frozen=True)
class Orphan:
    folder: str
    """The source's name that it is filed under."""
    source: str | None
    """A source built from logs that has its scene and no copy of it, as after a renaming."""


def orphaned_reviews(project: Project) -> list[Orphan]:
    sources, root = catalog(project), project.root / FOLDER
    paths = [path.relative_to(root) for path in all_review_files(project.root)]
    scenes = {name: set(map(file_name, sources.scenes(name))) for name in sources.names if paths}
    orphans = []
    for path in paths:
        folder, *within = path.parts
        name = unquote(folder)
        having = [source for source, held in scenes.items() if within and within[0] in held]
        if name in having or (name not in scenes and sources.may_have(name)):
            continue
        heirs = (
            source
            for source in having
            if not (sources.source(source).is_benchmark or root.joinpath(file_name(source), *within).exists())
        )
        heir = None if name in scenes else next(heirs, None)
        orphans.append(Orphan(name, heir))
    return orphans
