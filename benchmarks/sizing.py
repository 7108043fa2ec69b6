"""CPU time and bytes per sample and per answer, for the estimate in docs/operating/deployment.md.

It uses the real scenes, since replicas would compress far better than logs do.
"""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import yaml

from benchmarks.measuring import Bench, Ratio, main
from drivebench_pipeline.engine.refresh import refresh
from drivebench_pipeline.pipeline.run import due_work, updating
from drivebench_pipeline.pipeline.scope import partitions_in_scope
from drivebench_pipeline.pipeline.sql import query
from drivebench_pipeline.project import Project


def _bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _totals(root: Path, **config: object) -> tuple[float, int, int]:
    """The CPU time of a run on one core without Dagster, then the size of the lake and of the cache."""

    (root / "drivebench.yaml").write_text(yaml.safe_dump(config))
    started = time.process_time()
    with Project(root) as project, updating(project):
        for work in due_work(project):
            for stage in work.stages:
                for partition in partitions_in_scope(project, stage):
                    refresh(project, stage, partition)
    return time.process_time() - started, _bytes_in(root / "lake"), _bytes_in(project.cache_dir)


def _count(root: Path, what: str) -> int:
    return int(query(Project(root).lake, f"SELECT count(*) FROM {what}").rows[0][0])


def sizing(bench: Bench) -> Iterator[Ratio]:
    """Builds, then adds one model after another. The first of each pays for imports and for pictures."""
    sources = {"nusc": {"kind": "nuscenes", "path": str(bench.data / "raw" / "nuscenes")}}
    serve = [sys.executable, str(Path(__file__).with_name("instant_server.py"))]
    with (
        bench.scratch() as warming,
        bench.scratch() as root,
        subprocess.Popen(serve, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server,
    ):
        assert server.stdout
        entry = {"kind": "openai", "base_url": f"http://127.0.0.1:{int(server.stdout.readline())}/v1"}
        _totals(warming, sources=sources)
        build_s, built, _ = _totals(root, sources=sources)
        _, one, cache = _totals(root, sources=sources, models={"a": entry | {"model": "a"}})
        model_s, two, _ = _totals(root, sources=sources, models={n: entry | {"model": n} for n in "ab"})
        n_samples, n_questions = _count(root, "records"), _count(root, "qa")
        n_answers = _count(root, "predictions WHERE model = 'b'")
    per_sample_s, per_answer_s = build_s / n_samples, model_s / n_answers
    yield Ratio(
        f"A sample built and given to the baselines ({n_samples}, with {n_questions} questions), "
        f"beside a model's answer ({n_answers})",
        per_sample_s / per_answer_s,
        f"{per_sample_s:.2f} s, {built / n_samples / 1e3:.0f} kB of lake and "
        f"{cache / n_samples / 1e3:.0f} kB of cache; "
        f"{1e3 * per_answer_s:.0f} ms and {(two - one) / n_answers / 1e3:.1f} kB of lake",
    )


if __name__ == "__main__":
    main(sizing=sizing)
