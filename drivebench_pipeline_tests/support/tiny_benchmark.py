"""A small synthetic release, and projects that run models on it."""

import json

from PIL import Image

from drivebench_pipeline.construction.balancing.stages import QaStage
from drivebench_pipeline.construction.questions.stages import CANDIDATES_STAGE, TRAJECTORIES_STAGE
from drivebench_pipeline.construction.records import RecordsStage
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.predictions import PREDICTIONS
from drivebench_pipeline.domain.records import SLOTS
from drivebench_pipeline.domain.tables import PROBLEMS
from drivebench_pipeline.engine.stage import per_model
from drivebench_pipeline.models.predictions import PredictionsStage
from drivebench_pipeline.models.selection import check_models, models_for
from drivebench_pipeline.project import Project, RunOptions
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline_tests.support.projects import run_stages, stored, write_project

SCENE, SAMPLE = "nuscenes-scene-0001", "SAMPLED_0"
CAMERAS = ("cam_front", "cam_front_left", "cam_front_right", "cam_back")
OPTIONS = ["A) The van", "B) The cyclist", "C) The bend", "D) Nothing"]
GRAPH_WITH_A_VAN = json.dumps({"nodes": [], "distractors": [{"id": "car_1", "category": "vehicle.car"}]})
STAGES = (RecordsStage(), CANDIDATES_STAGE, QaStage(), TRAJECTORIES_STAGE, PredictionsStage())


def question(question_id, text, answer="No", **more):
    form = (
        {"answer_format": "binary"}
        if answer in {"Yes", "No"}
        else {"answer_format": "mcq", "options": OPTIONS}
    )
    return (
        {"id": question_id, "question": text, "correct_answer": answer, "reasoning": "REFERENCE"}
        | form
        | more
    )


def with_path(frame, detail=None):
    waypoints = [{"t": t, "x": 7.77 * t, "y": 0.0} for t in (0, 0.5, 1.0, 1.5)]
    path = {"frame": frame, "rung": 2 if frame == "T=0" else 3, "waypoints": waypoints}
    return {"alternate_trajectory": path, "counterfactual_intervention": {"operation_detail": detail}}


QUESTIONS = {
    "active": [
        question("CaI1", "What slows you?", "B", preamble="PREAMBLE"),
        question(
            "CR1", "Without the cyclist, would you be faster?", "Yes", meta=with_path("T=-1.5", "It is gone")
        ),
    ],
    "dormant": [question("DQ1", "Does the van matter?", spatial_context="The van is parked.")],
    "distractor": [question("CI1", "Does the tree matter?")],
}


def write_sample(root, scene=SCENE, questions=QUESTIONS, cameras=CAMERAS, images=True):
    """One sample of the release at `root/bench`, with its frames under `root/raw_data`."""
    folder = root / "bench" / scene / SAMPLE
    (folder / "qa").mkdir(parents=True, exist_ok=True)
    past = [{"t": t, "x": 5 * t, "y": 0, "speed": 4.5 - t} for t in (-1.5, -1.0, -0.5)]
    future = [{"t": n / 2, "x": 3.33 * n, "y": 0, "speed": 4} for n in range(1, 7)]
    van = {"category": "vehicle.car", "position": {"x": 12, "y": -3, "yaw": 0}, "speed": 0, "history": []}
    frames = {slot: {camera: image_name(scene, slot, camera) for camera in cameras} for slot in SLOTS}
    files = {
        "meta": {"scene": scene, "dataset": "nuscenes", "nav_command": "TURN LEFT"},
        "state": {"ego": {"speed": 4.0, "history": past, "future": future}, "agents": {"car_1": van}},
        "frames": {"frames": frames},
        **{f"qa/{kind}_qa": questions.get(kind, []) for kind in QUESTIONS},
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    for name in [name for slot in frames.values() for name in slot.values() if images]:
        paint(root / name, stable_int(name) % 2**24)


def image_name(scene=SCENE, slot="Tp0p0", camera="cam_front"):
    return f"raw_data/nuscenes/{scene}/{slot}-{camera}.jpg"


def paint(path, colour):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (32, 18), colour).save(path)


def configure(root, **models):
    source = {"kind": "causaldrivebench", "path": "bench", "images": "."}
    return write_project(root, sources={"bench": source}, models=models)


class _WithoutBaselines(PredictionsStage):
    partitioning = per_model(
        lambda project, source: [m for m in models_for(project, source) if m in project.config.models]
    )


def predict(root, baselines=False, **options):
    """Run up to the predictions, and return how many of those were computed."""
    with Project(root, RunOptions(**options)) as project:
        check_models(project)
    stages = STAGES if baselines else (*STAGES[:-1], _WithoutBaselines())
    return run_stages(root, stages, **options)["predictions"].computed


def answers(root, model="m", scene=SCENE):
    """A model's rows for one scene, under `CR1` for a question and `cte:CR1` for its trajectory."""
    rows = Project(root).lake.read(PREDICTIONS, Partition(model=model))
    return {f"{'cte:' * (r.task == 'cte')}{r.question_id}": r for r in rows if r.scene_id == scene}


def problems(root, model="m"):
    return [problem for problem in stored(root, PROBLEMS) if problem.model == model]
