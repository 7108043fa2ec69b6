"""A release in CausalDriveBench's layout at any size, copied from its real samples, with synthetic answers.

No two questions, responses or image files are the same, so neither the journal nor a cache saves any work.
"""

import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import orjson
import yaml

from benchmarks.measuring import Bench

USUAL_SCENES, USUAL_QUESTIONS, USUAL_MODELS, SAMPLES_A_SCENE = 850, 7285, 13, 4
SOURCE = "large"
CAMERAS = ("cam_front", "cam_front_left", "cam_front_right", "cam_back")
_COPIED = ("state.json", "calib.json", "graph.json")

Json = dict[str, Any]


@dataclass(frozen=True)
class Release:
    folder: Path
    n_scenes: int

    @property
    def n_questions(self) -> int:
        return self.n_scenes * USUAL_QUESTIONS // USUAL_SCENES

    @property
    def samples(self) -> Path:
        """Holds `<scene>/<sample>/`."""
        return self.folder / "causal_nuscenes"

    def stored_models(self) -> dict[str, Json]:
        files = sorted((self.folder / "outputs").glob("*.jsonl"))
        return {file.stem: {"kind": "outputs", "path": str(file)} for file in files}

    def configure(self, project: Path, models: Mapping[str, Json] | None = None, **settings: object) -> Path:
        """Make a folder a project that evaluates these models, or else the stored ones."""
        source = {"kind": "causaldrivebench", "path": str(self.samples), "images": str(self.folder)}
        config = {"sources": {SOURCE: source}, "models": dict(models or self.stored_models()), **settings}
        project.mkdir(parents=True, exist_ok=True)
        (project / "drivebench.yaml").write_text(yaml.safe_dump(config))
        return project


def large_release(bench: Bench, n_scenes: int, n_models: int = 0, *, frames: bool = False) -> Release:
    """Made once and shared, so copy what you edit. With `frames`, T=0 has its four images: 2 MB a scene."""

    def make(folder: Path) -> None:
        release = Release(folder, n_scenes)
        samples = list(_write_samples(bench.data, release))
        if frames:
            _write_frames(bench.data, release, samples)
        for number in range(n_models):
            rows = _answers(samples, random.Random(number), skill=(number + 1) / (n_models + 4))
            _write(folder / "outputs" / f"model-{number:02d}.jsonl", b"\n".join(map(orjson.dumps, rows)))

    return Release(bench.kept(f"release-{n_scenes}-{n_models}{'-frames' * frames}", make), n_scenes)


@dataclass(frozen=True)
class _Original:
    files: dict[str, bytes]
    meta: Json
    questions: Iterator[tuple[str, Json]]
    """With their files' names, round and round."""


@dataclass(frozen=True)
class _Sample:
    scene_id: str
    sample_id: str
    questions: list[Json]

    def frame(self, camera: str) -> str:
        return f"raw_data/nuscenes/samples/{camera.upper()}/{self.scene_id}_{self.sample_id}.jpg"


def _original(folder: Path) -> _Original:
    questions = [
        (file.name, question)
        for file in sorted(folder.glob("qa/*.json"))
        for question in orjson.loads(file.read_bytes())["questions"]
    ]
    meta = orjson.loads((folder / "meta.json").read_bytes())
    meta = {"dataset": "nuscenes"} | {name: meta[name] for name in ("nav_command", "n_agents")}
    return _Original({name: (folder / name).read_bytes() for name in _COPIED}, meta, cycle(questions))


def _write_samples(data: Path, release: Release) -> Iterator[_Sample]:
    originals = [_original(folder) for folder in sorted(data.glob("causaldrivebench/sample_data/*/*/*"))]
    n_samples = release.n_scenes * SAMPLES_A_SCENE
    for index, original in zip(range(n_samples), cycle(originals)):
        scene, moment = divmod(index, SAMPLES_A_SCENE)
        sample = _Sample(f"nuscenes-scene-{scene:05d}", f"SAMPLED_{moment}", [])
        first, end = (n * release.n_questions // n_samples for n in (index, index + 1))
        contents: dict[str, Json] = {
            "meta.json": original.meta | {"scene": sample.scene_id, "sample_idx": moment},
            "frames.json": {"frames": {"Tp0p0": {camera: sample.frame(camera) for camera in CAMERAS}}},
        }
        for number, (name, real) in zip(range(first, end), original.questions, strict=False):
            question = real | {"question": f"Case {number}. {real['question']}"}
            contents.setdefault(f"qa/{name}", {"questions": []})["questions"].append(question)
            sample.questions.append(question)
        for name, text in (original.files | {n: orjson.dumps(c) for n, c in contents.items()}).items():
            _write(release.samples / sample.scene_id / sample.sample_id / name, text)
        yield sample


def _write_frames(data: Path, release: Release, samples: list[_Sample]) -> None:
    for camera in CAMERAS:
        real = [file.read_bytes() for file in sorted(data.glob(f"raw/nuscenes/samples/{camera.upper()}/*"))]
        for sample, image in zip(samples, cycle(real)):
            write_own_copy(image, release.folder, sample.frame(camera))


def write_own_copy(image: bytes, folder: Path, name: str) -> None:
    """Write a JPEG with its name after its last pixel. Like a real frame, it shares only its header."""
    _write(folder / name, image[:-2] + name.encode() + image[-2:])


def _answers(samples: list[_Sample], chance: random.Random, skill: float) -> Iterator[Json]:
    for sample in samples:
        key = {"scene_id": sample.scene_id, "sample_id": sample.sample_id}
        for question in sample.questions:
            yield key | {
                "question_id": question["id"],
                "response": synthetic_response(question, chance, skill),
            }
        yield key | {"question_id": "traj_BTE", "waypoints": synthetic_path(chance, skill)}


def synthetic_response(question: Json, chance: random.Random, skill: float) -> str:
    """60 words of the question's reasoning, drawn at random, and then an answer."""
    guess = chance.choice(("Yes", "No") if question["answer_format"] == "binary" else "ABCD")
    answer = question["correct_answer"] if chance.random() < skill else guess
    return f"{' '.join(chance.choices(question['reasoning'].split(), k=60))}.\nAnswer: {answer}"


def synthetic_path(chance: random.Random, skill: float, n_points: int = 6) -> list[list[float]]:
    """A point for every half second."""
    speed_mps = chance.uniform(0, 10 * (1 - skill))
    return [[round(speed_mps * (n + 1) / 2, 2), round(chance.gauss(0, 0.1), 2)] for n in range(n_points)]


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
