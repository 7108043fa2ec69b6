"""`drivebench run --until records` on a new project, beside the devkit, and at a tenth of the size."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import Bench, Cost, Ratio, cost_of, drivebench, main
from benchmarks.replicas import VERSION, nuscenes_replica

_PEER = (sys.executable, "-m", "benchmarks.nuscenes_peer")


def reading(bench: Bench) -> Iterator[Ratio]:
    """The devkit's side reads no map, so the targets are for the tables alone. Masks get rows apart."""
    many = 20 if bench.quick else 850
    large, small = nuscenes_replica(bench, many), nuscenes_replica(bench, many // 10)
    with bench.scratch() as folder:
        ours = _into_records(folder / "large", large, "tables")
        tenth = _into_records(folder / "small", small, "tables")
        mapped = _into_records(folder / "mapped", large, "tables and masks")
        theirs = cost_of([*_PEER, "extract", large, folder / "extracted"])
        n_states = int(
            cost_of([*_PEER, "compare", folder / "large", folder / "extracted"]).output.split()[-1]
        )

    def times(one: Cost, other: Cost) -> tuple[float, str]:
        return one.wall_s / other.wall_s, f"{one.wall_s:.1f} s / {other.wall_s:.1f} s"

    def memory(one: Cost, other: Cost) -> tuple[float, str]:
        return one.peak_mb / other.peak_mb, f"{one.peak_mb:,.0f} MB / {other.peak_mb:,.0f} MB"

    what = f"{many} nuScenes scenes into records"
    yield Ratio(
        f"{what}: the devkit's time / ours ({n_states:,} states agree)", *times(theirs, ours), at_least=3
    )
    yield Ratio(f"{what}: the devkit's memory / ours", *memory(theirs, ours), at_least=8)
    yield Ratio(f"{what}: the devkit's time / ours with each scene's map traced too", *times(theirs, mapped))
    yield Ratio(f"{what}: the devkit's memory / ours with maps", *memory(theirs, mapped))
    yield Ratio(f"{many} raw scenes / {many // 10}: time", *times(ours, tenth), at_most=12)
    yield Ratio(f"{many} raw scenes / {many // 10}: memory", *memory(ours, tenth), at_most=1.5)


def _into_records(project: Path, replica: Path, given: str) -> Cost:
    (project / "data").mkdir(parents=True)
    for name in [VERSION] if given == "tables" else [VERSION, "maps"]:
        (project / "data" / name).symlink_to(replica / name)
    (project / "drivebench.yaml").write_text("sources: {nusc: {kind: nuscenes, path: data}}")
    for table in (replica / VERSION).iterdir():  # So that neither side waits for the disk.
        with table.open("rb") as file:
            while file.read(2**20):
                pass
    return drivebench(project, "run", "--until", "records")


if __name__ == "__main__":
    main(reading=reading)
