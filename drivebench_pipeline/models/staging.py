"""How a benchmark's tasks are put to a model. Neither way is given the truth."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from drivebench_pipeline.domain.observations import Observation, Query
from drivebench_pipeline.models import inputs
from drivebench_pipeline.models.decision_prompts import DecisionPrompt, decision_prompt
from drivebench_pipeline.models.presets import Preset, View
from drivebench_pipeline.models.requests import Picture
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import colt_split

_NO_CONTEXT = "the sample has no usable prompt.txt"


@dataclass(frozen=True)
class Wording:
    prompt: str
    shows_command: bool
    expected_output_tokens: int
    fault: str | None = None
    """Why it cannot be asked."""


class Staging(ABC):
    preset: Preset
    """With the frames to show."""

    @abstractmethod
    def prompts(self) -> object:
        """Every text that the wording depends on."""

    @abstractmethod
    def system(self) -> str: ...

    @abstractmethod
    def shared(
        self, pictures: tuple[Picture, ...], observation: Observation
    ) -> tuple[str | Picture, ...]: ...

    @abstractmethod
    def wording(self, observation: Observation, query: Query, preamble: str | None) -> Wording: ...


def staging_for(project: Project, source: str, preset: Preset) -> Staging:
    if split := colt_split(project, source):
        return _Decisions(decision_prompt(project, split.entry), preset)
    return _Questions(project, preset)


class _Questions(Staging):
    def __init__(self, project: Project, preset: Preset) -> None:
        self._project, self.preset = project, preset

    def prompts(self) -> object:
        return [self._project.prompt(name) for name in inputs.PROMPT_NAMES]

    def system(self) -> str:
        return inputs.system_prompt(self._project)

    def shared(self, pictures: tuple[Picture, ...], observation: Observation) -> tuple[str | Picture, ...]:
        state = inputs.scene_text(self._project, self.preset, observation)
        return (*inputs.captioned(pictures), *([state] if state else []))

    def wording(self, observation: Observation, query: Query, preamble: str | None) -> Wording:
        return Wording(
            inputs.task_text(self._project, observation, query, preamble),
            shows_command=query.task != "qa" or "nav_command" in self.preset.state,
            expected_output_tokens={"qa": 150, "bte": 250, "cte": 300}[query.task],
        )


class _Decisions(Staging):
    """The one picture without a caption, then the sample's context and the template, as upstream."""

    def __init__(self, prompt: DecisionPrompt, preset: Preset) -> None:
        front = [View(cameras=["cam_front"], times=["Tp0p0"])]
        self._prompt, self.preset = prompt, preset.model_copy(update={"images": preset.images and front})

    def prompts(self) -> object:
        return self._prompt

    def system(self) -> str:
        return self._prompt.system

    def shared(self, pictures: tuple[Picture, ...], observation: Observation) -> tuple[str | Picture, ...]:
        return pictures

    def wording(self, observation: Observation, query: Query, preamble: str | None) -> Wording:
        return Wording(
            self._prompt.text(query.spatial_context or ""),
            shows_command=True,
            expected_output_tokens=300,
            fault=_NO_CONTEXT if query.spatial_context is None else None,
        )
