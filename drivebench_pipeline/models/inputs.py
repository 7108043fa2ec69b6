"""The words that a model is sent. They are made from `Observation` and `Query`, which hold no truth."""

from collections.abc import Sequence

from drivebench_pipeline.domain.marks import FROM_ABOVE
from drivebench_pipeline.domain.observations import Observation, Query, start_speed_mps
from drivebench_pipeline.domain.records import SLOTS, STEP_S, State
from drivebench_pipeline.models.presets import Preset
from drivebench_pipeline.models.requests import Picture
from drivebench_pipeline.models.templates import render
from drivebench_pipeline.project import Project
from drivebench_pipeline.simulation.actions import GENTLE_BRAKING_MPS2, HARD_BRAKING_MPS2

PROMPT_NAMES = ("driver", "scene", "question", "trajectory", "terms")


def system_prompt(project: Project) -> str:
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


def scene_text(project: Project, preset: Preset, observation: Observation) -> str:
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


def terms_text(project: Project, *, marked: bool) -> str:
    """What the words of the simulator's questions mean. It is the same for all of them."""
    return render(
        project, "terms", marked=marked, gentle_mps2=GENTLE_BRAKING_MPS2, hard_mps2=HARD_BRAKING_MPS2
    )


def task_text(project: Project, observation: Observation, query: Query, preamble: str | None) -> str:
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
