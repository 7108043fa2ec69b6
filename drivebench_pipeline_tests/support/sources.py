"""Open a source as the pipeline does."""

from drivebench_pipeline.config.sources import KINDS
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline_tests.support.projects import write_project


def open_sources(root, kind, path, **options):
    write_project(root, sources={"it": {"kind": kind, "path": str(path), **options}})
    sources = catalog(Project(root))
    return {name: sources.source(name) for name in sources.names}


def read_all(source):
    return {scene.scene_id: scene for scene in source.read(list(source.scan()))}


def messages(scene, severity):
    return [problem.message for problem in scene.problems if problem.severity == severity]


def recognise(path):
    return next((name for name, kind in KINDS.items() if kind.recognises(path)), None)
