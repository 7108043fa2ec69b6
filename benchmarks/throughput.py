"""Questions with four images, to an instant endpoint and to stored scores, beside Inspect AI and the SDK."""

import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import orjson
import yaml

from benchmarks.built_project import compile_package, configure, query
from benchmarks.large_release import Json, large_release, write_own_copy
from benchmarks.measuring import Bench, Cost, Ratio, cost_of, drivebench, main
from benchmarks.replicas import VERSION, replicate
from drivebench_pipeline.evaluation.tables import SCORES
from drivebench_pipeline.models.images import picture_bytes
from drivebench_pipeline.models.predictions import PredictionsStage
from drivebench_pipeline.models.requests import Picture
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition

INSPECT_VERSION = "0.3.298"
SCENES, QUICK_SCENES, CONCURRENCY, N_TURNS = 200, 20, 64, 3
REPLICAS, QUICK_REPLICAS = 68, 4
"""Each gives about 23 questions."""
_MODEL = "instant"
_PRESETS = "presets: {four_cameras: {images: [{times: [Tp0p0]}]}}"
_PEERS = Path(__file__).with_name("throughput_peers.py")
_SIZE_TOLERANCE = 0.01


@dataclass(frozen=True)
class _Server:
    process: "subprocess.Popen[str]"
    url: str

    def bytes_of(self, n_requests: int, n_images: int) -> int:
        """What it was sent since the last call, which must be so many requests with so many images each."""
        assert self.process.stdout
        print(file=self.process.stdin, flush=True)
        *received, n_bytes = map(int, self.process.stdout.readline().split())
        if received != [n_requests, n_images * n_requests]:
            raise RuntimeError(f"the server got {received} requests and images for {n_requests} questions")
        return n_bytes


@contextmanager
def _instant_server() -> Iterator[_Server]:
    command = [sys.executable, str(Path(__file__).with_name("instant_server.py"))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        yield _Server(process, f"http://127.0.0.1:{int(process.stdout.readline())}/v1")


def _install_inspect(folder: Path) -> None:
    """With our version of the SDK."""
    cost_of([sys.executable, "-m", "venv", folder])
    packages = f"inspect-ai=={INSPECT_VERSION}", f"openai=={version('openai')}"
    cost_of([folder / "bin" / "python", "-m", "pip", "install", "--quiet", *packages])


def _marked_project(bench: Bench, n_scenes: int) -> Path:
    """Questions built from replicas, whose frames at T=0 are files with bytes of their own.

    Earlier frames are not sent, and stay links.
    """
    real = bench.data / "raw" / "nuscenes"

    def make(folder: Path) -> None:
        (scenes := folder / "scenes").mkdir()
        replicate(real, scenes, n_scenes)
        captures = orjson.loads((table := scenes / VERSION / "sample_data.json").read_bytes())
        for capture in captures:
            capture["filename"] = f"{capture['token'][-4:]}/{capture['filename']}"
        table.write_bytes(orjson.dumps(captures, option=orjson.OPT_INDENT_2))
        (root := folder / "project").mkdir()
        configure(root, scenes)
        drivebench(root, "run", "--until", "scores")
        unsent: dict[Path, Path] = {}
        for row in query(root, "SELECT unnest(images, recursive := true) FROM records"):
            original, copy = real / row["path"].partition("/")[2], scenes / row["path"]
            if row["slot"] == "Tp0p0":
                write_own_copy(original.read_bytes(), scenes, row["path"])
            else:
                unsent[copy] = original
        for copy in (copy for copy in unsent if not copy.exists()):
            copy.symlink_to(unsent[copy])

    return bench.kept(f"marked-{n_scenes}", make) / "project"


def _add_model(root: Path, url: str) -> None:
    entry = {"kind": "openai", "model": _MODEL, "base_url": url, "concurrency": CONCURRENCY}
    config = yaml.safe_load((root / "drivebench.yaml").read_text())
    config["models"] = {_MODEL: entry | {"preset": "four_cameras", "tasks": ["qa"]}}
    (root / "drivebench.yaml").write_text(yaml.safe_dump(config))
    (root / "presets.yaml").write_text(_PRESETS)


def _items(root: Path, n_images: int) -> Iterator[Json]:
    """The requests that the project's model was sent, each of which must have been scored."""

    def shown(part: str | Picture) -> Json:
        if isinstance(part, str):
            return {"text": part}
        path = root.parent / f"{part.sha256}.jpg" if part.draw else part.path
        if not path.exists():
            path.write_bytes(picture_bytes(part))
        return {"image": str(path)}

    stage = PredictionsStage()
    with Project(root) as project:
        scored = {row.answer_key for row in project.lake.read(SCORES, Partition(model=_MODEL)) if row.ending}
        (source,) = project.config.sources
        partitions = [found for found in stage.partitions(project, source) if found.model == _MODEL]
        for unit in (
            unit for partition in partitions for unit in stage.units(stage.inputs(project, partition))
        ):
            request = unit.payload.request
            if unit.key not in scored or len(request.pictures) != n_images:
                raise RuntimeError(f"{unit.item} was not asked with {n_images} images and scored")
            yield {
                "system": request.system,
                "parts": [shown(part) for part in (*request.parts, request.prompt)],
                "target": unit.payload.task.question.correct_answer,
            }


def _read_images(folder: Path) -> None:
    """So that no side is the one that waits for the disk."""
    for path in folder.rglob("*.jpg"):
        path.read_bytes()


@dataclass(frozen=True)
class _Race:
    """Each side's costs, turn by turn, for the same requests."""

    items: list[Json]
    costs: dict[str, list[Cost]]

    def median(self, side: str) -> Cost:
        return sorted(self.costs[side], key=lambda cost: cost.wall_s)[len(self.costs[side]) // 2]

    def rate(self, side: str) -> str:
        cost, n = self.median(side), len(self.items)
        return f"{n / cost.wall_s:.1f} a second, {1000 * cost.cpu_s / n:.1f} ms of CPU each"

    def beside_inspect(self, what: str, at_least: float) -> Ratio:
        turns = zip(self.costs["ours"], self.costs["inspect"], strict=True)
        each_turn = ", ".join(f"{theirs.wall_s / own.wall_s:.1f}×" for own, theirs in turns)
        return Ratio(
            f"{len(self.items):,} questions {what}, to stored scores: throughput beside Inspect AI",
            self.median("inspect").wall_s / self.median("ours").wall_s,
            f"{self.rate('ours')}, {self.median('ours').peak_mb:.0f} MB; "
            f"Inspect AI {INSPECT_VERSION}: {self.rate('inspect')}; by turn: {each_turn}",
            at_least=at_least,
        )


def _race(bench: Bench, prepared: Path, frames: Path, n_images: int, *, with_sdk: bool = False) -> _Race:
    """The sides take turns, ours each time in a new copy of a project. The bare SDK has only one turn."""
    inspect_python = bench.kept(f"inspect-{INSPECT_VERSION}", _install_inspect) / "bin" / "python"
    costs: dict[str, list[Cost]] = defaultdict(list)
    with bench.scratch() as scratch, _instant_server() as server:
        for turn in range(1 if bench.quick else N_TURNS):
            shutil.copytree(prepared, root := scratch / str(turn))
            _add_model(root, server.url)
            _read_images(frames)
            costs["ours"].append(drivebench(root, "run", "--until", "scores"))
            (root / "items.json").write_bytes(orjson.dumps(items := list(_items(root, n_images))))
            our_bytes = server.bytes_of(len(items), n_images)
            own_folders = {"XDG_DATA_HOME": str(root), "XDG_CACHE_HOME": str(root)}
            peers = {"inspect": inspect_python} | ({"sdk": sys.executable} if with_sdk and not turn else {})
            for name, python in peers.items():
                _read_images(frames)
                _read_images(scratch)
                command = [python, "-P", _PEERS, name, "items.json", server.url, CONCURRENCY]
                costs[name].append(cost := cost_of(command, root, own_folders))
                size_ratio = server.bytes_of(len(items), n_images) / our_bytes
                if abs(size_ratio - 1) > _SIZE_TOLERANCE or "refused" in cost.output:
                    raise RuntimeError(f"{name} sent other requests than ours:\n{cost.output}")
    return _Race(items, costs)


def throughput(bench: Bench) -> Iterable[Ratio]:
    """Every side is timed as a whole process that starts from questions and has seen no image. Ours are in a
    lake by then; importing them is timed apart. Each side's median run counts.
    """
    compile_package()
    release = large_release(bench, QUICK_SCENES if bench.quick else SCENES, frames=True)
    with bench.scratch() as imported:
        importing = drivebench(release.configure(imported), "run", "--until", "scores")
        race = _race(bench, imported, release.folder, 4, with_sdk=True)
    if len(race.items) != release.n_questions:
        raise RuntimeError(f"{len(race.items)} of {release.n_questions} questions were asked")
    ours_s, inspect_s, sdk_s = (race.median(side).wall_s for side in ("ours", "inspect", "sdk"))
    yield race.beside_inspect("with four images", at_least=8)
    yield Ratio(
        "The same, with the run that imports the release and scores three baselines",
        inspect_s / (importing.wall_s + ours_s),
        f"{importing.wall_s:.0f} s and {ours_s:.0f} s; Inspect AI: {inspect_s:.0f} s",
    )
    yield Ratio("The same, beside the bare SDK, which only asks", sdk_s / ours_s, f"SDK: {race.rate('sdk')}")


def throughput_with_marks(bench: Bench) -> Iterable[Ratio]:
    """The same for built questions. We draw their marked pictures in the timed run; Inspect is given them."""
    compile_package()
    built = _marked_project(bench, QUICK_REPLICAS if bench.quick else REPLICAS)
    drivebench(built, "run", "--until", "scores")  # Other code may have built it.
    race = _race(bench, built, built.parent, 5)
    n_drawn = len({item["parts"][-2]["image"] for item in race.items})
    yield race.beside_inspect(f"with four images and one of {n_drawn:,} marked pictures", at_least=6)


if __name__ == "__main__":
    main(throughput=throughput, throughput_with_marks=throughput_with_marks)
