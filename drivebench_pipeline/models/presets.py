"""Input presets: what a model is shown, and how its text is tidied before it is read."""

import re
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from drivebench_pipeline.config.documents import Section, parse_document
from drivebench_pipeline.config.models import BaselineEntry, ModelEntry, OutputsEntry
from drivebench_pipeline.domain.questions import FROM_ABOVE, Mark
from drivebench_pipeline.domain.records import REAR_CAMERA, REAR_PAIR, CameraName
from drivebench_pipeline.domain.tasks import Observation
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files import exists
from drivebench_pipeline.models.outputs.store import RUN_NAME, stored_outputs
from drivebench_pipeline.project import Context, Project, service

PRESETS_NAME = "presets.yaml"
PACKAGED_PRESETS = Path(__file__).with_name(PRESETS_NAME)
MAX_SIDE_PX = 8000

Slot = Literal["Tm1p5", "Tm1p0", "Tm0p5", "Tp0p0"]
Text = Annotated[str, Field(min_length=1)]
Side = Annotated[int, Field(ge=1, le=MAX_SIDE_PX)]


class View(Section):
    """Each of these cameras at each of these times. `bev` is the view from above."""

    cameras: list[Literal[CameraName, "bev"]] = [
        "cam_front",
        "cam_front_left",
        "cam_front_right",
        "cam_back",
    ]
    times: list[Slot] = ["Tm1p5", "Tm1p0", "Tm0p5", "Tp0p0"]


class Cleanup(Section):
    """What is taken out of a response, in this order. Every value is literal text, and case-sensitive."""

    cut_at: list[Text] = []
    remove_between: list[tuple[Text, Text]] = []
    remove: list[Text] = []
    replace_words: dict[Text, str] = {}


class _PresetSettings(Section):
    images: list[View] = [View.model_construct()]
    order: Literal["time", "camera"] = "time"
    size_px: tuple[Side, Side] | None = None
    state: list[Literal["nav_command", "ego_speed", "ego_history", "agents"]] = ["nav_command", "ego_speed"]
    history_steps: int | None = Field(default=None, ge=2, le=100)
    preamble: bool = False
    refer: Literal["mark", "words"] | None = None
    """How a question's subjects are pointed out. Unset, see `Preset.refers_in_words`."""
    cleanup: Cleanup = Field(default_factory=Cleanup)


class Preset(_PresetSettings):
    """What a model is shown, and how its responses are tidied."""

    name: str
    every_picture: bool = False
    """Whether, if it shows any, it shows just those that a sample lists. A benchmark sets it."""

    @property
    def refers_in_words(self) -> bool:
        """Whether subjects are described, not marked. Without `refer`, they are if it shows only a list."""
        return self.refer == "words" if self.refer else not self.images and "agents" in self.state

    @property
    def cameras(self) -> set[str]:
        return {camera for view in self.images for camera in view.cameras}

    def shows(self, mark: Mark) -> bool:
        """Whether a model can make out what is marked. One that is shown no scene at all is a control."""
        if not self.images and "agents" not in self.state:
            return True
        in_a_camera = mark.camera in self.cameras or mark.camera == FROM_ABOVE
        if not self.refers_in_words and self.cameras - {FROM_ABOVE}:
            return True  # The marked picture is sent, whichever camera it is from.
        lists_agents = FROM_ABOVE in self.cameras or "agents" in self.state
        return in_a_camera or (mark.is_agent and lists_agents)

    def narrowed(self, observation: Observation) -> Observation:
        """What a plug-in is given as data: the state that this preset shows, and its cameras' calibration."""
        rear = REAR_PAIR if REAR_CAMERA in self.cameras else ()
        return Observation(
            nav_command=observation.nav_command if "nav_command" in self.state else None,
            ego_speed_mps=observation.ego_speed_mps if "ego_speed" in self.state else None,
            history=observation.history if "ego_history" in self.state else [],
            agents=observation.agents if "agents" in self.state else [],
            calibration=[c for c in observation.calibration if c.camera in {*self.cameras, *rear}],
        )

    def clean(self, text: str) -> str:
        """A response without its model's own markup. Stored responses stay verbatim."""
        for mark in self.cleanup.cut_at:
            text = text.partition(mark)[0]
        for opening, closing in self.cleanup.remove_between:
            text = _without_spans(text, opening, closing)
        for mark in self.cleanup.remove:
            text = text.replace(mark, "")
        if words := self.cleanup.replace_words:
            pattern = rf"(?<!\w)(?:{'|'.join(map(re.escape, words))})(?!\w)"
            text = re.sub(pattern, lambda match: words[match[0]], text)
        return text.strip()


class _PresetFile(Section):
    presets: dict[str, _PresetSettings] = {}


@service
def all_presets(project: Project) -> dict[str, Preset]:
    """The packaged presets, and those in the project's `presets.yaml`."""
    own = project.path(PRESETS_NAME)
    return _extended(_packaged(), own) if exists(own) else _packaged()


def preset_of(project: Context, entry: ModelEntry) -> Preset | None:
    """Return a model's preset.

    Baselines have none, nor do stored outputs whose preset is neither given nor in their folder's name.
    """
    if isinstance(entry, BaselineEntry):
        return None
    if isinstance(entry, OutputsEntry) and entry.preset is None:
        return _suggested_for(project, stored_outputs(project, entry).files[0])
    return None if entry.preset is None else named_preset(project, entry.preset)


def named_preset(project: Context, name: str) -> Preset:
    """Return the preset of this name, or raise `InputError`."""
    presets = all_presets(project)
    if name not in presets:
        raise InputError(project.config_path, f"unknown preset {name!r}", suggest(name, presets))
    return presets[name]


def _without_spans(text: str, opening: str, closing: str) -> str:
    """Remove spans. One that never closes runs to the end: thinking that was cut short holds no answer."""
    kept, position = [], 0
    while (start := text.find(opening, position)) >= 0:
        kept.append(text[position:start])
        end = text.find(closing, start + len(opening))
        position = end + len(closing) if end >= 0 else len(text)
    return "".join([*kept, text[position:]])


@cache
def _packaged() -> dict[str, Preset]:
    return _extended({}, PACKAGED_PRESETS)


def _extended(presets: dict[str, Preset], path: Path) -> dict[str, Preset]:
    document = parse_document(path)
    added = document.validate(_PresetFile).presets
    if taken := [name for name in added if name in presets]:  # Results record only the name.
        raise InputError(
            document.place(["presets", taken[0]]), "is a packaged preset's name", "Choose another."
        )
    return presets | {name: Preset(name=name, **dict(settings)) for name, settings in added.items()}


@service
def _suggested_for(project: Project, file: Path) -> Preset | None:
    """Find a preset's name in a path. Upstream names a run `<model>[_<size>]_<date>_<time>`."""
    presets = all_presets(project)
    for part in reversed(file.resolve().parts):
        if RUN_NAME.fullmatch(part):
            names = [name for name in presets if part.lower().startswith(f"{name.lower()}_")]
            return presets[max(names, key=len)] if names else None
    return None
