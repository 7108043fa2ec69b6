"""Which provider serves which kind of local model."""

from drivebench_pipeline.config.local import CommandEntry, PythonEntry, TransformersEntry
from drivebench_pipeline.models.local.launching import launch_of
from drivebench_pipeline.models.local.plug_ins import PlugInProvider
from drivebench_pipeline.models.local.pretrained import TransformersProvider
from drivebench_pipeline.models.requests import Provider
from drivebench_pipeline.project import Project


def make_provider(project: Project, entry: TransformersEntry | PythonEntry | CommandEntry) -> Provider:
    """Loads no weights and starts no process."""
    if isinstance(entry, TransformersEntry):
        return TransformersProvider(project, entry)
    return PlugInProvider(project, entry, launch_of(project, entry))
