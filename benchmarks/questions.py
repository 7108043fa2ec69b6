"""How far built questions can be answered without looking, and whether their answers are true.

python benchmarks/questions.py --first-seed 20000 --drives 420 --real /data/nuscenes
"""

import argparse
import json
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import mean

import numpy as np
from simulator import read

from drivebench_pipeline.construction.graphs import author_graph
from drivebench_pipeline.construction.pruning import prune
from drivebench_pipeline.construction.questions.authoring import author_questions
from drivebench_pipeline.domain import forms
from drivebench_pipeline.domain.observations import Query, observe
from drivebench_pipeline.domain.questions import LETTERS, Question
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.models.baselines import blind, rule_based
from drivebench_pipeline.simulation.synthetic import Drive, generate, write_nuscenes

Item = tuple[Sample, Question]


def built(samples: Iterable[Sample]) -> list[Item]:
    return [(s, question) for s in samples for question in author_questions(s, prune(author_graph(s)))]


def meanings(question: Question) -> dict[str, str]:
    """What each answer asserts, whatever the polarity or the order of options."""
    if question.options:
        return {option[0]: option[3:] for option in question.options}
    inverted = forms.recognise(question.question)[1]
    return {"Yes": str(not inverted), "No": str(inverted)}


def form_of(question: Question) -> str:
    return forms.recognise(question.question)[0].name


def subject_of(question: Question) -> str:
    """The text without its form's own words."""
    form, inverted = forms.recognise(question.question)
    own = set(form.texts[inverted].replace("{subject}", "").replace(",", " ").replace("?", " ").split())
    words = question.question.replace(",", " ").replace("?", " ").split()
    return " ".join(word for word in words if word not in own)


def blind_learner(training: list[Question], *cues: Callable[[Question], str]) -> Callable[[Item], str]:
    """Picks the assertion that was most often true under the same cues, trusting later cues as they recur."""
    seen: defaultdict[tuple[int, str, str], list[bool]] = defaultdict(list)
    for question in training:
        for level, cue in enumerate(cues):
            for answer, meaning in meanings(question).items():
                seen[level, cue(question), meaning].append(answer == question.correct_answer)

    def share(question: Question, meaning: str) -> float:
        estimate = 1 / len(question.choices)
        for level, cue in enumerate(cues):
            outcomes = seen[level, cue(question), meaning]
            estimate = (sum(outcomes) + 2 * estimate) / (len(outcomes) + 2)
        return estimate

    return lambda item: max(meanings(item[1]).items(), key=lambda pair: share(item[1], pair[1]))[0]


def by_rules(item: Item) -> str:
    sample, q = item
    query = Query(task="qa", question=q.question, answer_format=q.answer_format, options=q.options)
    return rule_based.answer(observe(sample.record, sample.agents), query).split()[-1]


def longest(item: Item) -> str:
    options = item[1].options
    return max(options, key=len)[0] if options else "No"


def accuracy_table(items: list[Item], training: list[Question]) -> None:
    counts = Counter(question.correct_answer for _, question in items)
    word, letter = max(("Yes", "No"), key=counts.__getitem__), max(LETTERS, key=counts.__getitem__)
    answerers: dict[str, Callable[[Item], str]] = {
        "Best constant answer": lambda item: letter if item[1].options else word,
        "Longest option, or No": longest,
        "Knows each form's odds": blind_learner(training, form_of),
        "Knows the names' odds too": blind_learner(
            training, form_of, lambda q: f"{form_of(q)} {subject_of(q)}"
        ),
        "Rule-based": by_rules,
    }
    groups = [[item for item in items if item[1].answer_format == kind] for kind in ("binary", "mcq")]
    print(f"| Answerer | Yes/No ({len(groups[0])}) | Multiple choice ({len(groups[1])}) | All |")
    rows = {"Chance": lambda item: 1 / len(item[1].choices)}
    rows |= {name: lambda item, f=f: f(item) == item[1].correct_answer for name, f in answerers.items()}
    for name, score in rows.items():
        scores = [[float(score(item)) for item in group] for group in groups]
        print(
            f"| {name} |", " | ".join(f"{mean(s or [0]):.1%}" for s in (*scores, scores[0] + scores[1])), "|"
        )


def truth_agreement(items: list[Item], drives: dict[str, Drive]) -> None:
    """Answers about removing one agent, against the synthetic ego's own controller."""
    agreed = []
    for sample, q in items:
        action = q.intervention and q.intervention.simulated
        if action and action.name == "remove" and len(action.labels) == 1:
            [track] = (agent.track_id for agent in sample.agents if agent.label in action.labels)
            cause = drives[q.scene_id].truth_at(sample.record.frame_index).causes.get(track)
            in_time = cause and (cause.status == "active_sustaining" or action.frame == "T=-1.5")
            claimed = bool(q.options) or meanings(q)[q.correct_answer] == "True"
            agreed.append(claimed == bool(in_time and not cause.redundant_with))
    print(f"{sum(agreed)} of {len(agreed)} removal answers agree with the synthetic controller")


def path_errors(samples: list[Sample]) -> None:
    for name, answer in (("constant velocity", blind.constant_velocity), ("rule-based", rule_based.answer)):
        errors_m = []
        for sample in samples:
            truth = [state for state in sample.record.future if state.t_s <= 3]
            query = Query(task="bte", frame="T=0", times_s=[state.t_s for state in truth])
            points = json.loads(answer(observe(sample.record, sample.agents), query))["waypoints"]
            errors_m += [np.hypot(p["x"] - s.x_m, p["y"] - s.y_m) for p, s in zip(points, truth, strict=True)]
        print(f"observed-trajectory ADE, {name}: {mean(errors_m):.2f} m")


def report(title: str, samples: list[Sample], items: list[Item], training: list[Question]) -> None:
    questions = [question for _, question in items]
    print(
        f"\n{title}: {len(samples)} samples, {len(questions)} questions",
        Counter(q.qa_type for q in questions),
    )
    yes = defaultdict(list)
    for question in (question for question in questions if not question.options):
        yes[question.category].append(question.correct_answer == "Yes")
    print("Yes by category:", ", ".join(f"{c} {mean(v):.0%} of {len(v)}" for c, v in sorted(yes.items())))
    for form in (forms.WHICH, forms.ROLE_IF_ENTERS, forms.ROLE_IF_STOPS):
        right = [meanings(q)[q.correct_answer] for q in questions if form_of(q) == form.name]
        print(form.name, Counter("a road user" if text.startswith("The") else text for text in right))
    accuracy_table(items, training)
    path_errors(samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=20000)
    parser.add_argument("--drives", type=int, default=420, help="Half train the blind learners.")
    parser.add_argument("--real", type=Path, help="A nuScenes folder, read at step 2.")
    args = parser.parse_args()
    drives = {d.scene_id: d for d in map(generate, range(args.first_seed, args.first_seed + args.drives))}
    with tempfile.TemporaryDirectory() as folder:
        write_nuscenes(drives.values(), Path(folder), images=False)
        samples = read(Path(folder), 8)
    held_out = [sample for sample in samples if drives[sample.record.scene_id].seed % 2]
    training = [q for _, q in built(s for s in samples if not drives[s.record.scene_id].seed % 2)]
    items = built(held_out)
    report("Synthetic", held_out, items, training)
    truth_agreement(items, drives)
    if args.real:
        samples = read(args.real, 2)
        report("Real", samples, built(samples), training)


if __name__ == "__main__":
    main()
