"""Ten times the questions, from a release's files and stored answers to the leaderboard."""

from collections.abc import Iterable

from benchmarks.large_release import USUAL_SCENES, Release, large_release
from benchmarks.measuring import Bench, Cost, Ratio, drivebench, main
from drivebench_pipeline.evaluation.tables import LEADERBOARD
from drivebench_pipeline.project import Project

QUICK_SCENES, N_MODELS, TIMES = 10, 1, 10


def _first_run(bench: Bench, release: Release) -> Cost:
    with bench.scratch() as root:
        cost = drivebench(release.configure(root), "run", "--until", LEADERBOARD.name)
        with Project(root) as project:
            rows = [row for row in project.lake.read(LEADERBOARD) if not row.baseline]
    if [(row.n, row.n_missing, row.partial) for row in rows] != [(release.n_questions, 0, False)] * N_MODELS:
        raise RuntimeError(f"not every one of {release.n_questions} questions was scored: {rows}")
    return cost


def many_questions(bench: Bench) -> Iterable[Ratio]:
    n_scenes = QUICK_SCENES if bench.quick else USUAL_SCENES
    releases = [large_release(bench, n, N_MODELS) for n in (TIMES * n_scenes, n_scenes)]
    large, usual = (_first_run(bench, release) for release in releases)
    what = "{:,} questions beside {:,}".format(*(release.n_questions for release in releases))
    yield Ratio(
        f"{what}: time",
        large.wall_s / usual.wall_s,
        f"{large.wall_s:.0f} s; {usual.wall_s:.0f} s",
        at_most=12,
    )
    yield Ratio(
        f"{what}: memory",
        large.peak_mb / usual.peak_mb,
        f"{large.peak_mb:,.0f} MB; {usual.peak_mb:,.0f} MB",
        at_most=1.5,
    )


if __name__ == "__main__":
    main(many_questions=many_questions)
