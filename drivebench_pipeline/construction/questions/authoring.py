"""A sample's questions."""

from collections.abc import Iterable, Sequence
from typing import Any

from drivebench_pipeline.construction.interventions import Trials
from drivebench_pipeline.construction.questions.choosing import Lineup, choose
from drivebench_pipeline.construction.questions.experiments import Finding, findings
from drivebench_pipeline.construction.questions.reasoning import explain, explain_lineup
from drivebench_pipeline.construction.questions.subjects import DORMANT, Subject, subjects_of
from drivebench_pipeline.domain import forms
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.forms import Form
from drivebench_pipeline.domain.graphs import SIMULATOR, Graph
from drivebench_pipeline.domain.questions import LETTERS, Intervention, Question
from drivebench_pipeline.domain.records import Sample

_DIFFICULTIES = ("easy", "medium", "medium", "hard")
_QA_TYPES = ("ladder", "dormant", "distractor")
_ID_DIGITS = 8


def author_questions(sample: Sample, graph: Graph) -> list[Question]:
    subjects = subjects_of(sample, graph)
    if not subjects:
        return []
    trials = Trials(sample)
    is_accounted_for = graph.explanation in ("explained", "unconstrained")
    choice = choose(findings(trials, subjects), graph.sample_key, may_ask_which=is_accounted_for)
    writer = _Writer(graph, trials, subjects)
    questions = [writer.lineup(choice.lineup)] if choice.lineup else []
    questions += [question for group in choice.groups for question in writer.group(group)]
    return sorted(questions, key=lambda question: question.question_id)


class _Writer:
    def __init__(self, graph: Graph, trials: Trials, subjects: Sequence[Subject]) -> None:
        self._graph, self._trials, self._subjects = graph, trials, subjects

    def lineup(self, lineup: Lineup) -> Question:
        names = [_capitalised(subject.name) for subject in (lineup.cause, *lineup.others) if subject]
        correct = names[0] if lineup.cause else forms.NONE_OF_THESE
        subjects = sorted(lineup.subjects, key=lambda subject: subject.status != DORMANT)
        removal = Finding(forms.WHICH, lineup.subjects, "faster", changes_path=None)
        return Question(
            **self._labels(forms.WHICH, subjects),
            **self._multiple_choice(
                [*names, forms.NONE_OF_THESE], correct, self._hash(forms.WHICH, subjects)
            ),
            question=forms.WHICH.texts[0],
            reasoning=explain_lineup(lineup, self._trials.simulator),
            intervention=self._intervention(removal) if lineup.cause else None,
        )

    def group(self, group: tuple[Finding, ...]) -> list[Question]:
        """A pair shares its polarity, so its answers differ."""
        first = group[0]
        inverted = first.form.is_binary and self._hash(first.form, first.subjects, "polarity") % 2 == 1
        pair_id = "/".join([*self._graph.sample_key, self._labels(first.form, first.subjects)["question_id"]])
        return [self._question(finding, inverted, pair_id if len(group) > 1 else None) for finding in group]

    def _question(self, finding: Finding, inverted: bool, pair_id: str | None) -> Question:
        form, subject = finding.form, finding.subjects[0]
        if form.is_binary:
            answer = "Yes" if finding.has_effect != inverted else "No"
            key = {"answer_format": "binary", "correct_answer": answer, "accepted_answers": [answer]}
        else:
            key = self._multiple_choice(forms.ROLES, finding.role, self._hash(form, finding.subjects))
        return Question.model_validate(
            self._labels(form, finding.subjects)
            | key
            | {
                "question": form.text(_named(finding), on_foot=subject.on_foot, inverted=inverted),
                "pair_id": pair_id,
                "reasoning": explain(finding, self._trials.simulator, self._subjects),
                "intervention": self._intervention(finding),
            }
        )

    def _labels(self, form: Form, subjects: Sequence[Subject]) -> dict[str, Any]:
        subject = subjects[0]
        causes = {edge.source for edge in self._graph.ego_edges if edge.active}
        structure = ("Collider" if len(causes) > 1 else "Direct") if subject.is_active else None
        category = form.categories[_QA_TYPES.index(subject.qa_type)]
        if (category, structure) == ("CR", "Collider"):
            category = "NC"
        rung = 3 if category == "WC" else form.rung
        return {
            "scene_id": self._graph.scene_id,
            "sample_id": self._graph.sample_id,
            "question_id": f"{category}{self._hash(form, subjects, 'id') % 10**_ID_DIGITS:0{_ID_DIGITS}d}",
            "qa_type": subject.qa_type,
            "rung": rung,
            "category": category,
            "difficulty": "hard" if form.action == "enter_path" else _DIFFICULTIES[rung],
            "graph_structure": structure,
            "causal_status": subject.status,
            "referenced_elements": [subject.label for subject in subjects],
            "author": SIMULATOR,
        }

    def _hash(self, form: Form, subjects: Iterable[Subject], purpose: str = "order") -> int:
        return stable_int(self._graph.sample_key, form.name, sorted(s.identity for s in subjects), purpose)

    @staticmethod
    def _multiple_choice(options: Sequence[str], correct: str, seed: int) -> dict[str, Any]:
        shuffled = sorted(options, key=lambda option: stable_int(seed, option))
        letter = LETTERS[shuffled.index(correct)]
        return {
            "answer_format": "mcq",
            "options": [f"{LETTERS[n]}) {option}" for n, option in enumerate(shuffled)],
            "correct_answer": letter,
            "accepted_answers": [letter],
        }

    def _intervention(self, finding: Finding) -> Intervention:
        action = finding.action
        return Intervention(
            target_entity_id=action.labels[0],
            target_entity_type="agent",
            operation=self._trials.run(action).actions[0].operation,
            operation_detail=_detail(finding),
            evaluation_mode="planner",
            temporal_anchor="t0" if action.frame == "T=0" else "observation_window",
            trajectory_changes=finding.changes_path,
            simulated=action,
        )


def _named(finding: Finding) -> str:
    names = [subject.name for subject in finding.subjects]
    return names[0] if len(names) == 1 else f"both {' and '.join(names)}"


def _detail(finding: Finding) -> str:
    form, names = finding.form, _named(finding)
    if form.action == "keep_only":
        return f"Every road user near you except {names} vanished just now."
    deed = forms.deed(form.action, on_foot=finding.subjects[0].on_foot) or "vanished"
    when = "just now" if form.frame == "T=0" else "1.5 s ago"
    return f"{_capitalised(names)} {deed} {when}. Everyone else moves as they would have."


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]
