"""How well the simulator finds true causes in synthetic drives, and how much it explains of real ones.

python -m benchmarks.simulator --nuscenes /data/nuscenes --tracks /data/fleet --key-objects key_objects.csv
"""

import argparse
import csv
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import yaml

from drivebench_pipeline.construction.graphs.authoring import author_graph
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.project import Project
from drivebench_pipeline.simulation.ego import NOW
from drivebench_pipeline.simulation.simulator import Simulator
from drivebench_pipeline.simulation.synthetic.controller import SIGNAL
from drivebench_pipeline.simulation.synthetic.drives import SyntheticDrive, generate
from drivebench_pipeline.simulation.synthetic.nuscenes import write_nuscenes
from drivebench_pipeline.simulation.synthetic.scenarios import SCRIPTS
from drivebench_pipeline.simulation.synthetic.tracks import write_tracks
from drivebench_pipeline.sources.catalog import catalog

REAL_KINDS = ("nuscenes", "argoverse2", "openscene", "tracks")
EXPLANATIONS = ("explained", "unconstrained", "unexplained", "uncertain")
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
    """Consecutive seeds take all the scenarios in turn."""
    drives = [generate(seed, list(SCRIPTS)[seed % len(SCRIPTS)]) for seed in seeds]
    samples = []
    for kind, write in (("nuscenes", write_nuscenes), ("tracks", write_tracks)):
        if chosen := [drive for drive in drives if drive.scene_id.startswith(kind)]:
            with tempfile.TemporaryDirectory() as folder:
                write(chosen, Path(folder), images=False)
                samples += read(kind, Path(folder), step)
    by_id = {drive.scene_id: drive for drive in drives}
    return [(by_id[sample.record.scene_id], sample) for sample in samples]


def tracks_of(sample: Sample) -> dict[str, str | None]:
    """By label, the id under which a synthetic drive's truth knows each agent and signal."""
    signals = {s.label: SIGNAL if s.signal_id == "lane-0" else s.signal_id for s in sample.record.signals}
    return {**signals, **{agent.label: agent.track_id for agent in sample.agents}}


def tally(drive: SyntheticDrive, sample: Sample) -> Counter[str]:
    """Each true cause is found, abstained on, not among the sample's agents, or denied."""
    assert sample.record.frame_index is not None
    truth = drive.truth_at(sample.record.frame_index)
    graph, tracks = author_graph(sample), tracks_of(sample)
    active = [edge for edge in graph.ego_edges if edge.active]
    claimed = {tracks[edge.source]: edge.causal_status for edge in active if edge.source in tracks}
    names_a_place = any(edge.source not in tracks for edge in active)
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
        ends = {tracks.get(link.source), tracks.get(link.target)}
        is_scripted = ends == ({SIGNAL, next(iter(drive.actors))} if SIGNAL in ends else drive.linked)
        counts.update({"links": 1, "false links": int(not is_scripted)})
    if truth.held_by_signal:
        counts.update({"signals": 1, "signals unexplained": int(graph.explanation == "unexplained")})
    counts["places" if truth.held_by_signal else "false"] += names_a_place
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
    print(f"\nOf {signals} samples held by an unlogged signal, {unexplained} are `unexplained`, and")
    print(f"{total['places']} are put down to its stop line.\n")


def report_real(samples: Sequence[Sample]) -> list[Graph]:
    """Print each scene's explanations, and mean distances from the log along its path from T=0 to 4 s."""
    errors_m, graphs, seconds = defaultdict(list), [], []
    explanations: defaultdict[str, Counter[str | None]] = defaultdict(Counter)
    for sample in samples:
        simulator = Simulator(sample)
        elapsed_s = simulator.ego.times_s[NOW + 1 :]
        driven_m = simulator.ego.along_m[NOW + 1 :] - simulator.ego.along_m[NOW]
        speeds_mps = sample.record.ego_speed_mps, driven_m @ elapsed_s / (elapsed_s @ elapsed_s)
        constant_m = [np.abs(speed * elapsed_s - driven_m).mean() for speed in speeds_mps]
        started = time.process_time()
        graphs.append(author_graph(sample))
        seconds.append(time.process_time() - started)
        for name in (sample.record.scene_id, "all"):
            errors_m[name].append([simulator.fit_error_m, *constant_m])
            explanations[name][graphs[-1].explanation] += 1
    print("Real drives, every keyframe\n")
    print_row("Scene", "Samples", *EXPLANATIONS, "Fitted driver", "Speed at T=0, held", "Best constant speed")
    print_row(*["---"] * 9)
    for name in sorted(errors_m, key=lambda name: (name == "all", name)):
        means = (f"{mean:.2f} m" for mean in np.mean(errors_m[name], axis=0))
        print_row(name, len(errors_m[name]), *(explanations[name][e] for e in EXPLANATIONS), *means)
    share = explanations["all"]["uncertain"] / len(samples)
    print(f"\n{share:.1%} are `uncertain`. A graph takes {np.mean(seconds):.3f} s of CPU on average.\n")
    return graphs


def report_key_objects(samples: Sequence[Sample], graphs: Sequence[Graph], table: Path) -> None:
    """Print how many road users that are claimed as causes were marked by DriveLM's annotators: in the same
    keyframe, which is the strict test, and anywhere in the scene.
    """
    with table.open(encoding="utf-8") as file:
        marked = [(row["scene"], int(row["keyframe"]), row["instance_token"]) for row in csv.DictReader(file)]
    in_keyframe, in_scene = [], []
    for sample, graph in zip(samples, graphs, strict=True):
        own = [row[1:] for row in marked if sample.record.scene_id.endswith(row[0])]
        here = {track for keyframe, track in own if keyframe == sample.record.frame_index}
        active = {edge.source for edge in graph.ego_edges if edge.active}
        for agent in (agent for agent in sample.agents if own and agent.label in active):
            in_scene.append(any(agent.track_id == track for _, track in own))
            in_keyframe += [agent.track_id in here] if here else []
    for where, found in (("in that keyframe", in_keyframe), ("somewhere in the scene", in_scene)):
        print(f"{sum(found)} of {len(found)} claimed causes are key objects {where}.")


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first-seed", type=int, default=60_000, help="lower seeds were tuned on")
    parser.add_argument("--drives", type=int, default=560)
    parser.add_argument("--step", type=int, default=8, help="keyframes between synthetic samples")
    for kind in REAL_KINDS:
        parser.add_argument(f"--{kind}", type=Path, nargs="+", default=[], help="folders of real logs")
    parser.add_argument("--key-objects", type=Path, help="a CSV with scene, keyframe and instance_token")
    options = parser.parse_args()
    if options.drives > 0:
        report_causes(range(options.first_seed, options.first_seed + options.drives), options.step)
    if real := [s for kind in REAL_KINDS for path in getattr(options, kind) for s in read(kind, path, 1)]:
        graphs = report_real(real)
        if options.key_objects:
            report_key_objects(real, graphs, options.key_objects)


if __name__ == "__main__":
    main()
