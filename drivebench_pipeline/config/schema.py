"""The top level of `drivebench.yaml`."""

from typing import Annotated, Literal

from pydantic import Discriminator, Field, Tag

from drivebench_pipeline.config.hosted import AnthropicEntry, BedrockEntry, OpenAIEntry
from drivebench_pipeline.config.local import (
    BASELINES,
    BaselineEntry,
    CommandEntry,
    OutputsEntry,
    PythonEntry,
    TransformersEntry,
)
from drivebench_pipeline.config.section import Section
from drivebench_pipeline.config.sources import SourceEntry
from drivebench_pipeline.domain.tasks import TaskOptions

GROUNDING = "grounding"

AskedModel = OpenAIEntry | AnthropicEntry | BedrockEntry | TransformersEntry | PythonEntry | CommandEntry
ModelEntry = Annotated[AskedModel | OutputsEntry | BaselineEntry, Field(discriminator="kind")]
JudgeEntry = Annotated[
    Annotated[Literal["grounding"], Tag("<name>")]
    | Annotated[Annotated[AskedModel, Field(discriminator="kind")], Tag("<entry>")],
    Discriminator(lambda value: "<name>" if isinstance(value, str) else "<entry>"),
]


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


class Config(Section):
    sources: dict[str, SourceEntry]
    models: dict[str, ModelEntry] = {}
    author: Literal["simulator"] = "simulator"
    judge: JudgeEntry | None = None
    judges: dict[str, JudgeEntry] | None = None
    budget_usd: float | None = Field(default=None, ge=0)
    scoring: Scoring = Field(default_factory=Scoring)
    automation: Automation = Field(default_factory=Automation)
    lake: str = "lake"

    @property
    def all_models(self) -> dict[str, ModelEntry]:
        """The configured models, and the baselines, which always run."""
        return {**BASELINES, **self.models}

    @property
    def all_judges(self) -> dict[str, JudgeEntry]:
        """Judges by name. A lone `judge:` entry is named after its model."""
        if self.judges is not None:
            return self.judges
        if self.judge is None or isinstance(self.judge, str):
            return {GROUNDING: "grounding"}
        return {getattr(self.judge, "model", "judge"): self.judge}
