"""The top level of `drivebench.yaml`."""

from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field

from drivebench_pipeline.config.adaptation import Adaptation
from drivebench_pipeline.config.audits import RouteAudit
from drivebench_pipeline.config.colt import READER, judge_from_environment
from drivebench_pipeline.config.drivers import DriverLogsEntry
from drivebench_pipeline.config.kinds import AskedModel, AskedModelEntry, AuthorEntry, JudgeEntry, ModelEntry
from drivebench_pipeline.config.local import BASELINES
from drivebench_pipeline.config.question_audit import QuestionAudit
from drivebench_pipeline.config.questions import Questions
from drivebench_pipeline.config.routes import Bench2DriveEntry
from drivebench_pipeline.config.section import Section
from drivebench_pipeline.config.selection import Selection
from drivebench_pipeline.config.sources import SourceEntry
from drivebench_pipeline.config.verification import VerificationKeys
from drivebench_pipeline.domain.tasks import TaskOptions

GROUNDING = "grounding"
ANSWER_READER = "answer_reader"

ResultSetEntry = Bench2DriveEntry | DriverLogsEntry


class Scoring(Section):
    protocol: Literal["strict", "upstream"] = "strict"
    rotate_options: bool = False
    repeats: int = Field(default=1, ge=1, le=100)

    @property
    def task_options(self) -> TaskOptions:
        return TaskOptions(rotate_options=self.rotate_options, repeats=self.repeats)


class Automation(Section):
    enabled: bool = True
    spend: bool = False
    retry_minutes: float = Field(default=10, gt=0)


class Config(VerificationKeys):
    all_sources: dict[str, Annotated[SourceEntry | ResultSetEntry, Field(discriminator="kind")]] = Field(
        alias="sources"
    )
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
    question_audit: QuestionAudit | None = None
    automation: Automation = Field(default_factory=Automation)
    lake: str = "lake"
    lease_s: float = Field(default=60, ge=2)
    workers: int | None = Field(default=None, ge=1, le=256)

    @cached_property
    def sources(self) -> dict[str, SourceEntry]:
        """The sources that have scenes: logs and benchmarks."""
        return {name: e for name, e in self.all_sources.items() if not isinstance(e, ResultSetEntry)}

    @cached_property
    def result_sets(self) -> dict[str, ResultSetEntry]:
        """The sources that hold closed-loop runs."""
        return {name: e for name, e in self.all_sources.items() if isinstance(e, ResultSetEntry)}

    @property
    def all_models(self) -> dict[str, ModelEntry]:
        """The configured models, and the baselines, which always run."""
        return {**BASELINES, **self.models}

    @property
    def helping_models(self) -> dict[tuple[str, ...], AskedModel]:
        """The models that write, check or judge, by their place in the file."""
        keys = ("author", "auditor", "alignment", "judge", ANSWER_READER, READER)
        roles = {(role,): getattr(self, role) for role in keys}
        judges = {("judges", name): entry for name, entry in (self.judges or {}).items()}
        return {keys: e for keys, e in (*roles.items(), *judges.items()) if isinstance(e, AskedModel)}

    @cached_property
    def reading_model(self) -> AskedModel | None:
        """`decision_reader`, or else the judge that CoLT-Drive needs under `upstream`."""
        has_decisions = any(entry.kind == "colt" for entry in self.sources.values())
        is_judged = has_decisions and self.scoring.protocol == "upstream"
        return self.decision_reader or (judge_from_environment() if is_judged else None)

    @property
    def all_judges(self) -> dict[str, JudgeEntry]:
        """Judges by name. A lone `judge:` entry is named after its model."""
        if self.judges is not None:
            return self.judges
        if self.judge is None or isinstance(self.judge, str):
            return {GROUNDING: "grounding"}
        return {getattr(self.judge, "model", "judge"): self.judge}
