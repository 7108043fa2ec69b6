"""A synthetic release that asks for the colour of the car ahead, and models that look at it or do not.

Each scene has a lead car, which is its cause, and a parked one. One question gives its answer away.
"""

import io
import re

from PIL import Image

from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.releases import choice, question, write_sample

COLOURS = {"red": (220, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 220), "yellow": (230, 220, 30)}
OPTIONS = [f"{letter}) It is {name}" for letter, name in zip("ABCD", COLOURS, strict=True)]
SIZE_PX, LEAD_PX, PARKED_PX = (96, 54), (44, 27, 52, 33), (70, 27, 78, 33)
CAMERA = {
    "intrinsic": [[60, 0, 48], [0, 60, 27], [0, 0, 1]],
    "R_ego2cam": [[0, -1, 0], [0, 0, -1], [1, 0, 0]],
    "t_ego2cam": [0, 1.5, 0],
    "image_size": list(SIZE_PX),
}


def scene_id(number):
    return f"nuscenes-scene-{number:04d}"


def write_scene(root, number):
    colour, frame = list(COLOURS)[number % 4], f"raw_data/nuscenes/{number}.png"
    image = Image.new("RGB", SIZE_PX, (number, 0, 0))
    image.paste(COLOURS[colour], LEAD_PX)
    image.paste((255, 255, 255), PARKED_PX)
    (root / frame).parent.mkdir(parents=True, exist_ok=True)
    image.save(root / frame)
    cars = {"car_1": {"x": 14, "y": 0, "yaw": 0}, "car_2": {"x": 14, "y": -6, "yaw": 0}}
    car = {"type": "OTHER_AGENT", "category": "vehicle.car"}
    edge = {"source": "car_1", "target": "ego", "effect_type": "CONSTRAINS_LONGITUDINAL", "active": True}
    told = ["Yes", "No"][number % 2]
    questions = [
        choice(OPTIONS, "ABCD"[number % 4], question="What colour holds you back?", category="CaI"),
        question(
            "CR1", question=f"Are you late, on trip {number}? ({told})", correct_answer=told, category="CR"
        ),
    ]
    files = {
        "state": {"agents": {name: {"category": "vehicle.car", "position": at} for name, at in cars.items()}},
        "calib": {"cam_front": CAMERA},
        "frames": {"frames": {"Tp0p0": {"cam_front": frame}}},
        "graph": {
            "nodes": [{"id": "car_1", "label": "Lead", **car}],
            "ego_edges": [edge | {"causal_status": "active_sustaining"}],
            "distractors": [{"id": "car_2", **car}],
        },
        "qa/active_qa": questions,
    }
    write_sample(root / "causal_nuscenes", files, scene=scene_id(number))


def reply(call):
    """Every model takes a hint. `text` guesses red; the others read the pixel where the car ahead is."""
    if hint := re.search(r"\? \((Yes|No)\)", call.text):
        return f"Answer: {hint[1]}"
    seen = "red"
    if call.body["model"] != "text":
        pixel = call.images and Image.open(io.BytesIO(call.images[0])).convert("RGB").getpixel((48, 30))
        seen = next((name for name, colour in COLOURS.items() if colour == pixel), None)
    option = re.search(rf"([A-D])\) It is {seen}", call.text)
    return f"Answer: {option[1]}" if option else "I cannot tell."


def colour_project(root, server, models=("pixels",), n_scenes=2, settings=None, **config):
    for number in range(n_scenes):
        write_scene(root, number)
    settings = {"preset": "front", "tasks": ["qa"], "price": {"input": 100, "output": 0}} | (settings or {})
    return write_project(
        root,
        sources={"bench": {"kind": "causaldrivebench", "path": "causal_nuscenes", "images": "."}},
        models={name: server.entry(model=name, **settings) for name in models},
        **config,
    )
