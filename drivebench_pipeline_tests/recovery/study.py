"""A small project that has paid for replies, holds a review and has a pinned selection."""

import hashlib
import json

from drivebench_pipeline.models.journal import open_journal
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.support.commands import model_or_judge, synthetic_project

CONCURRENCY = 3


def name_of(call):
    return hashlib.sha256(json.dumps(call.body, sort_keys=True).encode()).hexdigest()[:12]


def reply(call):
    """It names its request, so that the journal shows which were answered."""
    return f"{name_of(call)} {model_or_judge(call)}"


def new_study(root, server, **config):
    model = server.entry(preset="text_only", concurrency=CONCURRENCY, price={"input": 1, "output": 2})
    return synthetic_project(root, (0, 1, 2), models={"m": model}, selection={"budget": 4}, **config)


def journalled(root):
    return {receipt.text.split()[0] for receipt in open_journal(Project(root)).receipts}


def snapshot(folder):
    """It changes if anything in the folder is written, added or removed."""
    return {path: path.is_dir() or (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("*")}


def flip_a_byte(path, at=None):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if at is None else at] ^= 1
    path.write_bytes(data)


def truncate(path):
    path.write_bytes(path.read_bytes()[:-20])


def largest(root, pattern):
    return max(sorted(root.glob(pattern)), key=lambda path: path.stat().st_size)
