"""How well the simulator finds true causes in synthetic drives, and how well its driver fits real ones.

python -m benchmarks.simulator --drives 550 --nuscenes /data/nuscenes --argoverse2 /data/av2
"""

import argparse
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import yaml

from drivebench_pipeline.construction.graphs.authoring import author_graph
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.project import Project
from drivebench_pipeline.simulation.ego import NOW
from drivebench_pipeline.simulation.simulator import Simulator
from drivebench_pipeline.simulation.synthetic.drives import SyntheticDrive, generate
from drivebench_pipeline.simulation.synthetic.nuscenes import write_nuscenes
from drivebench_pipeline.sources.catalog import catalog

REAL_KINDS = ("nuscenes", "argoverse2", "openscene")
COLUMNS = {
    "samples": "Samples",
    "true": "True causes",
    "found": "Found",
    "same status": "Same status",
    "abstained": "Abstained",
    "not an agent": "Not an agent",
    "denied": "Denied",
    "false": "False claims",
    "links": "Links",
    "false links": "False links",
}


def read(kind: str, path: Path, step: int) -> list[Sample]:
    """Through the same reader as any project."""
    with tempfile.TemporaryDirectory() as root:
        config = {"sources": {"logs": {"kind": kind, "path": str(path.resolve()), "step": step}}}
        (Path(root) / "drivebench.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")
        with Project(Path(root)) as project:
            sources = catalog(project)
            blocks = [(name, block) for name in sources.names for block in sources.blocks(name).values()]
            scenes = [scene for name, block in blocks for scene in sources.source(name).read(block)]
            return [sample for scene in scenes for sample in scene.samples]


def synthetic(seeds: Iterable[int], step: int) -> list[tuple[SyntheticDrive, Sample]]:
    drives = {drive.scene_id: drive for drive in map(generate, seeds)}
    with tempfile.TemporaryDirectory() as folder:
        write_nuscenes(drives.values(), Path(folder), images=False)
        return [(drives[sample.record.scene_id], sample) for sample in read("nuscenes", Path(folder), step)]


def tally(drive: SyntheticDrive, sample: Sample) -> Counter[str]:
    """Each true cause is found, abstained on, not among the sample's agents, or denied."""
    assert sample.record.frame_index is not None
    truth = drive.truth_at(sample.record.frame_index)
    graph, tracks = author_graph(sample), {agent.label: agent.track_id for agent in sample.agents}
    claimed = {tracks[edge.source]: edge.causal_status for edge in graph.ego_edges if edge.active}
    abstained = {tracks[label] for label in graph.uncertain}
    counts = Counter(samples=1, true=len(truth.causes), false=len(claimed.keys() - truth.causes.keys()))
    for track, cause in truth.causes.items():
        if track in claimed:
            counts.update({"found": 1, "same status": int(claimed[track] == cause.status)})
        else:
            counts[
                "abstained"
                if track in abstained
                else "denied"
                if track in tracks.values()
                else "not an agent"
            ] += 1
    for link in graph.inter_node_edges:
        is_scripted = {tracks[link.source], tracks[link.target]} == drive.linked
        counts.update({"links": 1, "false links": int(not is_scripted)})
    if truth.held_by_signal:
        counts.update({"signals": 1, "signals unexplained": int(graph.explanation == "unexplained")})
    return counts


def recall(counts: Counter[str]) -> float:
    return counts["found"] / counts["true"] if counts["true"] else float("nan")


def false_share(counts: Counter[str]) -> float:
    claims = counts["found"] + counts["false"]
    return counts["false"] / claims if claims else float("nan")


def report_causes(seeds: range, step: int) -> None:
    by_scenario: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for drive, sample in synthetic(seeds, step):
        by_scenario[drive.scenario].update(tally(drive, sample))
    total = sum(by_scenario.values(), Counter())
    print(f"Synthetic drives, seeds {seeds[0]} to {seeds[-1]}, step {step}\n")
    print_row("Scenario", *COLUMNS.values(), "Recall", "False share")
    print_row(*["---"] * (len(COLUMNS) + 3))
    for name, counts in [*sorted(by_scenario.items()), ("all", total)]:
        shares = (f"{share:.1%}".replace("nan%", "–") for share in (recall(counts), false_share(counts)))
        print_row(name, *(counts[column] for column in COLUMNS), *shares)
    unexplained, signals = total["signals unexplained"], total["signals"]
    print(f"\n{unexplained} of {signals} samples held by a signal are `unexplained`.\n")


def report_fit(kind: str, path: Path) -> None:
    """Mean distances from the log along its path, from T=0 to 4 s."""
    errors_m, seconds = defaultdict(list), []
    explanations: Counter[str | None] = Counter()
    for sample in read(kind, path, step=1):
        simulator = Simulator(sample)
        elapsed_s = simulator.ego.times_s[NOW + 1 :]
        driven_m = simulator.ego.along_m[NOW + 1 :] - simulator.ego.along_m[NOW]
        speeds_mps = sample.record.ego_speed_mps, driven_m @ elapsed_s / (elapsed_s @ elapsed_s)
        constant_m = [np.abs(speed * elapsed_s - driven_m).mean() for speed in speeds_mps]
        for name in (sample.record.scene_id, "all"):
            errors_m[name].append([simulator.fit_error_m, *constant_m])
        started = time.process_time()
        explanations[author_graph(sample).explanation] += 1
        seconds.append(time.process_time() - started)
    print(f"Real drives, {kind}, every keyframe\n")
    print_row("Scene", "Samples", "Fitted driver", "Speed at T=0, held", "Best constant speed")
    print_row(*["---"] * 5)
    for name in sorted(errors_m, key=lambda name: (name == "all", name)):
        print_row(name, len(errors_m[name]), *(f"{mean:.2f} m" for mean in np.mean(errors_m[name], axis=0)))
    print(f"\nExplanations: {', '.join(f'{count} {name}' for name, count in explanations.most_common())}.")
    print(f"A graph takes {np.mean(seconds):.3f} s of CPU on average.\n")


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first-seed", type=int, default=40_000, help="lower seeds were tuned on")
    parser.add_argument("--drives", type=int, default=550)
    parser.add_argument("--step", type=int, default=8, help="keyframes between synthetic samples")
    for kind in REAL_KINDS:
        parser.add_argument(f"--{kind}", type=Path, help="a folder of real logs; every keyframe is used")
    options = parser.parse_args()
    if options.drives > 0:
        report_causes(range(options.first_seed, options.first_seed + options.drives), options.step)
    for kind in REAL_KINDS:
        if path := getattr(options, kind):
            report_fit(kind, path)


if __name__ == "__main__":
    main()
