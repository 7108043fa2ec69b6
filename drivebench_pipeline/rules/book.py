"""The rules in force at a location."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from drivebench_pipeline.project import Project
from drivebench_pipeline.rules.files import rule_sources
from drivebench_pipeline.rules.schema import GENERIC, PRIORITIES, Rule, RuleFile


@dataclass(frozen=True)
class Rulebook:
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
        return (
            f"[{rule.rule_id}] {rule.name} (priority {rule.priority}, {PRIORITIES[rule.priority]}). {details}"
        )


def rules_for(project: Project, location: str | None) -> Rulebook:
    return project.once(("rulebook", location), lambda: _compile(_files_for(project, location or "")))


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
