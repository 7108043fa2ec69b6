"""The driving rules in force at a location, from the packaged files and the project's own."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints

from drivebench_pipeline.config.documents import MAX_YAML_BYTES, Document, Keys, Section, parse_document
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files import exists, read_text, walk
from drivebench_pipeline.project import Project, service

GENERIC = "GENERIC"
_PRIORITIES = (
    *("override", "safety stop", "right of way", "speed", "lane"),
    *("manoeuvre", "parking", "equipment", "advisory"),
)
"""What each priority stands for. The lower number wins."""
_LONGEST_TEXT = 2000
_RuleCategory = Literal[
    "TRAFFIC_CONTROL", "RIGHT_OF_WAY", "SPEED_REGULATION", "LANE_DISCIPLINE", "TURNING_AND_MANEUVERING",
    "PEDESTRIAN_SAFETY", "PARKING_AND_STOPPING", "VEHICLE_SAFETY", "SPECIAL_SITUATIONS",
    "ROAD_USER_INTERACTION",
]  # fmt: skip

_PACKAGED_RULES = Path(__file__).parent
_SUFFIXES = (".yaml", ".yml")
_MAX_DEPTH = 10


def _usable_id(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise ValueError("should be 1 to 64 letters, digits, `_`, `.` or `-`")
    return name


def _one_line(text: str) -> str:
    return " ".join(text.split())


Id = Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(_usable_id)]
Jurisdiction = Annotated[Id, AfterValidator(str.upper)]
_RuleText = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=_LONGEST_TEXT),
    AfterValidator(_one_line),
]


class Rule(Section):
    """One driving rule."""

    rule_id: Id
    name: _RuleText
    priority: int = Field(ge=0, le=len(_PRIORITIES) - 1)
    category: _RuleCategory
    subcategory: _RuleText | None = None
    description: _RuleText | None = None
    vision_cues: list[_RuleText] = []
    sign_names: list[_RuleText] = []
    when_to_apply: _RuleText
    required_action: _RuleText
    related_rules: list[Id] = []
    overrides: list[Id] = []
    """Rules that are not shown wherever this one is."""


class RuleFile(Section):
    """What a file of driving rules holds."""

    jurisdiction: Jurisdiction = GENERIC
    name: _RuleText | None = None
    authority: _RuleText | None = None
    driving_side: Literal["left", "right"] | None = None
    speed_unit: Literal["km/h", "mph"] | None = None
    locations: list[_RuleText] = []
    """Patterns for `records.location`, in which `*` stands for anything."""
    rules: list[Rule] = []
    remove: list[Id] = []
    """Rules that are not shown in this jurisdiction."""


@dataclass(frozen=True)
class ParsedRuleFile:
    """A rule file's content, with its document, which knows the place of each key."""

    document: Document
    content: RuleFile

    @property
    def is_packaged(self) -> bool:
        return self.document.path.parent == _PACKAGED_RULES


@service
def rule_texts(project: Project) -> dict[Path, str]:
    """Every rule file, the packaged ones first. Cheap, since nothing is parsed."""

    paths = [*_rule_files(_PACKAGED_RULES), *_rule_files(project.path("rules"))]
    return {path: read_text(path, MAX_YAML_BYTES) for path in paths}


@service
def rule_sources(project: Project) -> list[ParsedRuleFile]:
    """Parse the packaged rule files and the project's own, and check them against each other."""
    sources = [_parse(path, text) for path, text in rule_texts(project).items()]
    _check_ids(sources)
    _check_references(sources)
    _check_overrides(sources)
    _check_places(sources)
    return sources


@dataclass(frozen=True)
class Rulebook:
    """The rules in force at a location."""

    place: str
    """The region, its driving side and its unit of speed, in words; empty if only generic rules apply."""
    rules: tuple[Rule, ...]
    """The highest priority first."""

    @property
    def ids(self) -> set[str]:
        return {rule.rule_id for rule in self.rules}

    def lines(self, only: Iterable[str] | None = None) -> list[str]:
        """The rules as a model reads them."""
        wanted = self.ids if only is None else set(only)
        return [self._line(rule) for rule in self.rules if rule.rule_id in wanted]

    def _line(self, rule: Rule) -> str:
        parts = {
            "Why": rule.description,
            "When": rule.when_to_apply,
            "Do": rule.required_action,
            "Look for": "; ".join(rule.vision_cues + rule.sign_names),
            "See": ", ".join(name for name in rule.related_rules if name in self.ids),
        }
        details = " ".join(f"{label}: {text.rstrip('.')}." for label, text in parts.items() if text)
        priority = f"priority {rule.priority}, {_PRIORITIES[rule.priority]}"
        return f"[{rule.rule_id}] {rule.name} ({priority}). {details}"


@service
def rules_for(project: Project, location: str | None) -> Rulebook:
    """Return the rules in force at a record's location."""
    return _compile(_files_for(project, location or ""))


def _rule_files(folder: Path) -> list[Path]:
    found = walk(folder, _MAX_DEPTH) if exists(folder) and folder.is_dir() else ()
    return sorted(path for path in found if path.suffix.lower() in _SUFFIXES)


@lru_cache(maxsize=16)
def _parse(path: Path, text: str) -> ParsedRuleFile:
    document = parse_document(path, text)
    if isinstance(document.data, list):
        raise InputError(document.place([]), "holds a bare list", "Put the list under the key `rules:`.")
    return ParsedRuleFile(document, document.validate(RuleFile))


def _check_ids(sources: Sequence[ParsedRuleFile]) -> None:
    """Refuse repeated ids.

    A project's rule may replace a packaged one. Any other repeat would hide a rule by accident.
    """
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


def _check_references(sources: Sequence[ParsedRuleFile]) -> None:
    known = {rule.rule_id for source in sources for rule in source.content.rules}
    for source in sources:
        for keys, name in _references(source.content):
            if name not in known:
                raise InputError(
                    source.document.place(keys), f"no rule is called {name!r}", suggest(name, known)
                )


def _check_overrides(sources: Sequence[ParsedRuleFile]) -> None:
    """Refuse rules that override each other in a ring, since they would all vanish."""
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


def _check_places(sources: Sequence[ParsedRuleFile]) -> None:
    """Refuse rules that no location leads to, since they would silently never be shown."""
    placed = {GENERIC} | {source.content.jurisdiction for source in sources if source.content.locations}
    for source in sources:
        name = source.content.jurisdiction
        if name not in placed:
            remedy = f"{suggest(name, placed)} A new one needs `locations`, such as ['boston*']."
            raise InputError(source.document.place(["jurisdiction"]), f"{name!r} applies nowhere", remedy)
        if name == GENERIC and source.content.locations:
            remedy = "Give the file a `jurisdiction` of its own, such as US_MA."
            raise InputError(source.document.place(["locations"]), "generic rules apply everywhere", remedy)


def _files_for(project: Project, location: str) -> list[RuleFile]:
    """A later file prevails: a regional one over a generic one, and then the project's over ours."""
    files = [source.content for source in rule_sources(project)]
    here = {
        file.jurisdiction
        for file in files
        if any(fnmatchcase(location.casefold(), pattern.casefold()) for pattern in file.locations)
    }
    chosen = [file for file in files if file.jurisdiction in {GENERIC, *here}]
    return sorted(chosen, key=lambda file: file.jurisdiction != GENERIC)


def _compile(files: list[RuleFile]) -> Rulebook:
    rules = {rule.rule_id: rule for file in files for rule in file.rules}
    removed = {name for file in files for name in file.remove}
    removed |= {name for rule in rules.values() if rule.rule_id not in removed for name in rule.overrides}
    kept = [rule for rule in rules.values() if rule.rule_id not in removed]
    return Rulebook(_place(files), tuple(sorted(kept, key=lambda rule: (rule.priority, rule.rule_id))))


def _place(files: list[RuleFile]) -> str:
    sentences = {
        "name": "This drive is in {}.",
        "driving_side": "Traffic keeps {}.",
        "speed_unit": "Signs give speeds in {}.",
    }
    facts = {field: value for file in files for field in sentences if (value := getattr(file, field))}
    return " ".join(sentence.format(facts[field]) for field, sentence in sentences.items() if field in facts)
