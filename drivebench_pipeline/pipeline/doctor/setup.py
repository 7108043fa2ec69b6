"""Checks of what a project is made from, and of the machine that it is on."""

import contextlib
import os
import shutil
import sqlite3
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from drivebench_pipeline.adaptation.folders import require_extra
from drivebench_pipeline.closed_loop.rollouts.highway_routes import highway_routes
from drivebench_pipeline.config.local import TransformersEntry
from drivebench_pipeline.construction.verification.orphans import orphaned_reviews
from drivebench_pipeline.construction.verification.review_files import (
    FOLDER,
    all_review_files,
    file_name,
    read_review,
)
from drivebench_pipeline.domain.wording import counted
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.pipeline.doctor.findings import Finding, refusal_of
from drivebench_pipeline.pipeline.writing import check_inputs
from drivebench_pipeline.project import HISTORY_FOLDER, Project
from drivebench_pipeline.sources.registry import Registry

_TOO_LITTLE_BYTES, _LITTLE_BYTES = 16 * 2**20, 2**30


def sources(project: Project) -> Iterator[Finding]:
    """Each source by itself, so that one does not hide the next; then all that a run checks first."""
    registry = Registry(project)
    found = [f for name in project.config.sources for f in refusal_of(partial(registry.open, name))]
    yield from found or refusal_of(lambda: check_inputs(project))


def reviews(project: Project) -> Iterator[Finding]:
    for path in all_review_files(project.root):
        yield from refusal_of(partial(read_review, path))
    with contextlib.suppress(InputError):  # A source that cannot be opened is another check's finding.
        counts = Counter((orphan.folder, orphan.source) for orphan in orphaned_reviews(project))
        for (name, heir), count in counts.items():
            folder, held = str(project.root / FOLDER / file_name(name)), counted(count, "review")
            if heir:
                problem = f"is named after no source, so {heir} is built without its {held}"
                yield Finding("error", folder, problem, f"Move them to {FOLDER}/{file_name(heir)}.")
            else:
                problem = f"holds {held} of no scene that the project has under that name"
                yield Finding("warning", folder, problem, "They are kept, and have no effect.")


def extras(project: Project) -> Iterator[Finding]:
    config = project.config
    entries = {("models", name): entry for name, entry in config.models.items()} | config.helping_models
    needs = [("local", keys) for keys, entry in entries.items() if isinstance(entry, TransformersEntry)]
    needs += [("adapt", ("adaptations", name)) for name in config.adaptations]
    for extra, keys in needs:
        yield from refusal_of(partial(require_extra, extra, f"{project.config_path} ({'.'.join(keys)})"))
    if any(audit.simulator == "highway" and not audit.recording for audit in config.audits.values()):
        yield from refusal_of(lambda: highway_routes(1, 0))


def free_space(project: Project) -> Iterator[Finding]:
    places = (place for place in (project.root, project.lake_folder) if place)
    folders = [next(path for path in (place, *place.parents) if path.exists()) for place in places]
    for folder in folders:
        if not os.access(folder, os.W_OK):
            yield Finding("error", str(folder), "cannot be written", "Check its permissions, and its disk's.")
    for folder in {folder.stat().st_dev: folder for folder in reversed(folders)}.values():
        if (free := shutil.disk_usage(folder).free) < _LITTLE_BYTES:
            yield Finding(
                "error" if free < _TOO_LITTLE_BYTES else "warning",
                str(folder),
                f"has {free / 2**20:,.0f} MB free",
                f"Free some space. Between runs, .drivebench/ and {HISTORY_FOLDER}/ may be deleted.",
            )


def history(project: Project) -> Iterator[Finding]:
    """Dagster's main databases, as of their last checkpoint. A run may be changing them."""
    home = project.root / HISTORY_FOLDER
    for path in () if project.store.writers.holders() else sorted(home.glob("history/**/[ir]*.db")):
        if not path.with_name(f"{path.name}-wal").exists() and not _is_sound_database(path):
            remedy = f"Delete {home} while nothing runs. No result depends on it."
            yield Finding("warning", str(path), "is damaged", remedy)


def _is_sound_database(path: Path) -> bool:
    try:
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
            return bool(database.execute("PRAGMA quick_check").fetchone() == ("ok",))
    except sqlite3.Error:
        return False
