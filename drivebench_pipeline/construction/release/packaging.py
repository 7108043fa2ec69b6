"""From a project's sources to the files of a release that has passed its checks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from drivebench_pipeline.construction.authors import is_release
from drivebench_pipeline.construction.release import checks
from drivebench_pipeline.construction.release.card import card
from drivebench_pipeline.construction.release.contents import Release, gather
from drivebench_pipeline.construction.release.layout import layout_files
from drivebench_pipeline.construction.release.parquet_set import parquet_files
from drivebench_pipeline.construction.release.splits import parse_splits
from drivebench_pipeline.engine.stage import Stage
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog, colt_split
from drivebench_pipeline.storage.exports.folder import File

_CARD = ("README.md",)


@dataclass(frozen=True)
class Package:
    release: Release
    findings: checks.Findings

    def layout(self) -> Iterator[File]:
        yield from layout_files(self.release)
        yield _CARD, card(self.release, self.findings)

    def parquet_set(self) -> Iterator[File]:
        files = list(parquet_files(self.release))
        yield from files
        yield _CARD, card(self.release, self.findings, files)

    def warnings(self) -> Iterator[str]:
        yield from (
            f"{part} leaks its answers, and the card says so." for part in checks.leaks(self.findings)
        )
        yield from self.release.omissions
        largest = max(self.findings.values(), key=lambda found: found[0].n)
        if untold := [check.name for check in largest if check.blocking and check.passed is None]:
            yield f"there are too few questions to rule out a leak ({', '.join(untold)}), as the card says."


def built_among(project: Project, sources: Sequence[str]) -> list[str]:
    return [source for source in sources if not is_release(project, source)]


def package(
    project: Project, stages: Sequence[Stage[Any]], sources: Sequence[str], splits: str, *, allow_leaks: bool
) -> Package:
    """These sources and those that they extend. `stages` are those that build a benchmark."""
    for source in sources:
        if colt_split(project, source):
            remedy = "Name other sources with --source, or export its scores with `--format results`."
            raise InputError(source, "is a CoLT-Drive split, which a causal release cannot hold", remedy)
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
