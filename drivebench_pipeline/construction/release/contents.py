"""What a release holds, gathered from the lake and cleared of what is local to the project."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import PureWindowsPath
from typing import TypeVar

from drivebench_pipeline.construction.authors import is_release
from drivebench_pipeline.construction.release.splits import recordings_of, split_of
from drivebench_pipeline.construction.selection.chosen import chosen_in
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.questions import CfTrajectory, Question
from drivebench_pipeline.domain.records import Agent, Record
from drivebench_pipeline.domain.rows import by_sample
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.sources.causaldrivebench.layout import IMAGE_FOLDER
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.benchmark import CF_TRAJECTORIES, QA
from drivebench_pipeline.storage.tables.logs import AGENTS, RECORDS
from drivebench_pipeline.storage.tables.verification import VERIFIED_GRAPHS

A = TypeVar("A", Graph, Question, CfTrajectory)


@dataclass(frozen=True)
class Item:
    """One released sample."""

    partition: Partition
    imported: bool
    record: Record
    graph: Graph | None
    questions: list[Question]
    trajectories: list[CfTrajectory]
    recording: str = ""
    split: str = ""

    @property
    def name(self) -> str:
        return "/".join(self.record.sample_key)


@dataclass(frozen=True)
class Release:
    project: Project
    items: list[Item]
    """Block by block."""
    shares: Mapping[str, float]
    n_left_out: Mapping[str, int]
    """Built samples, by the reason."""

    @property
    def omissions(self) -> list[str]:
        """A sentence for each reason."""
        return [
            f"{n:,} {'sample is' if n == 1 else 'samples are'} left out of the release: {why}."
            for why, n in self.n_left_out.items()
        ]

    @property
    def by_source(self) -> dict[str, list[Item]]:
        return {source: list(items) for source, items in groupby(self.items, lambda i: i.partition.source)}

    def blocks(self) -> Iterator[list[tuple[Item, list[Agent]]]]:
        """Agents are most of the bytes, so they are read as needed."""
        for partition, items in groupby(self.items, lambda item: item.partition):
            agents = by_sample(self.project.lake.read(AGENTS, partition))
            yield [(item, agents[item.record.sample_key]) for item in items]


def gather(project: Project, sources: Sequence[str], shares: Mapping[str, float]) -> Release:
    """Of a built source, the selected samples whose graph is in use; of an imported one, all."""
    lake, items, left_out = project.lake, [], defaultdict[str, int](int)
    for block in (Partition(name, block) for name in sources for block in catalog(project).blocks(name)):
        imported, chosen = is_release(project, block.source), chosen_in(project, block)
        graphs = {graph.sample_key: _public(graph) for graph in lake.read(VERIFIED_GRAPHS, block)}
        questions = by_sample(map(_public, lake.read(QA, block)))
        paths = by_sample(map(_public, lake.read(CF_TRAJECTORIES, block)))
        for record in lake.read(RECORDS, block):
            key = record.sample_key
            if not imported and key not in graphs:
                left_out["no graph in use"] += 1
            elif chosen is not None and key not in chosen:
                left_out["not selected"] += 1
            else:
                record = with_released_paths(record, imported=imported)
                items.append(Item(block, imported, record, graphs.get(key), questions[key], paths[key]))
    recordings = recordings_of(item.record for item in items)
    placed = [(item, recordings[item.record.scene_id]) for item in items]
    items = [replace(item, recording=name, split=split_of(name, shares)) for item, name in placed]
    return Release(project, items, shares, left_out)


def with_released_paths(record: Record, *, imported: bool) -> Record:
    """Files are named as CausalDriveBench names them, from the parent of `raw_data`."""
    if imported:
        return record.model_copy(update={"raw_files": []})
    folder = f"{IMAGE_FOLDER}/{record.dataset}"
    images = [image.model_copy(update={"path": f"{folder}/{image.path}"}) for image in record.images]
    raw_files = [f"{folder}/{name}" for name in record.raw_files]
    return record.model_copy(update={"images": images, "raw_files": raw_files})


def _public(row: A) -> A:
    """Without keys into the journal. An author's folder or AWS account is cut from its name."""
    is_placed = re.match(r"[./\\~]|[A-Za-z]:[/\\]|arn:", row.author)
    author = PureWindowsPath(row.author).name if is_placed else row.author
    return row.model_copy(update={"author": author, "request_keys": []})
