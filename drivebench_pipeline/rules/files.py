"""The packaged rule files and the project's own, each checked, and checked against the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from drivebench_pipeline.config.documents import MAX_YAML_BYTES, Document, Keys, parse_document
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files import exists, read_text, walk
from drivebench_pipeline.project import Project
from drivebench_pipeline.rules.schema import GENERIC, RuleFile

PACKAGED_RULES = Path(__file__).parent
_SUFFIXES = (".yaml", ".yml")
_MAX_DEPTH = 10


@dataclass(frozen=True)
class Source:
    document: Document
    content: RuleFile

    @property
    def is_packaged(self) -> bool:
        return self.document.path.parent == PACKAGED_RULES


def rule_texts(project: Project) -> dict[Path, str]:
    """Every rule file, the packaged ones first. Cheap, since nothing is parsed."""

    def read() -> dict[Path, str]:
        paths = [*_rule_files(PACKAGED_RULES), *_rule_files(project.path("rules"))]
        return {path: read_text(path, MAX_YAML_BYTES) for path in paths}

    return project.once("rule texts", read)


def rule_sources(project: Project) -> list[Source]:
    def load() -> list[Source]:
        sources = [_parse(path, text) for path, text in rule_texts(project).items()]
        _check_ids(sources)
        _check_references(sources)
        _check_overrides(sources)
        _check_places(sources)
        return sources

    return project.once("rule sources", load)


def _rule_files(folder: Path) -> list[Path]:
    found = walk(folder, _MAX_DEPTH) if exists(folder) and folder.is_dir() else ()
    return sorted(path for path in found if path.suffix.lower() in _SUFFIXES)


@lru_cache(maxsize=16)
def _parse(path: Path, text: str) -> Source:
    document = parse_document(path, text)
    if isinstance(document.data, list):
        raise InputError(document.place([]), "holds a bare list", "Put the list under the key `rules:`.")
    return Source(document, document.validate(RuleFile))


def _check_ids(sources: Sequence[Source]) -> None:
    """A project's rule may replace a packaged one. Any other repeat would hide a rule by accident."""
    seen: dict[tuple[bool, str, str], str] = {}
    homes = {
        rule.rule_id: s.content.jurisdiction for s in sources if s.is_packaged for rule in s.content.rules
    }
    for source in sources:
        for index, rule in enumerate(source.content.rules):
            key = source.is_packaged, source.content.jurisdiction, rule.rule_id
            place = source.document.place(["rules", index, "rule_id"])
            if key in seen:
                raise InputError(place, f"repeats the id {rule.rule_id!r} of {seen[key]}", "Rename one.")
            if source.content.jurisdiction == GENERIC != (home := homes.get(rule.rule_id, GENERIC)):
                remedy = f"To replace it, put `jurisdiction: {home}` at the top of the file."
                raise InputError(
                    place, f"{rule.rule_id!r} is a rule of {home}, and this file is generic", remedy
                )
            seen[key] = place


def _check_references(sources: Sequence[Source]) -> None:
    known = {rule.rule_id for source in sources for rule in source.content.rules}
    for source in sources:
        for keys, name in _references(source.content):
            if name not in known:
                raise InputError(
                    source.document.place(keys), f"no rule is called {name!r}", suggest(name, known)
                )


def _check_overrides(sources: Sequence[Source]) -> None:
    """Rules that override each other in a ring would all vanish."""
    overrides = {rule.rule_id: rule.overrides for source in sources for rule in source.content.rules}
    for source in reversed(sources):
        for index, rule in enumerate(source.content.rules):
            reached = set(overrides[rule.rule_id])
            while further := {name for beaten in reached for name in overrides[beaten]} - reached:
                reached |= further
            if rule.rule_id in reached:
                place = source.document.place(["rules", index, "overrides"])
                problem = "a rule cannot override itself, even by way of others"
                raise InputError(place, problem, "Take one of them out of `overrides`.")


def _references(content: RuleFile) -> Iterator[tuple[Keys, str]]:
    yield from ((("remove", n), name) for n, name in enumerate(content.remove))
    for index, rule in enumerate(content.rules):
        for field in ("related_rules", "overrides"):
            yield from ((("rules", index, field, n), name) for n, name in enumerate(getattr(rule, field)))


def _check_places(sources: Sequence[Source]) -> None:
    """Rules that no location leads to would silently never be shown."""
    placed = {GENERIC} | {source.content.jurisdiction for source in sources if source.content.locations}
    for source in sources:
        name = source.content.jurisdiction
        if name not in placed:
            remedy = f"{suggest(name, placed)} A new one needs `locations`, such as ['boston*']."
            raise InputError(source.document.place(["jurisdiction"]), f"{name!r} applies nowhere", remedy)
        if name == GENERIC and source.content.locations:
            remedy = "Give the file a `jurisdiction` of its own, such as US_MA."
            raise InputError(source.document.place(["locations"]), "generic rules apply everywhere", remedy)
