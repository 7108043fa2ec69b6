"""Every check in order. They change nothing, and ask no model or provider."""

import contextlib
import dataclasses
import shutil
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from drivebench_pipeline.pipeline.doctor import credentials, lake, setup
from drivebench_pipeline.pipeline.doctor.findings import Finding, refusal_of
from drivebench_pipeline.pipeline.formats import check_formats
from drivebench_pipeline.project import Project, RunOptions

Check = Callable[[Project], Iterable[Finding]]

_CHECKS: dict[str, Check] = {
    "sources": setup.sources,
    "reviews": setup.reviews,
    "extras": setup.extras,
    "credentials": credentials.of_models,
    "free space": setup.free_space,
    "history": setup.history,
    "locks": lake.locks,
    "tables": lake.tables,
    "bookkeeping": lake.bookkeeping,
    "journal": lake.journal,
    "leftovers": lake.leftovers,
}
_WITHOUT_THE_LAKE = ("reviews", "extras", "credentials", "free space")
_SLOW_TO_REMAKE = ("scans", "digests", "models")


@dataclass(frozen=True)
class Examination:
    findings: dict[str, list[Finding] | None]
    """By check. None for one that an earlier error ruled out."""

    @property
    def errors(self) -> list[Finding]:
        return [f for found in self.findings.values() for f in found or () if f.severity == "error"]

    @property
    def is_whole(self) -> bool:
        return None not in self.findings.values()

    def as_dict(self) -> dict[str, object]:
        return {
            "sound": not self.errors,
            "not_checked": [check for check, found in self.findings.items() if found is None],
            "findings": [
                {"check": check} | dataclasses.asdict(finding)
                for check, found in self.findings.items()
                for finding in found or ()
            ],
        }


def examine(root: Path) -> Examination:
    findings: dict[str, list[Finding] | None] = {"configuration": [*refusal_of(lambda: Project(root))]}
    findings |= dict.fromkeys(["format", *_CHECKS])
    if findings["configuration"]:
        return Examination(findings)
    with tempfile.TemporaryDirectory() as scratch, Project(root, RunOptions(rehearsal=True)) as project:

        def open_lake() -> None:
            project.rehearse_in(Path(scratch, "lake"))
            check_formats(project)

        _borrow_cache(project, Path(scratch, "cache"))
        findings["format"] = [*credentials.of_the_lake(project)] or [*refusal_of(open_lake)]
        for name, check in _CHECKS.items():
            if not findings["format"] or name in _WITHOUT_THE_LAKE:
                findings[name] = _findings_of(check, project)
    return Examination(findings)


def _findings_of(check: Check, project: Project) -> list[Finding]:
    found: list[Finding] = []
    stopped_at = [*refusal_of(lambda: found.extend(check(project)))]
    return list(dict.fromkeys(found + stopped_at))


def _borrow_cache(project: Project, scratch: Path) -> None:
    """What reading the sources would add to the cache goes to a copy."""
    for folder in _SLOW_TO_REMAKE:
        with contextlib.suppress(OSError):
            shutil.copytree(project.cache_dir / folder, scratch / folder)
    project.cache_dir = scratch
