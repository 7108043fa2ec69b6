"""Synthetic releases with stored answers, scored by the whole pipeline."""

import json

from drivebench_pipeline.domain.predictions import trajectory_text
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline_tests.support.commands import run_pipeline
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.tiny_benchmark import QUESTIONS, SAMPLE, SCENE, question, write_sample

HOSTILE_TITLE = r"_R&D $x^2$ $\oops$ <b>"
TRUE_PATH = [(n / 2, 3.33 * n, 0.0) for n in range(1, 7)]
TRUE_COUNTERFACTUAL = [(t, 7.77 * t, 0.0) for t in (0.5, 1.0, 1.5)]


def scene(number):
    return f"nuscenes-scene-{number:04d}"


def reply(question_id, text, scene_id=SCENE, **more):
    return {"scene_id": scene_id, "sample_id": SAMPLE, "question_id": question_id, "response": text} | more


def shifted(path, left_m):
    return [(t_s, x_m, y_m + left_m) for t_s, x_m, y_m in path]


def score(root, replies, scenes=None, entries=None, **scoring):
    """`replies` holds each model's rows, `scenes` each scene's questions and `entries` more model keys."""
    for scene_id, questions in (scenes or {SCENE: QUESTIONS}).items():
        write_sample(root, scene_id, questions, images=False)
    for number, rows in enumerate(replies.values()):
        (root / f"{number}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    models = {name: {"kind": "outputs", "path": f"{n}.jsonl"} for n, name in enumerate(replies)}
    for name, keys in (entries or {}).items():
        models[name] = models.get(name, {}) | keys
    sources = {"bench": {"kind": "causaldrivebench", "path": "bench"}}
    run_pipeline(write_project(root, sources=sources, models=models, scoring=scoring))
    return root


def rows_of(root, table, model="m"):
    if "model" in table.partition_by:
        return Project(root).lake.read(table, Partition(model=model))
    return [row for row in Project(root).lake.read(table) if row.model == model]


def published_project(root, shared_data, **scoring):
    folder = shared_data / "causaldrivebench"
    sources = {"cdb": {"kind": "causaldrivebench", "path": str(folder / "sample_data")}}
    models = {"m": {"kind": "outputs", "path": str(folder / "sample_outputs")}}
    run_pipeline(write_project(root, sources=sources, models=models, scoring=scoring))
    return root


def correlated_project(root):
    """The models `m`, `n` and `o`, whose answers and paths vary over five scenes."""
    scenes = {scene(n): {"active": [question("Q1", "Is it the van?", "Yes")]} for n in range(5)}
    replies = {model: [] for model in "mno"}
    for skill, rows in enumerate(replies.values()):
        for n, name in enumerate(scenes):
            rows.append(reply("Q1", "Yes" if n <= skill else "No, the road is free.", name))
            rows.append(reply("traj_BTE", trajectory_text(shifted(TRUE_PATH, n / (1 + skill))), name))
    return score(root, replies, scenes)


def sweep_project(root, n_models=4, is_whole=False, first_key="Yes"):
    """`ckpt-N` says Yes in 3N of 12 scenes, and is 1/N m off. The last is partial unless `is_whole`."""
    scenes = {
        scene(n): {"active": [question("Q1", "Is it the van?", "Yes" if n else first_key, rung=n % 2)]}
        for n in range(12)
    }
    replies, entries = {}, {}
    for number in range(1, n_models + 1):
        path = trajectory_text(shifted(TRUE_PATH, 1 / number))
        rows = [reply("Q1", "Yes" if n < 3 * number else "No", scene(n)) for n in range(12)]
        replies[f"ckpt-{number}"] = rows + [reply("traj_BTE", path, name) for name in scenes]
        entries[f"ckpt-{number}"] = {
            "tags": {"step": 100 * number},
            "title": HOSTILE_TITLE if number == 3 else None,
        }
    score(root, replies, scenes, entries)
    if not is_whole:
        last = root / f"{n_models - 1}.jsonl"
        last.write_text(last.read_text().replace('"Yes"', '"Yes."', 1))
        run_pipeline(root, models=["ckpt-1"])
    return root
