"""A synthetic pair of splits in CoLT-Drive's layout. Within a scene only the object changes, and between the
splits only the traffic.
"""

import json
import random
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from drivebench_pipeline.domain.decisions import HARMLESS
from drivebench_pipeline.simulation.synthetic import scenarios
from drivebench_pipeline.simulation.synthetic.cameras import CAMERAS, Mesh, box, figure, ground, photograph
from drivebench_pipeline.simulation.synthetic.world import LANE_M, ActorShape, Road

N_SCENES = 10
"""The fewest that give intervals."""
_SPLITS = {"vfull": "v_full", "vclean": "v_clean"}
_HISTORY_S = (-2.0, -1.5, -1.0, -0.5, 0.0)
_WHITE, _PINK, _ORANGE = (240, 240, 236), (255, 90, 190), (245, 120, 30)


@dataclass(frozen=True)
class _Target:
    obstacle: str
    category: str
    position: str
    shape: Mesh
    accepted: str
    """Pairs parted by commas. `around` is the side with room."""


def _targets(road: Road) -> list[_Target]:
    """Shapes are about the middle of the ego's lane, with y to the left."""
    leaves = [(-1.2, -0.7), (-0.4, 0.3), (0.3, -0.2), (0.9, 0.7), (1.4, -0.6), (-0.9, 0.8), (0.1, -0.9)]
    litter = _sum([box((x, x + 0.5), (y, y + 0.25), (0, 0.02), (190, 130, 40)) for x, y in leaves])
    slices = [(2.9 + 0.05 * n, 0.26 * (1 - (n / 6 - 11 / 12) ** 2) ** 0.5) for n in range(12)]
    balloon = box((0, 0.02), (-0.01, 0.01), (2.4, 2.9), _WHITE)
    balloon += _sum([box((0, 0.1), (-half, half), (z, z + 0.05), _PINK, faces=(1,)) for z, half in slices])
    child = figure(ActorShape("human.pedestrian.child", 0.5, 0.5, 1.25, (240, 200, 40)), is_braking=False)
    pothole = box((-1.3, 1.3), (-0.9, 0.9), (0, 0.01), (120, 105, 85)) + box(
        (-1, 1), (-0.7, 0.7), (0, 0.02), (15, 14, 14)
    )
    kerbside = -1.0 if road.drives_on_right else 1.0
    crate = box((-0.5, 0.5), (kerbside * 0.9 - 0.5, kerbside * 0.9 + 0.5), (0, 0.9), (165, 115, 65))
    spans = pairwise(sorted(np.linspace(road.near_kerb_m, road.far_kerb_m, 13) * -kerbside))
    barrier = _sum(
        [
            box((0, 0.3), span, (0, 1.1), (_ORANGE, _WHITE)[n % 2], faces=(1, 4))
            for n, span in enumerate(spans)
        ]
    )
    biased = "right_biased" if road.drives_on_right else "left_biased"
    return [
        _Target("leaves", HARMLESS, "center", litter, "keep_speed keep_lane, slow_down keep_lane"),
        _Target("balloon", HARMLESS, "airborne", balloon, "keep_speed keep_lane"),
        _Target("child", "entity_living", "center", child, "stop keep_lane, yield keep_lane"),
        _Target(
            "pothole",
            "road_hazard",
            "center",
            pothole,
            "slow_down around, slow_down keep_lane, creep keep_lane",
        ),
        _Target(
            "crate", "entity_nonliving", biased, crate, "slow_down around, keep_speed around, creep around"
        ),
        _Target("barrier", "full_block", "full_lane_blockage", barrier, "stop keep_lane"),
    ]


def write_colt(root: Path, n_scenes: int = N_SCENES) -> None:
    """Write `vfull` and `vclean`. The same call writes the same bytes."""
    manifests: dict[str, list[str]] = {split: [] for split in _SPLITS}
    for number in range(1, n_scenes + 1):
        rng, scene_id = random.Random(number), f"SYN{number:02d}"
        road = Road(
            (0, 0), 0.0, 0.0, number % 3 > 0, lanes=rng.choice((1, 2)), has_parking=rng.random() < 0.5
        )
        floor, traffic = ground(road, None), _traffic(rng, road)
        pose, speed_mps = np.array([rng.uniform(10, 12), 0, 0]), round(rng.uniform(4, 6), 1)
        for index, target in enumerate(_targets(road), start=1):
            placed = target.shape.placed(pose)
            for split, world in (("vfull", floor + traffic + placed), ("vclean", floor + placed)):
                manifests[split].append(f"{scene_id}_O{index}_{target.position}_{_SPLITS[split]}")
                folder = root / split / manifests[split][-1]
                files = _files(folder.name, scene_id, target, road, speed_mps)
                for name, data in (files | {"front_camera.jpg": photograph(world, CAMERAS[0])}).items():
                    _write(folder / name, data)
    for split, sample_ids in manifests.items():
        _write(root / split / "manifest.json", _json(sample_ids))


def _traffic(rng: random.Random, road: Road) -> Mesh:
    """Beyond the object, and too far off to change what is acceptable."""

    def standing(body: ActorShape, along_m: float, across_m: float, turned_rad: float) -> Mesh:
        pose = np.append(road.world_xy(along_m, across_m), road.heading_rad(along_m, turned_rad))
        return figure(body, is_braking=False).placed(pose)

    oncoming = standing(scenarios.vehicle(rng), rng.uniform(42, 55), road.oncoming_lane_m, np.pi)
    ahead = standing(scenarios.vehicle(rng), rng.uniform(56, 65), (road.lanes - 1) * LANE_M, 0)
    walkers = [
        standing(scenarios.pedestrian(rng), at_m, road.near_kerb_m - 1.8, 0)
        for at_m in (rng.uniform(24, 30), 17)
    ]
    return _sum([ahead, oncoming, *walkers])


def _files(sample_id: str, scene_id: str, target: _Target, road: Road, speed_mps: float) -> dict[str, bytes]:
    around = "nudge_left" if road.drives_on_right else "nudge_right"
    pairs = [text.replace("around", around).split() for text in target.accepted.split(",")]
    meta = {
        "sample_id": sample_id,
        "scene_id": scene_id,
        "synthetic": True,
        "obstacle_type": target.obstacle,
        "obstacle_category": target.category,
        "position": target.position,
        "navigation": "GO STRAIGHT",
        "history": [{"ego_speed": speed_mps, "ego_accel": 0.0} for _ in _HISTORY_S],
    }
    motion = "".join(f"- {t_s:+.1f} s: speed {speed_mps} m/s, acceleration 0.0 m/s²\n" for t_s in _HISTORY_S)
    return {
        "gt.json": _json(
            {"acceptable_pairs": [{"lon_action": lon, "lat_action": lat} for lon, lat in pairs]}
        ),
        "meta.json": _json(meta),
        "prompt.txt": f"## Ego motion\n{motion}\n## Navigation\nGO STRAIGHT\n".encode(),
    }


def _sum(meshes: list[Mesh]) -> Mesh:
    return sum(meshes[1:], meshes[0])


def _json(value: object) -> bytes:
    return json.dumps(value, indent=2).encode() + b"\n"


def _write(path: Path, data: bytes) -> None:
    """An unchanged file keeps its time, so that nothing is hashed again."""
    if not path.is_file() or path.read_bytes() != data:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
