"""A sample's questions."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from drivebench_pipeline.construction.balancing.options import shuffled
from drivebench_pipeline.construction.interventions import ANCHORS, Trials
from drivebench_pipeline.construction.questions.choosing import choose
from drivebench_pipeline.construction.questions.experiments import Experiments, Finding
from drivebench_pipeline.construction.questions.items import Item
from drivebench_pipeline.construction.questions.reasoning import explain, explain_choice, in_words
from drivebench_pipeline.construction.questions.subjects import Subject, subjects_of
from drivebench_pipeline.construction.questions.topics import topics_of
from drivebench_pipeline.domain import forms
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.graphs import SIMULATOR, Graph
from drivebench_pipeline.domain.question_categories import difficulty_of
from drivebench_pipeline.domain.questions import (
    LETTERS,
    Intervention,
    Question,
    SimulatedAction,
    future_hints,
)
from drivebench_pipeline.domain.records import Sample

MOST_TRAJECTORIES = 4
_ID_DIGITS = 8
_OPERATIONS = {"remove": "remove", "keep_only": "remove", "enter_path": "activate"}


def author_questions(sample: Sample, graph: Graph) -> list[Question]:
    subjects = subjects_of(sample, graph)
    if not subjects:
        return []
    experiments = Experiments(Trials(sample, graph), graph, subjects)
    writer = _Writer(sample, experiments)
    items = choose(topics_of(graph, experiments), experiments, graph.sample_key)
    questions = [question for item in items for question in writer.questions(item)]
    return sorted(questions, key=lambda question: question.question_id)


class _Writer:
    def __init__(self, sample: Sample, experiments: Experiments) -> None:
        self._record, self._experiments = sample.record, experiments
        self._with_paths: list[SimulatedAction] = []
        self._contrasts: Counter[frozenset[str]] = Counter()

    def questions(self, item: Item) -> Iterator[Question]:
        """A hash decides the order of the names, and whether an effect or its absence is asked for."""
        topic = item.topic
        named = [topic.subject, *filter(None, [item.partner])]
        seed = self._record.sample_key, topic.form.name, sorted(subject.identity for subject in named)
        seen = tuple(s.name for s in sorted(named, key=lambda s: stable_int(seed, s.identity)))
        polarity = self._polarity(item, seed)
        if item.kind == "choice":
            yield self._choice(item, named, topic.form.text(seen=seen, polarity=polarity), polarity)
            return
        pair_id = "/".join([*self._record.sample_key, self._id(item, seed)])
        for number, finding in enumerate(item.findings):
            about = [finding.subject, *filter(None, [finding.other])]
            if item.kind == "contrast":
                text = topic.form.text(item.pointers[number], forms.THE_OTHER, seen=seen, polarity=polarity)
            else:
                polarity += number if item.kind == "mirrored" else 0
                text = finding.form.text(*(subject.name for subject in about), polarity=polarity)
            answer = forms.yes_or_no(finding.has_effect, polarity)
            yield Question(
                **self._common(item, text, about, finding),
                answer_format="binary",
                correct_answer=answer,
                accepted_answers=[answer],
                pair_id=pair_id,
                reasoning=explain(finding, self._experiments),
            )

    def _polarity(self, item: Item, seed: object) -> int:
        form = item.topic.form
        if item.kind == "contrast":  # Opposite pointers take turns at Yes, which leaves less to luck.
            axis = frozenset(item.pointers)
            self._contrasts[axis] += 1
            turn = stable_int(self._record.sample_key, axis) + self._contrasts[axis]
            return (turn + (item.where_it_matters == min(axis))) % 2
        allowed = {"choice": range(len(form.texts)), "mirrored": form.mirrors}.get(item.kind, range(2))
        return allowed[stable_int(seed, "polarity") % len(allowed)]

    def _choice(self, item: Item, named: list[Subject], text: str, polarity: int) -> Question:
        options, lookalike = item.topic.form.options, None
        if item.topic.form is forms.RELATION:
            key = item.relation or ""
        else:
            closer, farther = (s in item.holds_of for s in sorted(named, key=lambda s: s.distance_m))
            key = forms.claims_right((closer, farther), polarity)
            lookalike = forms.claims_right((farther, closer), polarity)
        tags = {lookalike: "mis_visual", key: "correct"}
        letter = LETTERS[options.index(key)]
        question = Question(
            **self._common(item, text, named, item.findings[0]),
            answer_format="mcq",
            options=[f"{LETTERS[n]}) {option}" for n, option in enumerate(options)],
            option_tags=[tags.get(option, "mis_causal") for option in options],
            correct_answer=letter,
            accepted_answers=[letter],
            reasoning=explain_choice(item, self._experiments),
        )
        return shuffled(question)

    def _common(self, item: Item, text: str, about: list[Subject], finding: Finding) -> dict[str, Any]:
        category, subgraph = item.topic.category, item.topic.subgraph
        structure = subgraph.structure if subgraph else None
        return {
            "scene_id": self._record.scene_id,
            "sample_id": self._record.sample_id,
            "question_id": self._id(item, self._record.sample_key, text),
            "qa_type": category.qa_type,
            "rung": category.rung,
            "category": category.code,
            "subtype": category.subtype,
            "question": text,
            "author": SIMULATOR,
            "difficulty": difficulty_of(category.rung, structure, needs_geometry=category.code == "AB"),
            "graph_structure": structure,
            "subgraph_id": subgraph.subgraph_id if subgraph else None,
            "causal_status": about[0].status,
            "referenced_elements": [subject.label for subject in about],
            "intervention": self._intervention(
                finding, finding.form.has_trajectory and item.kind != "choice"
            ),
            "is_guessable": item.is_guessable,
            "reveals_future": future_hints(self._record.nav_command),
        }

    @staticmethod
    def _id(item: Item, *seed: object) -> str:
        return f"{item.topic.category.code}{stable_int(*seed) % 10**_ID_DIGITS:0{_ID_DIGITS}d}"

    def _intervention(self, finding: Finding, is_stated: bool) -> Intervention:
        action, trials = finding.action, self._experiments.trials
        changes_path = None
        if is_stated and action not in self._with_paths and len(self._with_paths) < MOST_TRAJECTORIES:
            changes_path = trials.changes_path(action)
            self._with_paths += [action] if changes_path else []
        is_controlled = finding.form in (forms.CONTROLLED, forms.BYPASS)
        return Intervention(
            target_entity_id=action.labels[0],
            target_entity_type="agent",
            operation=_OPERATIONS.get(action.name, "state_change"),
            operation_detail=in_words(finding),
            evaluation_mode="planner",
            temporal_anchor=ANCHORS[action.frame],
            frozen_entities=[finding.other.label] if finding.other and is_controlled else [],
            propagated_descendants=list(trials.freed(action)),
            trajectory_changes=changes_path,
            simulated=action,
        )
