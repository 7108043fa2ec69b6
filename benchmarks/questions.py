"""How far built questions can be answered without looking, and whether their answers are true.

python -m benchmarks.questions --nuscenes /data/nuscenes --argoverse2 /data/av2
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import mean

from benchmarks.simulator import read, synthetic, tracks_of
from drivebench_pipeline.construction.balancing.checks import benchmark_checks
from drivebench_pipeline.construction.balancing.rules import balance
from drivebench_pipeline.construction.categories import BY_NAME
from drivebench_pipeline.construction.graphs.authoring import author_graph
from drivebench_pipeline.construction.graphs.stages import prune
from drivebench_pipeline.construction.interventions import Trials, has_trajectory, simulated_path
from drivebench_pipeline.construction.questions.authoring import author_questions
from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.domain.tasks import Query, observe
from drivebench_pipeline.models.baselines import rule_based
from drivebench_pipeline.simulation.synthetic.drives import SyntheticDrive

Item = tuple[Sample, Question]


def report(title: str, samples: Sequence[Sample]) -> list[Item]:
    """Build as the pipeline does, print the figures, and return what balancing kept."""
    candidates: list[Question] = []
    items: list[Item] = []
    paths_passed = []
    for sample in samples:
        graph = prune(author_graph(sample))
        candidates += (written := author_questions(sample, graph).questions)
        kept, _ = balance(written)
        items += [(sample, question) for question in kept]
        if asked := list(filter(has_trajectory, kept)):
            trials = Trials(sample, graph)
            paths_passed += [bool(simulated_path(trials, question).checks_passed) for question in asked]
    questions = [question for _, question in items]
    print(f"\n{title}: {len(samples)} samples, {len({q.sample_key for q in questions})} with questions")
    for check in benchmark_checks(questions, [candidate.rung for candidate in candidates]):
        print(check.detail)
    names = Counter(question.subtype or question.category for question in questions)
    print("By category:", ", ".join(f"{name} {names[name]}" for name in BY_NAME))
    n_words = mean(len(question.question.split()) for question in questions)
    print(f"{len(questions) / len(samples):.1f} questions a sample, of {n_words:.1f} words each")
    print(f"The rule-based baseline scores {mean(by_rules(*item) for item in items):.1%}")
    print(f"{sum(paths_passed)} trajectories are kept; {paths_passed.count(False)} fail a check")
    return items


def by_rules(sample: Sample, question: Question) -> bool:
    q = question.in_words()
    query = Query(task="qa", question=q.question, answer_format=q.answer_format, options=q.options)
    return rule_based.answer(observe(sample.record, sample.agents), query).split()[-1] == q.correct_answer


def agrees_with_truth(sample: Sample, question: Question, drive: SyntheticDrive) -> bool | None:
    """For a question about removing one agent or turning a light green: whether the controller agrees."""
    action = question.intervention.simulated if question.intervention else None
    assert sample.record.frame_index is not None
    if not action or action.name != "remove" or action.passes_on or len(question.marks) > 1:
        return None
    [track] = (tracks_of(sample)[label] or "" for label in action.labels)
    cause = drive.truth_at(sample.record.frame_index).causes.get(track)
    has_effect = (
        cause and not cause.redundant_with and (cause.status == "active_sustaining" or action.frame != "T=0")
    )
    return (question.correct_answer == "Yes") == bool(has_effect)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=30000)
    parser.add_argument("--drives", type=int, default=320)
    parser.add_argument("--nuscenes", type=Path, nargs="+", default=[])
    parser.add_argument("--argoverse2", type=Path, nargs="+", default=[])
    parser.add_argument("--step", type=int, default=1, help="Keyframes between the real logs' samples.")
    args = parser.parse_args()
    if made := synthetic(range(args.first_seed, args.first_seed + args.drives), 8):
        drives = {drive.scene_id: drive for drive, _ in made}
        items = report("Synthetic", [sample for _, sample in made])
        agreed = Counter(agrees_with_truth(sample, q, drives[q.scene_id]) for sample, q in items)
        print(f"{agreed[True]} of {agreed[True] + agreed[False]} removal answers agree with the controller")
    paths = {"nuscenes": args.nuscenes, "argoverse2": args.argoverse2}
    if real := [s for kind in paths for path in paths[kind] for s in read(kind, path, args.step)]:
        report("Real", real)


if __name__ == "__main__":
    main()
