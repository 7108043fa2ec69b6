import pickle

import pytest

from drivebench_pipeline.construction.records import read_samples, unread_samples
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.pipeline.stages import STAGES
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.parquet import RowsBySample
from drivebench_pipeline_tests.support.commands import SOURCES, synthetic_project
from drivebench_pipeline_tests.support.projects import run_stages, write_project

BLOCK = Partition("toy", "b0000")


@pytest.fixture
def root(tmp_path):
    run_stages(synthetic_project(tmp_path), STAGES[:1])
    return tmp_path


def digests(root):
    return [unread.digest for unread in unread_samples(Project(root), BLOCK).values()]


def test_they_are_the_blocks_samples_here_and_in_a_worker(root, monkeypatch):
    samples = read_samples(Project(root), BLOCK)
    assert digests(root) == [fingerprint(sample) for sample in samples] != []
    unread = list(unread_samples(Project(root), BLOCK).values())
    assert [sent.sample for sent in pickle.loads(pickle.dumps(unread))] == samples
    monkeypatch.setattr(RowsBySample, "of", None)
    assert digests(root) == [sample.digest for sample in unread]


def test_other_rows_have_other_hashes(root):
    before = digests(root)
    write_project(root, sources={"toy": SOURCES["toy"] | {"samples_per_scene": 1}})
    run_stages(root, STAGES[:1])
    assert digests(root) == [fingerprint(sample) for sample in read_samples(Project(root), BLOCK)] != before
