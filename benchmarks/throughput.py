"""Questions with four images, to an instant endpoint and to stored scores, beside Inspect AI and the SDK."""

import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import orjson

from benchmarks.built_project import compile_package
from benchmarks.large_release import SOURCE, Release, large_release
from benchmarks.measuring import Bench, Cost, Ratio, cost_of, drivebench, main
from drivebench_pipeline.evaluation.tables import SCORES
from drivebench_pipeline.models.predictions import PredictionsStage
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition

INSPECT_VERSION = "0.3.298"
SCENES, QUICK_SCENES, CONCURRENCY, N_TURNS = 200, 20, 64, 3
_MODEL = "instant"
_PRESETS = "presets: {four_cameras: {images: [{times: [Tp0p0]}]}}"
_PEERS = Path(__file__).with_name("throughput_peers.py")
_SIZE_TOLERANCE = 0.01


@dataclass(frozen=True)
class _Server:
    process: "subprocess.Popen[str]"
    url: str

    def bytes_of(self, n_requests: int) -> int:
        """What it was sent since the last call, which must be this many requests with four images."""
        assert self.process.stdout
        print(file=self.process.stdin, flush=True)
        *received, n_bytes = map(int, self.process.stdout.readline().split())
        if received != [n_requests, 4 * n_requests]:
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


def _items(root: Path) -> Iterator[dict[str, object]]:
    """The requests that the project's model was sent, each of which must have been scored."""
    stage = PredictionsStage()
    with Project(root) as project:
        scored = {row.answer_key for row in project.lake.read(SCORES, Partition(model=_MODEL)) if row.ending}
        partitions = [found for found in stage.partitions(project, SOURCE) if found.model == _MODEL]
        for unit in (
            unit for partition in partitions for unit in stage.units(stage.inputs(project, partition))
        ):
            request = unit.payload.request
            if unit.key not in scored or len(request.pictures) != 4:
                raise RuntimeError(f"{unit.item} was not asked with four images and scored")
            shown = (*request.shared, request.prompt)
            parts = [{"text": part} if isinstance(part, str) else {"image": str(part.path)} for part in shown]
            yield {
                "system": request.system,
                "parts": parts,
                "target": unit.payload.task.question.correct_answer,
            }


def _read_frames(release: Release) -> None:
    """So that no side is the one that waits for the disk."""
    for path in release.folder.rglob("*.jpg"):
        path.read_bytes()


def throughput(bench: Bench) -> Iterable[Ratio]:
    """Every side is timed as a whole process that starts from questions and has seen no image. Ours are in a
    lake by then; importing them is timed apart. The sides take turns, and each one's median run counts.
    """
    compile_package()
    release = large_release(bench, QUICK_SCENES if bench.quick else SCENES, frames=True)
    inspect_python = bench.kept(f"inspect-{INSPECT_VERSION}", _install_inspect) / "bin" / "python"
    n = release.n_questions
    with bench.scratch() as scratch, _instant_server() as server:
        (imported := scratch / "imported").mkdir()
        importing = drivebench(release.configure(imported), "run", "--until", "scores")
        entry = {"kind": "openai", "model": _MODEL, "base_url": server.url, "concurrency": CONCURRENCY}
        release.configure(imported, {_MODEL: entry | {"preset": "four_cameras", "tasks": ["qa"]}})
        (imported / "presets.yaml").write_text(_PRESETS)

        def turn(root: Path) -> list[Cost]:
            shutil.copytree(imported, root)
            _read_frames(release)
            costs, our_bytes = [drivebench(root, "run", "--until", "scores")], server.bytes_of(n)
            (root / "items.json").write_bytes(orjson.dumps(list(_items(root))))
            own_folders = {"XDG_DATA_HOME": str(root), "XDG_CACHE_HOME": str(root)}
            for python, name in ((inspect_python, "inspect"), (sys.executable, "sdk")):
                _read_frames(release)
                command = [python, "-P", _PEERS, name, "items.json", server.url, CONCURRENCY]
                costs.append(cost := cost_of(command, root, own_folders))
                if abs(server.bytes_of(n) / our_bytes - 1) > _SIZE_TOLERANCE or "refused" in cost.output:
                    raise RuntimeError(f"{name} sent other requests than ours:\n{cost.output}")
            return costs

        turns = [turn(scratch / str(number)) for number in range(1 if bench.quick else N_TURNS)]
    sides = [sorted(costs, key=lambda cost: cost.wall_s) for costs in zip(*turns, strict=True)]
    ours, inspect, sdk = (costs[len(costs) // 2] for costs in sides)
    each_turn = ", ".join(f"{theirs.wall_s / own.wall_s:.1f}×" for own, theirs, _ in turns)

    def rate(cost: Cost) -> str:
        return f"{n / cost.wall_s:.1f} a second, {1000 * cost.cpu_s / n:.1f} ms of CPU each"

    what = f"{n:,} questions with four images, to stored scores"
    figures = f"{rate(ours)}; Inspect AI {INSPECT_VERSION}: {rate(inspect)}; by turn: {each_turn}"
    yield Ratio(f"{what}: throughput beside Inspect AI", inspect.wall_s / ours.wall_s, figures, at_least=5)
    yield Ratio(
        "The same, with the run that imports the release and scores three baselines",
        inspect.wall_s / (importing.wall_s + ours.wall_s),
        f"{importing.wall_s:.0f} s and {ours.wall_s:.0f} s; Inspect AI: {inspect.wall_s:.0f} s",
    )
    yield Ratio(
        "The same, beside the bare SDK, which only asks", sdk.wall_s / ours.wall_s, f"SDK: {rate(sdk)}"
    )


if __name__ == "__main__":
    main(throughput=throughput)
