"""What a model that writes or audits graphs is shown of a sample: pictures, and its state in words.

The words hold no coordinate, so that the model must look at the pictures.
"""

import json
import math
from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from drivebench_pipeline.config.models import AskedModel
from drivebench_pipeline.construction.graphs.validity import speed_band, trend_of, turn_of
from drivebench_pipeline.construction.model_author.structured import REPAIR_PROMPT
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.graphs import EgoState, Graph
from drivebench_pipeline.domain.questions import FROM_ABOVE
from drivebench_pipeline.domain.records import SLOTS, Agent, Record, Sample, State
from drivebench_pipeline.domain.tables import SampleKey
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.models import prompting
from drivebench_pipeline.models.client import identity, picture_limits
from drivebench_pipeline.models.frames import Frames, block_frames, block_stamps, cached_drawing
from drivebench_pipeline.models.images import picture_bytes
from drivebench_pipeline.models.presets import Preset, View
from drivebench_pipeline.models.prompting import render
from drivebench_pipeline.models.requests import Picture, RequestError
from drivebench_pipeline.pictures.birds_eye import SIDE_PX, birds_eye_views
from drivebench_pipeline.pictures.cameras import CameraView, camera_view
from drivebench_pipeline.project import ProjectReader
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.store import FolderStore

DRAWING_VERSION = 1
"""Raise it only when a model should see the new drawings: every request with a picture is then paid again."""
LEGEND = (
    "In the pictures, each annotated road user has a box and its id: vehicles are peach, pedestrians green "
    "and two-wheelers yellow. Whatever has no box has no id. The views from above all have the same scale "
    "and origin, with the ego's present heading up and the ego in cyan; an arrow means that a box is moving."
)
_IN_LINE_M = 1.5
_DISTANCE_CUTS_M = (5, 15, 30, 50)
_DISTANCES = ("very close", "close", "at middle distance", "far", "very far")
_BEARINGS = (
    *("ahead", "ahead on the left", "to the left", "behind on the left"),
    *("behind", "behind on the right", "to the right", "ahead on the right"),
)
_HEADINGS = ("the ego's way", "across to the left", "against the ego", "across to the right")
_TRENDS = {"constant": "at a steady pace", "accelerating": "speeding up", "decelerating": "slowing down"}
_SCENE_PROMPT = "author_scene"
CONTEXT_PROMPTS = (_SCENE_PROMPT, REPAIR_PROMPT)
"""The prompts of every stage that shows its samples to a model."""
_LEAST_MAX_TOKENS = 16_384
_GRAPH_FIELDS = {
    "scene_context": {"road_geometry", "navigation_intent", "environment_conditions"},
    "ego_state": {
        *("speed", "inferred_acceleration", "inferred_heading_change"),
        *("behavior_matches_nav", "behavior_explanation"),
    },
    "nodes": {"id", "type", "category", "label", "state", "position_relative_to_ego", "visible_in", "motion"},
    "ego_edges": {
        *("source", "effect_type", "causal_status", "mechanism", "justification", "redundant_with", "rules")
    },
    "inter_node_edges": {"source", "target", "relation", "inferred_cause", "justification", "rules"},
    "distractors": {"id", "type", "category", "position_relative_to_ego", "rejection_reason"},
}


@dataclass(frozen=True)
class SampleContext:
    """What a model is shown of one sample, before any question about it."""

    parts: tuple[str | Picture, ...]
    """Captioned pictures, then the state in words: the start of `Request.shared`."""
    made_from: Mapping[str, object]
    """For a unit's fingerprint."""
    has_cameras: bool
    fault: str | None
    """Why the sample cannot be shown, with the remedy. No request may then be sent."""


def sample_contexts(
    project: ProjectReader, partition: Partition, entry: AskedModel, samples: Sequence[Sample]
) -> dict[SampleKey, SampleContext]:
    """Put together what this model is shown of each sample, within its limits on pictures."""
    frames, limits = block_pictures(project, partition, samples), picture_limits(project, entry)
    common = {"model": identity(project, entry), "repair prompt": project.prompt(REPAIR_PROMPT)}
    shown = {}
    for sample in samples:
        found = frames[sample.record.sample_key]
        found = Frames(_within(found.pictures, *limits), found.fault) if limits else found
        has_cameras = any(picture.camera != FROM_ABOVE for picture in found.pictures)
        state = render(
            project,
            _SCENE_PROMPT,
            has_cameras=has_cameras,
            has_pictures=bool(found.pictures),
            nav_command=sample.record.nav_command,
            ego=ego_words(sample.record),
            agents=agent_lines(sample),
        )
        parts = (*captioned(found.pictures), state)
        words = [part for part in parts if isinstance(part, str)]
        fault = found.fault and f"{found.fault}. Restore the files, or correct the source's image folder."
        made_from = common | {"images": found.content, "scene state": words}
        shown[sample.record.sample_key] = SampleContext(parts, made_from, has_cameras, fault)
    return shown


def context_settings(inputs: Inputs, entry: AskedModel) -> dict[str, object]:
    """The `settings` of a stage that shows its samples to this model. No image is opened."""
    return {
        "model": identity(inputs, entry),
        "images": [(DRAWING_VERSION, block_stamps(inputs, inputs.partition)), picture_limits(inputs, entry)],
        "shared prompts": [inputs.prompt(name) for name in CONTEXT_PROMPTS],
    }


def with_room(entry: AskedModel) -> AskedModel:
    """The entry with room for a long reply: the usual cap would cut a graph or a set of questions short."""
    return entry if entry.max_tokens else entry.model_copy(update={"max_tokens": _LEAST_MAX_TOKENS})


def graph_text(graph: Graph) -> str:
    """What a graph says, as JSON. Its bookkeeping and the order of its lists change no request."""
    content: dict[str, object] = {}
    for name, value in graph.model_dump(include=set(_GRAPH_FIELDS), exclude_defaults=True).items():
        if isinstance(value, list):
            content[name] = sorted((_only(item, _GRAPH_FIELDS[name]) for item in value), key=json.dumps)
        else:
            content[name] = _only(value, _GRAPH_FIELDS[name])
    return json.dumps(content, ensure_ascii=False)


def block_pictures(
    project: ProjectReader, partition: Partition, samples: Sequence[Sample]
) -> dict[SampleKey, Frames]:
    """Each sample's pictures: for each slot, any annotated cameras, then the view from above."""
    preset = Preset(name="annotated", images=[View.model_validate({"times": list(SLOTS)})])
    frames = block_frames(project, partition, preset, [s.record for s in samples if s.record.images])
    store, keyed = FolderStore(project.cache_dir), {s.record.sample_key: s for s in samples}
    return {key: _annotated(store, sample, frames.get(key, Frames())) for key, sample in keyed.items()}


def captioned(pictures: Sequence[Picture]) -> tuple[str | Picture, ...]:
    """The legend, then each picture after its caption."""
    return (LEGEND, *prompting.captioned(pictures)) if pictures else ()


def ego_state(record: Record) -> EgoState:
    """The ego's speed, trend and turn over the last 1.5 s, from the log, so that no author guesses them."""
    speed_mps, oldest = record.ego_speed_mps, next(iter(record.history), None)
    turn_rad = None if oldest is None or oldest.yaw_rad is None else -oldest.yaw_rad
    return EgoState(
        speed=None if speed_mps is None else speed_band(speed_mps),
        speed_mps=None if speed_mps is None else round(speed_mps, 3),
        inferred_acceleration=_trend(record.history, speed_mps),
        inferred_heading_change=None if turn_rad is None else turn_of(turn_rad),
    )


def ego_words(record: Record) -> str:
    """The ego's pace and turn in words."""
    state = ego_state(record)
    turn = (state.inferred_heading_change or "").replace("straight", "going straight").replace("_", " ")
    pace = _pace(record.history, record.ego_speed_mps)
    return f"{pace}, {turn}" if turn and state.speed != "stopped" else pace


def agent_lines(sample: Sample) -> list[str]:
    """A line on each annotated road user, the nearest first."""
    agents = sorted(sample.agents, key=lambda agent: (math.hypot(agent.x_m, agent.y_m), agent.label))
    return [f"{agent.label} ({agent.category}): {_agent_words(agent)}" for agent in agents]


def _annotated(store: FolderStore, sample: Sample, frames: Frames) -> Frames:
    if frames.fault:
        return frames
    views, pictures = birds_eye_views(sample), []
    map_hash = fingerprint([(a.layer, a.outline, a.holes) for a in sample.areas], sample.lines)
    for slot in SLOTS:
        for frame in (frame for frame in frames.pictures if frame.slot == slot):
            view = camera_view(sample, slot, str(frame.camera))
            pictures.append(_camera(store, frame, view) if view else frame)
        above = views[slot]
        name = fingerprint(DRAWING_VERSION, replace(above, areas=[], lines=[]), map_hash)
        pictures.append(cached_drawing(store, name, "png", above.draw, (SIDE_PX, SIDE_PX), slot, FROM_ABOVE))
    return Frames(tuple(pictures))


def _camera(store: FolderStore, frame: Picture, view: CameraView) -> Picture:
    def draw() -> bytes:
        try:
            return view.draw(picture_bytes(frame))
        except OSError:
            raise RequestError(
                f"{frame.path} is not a whole image. Copy it again.", transient=False
            ) from None

    name = fingerprint(DRAWING_VERSION, frame.sha256, view)
    return cached_drawing(store, name, "jpg", draw, view.size_px, frame.slot, frame.camera)


def _agent_words(agent: Agent) -> str:
    distance = _DISTANCES[bisect(_DISTANCE_CUTS_M, math.hypot(agent.x_m, agent.y_m))]
    bearing = _sector(math.atan2(agent.y_m, agent.x_m), _BEARINGS)
    if bearing in ("ahead", "behind") and abs(agent.y_m) > _IN_LINE_M:
        bearing += f" and a little to the {'left' if agent.y_m > 0 else 'right'}"
    facing = f"facing {_sector(agent.yaw_rad, _HEADINGS)}"
    return f"{distance}, {bearing}; {facing}; {_pace(agent.history, agent.speed_mps)}"


def _sector(angle_rad: float, names: tuple[str, ...]) -> str:
    return names[round(angle_rad / math.tau * len(names)) % len(names)]


def _pace(history: list[State], speed_mps: float | None) -> str:
    if speed_mps is None:
        return "speed unknown"
    band, trend = speed_band(speed_mps), _trend(history, speed_mps)
    if band == "stopped":
        return "has just stopped" if trend == "decelerating" else "standing still"
    return f"{band} speed" + (f", {_TRENDS[trend]}" if trend else "")


def _trend(history: list[State], speed_mps: float | None) -> str | None:
    earlier_mps = next((state.speed_mps for state in history if state.speed_mps is not None), None)
    if speed_mps is None or earlier_mps is None:
        return None
    return trend_of(speed_mps - earlier_mps)


def _only(item: Mapping[str, object], fields: set[str]) -> dict[str, object]:
    return {name: value for name, value in item.items() if name in fields}


def _within(pictures: tuple[Picture, ...], most: int, longest_px: int) -> tuple[Picture, ...]:
    """At most so many pictures, scaled down. Past rear views go first, then past side views, oldest first."""

    def expendability(picture: Picture) -> tuple[bool, int, int]:
        age, camera = SLOTS[::-1].index(str(picture.slot)), str(picture.camera)
        return age > 0, 0 if camera in ("cam_front", FROM_ABOVE) else 2 if "back" in camera else 1, age

    kept = sorted(pictures, key=expendability)[:most]
    return tuple(_scaled(picture, longest_px) for picture in pictures if picture in kept)


def _scaled(picture: Picture, longest_px: int) -> Picture:
    if picture.size_px is None or max(picture.size_px) <= longest_px:
        return picture
    width, height = (max(side * longest_px // max(picture.size_px), 1) for side in picture.size_px)
    return replace(picture, size_px=(width, height))
