"""The top level of `drivebench.yaml` and its small sections, and loading it."""

import os
import re
import typing
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, field_validator

from drivebench_pipeline.config.adaptation import Adaptation
from drivebench_pipeline.config.audits import QuestionAudit, RouteAudit
from drivebench_pipeline.config.documents import Document, Section, parse_document
from drivebench_pipeline.config.models import (
    BASELINES,
    ENTRY,
    NAME,
    NAME_OR_ENTRY,
    AskedModel,
    AskedModelEntry,
    AuthorEntry,
    JudgeEntry,
    ModelEntry,
)
from drivebench_pipeline.config.sources import SourceEntry
from drivebench_pipeline.domain.records import CameraName
from drivebench_pipeline.domain.tasks import TaskOptions
from drivebench_pipeline.errors import InputError, suggest

MARKED_CAMERAS: tuple[CameraName, ...] = ("cam_front", "cam_front_left", "cam_front_right", "cam_back")

MAX_REVIEWER_BYTES = 64
CleanupRule = Literal[
    "signal_to_pedestrian", "occupied_crosswalk", "fold_environment", "followers", "agent_distractors_only"
]
AuthorKind = Literal["model", "simulator", "release"]

GROUNDING = "grounding"
ANSWER_READER = "answer_reader"
DECISION_READER = "decision_reader"

CONFIG_NAME = "drivebench.yaml"
PROJECT_VARIABLE = "DRIVEBENCH_PROJECT"
DEMO_FOLDER = "demo"
MAX_NAME_BYTES = 64
S3_SCHEME = "s3://"
_S3_LAKE = re.compile(rf"{S3_SCHEME}[\w.-]{{3,255}}(/.*)?", re.ASCII)


def _as_function_name(target: str) -> str:
    if not all(target.rpartition(":")):
        raise ValueError("should be written as `file.py:name` or `package.module:name`")
    return target


FunctionName = Annotated[str, AfterValidator(_as_function_name)]


class Questions(Section):
    """The section `questions:`, which says how questions are built."""

    balance: bool = True
    """Off, every candidate that no reviewer rejected is kept as it was written."""
    cameras: list[CameraName] = Field(default=list(MARKED_CAMERAS), min_length=1)
    """Those in which subjects may be marked. By default, the ones that the preset `default` shows."""
    types: Annotated[list[FunctionName], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = []
    """The user's own question types."""


def _as_budget(value: object) -> int | dict[str, int] | None:
    """Checked by hand: a union of types would give one complaint for each."""
    if isinstance(value, dict):
        return {str(name): _as_count(count) for name, count in value.items()}
    return None if value is None else _as_count(value)


class Selection(Section):
    """The section `selection:`, which limits how many samples get questions."""

    budget: Annotated[int | dict[str, int] | None, PlainValidator(_as_budget)] = None


def usable_reviewer(name: str) -> str:
    """A reviewer's name as it is, or `ValueError` if it cannot be one."""
    if not name or name != name.strip() or not name.isprintable() or len(name.encode()) > MAX_REVIEWER_BYTES:
        raise ValueError(
            f"a name is 1 to {MAX_REVIEWER_BYTES} printable characters, with no space at either end"
        )
    return name


class GraphCleanup(Section):
    """The section `cleanup:`: which rules tidy which authors' graphs."""

    rules: list[CleanupRule] = list(typing.get_args(CleanupRule))
    authors: list[AuthorKind] = ["model"]


class ReviewTeam(Section):
    """The section `review:`: who reviews, and how much they overlap."""

    reviewers: list[Annotated[str, AfterValidator(usable_reviewer)]] = []
    overlap: float = Field(default=0.2, ge=0, le=1)
    """The share of samples that two reviewers get."""

    @field_validator("reviewers")
    @classmethod
    def _distinct(cls, names: list[str]) -> list[str]:
        if len({name.casefold() for name in names}) < len(names):
            raise ValueError("names a reviewer twice (letter case does not tell names apart)")
        return names


class VerificationKeys(Section):
    """The top-level keys that say how graphs are cleaned, checked and reviewed."""

    cleanup: GraphCleanup = Field(default_factory=GraphCleanup)
    auditor: AskedModelEntry | None = None
    review: ReviewTeam = Field(default_factory=ReviewTeam)
    require_review: bool = True
    alignment: Annotated[
        Annotated[Literal["rules", "none"], NAME] | Annotated[AskedModelEntry, ENTRY], NAME_OR_ENTRY
    ] = "rules"


class Scoring(Section):
    """The section `scoring:`, which says how questions are asked and replies are read."""

    protocol: Literal["strict", "upstream"] = "strict"
    rotate_options: bool = False
    repeats: int = Field(default=1, ge=1, le=100)

    @property
    def task_options(self) -> TaskOptions:
        return TaskOptions(rotate_options=self.rotate_options, repeats=self.repeats)


def _as_named_metrics(value: object) -> object:
    """Name the metrics of a list after their functions."""
    targets = [value] if isinstance(value, str) else value
    if not isinstance(targets, list):
        return {} if value is None else value
    named = {str(target).rpartition(":")[2]: target for target in targets}
    if len(named) < len(targets):
        raise ValueError("has two functions with the same name. Write `name: file.py:function` for each")
    return named


class Automation(Section):
    """The section `automation:`, which says what the sensor may do."""

    enabled: bool = True
    spend: bool = False
    retry_minutes: float = Field(default=10, gt=0)


class Config(VerificationKeys):
    """The whole of `drivebench.yaml`."""

    all_sources: dict[str, SourceEntry] = Field(alias="sources")
    models: dict[str, ModelEntry] = {}
    author: AuthorEntry = "simulator"
    selection: Selection = Field(default_factory=Selection)
    questions: Questions = Field(default_factory=Questions)
    judge: JudgeEntry | None = None
    judges: dict[str, JudgeEntry] | None = None
    answer_reader: AskedModelEntry | None = None
    decision_reader: AskedModelEntry | None = None
    adaptations: dict[str, Adaptation] = {}
    audits: dict[str, RouteAudit] = {}
    budget_usd: float | None = Field(default=None, ge=0)
    scoring: Scoring = Field(default_factory=Scoring)
    metrics: Annotated[dict[str, FunctionName], BeforeValidator(_as_named_metrics)] = {}
    question_audit: QuestionAudit | None = None
    automation: Automation = Field(default_factory=Automation)
    lake: str = "lake"
    lease_s: float = Field(default=60, ge=2)
    workers: int | None = Field(default=None, ge=1, le=256)

    @cached_property
    def sources(self) -> dict[str, SourceEntry]:
        """The sources that have scenes: logs and benchmarks."""
        return {name: e for name, e in self.all_sources.items() if e.holds != "runs"}

    @cached_property
    def result_sets(self) -> dict[str, SourceEntry]:
        """The sources that hold closed-loop runs."""
        return {name: e for name, e in self.all_sources.items() if e.holds == "runs"}

    @property
    def all_models(self) -> dict[str, ModelEntry]:
        """The configured models, and the baselines, which always run."""
        return {**BASELINES, **self.models}

    @property
    def titles(self) -> dict[str, str]:
        """What each model is shown as. Models that would look alike also get their names."""
        wanted = {name: entry.title or name for name, entry in self.all_models.items()}
        uses = Counter(wanted.values())
        return {name: t if uses[t] == 1 or t == name else f"{t} ({name})" for name, t in wanted.items()}

    def matching_models(self, patterns: Iterable[str]) -> list[str]:
        """The models that names or patterns such as `ckpt-*` stand for. What matches none stays as it is."""
        names, found = self.all_models, list[str]()
        for pattern in patterns:
            matches = [] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]
            found += matches or [pattern]
        return list(dict.fromkeys(found))

    @property
    def helping_models(self) -> dict[tuple[str, ...], AskedModel]:
        """The models that write, check or judge, by their place in the file."""
        keys = ("author", "auditor", "alignment", "judge", ANSWER_READER, DECISION_READER)
        roles = {(role,): getattr(self, role) for role in keys}
        judges = {("judges", name): entry for name, entry in (self.judges or {}).items()}
        return {keys: e for keys, e in (*roles.items(), *judges.items()) if isinstance(e, AskedModel)}

    @cached_property
    def reading_model(self) -> AskedModel | None:
        """`decision_reader`, or else the judge that a benchmark needs under the protocol `upstream`."""
        if self.decision_reader or self.scoring.protocol != "upstream":
            return self.decision_reader
        return next(filter(None, (entry.upstream_judge() for entry in self.sources.values())), None)

    @property
    def all_judges(self) -> dict[str, JudgeEntry]:
        """Judges by name. A lone `judge:` entry is named after its model."""
        if self.judges is not None:
            return self.judges
        if self.judge is None or isinstance(self.judge, str):
            return {GROUNDING: "grounding"}
        return {getattr(self.judge, "model", "judge"): self.judge}


def project_root() -> Path:
    """The folder that `DRIVEBENCH_PROJECT` names, or else the current one."""
    return Path(os.environ.get(PROJECT_VARIABLE) or ".").expanduser().resolve()


def load_config(root: Path, text: str | None = None) -> Config:
    """The project's configuration, or what it would be if the file held `text`."""
    path = root / CONFIG_NAME
    if text is None and not path.is_file():
        remedy = f"Run `drivebench init` here, or set {PROJECT_VARIABLE} to your project's folder."
        raise InputError(path, "does not exist", remedy)
    document = parse_document(path, text)
    if isinstance(document.data, dict) and document.data.get("sources", {}) is None:
        document.data["sources"] = {}
    if isinstance(document.data, dict) and isinstance(author := document.data.get("author"), dict):
        _lift("require_review", author, document.data)
    config = document.validate(Config)
    _check_names(document, "sources", config.all_sources)
    _check_names(document, "models", config.all_models)
    _check_names(document, "adaptations", config.adaptations)
    _check_names(document, "audits", config.audits)
    _check_references(document, config)
    return config


def _as_count(value: object) -> int:
    if not str(value).isdecimal() or not int(str(value)):
        raise ValueError(
            "should be a whole number of samples, 1 or more, or such a number for each source by name"
        )
    return int(str(value))


def _lift(key: str, entry: dict[str, object], top: dict[str, object]) -> None:
    """A key that concerns only this entry may be written inside it."""
    if key in entry and key not in top:
        top[key] = entry.pop(key)


def _check_names(document: Document, section: str, names: Iterable[str]) -> None:
    """Names become folder names, and DuckDB reads a folder called `null` as no value."""
    seen: set[str] = set()
    for name in names:
        where = document.place([section, name])
        if not name.strip() or not name.isprintable() or len(name.encode()) > MAX_NAME_BYTES:
            raise InputError(
                where, "is not a usable name", f"Use 1 to {MAX_NAME_BYTES} printable characters."
            )
        if name.lower() in {"null", "_", "__hive_default_partition__"}:
            raise InputError(where, f"the name {name!r} is reserved", "Choose another.")
        if name.lower() in seen:
            raise InputError(where, "differs from another name only by letter case", "Rename one of them.")
        seen.add(name.lower())


def _check_references(document: Document, config: Config) -> None:
    if config.judge is not None and config.judges is not None:
        raise InputError(
            document.place(["judges"]), "cannot be used together with `judge`", "Keep one of the two."
        )
    for name in config.audits.keys() & config.all_sources.keys():
        raise InputError(document.place(["audits", name]), "is also a source's name", "Choose another.")
    if re.match(r"\w\w+:/", config.lake) and not _S3_LAKE.fullmatch(config.lake):
        remedy = "Give a folder's path, or s3://bucket/prefix."
        raise InputError(document.place(["lake"]), "cannot be used as the lake", remedy)
    for name, entry in config.models.items():
        if name in BASELINES and getattr(entry, "model", None) != name:
            raise InputError(document.place(["models", name]), "is a baseline's name", "Choose another.")
        if entry.backbone is not None and entry.backbone not in config.models:
            where = document.place(["models", name, "backbone"])
            raise InputError(
                where, f"unknown model {entry.backbone!r}", suggest(entry.backbone, config.models)
            )
