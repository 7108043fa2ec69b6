"""What each fault does to what a model is given of its surroundings: the pictures, and the list of road
users that some models get instead. The ego's own speed, history and command are never touched.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace

from drivebench_pipeline.audits.questions.masks import masked
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.observations import ObservedAgent
from drivebench_pipeline.domain.records import REAR_CAMERA, REAR_PAIR, SLOTS, Agent, Record
from drivebench_pipeline.domain.rows import SampleKey
from drivebench_pipeline.models.answerer import Sight
from drivebench_pipeline.models.frames import Frames
from drivebench_pipeline.models.requests import Picture


def _showing(sight: Sight, pictures: Iterable[Picture], agents: Iterable[ObservedAgent]) -> Sight:
    return Sight(Frames(tuple(pictures)), sight.observation.model_copy(update={"agents": list(agents)}))


def blinded(sight: Sight) -> Sight:
    return _showing(sight, (), ())


def swapped(sight: Sight, donor: Sight) -> Sight:
    return _showing(sight, donor.frames.pictures, donor.observation.agents)


def frozen(sight: Sight) -> Sight:
    """Each camera shows its latest frame under every caption, and nobody has moved."""
    in_order = sorted(sight.frames.pictures, key=lambda picture: SLOTS.index(str(picture.slot)))
    latest = {picture.camera: picture for picture in in_order}
    pictures = (
        replace(latest[p.camera], slot=p.slot, only_marked=p.only_marked) for p in sight.frames.pictures
    )
    return _showing(sight, pictures, map(_at_rest, sight.observation.agents))


def _at_rest(agent: ObservedAgent) -> ObservedAgent:
    speed = {"speed_mps": None if agent.speed_mps is None else 0.0}
    now = agent.model_dump(include={"x_m", "y_m", "yaw_rad"}) | speed
    history = [
        state.model_copy(update={name: now[name] for name in now if getattr(state, name) is not None})
        for state in agent.history
    ]
    return agent.model_copy(update=speed | {"history": history})


def narrowed(sight: Sight, cameras: Collection[str]) -> Sight:
    """A road user stays unless it is known to be in the other cameras alone."""
    kept = {*cameras, *(REAR_PAIR if REAR_CAMERA in cameras and _lacks_rear_camera(sight) else ())}
    pictures = (picture for picture in sight.frames.pictures if picture.camera in kept)
    agents = (a for a in sight.observation.agents if not a.visible_in or kept.intersection(a.visible_in))
    return _showing(sight, pictures, agents)


def _lacks_rear_camera(sight: Sight) -> bool:
    return all(camera.camera != REAR_CAMERA for camera in sight.observation.calibration)


def without_agent(sight: Sight, record: Record, agent: Agent) -> Sight | None:
    """None if some frame cannot be masked: the agent would show in it."""
    pictures = [masked(picture, record, agent) for picture in sight.frames.pictures]
    others = (other for other in sight.observation.agents if other.label != agent.label)
    return _showing(sight, filter(None, pictures), others) if all(pictures) else None


def donors_of(samples: Collection[SampleKey]) -> dict[SampleKey, SampleKey]:
    """Scenes stand in a seeded ring and each borrows from the next, so a new scene changes one other's."""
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
