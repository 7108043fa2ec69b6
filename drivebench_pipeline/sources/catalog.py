"""A project's sources, their scenes, and the stable blocks that scenes are partitioned into."""

import contextlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial

from drivebench_pipeline.config.documents import parse_document
from drivebench_pipeline.config.sources import LOG_KINDS
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files import exists
from drivebench_pipeline.files.names import escape_partition_value
from drivebench_pipeline.project import Context, Project, service
from drivebench_pipeline.reporting import progress
from drivebench_pipeline.sources.base import Source, SourceContext, SourceKind
from drivebench_pipeline.sources.logs import LogEntry
from drivebench_pipeline.storage.cache import kept
from drivebench_pipeline.storage.durable import seal, unseal
from drivebench_pipeline.storage.manifests import Partition

BLOCKS = "_meta/blocks"
BLOCK_SCENES = 50


class Registry:
    """Opens each entry under `sources:` at most once."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.opened: dict[str, dict[str, Source]] = {}

    def open(self, name: str) -> dict[str, Source]:
        """One source under the entry's name, or `<name>_<part>` for each dataset or split of a folder."""
        if name not in self.opened:
            named = {f"{name}_{part}" if part else name: source for part, source in self._open(name).items()}
            self._check_audit_names(name, named)
            self.opened[name] = named
        return self.opened[name]

    def _open(self, name: str) -> dict[str, Source]:
        project, place = self._project, partial(self._place, name)
        entry = project.config.sources[name]
        if "://" in entry.path:
            remedy = "Give a local path. `drivebench add hf://owner/name` downloads a benchmark."
            raise InputError(place("path"), "is a URL, and not a local path", remedy)
        path = project.path(entry.path)
        try:
            if not exists(path):
                raise FileNotFoundError
            extended = list(self.extended(name).values())
            context = SourceContext(path, project.path, place, project.cache_dir, extended)
            if sources := entry.open(context):
                return sources
        except OSError as error:
            is_absent = isinstance(error, FileNotFoundError)
            fault = "does not exist" if is_absent else f"cannot be read ({error.strerror})"
            remedy = "Check the path. A relative one starts at the project's folder."
            raise InputError(
                place("path"), f"{os.path.normpath(error.filename or path)} {fault}", remedy
            ) from None
        raise entry.wrong_path(context)

    def _check_audit_names(self, entry: str, sources: Iterable[str]) -> None:
        """An audit's rows are filed under its name as a source's are, so one would replace the other's."""
        taken = {source.lower() for source in sources}
        for audit in (audit for audit in self._project.config.audits if audit.lower() in taken):
            where = parse_document(self._project.config_path).place(["audits", audit])
            problem = f"the audit {audit!r} has the same name as a source of the entry {entry!r}"
            raise InputError(where, problem, "Choose another name.")

    def _place(self, name: str, key: str) -> str:
        return parse_document(self._project.config_path).place(["sources", name, key])

    def extended(self, name: str) -> dict[str, Source]:
        """The sources that an entry `extends`. Of a release of several datasets, only the entry's own."""
        entries = self._project.config.sources
        entry = entries[name]
        if not isinstance(entry, LogEntry) or (wanted := entry.extends) is None:
            return {}
        releases = [other for other in entries if entries[other].is_extensible]
        found = {
            source_name: source
            for release in releases
            if wanted == release or wanted.startswith(f"{release}_")
            for source_name, source in self.open(release).items()
            if wanted in (release, source_name)
            and source_name.removeprefix(f"{release}_") not in LOG_KINDS.keys() - {entry.kind}
        }
        if not found:
            others = [release for release in releases if release != wanted]
            remedy = (
                suggest(wanted, others) if others else "Add one with `drivebench add PATH`, and name it here."
            )
            raise InputError(
                self._place(name, "extends"), f"{wanted!r} is not an imported {entry.kind} release", remedy
            )
        return found


def assign_blocks(stored: dict[str, str], scene_ids: Iterable[str]) -> dict[str, str]:
    """Scene to block. New scenes fill the last block, then open another; no scene ever moves."""
    assigned = dict(stored)
    sizes = Counter(stored.values())
    number = max((int(block[1:]) for block in sizes), default=0)
    for scene_id in sorted(set(scene_ids) - stored.keys()):
        if sizes[f"b{number:04d}"] >= BLOCK_SCENES:
            number += 1
        assigned[scene_id] = f"b{number:04d}"
        sizes[assigned[scene_id]] += 1
    return assigned


class Catalog:
    """The project's sources that have scenes, opened as far as this run needs them."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._sources: dict[str, Source] = {}
        self._entry_of: dict[str, str] = {}
        self._scenes: dict[str, dict[str, str]] = {}
        self._blocks: dict[str, dict[str, list[str]]] = {}
        wanted = project.options.sources
        self._registry = registry = Registry(project)
        for entry_name in project.config.sources:
            if not wanted or any(name == entry_name or name.startswith(f"{entry_name}_") for name in wanted):
                registry.open(entry_name)
        for entry_name in project.config.sources:
            for name, source in registry.opened.get(entry_name, {}).items():
                if name in self._sources:
                    where = f"{project.config_path} (sources.{entry_name})"
                    raise InputError(where, f"makes a second source called {name!r}", "Rename one entry.")
                self._sources[name], self._entry_of[name] = source, entry_name

    @property
    def names(self) -> list[str]:
        """The sources in this run's scope."""
        return [name for name in self._sources if self.is_among(name, self._project.options.sources or None)]

    @property
    def opened_names(self) -> list[str]:
        """Those in scope, and the others of their entries."""
        return list(self._sources)

    @property
    def known_names(self) -> set[str]:
        return {*self._project.config.sources, *self._sources}

    def may_have(self, name: str) -> bool:
        """Whether it names a source, or could: an entry outside this run's scope is not opened to tell."""
        unopened = self._project.config.sources.keys() - self._entry_of.values()
        return name in self._sources or any(f"{name}_".startswith(f"{entry}_") for entry in unopened)

    def is_among(self, name: str, names: Iterable[str] | None) -> bool:
        """Whether a list names this source or the entry that it was expanded from. None names all."""
        return names is None or bool({name, self._entry_of[name]} & set(names))

    def source(self, name: str) -> Source:
        """The open source of this name."""
        return self._sources[name]

    def entry(self, name: str) -> SourceKind:
        """The entry that a source was opened from."""
        return self._project.config.sources[self._entry_of[name]]

    def extended(self, name: str) -> list[str]:
        """The imported sources that this one `extends`. They may lie outside this run's scope."""
        return list(self._registry.extended(self._entry_of[name]))

    def scenes(self, name: str) -> dict[str, str]:
        """Scene id to content hash. The source is scanned again only when its files' metadata changed."""
        if name not in self._scenes:
            with progress.doing(f"Looking through the files of {name}"):
                self._scenes[name] = self._scan(name)
        return self._scenes[name]

    def _scan(self, name: str) -> dict[str, str]:
        source, entry = self._sources[name], self.entry(name)
        return kept(
            self._project.cache_dir,
            ("scans", name),
            (entry, source.version, source.signature()),
            lambda: {scene: fingerprint(source.version, digest) for scene, digest in source.scan().items()},
        )

    def blocks(self, name: str) -> dict[str, list[str]]:
        """The scenes of each block that has any."""
        if name not in self._blocks:
            self._assign(name)
        return self._blocks[name]

    def save_blocks(self, name: str) -> None:
        """Pin the blocks of new scenes. The caller holds the writer lock."""
        if changed := self._assign(name):
            self._project.lake.store.put(_blocks_key(name), seal(changed))

    def _assign(self, name: str) -> dict[str, str] | None:
        """Work out the blocks, and return the assignment if the stored one lacks scenes."""
        stored = parse_blocks(self._project.lake.store.get(_blocks_key(name)) or b"")
        assigned = assign_blocks(stored or self._as_built(name), self.scenes(name))
        blocks = defaultdict(list)
        for scene_id in sorted(self.scenes(name)):
            blocks[assigned[scene_id]].append(scene_id)
        self._blocks[name] = dict(sorted(blocks.items()))
        return assigned if assigned != stored else None

    def _as_built(self, name: str) -> dict[str, str]:
        """Without the file that pins them, scenes stay in the blocks that hold their rows."""
        lake = self._project.lake
        built = [
            m for m in lake.manifests() if m.stage == "records" and m.partition.overlaps(Partition(name))
        ]
        ledgers = {m.partition.block: lake.ledger(m) for m in built if lake.is_sound(m.ledger)}
        return {str(key[0]): block for block, ledger in ledgers.items() for key in ledger}

    def scenes_in_scope(self, name: str) -> set[str] | None:
        """The scenes that `--scene` and `--limit` leave, the same for every model; None for all."""
        options = self._project.options
        if not options.scenes and not options.limit:
            return None
        named = [
            s for s in self.scenes(name) if not options.scenes or any(is_scene(s, n) for n in options.scenes)
        ]
        return set(sorted(named, key=fingerprint)[: options.limit])


def parse_blocks(data: bytes) -> dict[str, str] | None:
    """The block of each scene from a stored file, or None if that is damaged."""
    with contextlib.suppress(ValueError, TypeError):
        stored = unseal(data)
        if all(re.fullmatch(r"b[0-9]{4,9}", block) for block in stored.values()):
            return stored
    return None


def is_scene(scene_id: str, name: str) -> bool:
    """Whether a name is a scene's id, with or without the dataset: `scene-0072`."""
    return name in {scene_id, scene_id.partition("-")[2]}


def _blocks_key(name: str) -> str:
    return f"{BLOCKS}/{escape_partition_value(name)}.json"


@service
def catalog(project: Project) -> Catalog:
    """The project's one catalog."""
    return Catalog(project)


def is_imported(project: Context, source: str) -> bool:
    """Whether a source brings its own questions. Otherwise they are built from its logs."""
    return catalog(project).entry(source).holds == "benchmark"
