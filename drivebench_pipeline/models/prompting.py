"""Build the words that a model is sent, from an `Observation` and a `Query`, which hold no truth."""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from drivebench_pipeline.domain.questions import FROM_ABOVE
from drivebench_pipeline.domain.records import SLOTS, STEP_S, State
from drivebench_pipeline.domain.tasks import Observation, Query, start_speed_mps
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_text
from drivebench_pipeline.models.requests import Picture
from drivebench_pipeline.project import Project, ProjectReader, service
from drivebench_pipeline.simulation.actions import GENTLE_BRAKING_MPS2, HARD_BRAKING_MPS2

if TYPE_CHECKING:
    from jinja2 import Template

    from drivebench_pipeline.models.presets import Preset


PROMPT_NAMES = ("driver", "scene", "question", "trajectory", "terms")
_TEMPLATE_FILENAME = "<template>"  # What Jinja calls a template made from a string, in tracebacks.


@dataclass(frozen=True)
class Wording:
    """The text that asks one task."""

    prompt: str
    shows_command: bool
    expected_output_tokens: int
    fault: str | None = None
    """Why it cannot be asked."""


class Prompter:
    """Words the requests of one model on one source. A benchmark with prompts of its own subclasses it."""

    def __init__(self, project: ProjectReader, preset: "Preset") -> None:
        self.project, self.preset = project, preset

    def texts(self, own_prompts: Sequence[str]) -> object:
        """Every text that the wording depends on, given the names of the benchmark's own prompts."""
        return [self.project.prompt(name) for name in (*PROMPT_NAMES, *own_prompts)]

    def system(self) -> str:
        """The system prompt."""
        return render(self.project, "driver")

    def shared(self, pictures: tuple[Picture, ...], observation: Observation) -> tuple[str | Picture, ...]:
        """What every request about a sample starts with."""
        state = scene_text(self.project, self.preset, observation)
        return (*captioned(pictures), *([state] if state else []))

    def wording(self, observation: Observation, query: Query, preamble: str | None) -> Wording:
        """What follows that, for one task."""
        return Wording(
            task_text(self.project, observation, query, preamble),
            shows_command=query.task != "qa" or "nav_command" in self.preset.state,
            expected_output_tokens={"qa": 150, "bte": 250, "cte": 300}[query.task],
        )


def render(project: ProjectReader, name: str, **values: object) -> str:
    """Fill in `prompts/<name>.md`. It runs in Jinja's sandbox, and the values are never templates."""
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


def captioned(pictures: Sequence[Picture]) -> tuple[str | Picture, ...]:
    """Put a line before each picture that names its camera and time."""
    return tuple(part for picture in pictures for part in (_caption(picture), picture))


def time_s(slot: str) -> float:
    """A slot's time, which is 0 or negative."""
    return (SLOTS.index(slot) + 1 - len(SLOTS)) * STEP_S


def scene_text(project: ProjectReader, preset: "Preset", observation: Observation) -> str:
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


def terms_text(project: ProjectReader, *, marked: bool) -> str:
    """What the words of the simulator's questions mean. It is the same for all of them."""
    return render(
        project, "terms", marked=marked, gentle_mps2=GENTLE_BRAKING_MPS2, hard_mps2=HARD_BRAKING_MPS2
    )


def task_text(project: ProjectReader, observation: Observation, query: Query, preamble: str | None) -> str:
    """Word a question, or a request for a trajectory."""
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


def _caption(picture: Picture) -> str:
    seconds_ago = -time_s(str(picture.slot))
    camera = str(picture.camera).removeprefix("cam_").replace("_", " ").capitalize()
    view = "From above" if picture.camera == FROM_ABOVE else f"{camera} camera"
    return f"{view}, {f'{seconds_ago:g} s ago' if seconds_ago else 'now'}:"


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
