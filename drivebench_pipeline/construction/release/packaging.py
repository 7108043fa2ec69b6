"""From a project's sources to the files of a checked release, or to CausalDriveBench's timestep records."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from drivebench_pipeline.construction.graphs.tables import GRAPHS
from drivebench_pipeline.construction.model_author.context import agent_lines, ego_words
from drivebench_pipeline.construction.records import read_samples
from drivebench_pipeline.construction.release import checks, layout
from drivebench_pipeline.construction.release.card import card
from drivebench_pipeline.construction.release.contents import (
    Release,
    ReleasedSample,
    gather,
    parse_splits,
    with_released_paths,
)
from drivebench_pipeline.construction.release.layout import layout_files
from drivebench_pipeline.domain.questions import CF_TRAJECTORIES, QA, ReleasedQuestion, ReleasedRecord
from drivebench_pipeline.domain.records import AGENTS, RECORDS, SLOTS, Agent, Sample
from drivebench_pipeline.domain.tables import Json, Row, Table
from drivebench_pipeline.engine.stage import Stage
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog, is_imported
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.output_folder import File, json_file

_QA, _RECORDS = replace(QA, row=ReleasedQuestion), replace(RECORDS, row=ReleasedRecord)
_ROWS_PER_GROUP = 1000
"""The Hub's viewer reads a whole group to show one row."""
_CARD = ("README.md",)
_NOTICE = (
    "# Records\n\nThese folders hold the datasets' own camera frames, and pictures made from their maps and "
    "annotations. They stay under the datasets' terms, and are not for publishing.\n"
)


@dataclass(frozen=True)
class Package:
    """A release that has passed its checks, and what they found."""

    release: Release
    findings: checks.ChecksByPart

    def layout(self) -> Iterator[File]:
        """Its files in CausalDriveBench's layout, with its card."""
        yield from layout_files(self.release)
        yield _CARD, card(self.release, self.findings)

    def parquet_set(self) -> Iterator[File]:
        """Its files as a Hugging Face dataset, with its card."""
        files = list(_parquet_files(self.release))
        yield from files
        yield _CARD, card(self.release, self.findings, files)

    def warnings(self) -> Iterator[str]:
        """What whoever exports it should know."""
        for part in checks.leaks(self.findings):
            yield f"{part} leaks its answers, and the release's README says so."
        yield from self.release.omissions
        largest = max(self.findings.values(), key=lambda found: found[0].n)
        if untold := [check.name for check in largest if check.blocking and check.passed is None]:
            yield (
                "there are too few questions to check whether they can be answered without looking "
                f"({', '.join(untold)}). The release's README says so."
            )


def package(
    project: Project, stages: Sequence[Stage[Any]], sources: Sequence[str], splits: str, *, allow_leaks: bool
) -> Package:
    """Gather and check these sources and those that they extend. `stages` are those that build them."""
    for source in sources:
        if is_imported(project, source) and not (entry := catalog(project).entry(source)).is_extensible:
            remedy = "Name other sources with --source, or export its scores with `--format results`."
            raise InputError(source, f"holds {entry.title}, which a causal release cannot hold", remedy)
    shares = parse_splits(splits)
    parts = list(
        dict.fromkeys(part for source in sources for part in [*catalog(project).extended(source), source])
    )
    checks.require_current(project, stages, parts)
    release = gather(project, parts, shares)
    checks.require_valid(release)
    findings = checks.leak_findings(release)
    if not allow_leaks:
        checks.require_no_leak(findings)
    return Package(release, findings)


def built_among(project: Project, sources: Sequence[str]) -> list[str]:
    """Those of these sources that are built from logs, not imported."""
    return [source for source in sources if not is_imported(project, source)]


def _parquet_files(release: Release) -> Iterator[File]:
    """The Parquet files for Hugging Face, by table and split. The Hub refuses a split without rows."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from drivebench_pipeline.storage.parquet import encode, to_arrow

    pieces = defaultdict(list)
    for block in release.blocks():
        grouped = defaultdict[tuple[Table[Any], str], list[Row]](list)
        for item, agents in block:
            for table, rows in _rows(item, agents).items():
                grouped[table, item.split] += rows
        for (table, split), found in grouped.items():
            if found:
                pieces[table.name, split].append(to_arrow(encode(table, found)))
    for (name, split), tables in pieces.items():
        sink = pa.BufferOutputStream()
        whole = pa.concat_tables(tables).sort_by([("scene_id", "ascending"), ("sample_id", "ascending")])
        pq.write_table(whole, sink, compression="zstd", row_group_size=_ROWS_PER_GROUP)
        yield (name, f"{split}-00000-of-00001.parquet"), bytes(sink.getvalue())


def _rows(item: ReleasedSample, agents: Sequence[Agent]) -> dict[Table[Any], Sequence[Row]]:
    record = item.record
    shared = record.model_dump(include={"dataset", "synthetic", "log_id", "nav_command"})
    splits = {"split": item.split, "dataset_split": record.split}
    return {
        _QA: [ReleasedQuestion(**dict(question), **shared, split=item.split) for question in item.questions],
        GRAPHS: [item.graph] if item.graph else [],
        CF_TRAJECTORIES: item.trajectories,
        _RECORDS: [ReleasedRecord.model_validate(dict(record) | splits)],
        AGENTS: agents,
    }


def timestep_files(project: Project, sources: Sequence[str], warn: Callable[[str], None]) -> Iterator[File]:
    """The files of every sample, selected or not. A frame that cannot be drawn gives a warning instead."""
    from drivebench_pipeline.pictures.files import slot_drawings

    yield ("README.md",), _NOTICE
    for name in sources:
        source, faults = catalog(project).source(name), []
        for block in catalog(project).blocks(name):
            samples = read_samples(project, Partition(name, block))
            for done, sample in enumerate(samples, start=1):
                folder = name, *sample.record.sample_key
                for names, content in _described(sample, imported=is_imported(project, name)).items():
                    yield (*folder, *names), json_file(content)
                for path, draw in slot_drawings(source, sample):
                    try:
                        yield (*folder, *path.split("/")), draw()
                    except InputError as error:
                        faults.append(error)
                project.on_progress(f"Writing the release of {name}", done, len(samples))
        if faults:
            left_out = f"{len(faults):,} camera frames of {name} are left out of the records."
            warn(f"{left_out} The first is {faults[0]}")


def _described(sample: Sample, *, imported: bool) -> dict[tuple[str, ...], Json]:
    record, agents, now = with_released_paths(sample.record, imported=imported), sample.agents, SLOTS[-1]
    lines = [f"ego: {ego_words(record)}", *agent_lines(sample)]
    return {
        ("meta.json",): layout.meta(record, len(agents)),
        (now, "state.json"): layout.state(record, agents, math.inf, agent_futures=True),
        (now, "calib.json"): layout.calib(record),
        (now, "uuid_map.json"): {agent.label: agent.track_id for agent in agents},
        (now, "state_desc.json"): {"description": "\n".join(lines)},
    }
