"""Short ways to use the request path in tests. Each `asked` is a run of its own."""

import hashlib

from PIL import Image

from drivebench_pipeline.models.client import ask
from drivebench_pipeline.models.requests import Picture, Request
from drivebench_pipeline.project import Project, RunOptions
from drivebench_pipeline_tests.support.projects import write_project


def configure(root, entry, **config):
    return write_project(root, sources={}, models={"m": entry}, **config)


def questions(count, per_group=1, shared=(), **fields):
    return [
        Request("Drive.", shared, f"q{index}", f"g{index // per_group}", **fields) for index in range(count)
    ]


def echo(call):
    """A reply function under which a reply shows whose it is."""
    return f"re {call.texts[-1]}"


def picture(path, colour="red", size=(64, 48), **fields):
    Image.new("RGB", size, colour).save(path)
    return Picture(path, hashlib.sha256(path.read_bytes()).hexdigest(), **fields)


def ask_in(project, requests, name="m", **arguments):
    entry = project.config.models[name]
    return ask(project, entry, requests, name=name, stage="predictions", source="src", **arguments)


def asked(root, requests, name="m", **options):
    with Project(root, RunOptions(**options)) as project:
        return ask_in(project, requests, name)


def statuses(replies):
    return [reply.status for reply in replies]


def texts(replies):
    return [reply.text for reply in replies]
