"""Building and importing without asking any model."""

import json

from drivebench_pipeline.construction.verification.tables import VERIFIED_GRAPHS
from drivebench_pipeline.domain.questions import CF_TRAJECTORIES, QA
from drivebench_pipeline.pipeline.stages import CONSTRUCTION
from drivebench_pipeline_tests.support.projects import run_stages, stored, write_project


def build(root, **options):
    run_stages(root, CONSTRUCTION, **options)
    return root


def imported(root, path, **keys):
    return build(
        write_project(root, sources={"back": {"kind": "causaldrivebench", "path": str(path), **keys}})
    )


def benchmark(root):
    """Everything that a round trip must keep. An import notes each question's id as its `original_id`."""
    return {
        table.name: [row.model_dump(exclude={"original_id"}) for row in table.in_order(stored(root, table))]
        for table in (QA, VERIFIED_GRAPHS, CF_TRAJECTORIES)
    }


def load(path):
    return json.loads(path.read_bytes())


def card_of(root, part="huggingface"):
    return (root / "exports" / part / "README.md").read_text(encoding="utf-8")
