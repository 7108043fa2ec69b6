"""A sample's checked drafts as rows: paired, limited, and tried in the simulator."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from drivebench_pipeline.construction.balancing.options import shuffled
from drivebench_pipeline.construction.model_author.drafts import CORRECT, Draft
from drivebench_pipeline.construction.model_author.experiments import Experiments
from drivebench_pipeline.construction.model_author.question_checks import fits_its_category
from drivebench_pipeline.construction.model_author.standings import Standings
from drivebench_pipeline.construction.model_author.wording import read_alike
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.question_categories import MOST_PER_ELEMENT, difficulty_of
from drivebench_pipeline.domain.questions import LETTERS, Intervention, Question, future_hints
from drivebench_pipeline.domain.records import Sample

_ID_DIGITS = 10

Group = list[tuple[Draft, Intervention | None]]
"""A question, or a pair; first comes one that fits its category."""


class QuestionWriter:
    def __init__(self, sample: Sample, standings: Standings, author: str) -> None:
        self._sample, self._standings, self._author = sample, standings, author
        self._experiments = Experiments(sample, standings)
        self.questions: dict[str, Question] = {}
        self.notes: list[str] = []
        """A sentence for each sound draft that does not become a question, or that the simulator doubts."""

    def add_set(self, drafts: Sequence[Draft], request_keys: list[str]) -> None:
        """A repair may repeat a question that was kept, so the same words count once."""
        unique = {self._id(draft): draft for draft in reversed(drafts)}
        asked: Counter[str] = Counter()
        for group in self._groups([draft for draft in drafts if unique[self._id(draft)] is draft]):
            first = group[0][0]
            if not fits_its_category(first, self._standings):
                self._leave_out(group, "it has no partner with the same wording and the opposite answer")
            elif asked[first.elements[0]] >= MOST_PER_ELEMENT:
                self._leave_out(
                    group, f"its set already asks {MOST_PER_ELEMENT} things about {first.elements[0]}"
                )
            else:
                asked[first.elements[0]] += 1
                ids = sorted(self._id(draft) for draft, _ in group)
                pair_id = "/".join([*self._sample.record.sample_key, ids[0]]) if len(ids) > 1 else None
                for draft, intervention in group:
                    self._note_doubt(draft)
                    self.questions.setdefault(
                        self._id(draft), self._row(draft, intervention, pair_id, request_keys)
                    )

    def _groups(self, drafts: list[Draft]) -> list[Group]:
        tagged: defaultdict[object, Group] = defaultdict(list)
        for position, draft in enumerate(drafts):
            intervention = self._experiments.intervention(draft.change) if draft.change else None
            simulated = self._experiments.has_effect(intervention.simulated) if intervention else None
            if simulated in (None, draft.claims_effect):
                tagged[draft.pair or position].append((draft, intervention))
            else:
                finding = "changes" if simulated else "does not change"
                why = f"against its key, every simulated driver finds that this {finding} the ego's motion"
                self._leave_out([(draft, intervention)], why)
        groups = []
        for group in tagged.values():
            group.sort(key=lambda member: not fits_its_category(member[0], self._standings))
            groups += [group] if _is_pair([draft for draft, _ in group]) else [[member] for member in group]
        return groups

    def _note_doubt(self, draft: Draft) -> None:
        """A question that supposes nothing only repeats the graph, and that is a reviewer's to judge."""
        subject = draft.elements[0]
        if draft.change is None and self._experiments.disputes(subject):
            status = self._standings.status[subject]
            self.notes.append(
                f"Questions take {subject} to be {status}. They are kept, but the simulator disagrees."
            )

    def _leave_out(self, group: Group, why: str) -> None:
        self.notes += [f"The question {draft.question!r} is left out: {why}." for draft, _ in group]

    def _id(self, draft: Draft) -> str:
        words = draft.question, draft.spatial_context, sorted(option.text for option in draft.options)
        number = stable_int(self._sample.record.sample_key, words) % 10**_ID_DIGITS
        return f"{draft.kind.code}{number:0{_ID_DIGITS}d}"

    def _row(
        self, draft: Draft, intervention: Intervention | None, pair_id: str | None, request_keys: list[str]
    ) -> Question:
        kind, record, tags = draft.kind, self._sample.record, [option.tag for option in draft.options]
        subgraph = self._standings.subgraphs[draft.subgraph_id or ""] if kind.qa_type == "ladder" else None
        structure = subgraph.structure if subgraph else None
        answer = LETTERS[tags.index(CORRECT)] if tags else draft.answer
        question = Question(
            scene_id=record.scene_id,
            sample_id=record.sample_id,
            question_id=self._id(draft),
            qa_type=kind.qa_type,
            rung=kind.rung,
            category=kind.code,
            subtype=kind.subtype,
            answer_format=draft.answer_format,
            question=draft.question,
            options=[f"{LETTERS[n]}) {option.text}" for n, option in enumerate(draft.options)] or None,
            option_tags=tags or None,
            correct_answer=answer,
            accepted_answers=[answer],
            pair_id=pair_id,
            reasoning=draft.reasoning,
            author=self._author,
            difficulty=difficulty_of(kind.rung, structure, needs_geometry=bool(draft.spatial_context)),
            graph_structure=structure,
            subgraph_id=subgraph.subgraph_id if subgraph else None,
            causal_status=self._standings.status[draft.elements[0]],
            referenced_elements=list(
                dict.fromkeys(draft.elements + (draft.change.targets if draft.change else []))
            ),
            intervention=intervention,
            preamble=draft.preamble or None,
            spatial_context=draft.spatial_context or None,
            reveals_future=future_hints(record.nav_command),
            request_keys=request_keys,
        )
        return shuffled(question)


def _is_pair(drafts: list[Draft]) -> bool:
    """The scene must be what tells the answers apart. A question and its own negation are no pair."""
    if len(drafts) != 2:
        return False
    one, other = drafts
    return (
        {one.answer, other.answer} == {"Yes", "No"}
        and (one.kind.code, one.yes_means) == (other.kind.code, other.yes_means)
        and one.elements[0] != other.elements[0]
        and read_alike(one.question, other.question)
    )
