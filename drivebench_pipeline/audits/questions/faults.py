"""What each fault does to the pictures and the list of road users that a model is given.

The ego's own speed, history and command are never touched.
"""

import io
import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

from drivebench_pipeline.audits.questions.scope import audit_of
from drivebench_pipeline.audits.questions.tables import NOTHING_TO_TAKE
from drivebench_pipeline.construction.verification.tables import VERIFIED_GRAPHS
from drivebench_pipeline.domain.fingerprints import fingerprint, stable_int
from drivebench_pipeline.domain.graphs import AFFECTS, Graph
from drivebench_pipeline.domain.naming import mentioned
from drivebench_pipeline.domain.questions import LETTERS, Question
from drivebench_pipeline.domain.records import (
    AGENTS,
    PLAIN_PICTURE,
    REAR_CAMERA,
    REAR_PAIR,
    RECORDS,
    SLOTS,
    Agent,
    Camera,
    Record,
)
from drivebench_pipeline.domain.tables import SampleKey, by_sample
from drivebench_pipeline.domain.tasks import (
    CAUSE_MASKED,
    DISTRACTOR_MASKED,
    NO_IMAGES,
    OPTIONS_SHUFFLED,
    ObservedAgent,
    QuestionFault,
)
from drivebench_pipeline.models.frames import Frames
from drivebench_pipeline.models.images import broken_image, picture_bytes
from drivebench_pipeline.models.predictor import Predictor, ShownSample
from drivebench_pipeline.models.requests import Picture
from drivebench_pipeline.pictures.scene import NOW_SLOT, box_edges, in_view, rect_around, upright_box
from drivebench_pipeline.sources.catalog import catalog

MASK_VERSION = 1
"""Raise it only when a model should see the new masks: every request with one is then paid again."""
GREY = (128, 128, 128)
_MARGIN, _MARGIN_OF_ASSUMED_SIZE = 0.08, 0.2
_LEAST_MARGIN_PX = 3
_JPEG_QUALITY = 95

Rect = tuple[int, int, int, int]
"""Left, top, right and bottom, in the calibrated camera's pixels."""
MOST_COVERED = 0.1
UNUSABLE_FRAMES = "The frames to show are missing or broken."
UNCHANGED: dict[QuestionFault, str] = {
    NO_IMAGES: NOTHING_TO_TAKE,
    "other_scene": "The model is shown nothing that differs between the two scenes.",
    "frozen_history": "The model is shown no earlier frame that differs, and no motion of a road user.",
    "cameras_dropped": "The model is shown nothing from the cameras dropped.",
    CAUSE_MASKED: "The cause is in nothing that the model is shown.",
    DISTRACTOR_MASKED: "The distractor is in nothing that the model is shown.",
    OPTIONS_SHUFFLED: "The options are all alike.",
}
"""Why a fault that could be applied left the request as it was."""
_UNPLACED = "A frame shown lacks the camera's pose or the agent's box. Releases have them only at T=0."
_LETTER = f"[{LETTERS}]"
_CITES_AN_OPTION = re.compile(
    rf"(?i:\bof the above\b)|\b{_LETTER}(?:,| and| or| nor| &) {_LETTER}\b|\b(?i:option|answer) {_LETTER}\b"
)


def masked(picture: Picture, record: Record, agent: Agent) -> Picture | None:
    """Paint an agent out of a frame that it is in. None if nobody can tell where in it the agent is."""
    slot = str(picture.slot)
    camera = next((found for found in record.cameras_at(slot) if found.camera == picture.camera), None)
    if camera is None or min(camera.width_px, camera.height_px) < 1 or not (agent.boxes or slot == NOW_SLOT):
        return None
    if (rect := _mask_rect(record, agent, slot, camera)) is None:
        return picture
    size_px = camera.width_px, camera.height_px
    name = fingerprint("mask", MASK_VERSION, picture.sha256, rect, size_px)
    return replace(picture, sha256=name, draw=lambda: _painted(picture, rect, size_px))


def frozen(shown: ShownSample) -> ShownSample:
    """Stop time: each camera shows its latest frame under every caption, and nobody has moved."""
    in_order = sorted(shown.frames.pictures, key=lambda picture: SLOTS.index(str(picture.slot)))
    latest = {picture.camera: picture for picture in in_order}
    pictures = (
        replace(latest[p.camera], slot=p.slot, only_marked=p.only_marked) for p in shown.frames.pictures
    )
    return _showing(shown, pictures, map(_at_rest, shown.observation.agents))


def narrowed(shown: ShownSample, cameras: Collection[str]) -> ShownSample:
    """Keep only these cameras. A road user stays unless it is known to be in the others alone."""
    has_rear_camera = any(camera.camera == REAR_CAMERA for camera in shown.observation.calibration)
    kept = {*cameras, *(REAR_PAIR if REAR_CAMERA in cameras and not has_rear_camera else ())}
    pictures = (
        p for p in shown.frames.pictures if p.camera in kept or str(p.camera).startswith(PLAIN_PICTURE)
    )
    agents = (a for a in shown.observation.agents if not a.visible_in or kept.intersection(a.visible_in))
    return _showing(shown, pictures, agents)


def without_agent(shown: ShownSample, record: Record, agent: Agent) -> ShownSample | None:
    """Take an agent out of the frames and the list. None if some frame cannot be masked."""
    pictures = [masked(picture, record, agent) for picture in shown.frames.pictures]
    others = (other for other in shown.observation.agents if other.label != agent.label)
    return _showing(shown, filter(None, pictures), others) if all(pictures) else None


def donors_of(samples: Collection[SampleKey]) -> dict[SampleKey, SampleKey]:
    """Give each sample one of another scene.

    Scenes stand in a seeded ring and each borrows from the next, so a new scene changes one other's.
    """
    scenes: dict[str, list[SampleKey]] = {}
    for sample in samples:
        scenes.setdefault(sample[0], []).append(sample)
    ring = sorted(scenes, key=stable_int)
    return {
        sample: min(scenes[following], key=lambda donor: stable_int(sample, donor))
        for scene, following in zip(ring, [*ring[1:], *ring[:1]], strict=True)
        if following != scene
        for sample in scenes[scene]
    }


class _MaskTargets:
    """Chooses the cause and the distractor to mask in one sample, the same two for every model.

    Where there is no such agent, a method says why.
    """

    def __init__(self, record: Record, agents: Sequence[Agent], graph: Graph | None) -> None:
        self._agents = by_label = {agent.label: agent for agent in agents}
        self._has_graph = graph is not None
        self._causes = [by_label[id] for id in _active_causes(graph) if id in by_label] if graph else []
        self._distractors = [by_label[d.id] for d in graph.distractors if d.id in by_label] if graph else []
        self._rects: Callable[[str, str], dict[str, Rect]] = cache(
            lambda label, slot: _rects_at(record, by_label[label], slot)
        )
        self._mentioned: Callable[[str], list[str]] = cache(
            lambda text: [agent.label for agent in mentioned(text, agents).values()]
        )

    def named(self, question: Question) -> list[str]:
        """The agents that it asks about, then those that its words describe."""
        text = " ".join([question.question, *question.option_texts])
        return [id for id in (*question.referenced_elements, *self._mentioned(text)) if id in self._agents]

    def cause(self, question: Question) -> Agent | str:
        """The first active cause that the question names, or else the strongest."""
        if not self._has_graph:
            return "The sample has no graph in use." if self._agents else "The source has no tracks."
        if not self._causes:
            return "No annotated road user is an active cause."
        named = self.named(question)
        return min(self._causes, key=lambda a: named.index(a.label) if a.label in named else math.inf)

    def distractor(self, question: Question) -> Agent | str:
        """The one most like the cause in camera and apparent size, of those that the question can spare."""
        cause = self.cause(question)
        if isinstance(cause, str):
            return cause
        needed, theirs = {cause.label, *self.named(question)}, self._rects(cause.label, NOW_SLOT)

        def unlikeness(agent: Agent) -> tuple[bool, float, str]:
            is_elsewhere = not self._rects(agent.label, NOW_SLOT).keys() & theirs.keys()
            sizes = abs(math.log(self._size(agent, bool(theirs)) / self._size(cause, bool(theirs))))
            return is_elsewhere, round(sizes, 6), agent.label

        others = sorted((agent for agent in self._distractors if agent.label not in needed), key=unlikeness)
        found = next((a for a in others if not any(self._covers(a.label, label) for label in needed)), None)
        return found or "Every annotated distractor is named in the question, or would cover what matters."

    def _covers(self, masked: str, other: str) -> bool:
        return any(
            _overlap(mask, rect) > MOST_COVERED * _area(rect)
            for slot in SLOTS
            for camera, rect in self._rects(other, slot).items()
            if (mask := self._rects(masked, slot).get(camera))
        )

    def _size(self, agent: Agent, in_pixels: bool) -> float:
        if in_pixels:
            return 1 + sum(map(_area, self._rects(agent.label, NOW_SLOT).values()))
        return 1 / (1 + agent.x_m**2 + agent.y_m**2)


@dataclass(frozen=True)
class Degraded:
    """A sample as it is shown under a fault."""

    shown: ShownSample | str
    """Or why the fault cannot be applied."""
    masked: str | None = None
    is_named: bool | None = None
    donor: SampleKey | None = None


class Degrader:
    """Applies faults to the samples of a block's questions.

    Questions that are shown the same get the same object, so it is worded and hashed once.
    """

    def __init__(self, predictor: Predictor[Any], questions: Sequence[Question]) -> None:
        self._inputs = inputs = predictor.inputs
        self._audit = audit_of(inputs)
        self._records = {record.sample_key: record for record in inputs.rows(RECORDS)}
        asked = {question.sample_key for question in questions}
        donors = donors_of(self._records) if "other_scene" in self._audit.faults else {}
        self._donors = {sample: donor for sample, donor in donors.items() if sample in asked}
        scenes = catalog(inputs).scenes_in_scope(inputs.source)
        lending = {donor[0] for sample, donor in self._donors.items() if scenes and sample[0] in scenes}
        self.samples = predictor.samples(asked | set(self._donors.values()), lending)
        self._whole, self._masked = cache(self._of_sample), cache(self._without)

    def degraded(self, question: Question, fault: QuestionFault) -> Degraded:
        """Apply a fault to what a question is shown."""
        key = question.sample_key
        if self.samples[key].frames.fault:
            return Degraded(UNUSABLE_FRAMES)
        if fault == OPTIONS_SHUFFLED:
            return Degraded(_why_not_shuffled(question) or self.samples[key])
        if fault not in (CAUSE_MASKED, DISTRACTOR_MASKED):
            return self._whole(key, fault)
        targets = self._targets[key]
        agent = targets.cause(question) if fault == CAUSE_MASKED else targets.distractor(question)
        if isinstance(agent, str):
            return Degraded(agent)
        named = targets.named(question)
        is_named = agent.label in named if named or question.referenced_elements else None
        return replace(self._masked(key, agent.label), is_named=is_named)

    def _of_sample(self, key: SampleKey, fault: QuestionFault) -> Degraded:
        shown = self.samples[key]
        if fault == NO_IMAGES:
            return Degraded(_showing(shown, (), ()))
        if fault == "frozen_history":
            return Degraded(frozen(shown))
        if fault == "cameras_dropped":
            return Degraded(narrowed(shown, self._audit.kept_cameras))
        if (donor := self._donors.get(key)) is None:
            return Degraded("Its block holds no other scene.")
        lent = self.samples[donor]
        swapped = _showing(shown, lent.frames.pictures, lent.observation.agents)
        return Degraded(UNUSABLE_FRAMES if lent.frames.fault else swapped, donor=donor)

    def _without(self, key: SampleKey, label: str) -> Degraded:
        agent = next(agent for agent in self._agents[key] if agent.label == label)
        return Degraded(without_agent(self.samples[key], self._records[key], agent) or _UNPLACED, label)

    @cached_property
    def _agents(self) -> dict[SampleKey, list[Agent]]:
        return by_sample(self._inputs.rows(AGENTS))

    @cached_property
    def _targets(self) -> dict[SampleKey, _MaskTargets]:
        graphs = {g.sample_key: g for g in self._inputs.rows(VERIFIED_GRAPHS)}
        return {
            key: _MaskTargets(self._records[key], self._agents[key], graphs.get(key)) for key in self.samples
        }


def _mask_rect(record: Record, agent: Agent, slot: str, camera: Camera) -> Rect | None:
    """Frame an agent's box, with a margin for mirrors and for the time between exposure and annotation."""
    boxes = [box for box in agent.boxes or [upright_box(agent, record.ground_z_m)] if box.slot == slot]
    edges = in_view(box_edges(boxes), camera).get(0) if boxes else None
    if edges is None or (rect := rect_around(edges)) is None:
        return None
    left, top, right, bottom = rect
    share = _MARGIN if agent.boxes else _MARGIN_OF_ASSUMED_SIZE
    across, down = (max(share * side, _LEAST_MARGIN_PX) for side in (right - left, bottom - top))
    return (
        max(round(left - across), 0),
        max(round(top - down), 0),
        min(round(right + across), camera.width_px),
        min(round(bottom + down), camera.height_px),
    )


def _rects_at(record: Record, agent: Agent, slot: str) -> dict[str, Rect]:
    """By camera."""
    rects = {camera.camera: _mask_rect(record, agent, slot, camera) for camera in record.cameras_at(slot)}
    return {name: rect for name, rect in rects.items() if rect}


def _area(rect: Rect) -> int:
    return max(rect[2] - rect[0], 0) * max(rect[3] - rect[1], 0)


def _overlap(one: Rect, other: Rect) -> int:
    return _area((max(one[0], other[0]), max(one[1], other[1]), min(one[2], other[2]), min(one[3], other[3])))


def _painted(picture: Picture, rect: Rect, calibrated_px: tuple[int, int]) -> bytes:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(picture_bytes(picture))) as opened:
            form, image = "JPEG" if opened.format == "JPEG" else "PNG", opened.convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise broken_image(picture) from None
    across, down = image.width / calibrated_px[0], image.height / calibrated_px[1]
    left, top, right, bottom = rect
    corners = int(left * across), int(top * down), math.ceil(right * across), math.ceil(bottom * down)
    image.paste(GREY, corners)
    image.save(buffer := io.BytesIO(), form, quality=_JPEG_QUALITY)
    return buffer.getvalue()


def _showing(shown: ShownSample, pictures: Iterable[Picture], agents: Iterable[ObservedAgent]) -> ShownSample:
    return ShownSample(Frames(tuple(pictures)), shown.observation.model_copy(update={"agents": list(agents)}))


def _at_rest(agent: ObservedAgent) -> ObservedAgent:
    speed = {"speed_mps": None if agent.speed_mps is None else 0.0}
    now = agent.model_dump(include={"x_m", "y_m", "yaw_rad"}) | speed
    history = [
        state.model_copy(update={name: now[name] for name in now if getattr(state, name) is not None})
        for state in agent.history
    ]
    return agent.model_copy(update=speed | {"history": history})


def _active_causes(graph: Graph) -> list[str]:
    """Those that act on the ego, strongest first, then whatever acts through them."""
    active = sorted((e for e in graph.ego_edges if e.active), key=lambda e: (-(e.effect_m or 0), e.source))
    causes = list(dict.fromkeys(edge.source for edge in active))
    for cause in causes:  # It grows.
        upstream = {e.source for e in graph.inter_node_edges if e.relation == AFFECTS and e.target == cause}
        causes += sorted(upstream.difference(causes))
    return causes


def _why_not_shuffled(question: Question) -> str | None:
    if question.answer_format != "mcq":
        return "The question has no options."
    if any(map(_CITES_AN_OPTION.search, question.option_texts)):
        return "An option refers to others by their place."
    return None
