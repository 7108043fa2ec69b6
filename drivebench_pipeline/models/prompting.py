"""Build the words that a model is sent, from an `Observation` and a `Query`, which hold no truth."""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from drivebench_pipeline.benchmarks.colt.prompts import DECISION_PROMPTS, DecisionPrompt, decision_prompt
from drivebench_pipeline.domain.questions import FROM_ABOVE
from drivebench_pipeline.domain.records import SLOTS, STEP_S, State
from drivebench_pipeline.domain.tasks import Observation, Query, start_speed_mps
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_text
from drivebench_pipeline.models.presets import Preset, View
from drivebench_pipeline.models.requests import Picture
from drivebench_pipeline.project import Project, ProjectReader, service
from drivebench_pipeline.simulation.actions import GENTLE_BRAKING_MPS2, HARD_BRAKING_MPS2
from drivebench_pipeline.sources.catalog import colt_split

if TYPE_CHECKING:
    from jinja2 import Template


# MERGED Prompts as Jinja templates. They run in a sandbox, and the values put into them are never templates.
_TEMPLATE_FILENAME = "<template>"  # What Jinja calls a template made from a string, in tracebacks.


def render(project: ProjectReader, name: str, **values: object) -> str:
    """`prompts/<name>.md` with these values filled in."""
    template = _compile(project, name, project.prompt(name))
    try:
        return template.render(values).strip()
    except Exception as error:  # A template is the user's code, and may fail in any way.
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == _TEMPLATE_FILENAME]
        where = _place(project, name, lines[-1] if lines and lines[-1] else 1)
        raise InputError(
            where, f"cannot be filled in ({error})", f"It may use: {', '.join(values)}."
        ) from None


@service
def _compile(project: Project, name: str, text: str) -> "Template":
    from jinja2 import StrictUndefined, TemplateSyntaxError
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    environment = ImmutableSandboxedEnvironment(
        undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    try:
        return environment.from_string(text)
    except TemplateSyntaxError as error:
        remedy = "Correct it, or delete the file to use the packaged prompt."
        problem = f"is not a valid template ({error.message})"
        raise InputError(_place(project, name, error.lineno), problem, remedy) from None


def _place(project: ProjectReader, name: str, line: int) -> str:
    """A prompt is used without its leading blank lines, which the file's line numbers include."""
    path = project.prompt_path(name)
    text = read_text(path)
    blank_lines = text.removesuffix(text.lstrip()).count("\n")
    return f"{path}, line {line + blank_lines}"


# MERGED The words that a model is sent. They are made from `Observation` and `Query`, which hold no truth.
PROMPT_NAMES = ("driver", "scene", "question", "trajectory", "terms")
ASKING_PROMPTS = (*PROMPT_NAMES, *DECISION_PROMPTS)
"""Every prompt that a task of any benchmark may be worded with."""


def system_prompt(project: ProjectReader) -> str:
    return render(project, "driver")


def captioned(pictures: Sequence[Picture]) -> tuple[str | Picture, ...]:
    return tuple(part for picture in pictures for part in (_caption(picture), picture))


def time_s(slot: str) -> float:
    return (SLOTS.index(slot) + 1 - len(SLOTS)) * STEP_S


def _caption(picture: Picture) -> str:
    seconds_ago = -time_s(str(picture.slot))
    camera = str(picture.camera).removeprefix("cam_").replace("_", " ").capitalize()
    view = "From above" if picture.camera == FROM_ABOVE else f"{camera} camera"
    return f"{view}, {f'{seconds_ago:g} s ago' if seconds_ago else 'now'}:"


def scene_text(project: ProjectReader, preset: Preset, observation: Observation) -> str:
    """The state that a preset shows. What it leaves out never reaches the template."""
    shown = preset.state
    return render(
        project,
        "scene",
        nav_command=observation.nav_command if "nav_command" in shown else None,
        ego_speed_mps=observation.ego_speed_mps if "ego_speed" in shown else None,
        history=_history(observation, preset.history_steps) if "ego_history" in shown else [],
        agents=observation.agents if "agents" in shown else [],
    )


def _history(observation: Observation, n_steps: int | None) -> list[State]:
    """The ego's past, or that many evenly spaced positions from its start to now."""
    if n_steps is None or not observation.history:
        return observation.history
    import numpy as np

    times, xs, ys = zip(*((s.t_s, s.x_m, s.y_m) for s in observation.history), (0, 0, 0), strict=True)
    return [
        State(t_s=t_s, x_m=float(np.interp(t_s, times, xs)), y_m=float(np.interp(t_s, times, ys)))
        for t_s in np.linspace(times[0], 0, n_steps)
    ]


def terms_text(project: ProjectReader, *, marked: bool) -> str:
    """What the words of the simulator's questions mean. It is the same for all of them."""
    return render(
        project, "terms", marked=marked, gentle_mps2=GENTLE_BRAKING_MPS2, hard_mps2=HARD_BRAKING_MPS2
    )


def task_text(project: ProjectReader, observation: Observation, query: Query, preamble: str | None) -> str:
    wording = {
        "question": query.question,
        "answer_format": query.answer_format,
        "options": query.options or [],
        "spatial_context": query.spatial_context,
        "preamble": preamble,
    }
    if query.task == "qa":
        return render(project, "question", **wording)
    return render(
        project,
        "trajectory",
        **wording,
        premise=query.premise,
        frame=query.frame,
        times_s=query.times_s,
        nav_command=observation.nav_command,
        start_speed_mps=start_speed_mps(observation, query.frame),
    )


# MERGED How a benchmark's tasks are put to a model. Neither way is given the truth.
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


def staging_for(project: ProjectReader, source: str, preset: Preset) -> Staging:
    if split := colt_split(project, source):
        return _Decisions(decision_prompt(project, split.entry), preset)
    return _Questions(project, preset)


class _Questions(Staging):
    def __init__(self, project: ProjectReader, preset: Preset) -> None:
        self._project, self.preset = project, preset

    def prompts(self) -> object:
        return [self._project.prompt(name) for name in PROMPT_NAMES]

    def system(self) -> str:
        return system_prompt(self._project)

    def shared(self, pictures: tuple[Picture, ...], observation: Observation) -> tuple[str | Picture, ...]:
        state = scene_text(self._project, self.preset, observation)
        return (*captioned(pictures), *([state] if state else []))

    def wording(self, observation: Observation, query: Query, preamble: str | None) -> Wording:
        return Wording(
            task_text(self._project, observation, query, preamble),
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
