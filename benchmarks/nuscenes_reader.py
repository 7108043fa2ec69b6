"""`drivebench run --until records` on a new project, beside the devkit, and at a tenth of the size."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.measuring import Bench, Cost, Ratio, cost_of, drivebench, main
from benchmarks.replicas import VERSION, nuscenes_replica

_PEER = (sys.executable, "-m", "benchmarks.nuscenes_peer")
_LOOK_EVERY_S = 0.1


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
    return _with_all_memory(lambda: drivebench(project, "run", "--until", "records"))


def _with_all_memory(run: Callable[[], Cost]) -> Cost:
    """The peak is that of a process and its workers together, where the system shows it."""
    peaks_mb, ended = [], threading.Event()

    def watch() -> None:
        while not ended.wait(_LOOK_EVERY_S):
            peaks_mb.append(_below_mb(os.getpid()))

    threading.Thread(target=watch, daemon=True).start()
    try:
        cost = run()
    finally:
        ended.set()
    return replace(cost, peak_mb=max([cost.peak_mb, *peaks_mb]))


def _below_mb(parent: int) -> float:
    """The resident sizes of its descendants, summed. Libraries that they share count once for each."""
    total_mb = 0.0
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{parent}/task").iterdir():
            for child in map(int, (task / "children").read_text().split()):
                pages = int(Path(f"/proc/{child}/statm").read_text().split()[1])
                total_mb += pages * os.sysconf("SC_PAGE_SIZE") / 2**20 + _below_mb(child)
    return total_mb


if __name__ == "__main__":
    main(reading=reading)
