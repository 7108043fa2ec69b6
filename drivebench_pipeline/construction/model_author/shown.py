"""What a model that writes or audits graphs is shown of a sample. Nothing here draws a picture."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from drivebench_pipeline.config.hosted import HostedModel
from drivebench_pipeline.config.kinds import AskedModel
from drivebench_pipeline.construction.model_author import state_words
from drivebench_pipeline.construction.model_author.pictures import (
    block_pictures,
    captioned,
    pictures_signature,
)
from drivebench_pipeline.construction.model_author.structured import REPAIR_PROMPT
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.marks import FROM_ABOVE
from drivebench_pipeline.domain.records import SLOTS, Sample
from drivebench_pipeline.models.asking import identity
from drivebench_pipeline.models.frames import Frames
from drivebench_pipeline.models.hosted.providers import make_hosted
from drivebench_pipeline.models.requests import Picture
from drivebench_pipeline.models.templates import render
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition

_SCENE_PROMPT = "author_scene"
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
class Shown:
    parts: tuple[str | Picture, ...]
    """Captioned pictures, then the state in words: the start of `Request.shared`."""
    made_from: Mapping[str, object]
    """For a unit's fingerprint."""
    has_cameras: bool
    fault: str | None
    """Why the sample cannot be shown, with the remedy. No request may then be sent."""


def with_room(entry: AskedModel) -> AskedModel:
    """The usual cap on a reply would cut a graph or a set of questions short."""
    return entry if entry.max_tokens else entry.model_copy(update={"max_tokens": _LEAST_MAX_TOKENS})


def shown_settings(project: Project, partition: Partition, entry: AskedModel) -> dict[str, object]:
    """For the `settings` of a stage that shows its samples to this model through `ask_structured`."""
    return {
        "model": identity(project, entry),
        "images": [pictures_signature(project, partition), _limits(project, entry)],
        "shared prompts": [project.prompt(_SCENE_PROMPT), project.prompt(REPAIR_PROMPT)],
    }


def show(
    project: Project, partition: Partition, entry: AskedModel, samples: Sequence[Sample]
) -> dict[tuple[str, str], Shown]:
    frames, limits = block_pictures(project, partition, samples), _limits(project, entry)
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
            ego=state_words.ego_words(sample.record),
            agents=state_words.agent_lines(sample),
        )
        parts = (*captioned(found.pictures), state)
        words = [part for part in parts if isinstance(part, str)]
        fault = found.fault and f"{found.fault}. Restore the files, or correct the source's image folder."
        made_from = common | {"images": found.content, "scene state": words}
        shown[sample.record.sample_key] = Shown(parts, made_from, has_cameras, fault)
    return shown


def graph_text(graph: Graph) -> str:
    """What a graph says, as JSON. Its bookkeeping and the order of its lists change no request."""
    content: dict[str, object] = {}
    for name, value in graph.model_dump(include=set(_GRAPH_FIELDS), exclude_defaults=True).items():
        if isinstance(value, list):
            content[name] = sorted((_only(item, _GRAPH_FIELDS[name]) for item in value), key=json.dumps)
        else:
            content[name] = _only(value, _GRAPH_FIELDS[name])
    return json.dumps(content, ensure_ascii=False)


def stop_lines(graph: Graph) -> dict[str, float]:
    """What `graph_text` leaves out and the simulator needs."""
    return {node.id: node.stop_line_m for node in graph.nodes if node.stop_line_m is not None}


def _only(item: Mapping[str, object], fields: set[str]) -> dict[str, object]:
    return {name: value for name, value in item.items() if name in fields}


def _limits(project: Project, entry: AskedModel) -> tuple[int, int] | None:
    """The most pictures, and the longest side of one."""
    if not isinstance(entry, HostedModel):
        return None
    limits = make_hosted(project, entry).limits
    return limits.images, limits.image_px


def _within(pictures: tuple[Picture, ...], most: int, longest_px: int) -> tuple[Picture, ...]:
    """Past rear views go first, then past side views, the oldest before the newer."""

    def expendability(picture: Picture) -> tuple[bool, int, int]:
        age, camera = SLOTS[::-1].index(str(picture.slot)), str(picture.camera)
        return age > 0, 0 if camera in ("cam_front", FROM_ABOVE) else 1 + ("back" in camera), age

    kept = sorted(pictures, key=expendability)[:most]
    return tuple(_scaled(picture, longest_px) for picture in pictures if picture in kept)


def _scaled(picture: Picture, longest_px: int) -> Picture:
    if picture.size_px is None or max(picture.size_px) <= longest_px:
        return picture
    width, height = (max(side * longest_px // max(picture.size_px), 1) for side in picture.size_px)
    return replace(picture, size_px=(width, height))
