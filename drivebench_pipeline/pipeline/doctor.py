"""Check a project, its lake and its machine. The checks change nothing, and ask no model or provider.

They cover the configuration and the formats' versions; the sources, reviews, installed extras and
credentials; free space, Dagster's history and the locks; every file of the tables, their bookkeeping and the
journal; and leftover files that DuckDB or pandas would read as part of a table.
"""

import contextlib
import dataclasses
import os
import re
import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Literal

from drivebench_pipeline.closed_loop.rollouts.routes import highway_routes
from drivebench_pipeline.config.models import BedrockEntry, TransformersEntry
from drivebench_pipeline.construction.selection.choice import FOLDERS, parse_choice
from drivebench_pipeline.construction.verification.review_files import (
    FOLDER,
    all_review_files,
    file_name,
    orphaned_reviews,
    read_review,
)
from drivebench_pipeline.domain.text import counted
from drivebench_pipeline.errors import InputError, require_extra
from drivebench_pipeline.models.batches.records import BATCHES, open_batches
from drivebench_pipeline.models.hosted.sdk import KeyedProvider
from drivebench_pipeline.models.journal import SEGMENTS, SPARES, UnsavedReplies, open_journal
from drivebench_pipeline.models.providers import make_hosted
from drivebench_pipeline.models.servers import hosted_entries, place_of, read_servers
from drivebench_pipeline.pipeline.formats import check_formats
from drivebench_pipeline.pipeline.tables import ALL_TABLES
from drivebench_pipeline.pipeline.writing import OUR_PARQUET, check_inputs, empty_prefix, risks
from drivebench_pipeline.project import HISTORY_FOLDER, Project, RunOptions
from drivebench_pipeline.sources.catalog import BLOCKS, Registry, parse_blocks
from drivebench_pipeline.storage.lake import Lake, matches
from drivebench_pipeline.storage.manifests import LEDGERS
from drivebench_pipeline.storage.store import SCRATCH, Store

_KEY_ID, _SECRET, _TOKEN_FILE = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_WEB_IDENTITY_TOKEN_FILE"
_PROFILE_KEYS = ("aws_access_key_id", "source_profile", "credential_process", "sso_session", "sso_start_url")
_AWS_REMEDY = (
    f"Set {_KEY_ID} and {_SECRET}, or run `aws configure`. Runs can also use the machine's own role, but "
    'this check does not ask for it: first run `eval "$(aws configure export-credentials --format env)"`.'
)
_READERS = 8
_EMPTY_OF_ANY_RELEASE = re.compile(r"/empty-[0-9a-f-]+\.parquet$")
_TOO_LITTLE_BYTES, _LITTLE_BYTES = 16 * 2**20, 2**30
_WITHOUT_THE_LAKE = ("reviews", "extras", "credentials", "free space")
_SLOW_TO_REMAKE = ("scans", "digests", "models")

Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Diagnosis:
    """One thing that a check found, and what to do about it."""

    severity: Severity
    """An error stops a command or has lost something. A warning needs no haste."""
    where: str
    problem: str
    remedy: str

    @classmethod
    def of(cls, error: InputError, severity: Severity = "error") -> "Diagnosis":
        """The diagnosis that says what an error says."""
        return cls(severity, error.where, error.problem, error.remedy)

    def __str__(self) -> str:
        return str(InputError(self.where, self.problem, self.remedy))


@dataclass(frozen=True)
class Examination:
    """What all the checks found."""

    findings: dict[str, list[Diagnosis] | None]
    """By check. None for one that an earlier error ruled out."""

    @property
    def errors(self) -> list[Diagnosis]:
        return [f for found in self.findings.values() for f in found or () if f.severity == "error"]

    @property
    def is_whole(self) -> bool:
        """Whether every check could be run."""
        return None not in self.findings.values()

    def as_dict(self) -> dict[str, object]:
        """As `doctor --json` prints it."""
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
    """Run every check that the earlier ones leave possible."""
    findings: dict[str, list[Diagnosis] | None] = {"configuration": [*_refusal_of(lambda: Project(root))]}
    findings |= dict.fromkeys(["format", *_CHECKS])
    if findings["configuration"]:
        return Examination(findings)
    with tempfile.TemporaryDirectory() as scratch, Project(root, RunOptions(rehearsal=True)) as project:

        def open_lake() -> None:
            project.rehearse_in(Path(scratch, "lake"))
            check_formats(project)

        _borrow_cache(project, Path(scratch, "cache"))
        findings["format"] = [*_check_lake_credentials(project)] or [*_refusal_of(open_lake)]
        for name, check in _CHECKS.items():
            if not findings["format"] or name in _WITHOUT_THE_LAKE:
                findings[name] = _findings_of(check, project)
    return Examination(findings)


def _findings_of(check: Callable[[Project], Iterable[Diagnosis]], project: Project) -> list[Diagnosis]:
    found: list[Diagnosis] = []
    stopped_at = [*_refusal_of(lambda: found.extend(check(project)))]
    return list(dict.fromkeys(found + stopped_at))


def _borrow_cache(project: Project, scratch: Path) -> None:
    """Give the project a copy of its cache, since reading the sources adds to it."""
    for folder in _SLOW_TO_REMAKE:
        with contextlib.suppress(OSError):
            shutil.copytree(project.cache_dir / folder, scratch / folder)
    project.cache_dir = scratch


def _refusal_of(attempt: Callable[[], object]) -> Iterator[Diagnosis]:
    """What a command would stop at, if anything."""
    try:
        attempt()
    except InputError as error:
        yield Diagnosis.of(error)
    except OSError as error:
        remedy = "Check the path and its permissions."
        yield Diagnosis("error", str(error.filename or "a file"), str(error.strerror or error), remedy)


def _check_credentials(project: Project) -> Iterator[Diagnosis]:
    """Look for each hosted model's credentials. No value is shown, and none is tried."""
    for _, name, entry in hosted_entries(project):
        if isinstance(entry, BedrockEntry):
            if not os.environ.get("AWS_BEARER_TOKEN_BEDROCK"):
                yield from _check_aws(place_of(project, name), entry.profile)
        elif isinstance(provider := make_hosted(project, entry), KeyedProvider):
            yield from _refusal_of(lambda: provider.key)


def _check_lake_credentials(project: Project) -> Iterator[Diagnosis]:
    """Look for a bucket's credentials first: without any, boto3 would ask the metadata service."""
    if project.lake_folder is None:
        yield from _check_aws(project.config.lake, None)


def _check_aws(where: str, profile: str | None) -> Iterator[Diagnosis]:
    """Read the variables and the profiles. Resolving them could run programs and call services."""
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    try:
        settings = Session(profile=profile).get_scoped_config()
    except BotoCoreError as error:
        yield Diagnosis(
            "error", where, str(error), "Correct `profile`, AWS_PROFILE or the AWS configuration."
        )
        return
    has_key_id = not profile and os.environ.get(_KEY_ID)
    if has_key_id and not os.environ.get(_SECRET):
        yield Diagnosis("error", where, "has an AWS key's id without its secret", f"Set {_SECRET}.")
    elif not (has_key_id or os.environ.get(_TOKEN_FILE) or settings.keys() & _PROFILE_KEYS):
        yield Diagnosis("error", where, "has no AWS credentials in the environment or a profile", _AWS_REMEDY)


def _check_locks(project: Project) -> Iterator[Diagnosis]:
    for holder in project.store.writers.holders():
        remedy = "Other runs wait for it. If it hangs, end that process; its lock is freed by itself."
        yield Diagnosis("warning", project.store.where(""), f"is being written by {holder}", remedy)


def _check_tables(project: Project) -> Iterator[Diagnosis]:
    """Read every file of the tables, whatever earlier runs remember of it."""
    lake = Lake(project.store)
    for key in lake.unreadable:
        yield Diagnosis("error", lake.store.where(key), "is damaged", lake.remedy(key))
    stored = _table_files(lake.store) | lake.store.list(LEDGERS)
    wanted = _current(lake) | _empty_files(stored)
    sound = _sound(lake.store, wanted)
    lake.reload()  # A run may have replaced some meanwhile.
    for key in sorted((wanted - sound) & (_current(lake) | _empty_files(_table_files(lake.store)))):
        if key in stored:
            yield Diagnosis("error", lake.store.where(key), "is damaged", f"Delete it. {lake.remedy(key)}")
        else:
            yield Diagnosis("error", lake.store.where(key), "is missing", lake.remedy(key))


def _check_bookkeeping(project: Project) -> Iterator[Diagnosis]:
    store = project.store
    for key, data in store.get_listed(_json_files(store, BLOCKS)).items():
        if parse_blocks(data) is None:
            yield Diagnosis("warning", store.where(key), "is damaged", "`drivebench run` writes it again.")
    names = {key.rpartition("/")[2] for folder in FOLDERS for key in _json_files(store, folder)}
    for name in sorted(names):
        keys = [f"{folder}/{name}" for folder in FOLDERS]
        bad = [store.where(key) for key in keys if parse_choice(store.get(key) or b"") is None]
        if len(bad) == len(keys):
            remedy = (
                "Restore it from a backup, or choose the samples afresh with `drivebench run --reselect`."
            )
            yield Diagnosis("error", bad[0], "is damaged, and has no intact copy", remedy)
        elif bad:
            yield Diagnosis("warning", bad[0], "is missing or damaged", "`drivebench run` restores it.")


def _check_journal(project: Project) -> Iterator[Diagnosis]:
    store, journal = project.store, open_journal(project)
    copies = {*store.list(SEGMENTS), *store.list(SPARES)}
    sound = _sound(store, copies)
    sound_names = {key.rpartition("/")[2] for key in sound}
    for name in set(journal.indexed) - sound_names:  # The index knows of no damage until it is read.
        journal.receipts_in(name)
    for key, n_lost in journal.damaged.items():
        remedy = "Restore it from a backup, or those replies are paid for again when they are needed."
        yield Diagnosis(
            "error", store.where(key), f"is damaged, and has lost {n_lost} of its replies", remedy
        )
    for key in sorted(copies - sound):
        if key.rpartition("/")[2] in sound_names and store.get(key) is not None:
            remedy = "Delete it. No reply is lost, and `drivebench run` restores it from its other copy."
            yield Diagnosis("warning", store.where(key), "is damaged", remedy)
    yield from _refusal_of(lambda: read_servers(store))
    for batch in open_batches(project):
        yield from _refusal_of(lambda: batch.intent)  # noqa: B023
    if n_open := len(open_batches(project)):
        remedy = "`drivebench run` collects them, and `drivebench batches` lists them."
        yield Diagnosis("warning", store.where(BATCHES), f"holds batches that are pending ({n_open})", remedy)
    for folder in sorted({path.parent for path in UnsavedReplies(project.root).waiting()}):
        remedy = "Keep the folder. `drivebench run` moves them into the journal."
        yield Diagnosis(
            "warning", str(folder), "holds paid replies that could not be saved to the lake", remedy
        )
    yield from (Diagnosis.of(risk, "warning") for risk in risks(project))


def _check_leftovers(project: Project) -> Iterator[Diagnosis]:
    """Find files that no manifest names, and that DuckDB or pandas would read all the same."""
    lake = Lake(project.store)
    if lake.unreadable or lake.store.writers.holders():
        return
    stored = _table_files(lake.store)
    empty = tuple(f"{table.name}/" for table in ALL_TABLES if not lake.files(table))
    placeholders = {key for key in stored if key.startswith(empty) and _EMPTY_OF_ANY_RELEASE.search(key)}
    extra = stored.keys() - _current(lake) - _empty_files(stored) - placeholders
    if ours := sorted(filter(OUR_PARQUET.search, extra)) + list(lake.store.list(SCRATCH)):
        problem = f"holds files of an interrupted run ({len(ours)}, such as {ours[0]})"
        remedy = "`drivebench run` removes them. Until then, query with `drivebench sql` only."
        yield Diagnosis("warning", lake.store.where(""), problem, remedy)
    for key in sorted(extra.difference(ours)):
        remedy = "Move it out of the lake: DuckDB and pandas would read it as part of the table."
        yield Diagnosis("warning", lake.store.where(key), "is not a file that drivebench wrote", remedy)


def _current(lake: Lake) -> set[str]:
    return {key for manifest in lake.manifests() for key in manifest.keys}


def _table_files(store: Store) -> dict[str, str]:
    return {key: version for table in ALL_TABLES for key, version in store.list(table.name).items()}


def _empty_files(stored: Mapping[str, str]) -> set[str]:
    prefixes = tuple(map(empty_prefix, ALL_TABLES))
    return {key for key in stored if key.startswith(prefixes) and OUR_PARQUET.search(key)}


def _json_files(store: Store, folder: str) -> dict[str, str]:
    return {key: version for key, version in store.list(folder).items() if key.endswith(".json")}


def _sound(store: Store, keys: Collection[str]) -> set[str]:
    with ThreadPoolExecutor(_READERS) as pool:
        return set(compress(keys, pool.map(lambda key: matches(key, store.get(key)), keys)))


def _check_sources(project: Project) -> Iterator[Diagnosis]:
    """Open each source alone, so that none hides the next, and then check all that a run does."""
    registry = Registry(project)
    found = [f for name in project.config.sources for f in _refusal_of(partial(registry.open, name))]
    yield from found or _refusal_of(lambda: check_inputs(project))


def _check_reviews(project: Project) -> Iterator[Diagnosis]:
    for path in all_review_files(project.root):
        yield from _refusal_of(partial(read_review, path))
    with contextlib.suppress(InputError):  # A source that cannot be opened is another check's finding.
        counts = Counter((orphan.folder, orphan.source) for orphan in orphaned_reviews(project))
        for (name, heir), count in counts.items():
            folder, held = str(project.root / FOLDER / file_name(name)), counted(count, "review")
            if heir:
                problem = f"matches no source's name, so {heir} is built without its {held}"
                yield Diagnosis("error", folder, problem, f"Move them to {FOLDER}/{file_name(heir)}.")
            else:
                problem = f"holds {held} that match no scene of a source with that name"
                yield Diagnosis("warning", folder, problem, "They are kept, and have no effect.")


def _check_extras(project: Project) -> Iterator[Diagnosis]:
    config = project.config
    entries = {("models", name): entry for name, entry in config.models.items()} | config.helping_models
    needs = [("local", keys) for keys, entry in entries.items() if isinstance(entry, TransformersEntry)]
    needs += [("adapt", ("adaptations", name)) for name in config.adaptations]
    for extra, keys in needs:
        yield from _refusal_of(partial(require_extra, extra, f"{project.config_path} ({'.'.join(keys)})"))
    if any(audit.simulator == "highway" and not audit.recording for audit in config.audits.values()):
        yield from _refusal_of(lambda: highway_routes(1, 0))


def _check_free_space(project: Project) -> Iterator[Diagnosis]:
    places = (place for place in (project.root, project.lake_folder) if place)
    folders = [next(path for path in (place, *place.parents) if path.exists()) for place in places]
    for folder in folders:
        if not os.access(folder, os.W_OK):
            yield Diagnosis(
                "error", str(folder), "cannot be written", "Check its permissions, and its disk's."
            )
    for folder in {folder.stat().st_dev: folder for folder in reversed(folders)}.values():
        if (free := shutil.disk_usage(folder).free) < _LITTLE_BYTES:
            yield Diagnosis(
                "error" if free < _TOO_LITTLE_BYTES else "warning",
                str(folder),
                f"has {free / 2**20:,.0f} MB free",
                f"Free some space. Between runs, .drivebench/ and {HISTORY_FOLDER}/ may be deleted.",
            )


def _check_history(project: Project) -> Iterator[Diagnosis]:
    """Check Dagster's main databases, as of their last checkpoint. A run may be changing them."""
    home = project.root / HISTORY_FOLDER
    for path in () if project.store.writers.holders() else sorted(home.glob("history/**/[ir]*.db")):
        if not path.with_name(f"{path.name}-wal").exists() and not _is_sound_database(path):
            remedy = f"Delete {home} while nothing runs. No result depends on it."
            yield Diagnosis("warning", str(path), "is damaged", remedy)


def _is_sound_database(path: Path) -> bool:
    try:
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
            return bool(database.execute("PRAGMA quick_check").fetchone() == ("ok",))
    except sqlite3.Error:
        return False


_CHECKS: dict[str, Callable[[Project], Iterable[Diagnosis]]] = {
    "sources": _check_sources,
    "reviews": _check_reviews,
    "extras": _check_extras,
    "credentials": _check_credentials,
    "free space": _check_free_space,
    "history": _check_history,
    "locks": _check_locks,
    "tables": _check_tables,
    "bookkeeping": _check_bookkeeping,
    "journal": _check_journal,
    "leftovers": _check_leftovers,
}
