"""What a release holds, gathered from the lake and divided into splits."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import PureWindowsPath
from typing import TypeVar

from drivebench_pipeline.config.sources import LOG_KINDS
from drivebench_pipeline.construction.selection.choice import chosen_in
from drivebench_pipeline.construction.verification.tables import VERIFIED_GRAPHS
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.questions import CF_TRAJECTORIES, QA, CfTrajectory, Question
from drivebench_pipeline.domain.records import AGENTS, RECORDS, Agent, Record
from drivebench_pipeline.domain.tables import by_sample
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.base import IMAGE_FOLDER
from drivebench_pipeline.sources.catalog import catalog, is_imported
from drivebench_pipeline.storage.manifests import Partition

DEFAULT_SPLITS = "train=0.7,validation=0.1,test=0.2"
_STEPS = 10**9
A = TypeVar("A", Graph, Question, CfTrajectory)


@dataclass(frozen=True)
class ReleasedSample:
    """One sample of a release, cleared of what is local to the project."""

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
    """The samples of a release, and how many were left out."""

    project: Project
    items: list[ReleasedSample]
    """Block by block."""
    shares: Mapping[str, float]
    n_left_out: Mapping[str, int]
    """Built samples, by the reason."""

    @property
    def omissions(self) -> list[str]:
        """A sentence for each reason that samples were left out."""
        return [
            f"{n:,} {'sample is' if n == 1 else 'samples are'} left out of the release: {why}."
            for why, n in self.n_left_out.items()
        ]

    @property
    def by_source(self) -> dict[str, list[ReleasedSample]]:
        return {source: list(items) for source, items in groupby(self.items, lambda i: i.partition.source)}

    def blocks(self) -> Iterator[list[tuple[ReleasedSample, list[Agent]]]]:
        """Each block's samples with their road users, which are most of the bytes and so are read late."""
        for partition, items in groupby(self.items, lambda item: item.partition):
            agents = by_sample(self.project.lake.read(AGENTS, partition))
            yield [(item, agents[item.record.sample_key]) for item in items]


def gather(project: Project, sources: Sequence[str], shares: Mapping[str, float]) -> Release:
    """Gather a release: a built source's selected samples whose graph is in use, and all imported ones."""
    lake, items, left_out = project.lake, [], defaultdict[str, int](int)
    for block in (Partition(name, block) for name in sources for block in catalog(project).blocks(name)):
        imported, chosen = is_imported(project, block.source), chosen_in(project, block)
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
                items.append(
                    ReleasedSample(block, imported, record, graphs.get(key), questions[key], paths[key])
                )
    recordings = recordings_of(item.record for item in items)
    placed = [(item, recordings[item.record.scene_id]) for item in items]
    items = [replace(item, recording=name, split=split_of(name, shares)) for item, name in placed]
    return Release(project, items, shares, left_out)


def parse_splits(text: str) -> dict[str, float]:
    """Read `--splits` as each split's share. Any positive weights will do."""
    parts = [
        re.fullmatch(r"\s*([a-z][a-z_]*)\s*=\s*(\d*\.?\d+)\s*", part) for part in text.lower().split(",")
    ]
    weights = {part[1]: float(part[2]) for part in parts if part}
    if len(weights) < len(parts) or not 0 < (total := sum(weights.values())) < math.inf:
        raise InputError(
            "--splits", f"cannot read {text!r}", f"Write it as {DEFAULT_SPLITS}, each name once."
        )
    return {name: weight / total for name, weight in weights.items() if weight}


def split_of(recording: str, shares: Mapping[str, float]) -> str:
    """A recording's split. It depends on the name alone, so it never moves and no two splits share a log."""
    place = stable_int("split", recording) % _STEPS / _STEPS
    for name, share in shares.items():
        if (place := place - share) < 0:
            return name
    return list(shares)[-1]


def recordings_of(records: Iterable[Record]) -> dict[str, str]:
    """The recording of each scene. If an imported sample states none, its frames or a built sample do."""
    ranked = sorted((not record.log_id, _recording(record), record.scene_id) for record in records)
    return {scene_id: recording for _, recording, scene_id in reversed(ranked)}


def with_released_paths(record: Record, *, imported: bool) -> Record:
    """The record with its files named as CausalDriveBench names them, from the parent of `raw_data`."""
    if imported:
        return record.model_copy(update={"raw_files": []})
    folder = f"{IMAGE_FOLDER}/{record.dataset}"
    images = [image.model_copy(update={"path": f"{folder}/{image.path}"}) for image in record.images]
    raw_files = [f"{folder}/{name}" for name in record.raw_files]
    return record.model_copy(update={"images": images, "raw_files": raw_files})


def _recording(record: Record) -> str:
    images = [] if record.log_id else record.images[:1]
    logs = (kind.log_of_image(image.path) for image in images for kind in LOG_KINDS.values())
    return next(filter(None, logs), record.recording)


def _public(row: A) -> A:
    """The row without keys into the journal, and without a folder or AWS account in its author's name."""
    is_placed = re.match(r"[./\\~]|[A-Za-z]:[/\\]|arn:", row.author)
    author = PureWindowsPath(row.author).name if is_placed else row.author
    return row.model_copy(update={"author": author, "request_keys": []})
