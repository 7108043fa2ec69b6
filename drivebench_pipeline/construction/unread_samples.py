"""A block's samples, for stages that mostly need their hashes. Decoding them all takes a second."""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

from drivebench_pipeline.construction.samples import SAMPLE_TABLES
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.domain.rows import SampleKey
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.caching import kept
from drivebench_pipeline.storage.manifests import Partition


class UnreadSample:
    """It pickles with its rows, so that a worker needs no lake."""

    def __init__(self, digest: str, read: Callable[[], Sample]) -> None:
        self.digest, self._read = digest, read

    @cached_property
    def sample(self) -> Sample:
        return self._read()

    def __getstate__(self) -> dict[str, Any]:
        return {"digest": self.digest, "sample": self.sample}


def unread_samples(project: Project, partition: Partition) -> dict[SampleKey, UnreadSample]:
    """The hashes are kept under the names of the block's files, which are made from their content."""
    from drivebench_pipeline.storage.parquet import RowsBySample

    lake = project.lake
    files = [[file.key for _, file in lake.files(table, partition)] for table in SAMPLE_TABLES]
    tables = [
        [RowsBySample(table, lake.contents(key)) for key in keys]
        for table, keys in zip(SAMPLE_TABLES, files, strict=True)
    ]

    @cache
    def read(key: SampleKey) -> Sample:
        (record,), agents, background, areas, lines = (
            [row for file in table for row in file.of(key)] for table in tables
        )
        return Sample(record=record, agents=agents, background=background, areas=areas, lines=lines)

    keys = [key for file in tables[0] for key in file.spans]
    name = "samples", partition.source, partition.block
    digests = kept(project.cache_dir, name, files, lambda: [fingerprint(read(key)) for key in keys])
    return {key: UnreadSample(digest, partial(read, key)) for key, digest in zip(keys, digests, strict=True)}
