"""Checks of the lake. They read every file, whatever earlier runs remember of it."""

import re
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import compress

from drivebench_pipeline.construction.selection.chosen import FOLDERS, parse_choice
from drivebench_pipeline.models.batches.records import BATCHES, open_batches
from drivebench_pipeline.models.forewarnings import risks
from drivebench_pipeline.models.hosted.servers import read_servers
from drivebench_pipeline.models.journal import SEGMENTS, SPARES, open_journal
from drivebench_pipeline.models.rescue import Rescue
from drivebench_pipeline.pipeline.doctor.findings import Finding, refusal_of
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import BLOCKS, parse_blocks
from drivebench_pipeline.storage.lake import Lake
from drivebench_pipeline.storage.manifests import LEDGERS
from drivebench_pipeline.storage.soundness import matches
from drivebench_pipeline.storage.store import SCRATCH, Store
from drivebench_pipeline.storage.tables import ALL_TABLES
from drivebench_pipeline.storage.tidying import OUR_PARQUET, empty_prefix

_READERS = 8
_EMPTY_OF_ANY_RELEASE = re.compile(r"/empty-[0-9a-f-]+\.parquet$")


def locks(project: Project) -> Iterator[Finding]:
    for holder in project.store.writers.holders():
        remedy = "Other runs wait for it. If it hangs, end that process; its lock is freed by itself."
        yield Finding("warning", project.store.where(""), f"is being written by {holder}", remedy)


def tables(project: Project) -> Iterator[Finding]:
    lake = Lake(project.store)
    for key in lake.unreadable:
        yield Finding("error", lake.store.where(key), "is damaged", lake.remedy(key))
    stored = _table_files(lake.store) | lake.store.list(LEDGERS)
    wanted = _current(lake) | _empty_files(stored)
    sound = _sound(lake.store, wanted)
    lake.reload()  # A run may have replaced some meanwhile.
    for key in sorted((wanted - sound) & (_current(lake) | _empty_files(_table_files(lake.store)))):
        if key in stored:
            yield Finding("error", lake.store.where(key), "is damaged", f"Delete it. {lake.remedy(key)}")
        else:
            yield Finding("error", lake.store.where(key), "is missing", lake.remedy(key))


def bookkeeping(project: Project) -> Iterator[Finding]:
    store = project.store
    for key, data in store.get_listed(_json_files(store, BLOCKS)).items():
        if parse_blocks(data) is None:
            yield Finding("warning", store.where(key), "is damaged", "`drivebench run` writes it again.")
    names = {key.rpartition("/")[2] for folder in FOLDERS for key in _json_files(store, folder)}
    for name in sorted(names):
        keys = [f"{folder}/{name}" for folder in FOLDERS]
        bad = [store.where(key) for key in keys if parse_choice(store.get(key) or b"") is None]
        if len(bad) == len(keys):
            remedy = (
                "Restore it from a backup, or choose the samples afresh with `drivebench run --reselect`."
            )
            yield Finding("error", bad[0], "is damaged, and has no sound copy", remedy)
        elif bad:
            yield Finding("warning", bad[0], "is missing or damaged", "`drivebench run` restores it.")


def journal(project: Project) -> Iterator[Finding]:
    store, lost = project.store, open_journal(project).damaged
    for key, n_lost in lost.items():
        remedy = "Restore it from a backup, or those replies are paid for again when they are needed."
        yield Finding("error", store.where(key), f"is damaged, and has lost {n_lost} of its replies", remedy)
    copies = {*store.list(SEGMENTS), *store.list(SPARES)}
    sound = _sound(store, copies)
    sound_names = {key.rpartition("/")[2] for key in sound}
    for key in sorted(copies - sound):
        if key.rpartition("/")[2] in sound_names and store.get(key) is not None:
            remedy = "Delete it. No reply is lost, and `drivebench run` restores it from its other copy."
            yield Finding("warning", store.where(key), "is damaged", remedy)
    yield from refusal_of(lambda: read_servers(store))
    for batch in open_batches(project):
        yield from refusal_of(lambda: batch.intent)  # noqa: B023
    if n_open := len(open_batches(project)):
        remedy = "`drivebench run` collects them, and `drivebench batches` lists them."
        yield Finding("warning", store.where(BATCHES), f"holds batches that are pending ({n_open})", remedy)
    for folder in sorted({path.parent for path in Rescue(project.root).waiting()}):
        remedy = "Keep the folder. `drivebench run` moves them into the journal."
        yield Finding("warning", str(folder), "holds replies that the lake could not take", remedy)
    yield from (Finding.of(risk, "warning") for risk in risks(project))


def leftovers(project: Project) -> Iterator[Finding]:
    """Files that no manifest names, and that DuckDB or pandas would read all the same."""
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
        yield Finding("warning", lake.store.where(""), problem, remedy)
    for key in sorted(extra.difference(ours)):
        remedy = "Move it out of the lake: DuckDB and pandas would read it as part of the table."
        yield Finding("warning", lake.store.where(key), "is not a file that drivebench wrote", remedy)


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
