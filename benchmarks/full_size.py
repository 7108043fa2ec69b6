"""The product at its users' size: 850 raw scenes through to a leaderboard of 13 models, and then again."""

import os
import re
import shutil
import statistics
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from benchmarks.built_project import (
    LAST_BUILT,
    SOURCE,
    Built,
    built_project,
    compile_package,
    configure,
    query,
)
from benchmarks.large_release import USUAL_MODELS, USUAL_SCENES
from benchmarks.measuring import (
    CHECKOUT,
    RELEASE,
    Bench,
    Cost,
    Ratio,
    cost_of,
    drivebench,
    main,
    released_code,
)
from benchmarks.replicas import nuscenes_replica

QUICK_SCENES, FOUR_BLOCKS, N_TURNS = 10, 200, 5
_IMPORT = [sys.executable, "-c", "import dagster"]


def raw_scenes(bench: Bench) -> Iterator[Ratio]:
    """Every stage, from a cold cache, on all cores."""
    compile_package()
    many = QUICK_SCENES if bench.quick else USUAL_SCENES
    small, large = built_project(bench, many // 10), built_project(bench, many)
    n_samples, n_questions = _size(large, CHECKOUT)
    what = f"{many} raw scenes ({n_samples:,} samples, {n_questions:,} questions) beside {many // 10}"
    times = f"{large.wall_s:.0f} s, of which building {large.building.wall_s:.0f} s; {small.wall_s:.0f} s"
    yield Ratio(f"{what}: time", large.wall_s / small.wall_s, times, at_most=12)
    peaks = f"{large.peak_mb:.0f} MB; {small.peak_mb:.0f} MB"
    yield Ratio(f"{what}: memory", large.peak_mb / small.peak_mb, peaks, at_most=1.5)

    released = built_project(bench, many, code := released_code(bench))
    n_released = _size(released, code)[1]
    ours_ms, theirs_ms = 1000 * large.wall_s / n_questions, 1000 * released.wall_s / n_released
    theirs = (
        f"{theirs_ms:.1f} ms ({n_released:,} questions in {released.wall_s:.0f} s, {released.peak_mb:.0f} MB)"
    )
    figures = f"{ours_ms:.1f} ms; {theirs}"
    yield Ratio(f"The time for each question, beside {RELEASE}", ours_ms / theirs_ms, figures, at_most=1)


def _size(built: Built, code: Path) -> tuple[int, int]:
    """How many samples and questions a project has. Every model must be ranked on them all."""
    ((n_samples, n_questions, n_ranked),) = map(dict.values, query(built.folder, _SIZE, code))
    if n_ranked != USUAL_MODELS:
        raise RuntimeError(f"only {n_ranked} models are ranked on every question")
    return n_samples, n_questions


_SIZE = """
SELECT (FROM records SELECT count(*)) AS n_samples, (FROM qa SELECT count(*)) AS n_questions, count(*)
FROM leaderboard WHERE model LIKE 'model-%' AND rank IS NOT NULL AND n = n_questions AND n_missing = 0
"""


def reruns(bench: Bench) -> Iterator[Ratio]:
    """Medians of five runs of each kind, which take turns with the import."""
    compile_package()
    built = built_project(bench, QUICK_SCENES if bench.quick else USUAL_SCENES)
    with bench.scratch() as scratch:
        project = Path(shutil.copytree(built.folder, scratch / "project"))
        drivebench(project, "run")  # It checks every file of the copy once.
        samples = iter(query(project, _TO_EDIT))
        for what, runs, most in (
            ("`run` with nothing stale", _idle_runs(project), 2),
            ("`run` after one edited graph", _after_edits(project, samples), 6),
            (
                "The same, `--until leaderboard`",
                _after_edits(project, samples, "--until", "leaderboard"),
                None,
            ),
        ):
            turns = [(cost, cost_of(_IMPORT)) for cost in islice(runs, 1 if bench.quick else N_TURNS)]
            ours_s, peers_s = (sorted(cost.wall_s for cost in costs) for costs in zip(*turns, strict=True))
            run_s, peer_s = statistics.median(ours_s), statistics.median(peers_s)
            figures = f"{run_s:.2f} s ({ours_s[0]:.1f} to {ours_s[-1]:.1f}); {peer_s:.2f} s"
            yield Ratio(f"{what}, beside `import dagster`", run_s / peer_s, figures, at_most=most)


def _idle_runs(project: Path) -> Iterator[Cost]:
    while "Everything is up to date." in (cost := drivebench(project, "run")).output:
        yield cost
    raise RuntimeError("a run found work where there was none")


def _after_edits(project: Path, samples: Iterator[dict[str, Any]], *arguments: str) -> Iterator[Cost]:
    """An edit that changes no score ends early, and does not count."""
    for sample in samples:
        _review(project, **sample)
        cost = drivebench(project, "run", *arguments)
        if re.search(r"\bleaderboard\s1\b", cost.output):
            yield cost


_TO_EDIT = """
SELECT scene_id, sample_id, graph_fingerprint, ego_edges
FROM review_queue JOIN cleaned_graphs USING (scene_id, sample_id)
WHERE (scene_id, sample_id) IN (SELECT (scene_id, sample_id) FROM qa) AND len(ego_edges) > 0
ORDER BY md5(scene_id || sample_id) LIMIT 40
"""


def _review(
    project: Path, scene_id: str, sample_id: str, graph_fingerprint: str, ego_edges: list[object]
) -> None:
    """A reviewer strikes out an edge, which changes the sample's questions."""
    file = project / "reviews" / SOURCE / scene_id / sample_id / "reviewer.yaml"
    file.parent.mkdir(parents=True)
    review = {"graph": graph_fingerprint, "verdict": "accept", "edit": {"ego_edges": ego_edges[1:]}}
    file.write_text(yaml.safe_dump(review))


def cores(bench: Bench) -> Iterator[Ratio]:
    """From a cold cache to the last built table, with the process held to one core and to two."""
    compile_package()
    n_scenes, available = 1 if bench.quick else FOUR_BLOCKS, sorted(os.sched_getaffinity(0))
    scenes, times_s, files = nuscenes_replica(bench, n_scenes), [], []
    if len(available) < 2:
        raise RuntimeError("this benchmark needs two cores")
    for n_cores in (1, 2):
        with bench.scratch() as project:
            configure(project, scenes)
            os.sched_setaffinity(0, available[:n_cores])
            try:
                times_s.append(drivebench(project, "run", "--until", LAST_BUILT).wall_s)
            finally:
                os.sched_setaffinity(0, available)
            files.append({path.relative_to(project) for path in (project / "lake").rglob("*.parquet")})
    if files[0] != files[1]:  # They are named after their content.
        raise RuntimeError(f"two cores wrote other tables than one: {sorted(files[0] ^ files[1])}")
    figures = f"{times_s[1]:.0f} s; {times_s[0]:.0f} s"
    yield Ratio(
        f"Building {n_scenes} scenes on two cores, beside one", times_s[0] / times_s[1], figures, at_least=1.6
    )


if __name__ == "__main__":
    main(raw_scenes=raw_scenes, reruns=reruns, cores=cores)
