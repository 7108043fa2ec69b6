"""A sample's questions, as marked twins and as choices among lettered boxes."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from drivebench_pipeline.config.schema import MARKED_CAMERAS
from drivebench_pipeline.construction.categories import BY_NAME, QuestionCategory, difficulty_of
from drivebench_pipeline.construction.interventions import ANCHORS, Trials
from drivebench_pipeline.construction.questions.controls import (
    KeyedSubjects,
    QuestionPlan,
    choose,
    shared_camera,
)
from drivebench_pipeline.construction.questions.experiments import Experiments
from drivebench_pipeline.construction.questions.question_types import QuestionType
from drivebench_pipeline.construction.questions.subjects import Subject, added_nodes, subjects_of
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.graphs import SIMULATOR, Graph, subgraphs_of
from drivebench_pipeline.domain.naming import as_driver_says
from drivebench_pipeline.domain.questions import (
    BLUE,
    LETTERS,
    NONE_OPTION,
    RED,
    Intervention,
    Mark,
    Question,
    box_option,
    future_hints,
)
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.domain.text import capitalised
from drivebench_pipeline.simulation.bodies import NEVER_S
from drivebench_pipeline.simulation.ego import NOW, STANDING_MPS

MOST_TRAJECTORIES = 4
GRAPH_AUTHOR = "graph"
_ID_DIGITS = 8
_OPERATIONS = {"remove": "remove", "keep_only": "remove", "enter_path": "activate", "edge_in": "activate"}


@dataclass(frozen=True)
class Authored:
    """A sample's questions, and warnings about those that could not be asked."""

    questions: list[Question]
    warnings: list[str]
    """What kept a signal or obstacle from being asked about, or others because of it."""


def author_questions(
    sample: Sample,
    graph: Graph,
    cameras: Collection[str] = MARKED_CAMERAS,
    own_types: Sequence[QuestionType] = (),
) -> Authored:
    """Write a sample's questions, marking subjects in these cameras."""
    experiments = Experiments(Trials(sample, graph), graph)
    subjects = subjects_of(experiments.simulator, graph, cameras)
    writer = _QuestionWriter(sample, graph, experiments, subjects)
    plans = choose(subjects, experiments, graph.sample_key, own_types)
    questions = [question for plan in plans for question in writer.questions(plan)]
    questions.sort(key=lambda question: question.question_id)
    return Authored(questions, list(_warnings(sample, graph, experiments, subjects, questions)))


def _warnings(
    sample: Sample, graph: Graph, experiments: Experiments, subjects: list[Subject], questions: list[Question]
) -> Iterator[str]:
    active = {edge.source for edge in graph.ego_edges if edge.active}
    asked = {mark.element for question in questions for mark in question.marks}
    for name in (node.id for node in added_nodes(sample, graph) if node.id in active - asked):
        if any(subject.label == name for subject in subjects):
            yield f"{name} gets no question, since nothing else in view can serve as its twin."
        else:
            yield (
                f"{name} gets no question, since it cannot be marked. Set its box or its stop line with "
                "`drivebench review`."
            )
    for name in experiments.unplaced_causes:
        yield (
            f"The graph does not say where {name} makes the ego stop, so no question claims that the ego "
            "would be faster without a road user who crosses its path. Set its stop line with `drivebench "
            "review`."
        )


class _QuestionWriter:
    def __init__(
        self, sample: Sample, graph: Graph, experiments: Experiments, subjects: list[Subject]
    ) -> None:
        self._record, self._trials, self._subgraphs = sample.record, experiments.trials, subgraphs_of(graph)
        self._causes = [subject for subject in subjects if subject.slows]
        self._n_trajectories = 0

    def questions(self, plan: QuestionPlan) -> list[Question]:
        return [self._choice(plan)] if plan.type.none_category else self._twins(plan)

    def _twins(self, plan: QuestionPlan) -> list[Question]:
        kind, everyone = plan.type, [subject for case in plan.cases for subject in case.subjects]
        category, noun = BY_NAME[kind.category], _noun(everyone)
        has_paths = self._has_paths(plan)
        self._n_trajectories += len(plan.cases) if has_paths else 0
        pair_id = "/".join([*self._record.sample_key, self._id(category, kind.wording, everyone)])
        questions = []
        for case in plan.cases:
            answer, marks = "Yes" if case.finding.answer else "No", _marks(case.subjects, (RED, BLUE))
            outcome = self._outcome(plan, case)
            situations = [self._situation(subject) for subject in case.subjects if subject.agent]
            questions.append(
                Question(
                    **self._common(plan, category, case.subjects, marks),
                    question=_with_marks(kind.wording, noun),
                    question_in_words=_in_words(kind.wording, marks),
                    answer_format="binary",
                    correct_answer=answer,
                    accepted_answers=[answer],
                    pair_id=pair_id,
                    reasoning=as_driver_says([*situations, outcome, *self._true_causes(case)]),
                    intervention=self._intervention(plan, case, noun, marks, has_paths),
                )
            )
        return questions

    def _choice(self, plan: QuestionPlan) -> Question:
        kind, subjects = plan.type, [case.subjects[0] for case in plan.cases]
        marks, letters = _marks(subjects, LETTERS), LETTERS[: len(subjects) + 1]
        right = next((place for place, case in enumerate(plan.cases) if case.finding.answer), len(subjects))
        category = BY_NAME[str(kind.none_category if right == len(subjects) else kind.category)]
        texts = [*map(box_option, letters[:-1]), NONE_OPTION]
        key_first = sorted(plan.cases, key=lambda case: not case.finding.answer)
        return Question(
            **self._common(plan, category, [case.subjects[0] for case in key_first], marks),
            question=kind.wording.format(red=f"the marked {_noun(subjects)}s"),
            question_in_words=kind.wording.format(red="these"),
            answer_format="mcq",
            options=[f"{letter}) {text}" for letter, text in zip(letters, texts, strict=True)],
            option_tags=["correct" if place == right else "mis_visual" for place in range(len(letters))],
            correct_answer=letters[right],
            accepted_answers=[letters[right]],
            reasoning=as_driver_says(self._outcome(plan, case) for case in key_first),
        )

    def _common(
        self, plan: QuestionPlan, category: QuestionCategory, about: Sequence[Subject], marks: list[Mark]
    ) -> dict[str, Any]:
        """Twins share their subgraph and difficulty, which are those of the Yes."""
        yes = {s.label for case in plan.cases if case.finding.answer for s in case.subjects}
        fitting = (s for s in self._subgraphs if s.structure in category.structures and set(s.members) == yes)
        subgraph = next(fitting, None)
        structure = subgraph.structure if subgraph else None
        is_claim = plan.type.experiment is Experiments.as_the_graph_says
        return {
            "scene_id": self._record.scene_id,
            "sample_id": self._record.sample_id,
            "question_id": self._id(category, plan.type.wording, about),
            "qa_type": category.qa_type,
            "rung": category.rung,
            "category": category.code,
            "subtype": category.subtype,
            "marks": marks,
            "author": GRAPH_AUTHOR if is_claim else SIMULATOR,
            "difficulty": difficulty_of(category.rung, structure, needs_geometry=category.code == "AB"),
            "graph_structure": structure,
            "subgraph_id": subgraph.subgraph_id if subgraph else None,
            "causal_status": about[0].status,
            "referenced_elements": [subject.label for subject in about],
            "reveals_future": future_hints(self._record.nav_command),
        }

    def _id(self, category: QuestionCategory, wording: str, about: Sequence[Subject]) -> str:
        number = stable_int(self._record.sample_key, wording, [subject.identity for subject in about])
        return f"{category.code}{number % 10**_ID_DIGITS:0{_ID_DIGITS}d}"

    def _has_paths(self, plan: QuestionPlan) -> bool:
        """Both twins get a trajectory or neither, so that being asked for one does not tell the answer."""
        if plan.type.premise is None or self._n_trajectories + len(plan.cases) > MOST_TRAJECTORIES:
            return False
        findings = [case.finding for case in plan.cases]
        return all(f.action and self._trials.changes_path(f.action) is f.answer for f in findings)

    def _intervention(
        self, plan: QuestionPlan, case: KeyedSubjects, noun: str, marks: list[Mark], has_path: bool
    ) -> Intervention | None:
        """Only a question that supposes a change has one."""
        action, premise = case.finding.action, plan.type.premise
        if action is None or BY_NAME[plan.type.category].rung < 2:
            return None
        others = [subject.label for subject in case.subjects[1:] if subject.label not in action.labels]
        target = next(subject for subject in case.subjects if subject.label == action.labels[0])
        return Intervention(
            target_entity_id=target.label,
            target_entity_type="agent" if target.agent else "infrastructure",
            operation="state_change" if target.signal_state else _OPERATIONS.get(action.name, "state_change"),
            operation_detail=premise and _with_marks(f"{premise}.", noun),
            detail_in_words=premise and _in_words(f"{premise}.", marks),
            evaluation_mode="planner",
            temporal_anchor=ANCHORS[action.frame],
            frozen_entities=others if action.name == "remove" and not action.passes_on else [],
            propagated_descendants=list(self._trials.freed(action)),
            trajectory_changes=case.finding.answer if has_path else None,
            simulated=action,
        )

    def _outcome(self, plan: QuestionPlan, case: KeyedSubjects) -> str:
        template = plan.type.if_yes if case.finding.answer else plan.type.if_no
        names = dict(zip((RED, BLUE), (s.best_mark.in_words for s in case.subjects), strict=False))
        if len(names) == 1 and case.subjects[0].agent and not plan.type.none_category:
            names[RED] = "that road user"  # The sentence before has named it.
        return template.format(**names, m=f"{case.finding.figure:.0f} m")

    def _situation(self, subject: Subject) -> str:
        simulator, name = self._trials.simulator, subject.best_mark.in_words
        conflict = simulator.conflicts.get(subject.label)
        is_still = simulator.bodies[subject.label].speed_mps[NOW] < STANDING_MPS
        if conflict is None:
            return f"{name} is {'standing' if is_still else 'moving'} clear of my path"
        if conflict.until_s[NOW] == 0:
            return f"{name} is {'standing' if is_still else 'moving'} in my path"
        if conflict.until_s[NOW] < NEVER_S:
            return f"{name} is about to enter my path"
        return f"{name} has just left my path"

    def _true_causes(self, case: KeyedSubjects) -> list[str]:
        """What does hold the ego back, where the subjects do not."""
        if not self._causes or not all(s.is_idle and not s.signal_state for s in case.subjects):
            return []
        return [f"I am held back by {' and '.join(cause.best_mark.in_words for cause in self._causes)}"]


def _noun(subjects: Sequence[Subject]) -> str:
    if all(subject.signal_state for subject in subjects):
        return "signal"
    return "road user" if all(subject.agent for subject in subjects) else "object"


def _marks(subjects: Sequence[Subject], tags: Sequence[str]) -> list[Mark]:
    camera = str(shared_camera(subjects))
    return [s.marks[camera].model_copy(update={"tag": tag}) for s, tag in zip(subjects, tags, strict=False)]


def _with_marks(text: str, noun: str) -> str:
    if "{blue}" not in text:
        return capitalised(text.format(red=f"the marked {noun}"))
    first, second = sorted((RED, BLUE), key=lambda colour: text.index(f"{{{colour}}}"))
    how = "in the {} box" if noun == "road user" else "marked in {}"
    names = {first: f"the {noun} {how.format(first)}", second: f"the one {how.format(second)}"}
    return capitalised(text.format(**names))


def _in_words(text: str, marks: list[Mark]) -> str:
    return capitalised(text.format(**{mark.tag: mark.in_words for mark in marks}))
