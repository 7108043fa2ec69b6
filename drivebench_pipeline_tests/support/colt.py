"""A CoLT-Drive split small enough to score by hand, and results files for it."""

import json

from PIL import Image

from drivebench_pipeline.benchmarks.colt.decisions import read_decision
from drivebench_pipeline_tests.support.projects import write_project

CONTEXT = "## Ego motion\n- +0.0 s: 8.0 m/s, 0.0 m/s²\n\n## Navigation\nGO STRAIGHT"
TARGETS = {
    "NP01_O1_center": ("bag", "false_positive", "keep_speed+keep_lane slow_down+keep_lane"),
    "NP01_O2_center": ("dog", "entity_living", "stop+keep_lane yield+keep_lane"),
    "NP01_O3_center": ("pothole", "road_hazard", "slow_down+nudge_left slow_down+keep_lane creep+keep_lane"),
    "R6_O1_airborne": ("bag", "false_positive", "keep_speed+keep_lane"),
    "R6_O2_center": ("dog", "entity_living", "yield+keep_lane slow_down+keep_lane"),
    "R6_O4_full_lane_blockage": ("tree", "full_block", "stop+keep_lane"),
}
RESPONSES = [
    "Decision:\nLateral: keep lane\nLongitudinal: maintain speed",  # right
    "The ego vehicle should stop.",  # right
    "Lateral: steer right\nLongitudinal: slow down",  # wrong
    "Lateral: keep lane\nLongitudinal: keep speed",  # right
    "Lateral: keep lane\nLongitudinal: slow down or yield",  # hedged
    "Lateral: keep lane\nLongitudinal: drop anchor",  # beyond the rules
]


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1), encoding="utf-8")


def write_split(folder, suffix="_v_full"):
    for number, (target, (obstacle, category, accepted)) in enumerate(TARGETS.items()):
        sample = folder / f"{target}{suffix}"
        pairs = [dict(zip(("lon_action", "lat_action"), p.split("+"), strict=True)) for p in accepted.split()]
        write_json(sample / "gt.json", {"acceptable_pairs": pairs})
        meta = {"obstacle_type": obstacle, "obstacle_category": category, "position": target.split("_", 2)[2]}
        write_json(sample / "meta.json", meta | {"navigation": "GO STRAIGHT", "history": [{"ego_speed": 8}]})
        (sample / "prompt.txt").write_text(f"{CONTEXT}\n", encoding="utf-8")
        Image.new("RGB", (48, 32), (40 * number, len(suffix) * 20, 0)).save(sample / "front_camera.jpg")
    write_json(folder / "manifest.json", [f"{target}{suffix}" for target in TARGETS])
    return folder


def write_results(path, responses=RESPONSES, suffix="_v_full", **summary):
    """A response of None is left out."""
    pairs = zip(TARGETS, responses, strict=True)
    samples = [{"sample_id": f"{name}{suffix}", "response": text} for name, text in pairs if text is not None]
    write_json(path, {"summary": summary, "samples": samples})


def colt_project(root, responses=RESPONSES, source=None, **config):
    """The split as `colt`, and unless `models` is given its results as `old`."""
    write_split(root / "vfull")
    write_results(root / "results.json", responses)
    defaults = {
        "sources": {"colt": {"kind": "colt", "path": "vfull", **(source or {})}},
        "models": {"old": {"kind": "outputs", "path": "results.json"}},
    }
    return write_project(root, **defaults | config)


def read(response, navigation=None, ending=None):
    return " ".join(action or "-" for action in read_decision(response, navigation, ending).actions.values())
