"""A model author's questions: one request for each set that a graph supports, beside the marked twins."""

import operator
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from drivebench_pipeline.construction.authors import model_author, question_settings, samples_to_ask
from drivebench_pipeline.construction.balancing.rules import shuffled
from drivebench_pipeline.construction.categories import (
    CATEGORIES,
    MOST_PER_ELEMENT,
    QuestionCategory,
    difficulty_of,
)
from drivebench_pipeline.construction.graphs.tables import GRAPHS
from drivebench_pipeline.construction.graphs.validity import cited_rules
from drivebench_pipeline.construction.model_author.context import (
    CONTEXT_PROMPTS,
    SampleContext,
    graph_text,
    sample_contexts,
)
from drivebench_pipeline.construction.model_author.experiments import ChangeSimulator, trials_for
from drivebench_pipeline.construction.model_author.graph_queries import GraphQueries
from drivebench_pipeline.construction.model_author.graphs import GRAPH_TOKENS
from drivebench_pipeline.construction.model_author.question_checks import (
    CORRECT,
    DraftQuestion,
    QuestionsReader,
    QuestionsReply,
    fits_its_category,
    read_alike,
)
from drivebench_pipeline.construction.model_author.stage import (
    AUTHOR,
    ModelAuthor,
    UnitRequests,
    author_entry,
    author_name,
)
from drivebench_pipeline.construction.model_author.structured import (
    StructuredRequest,
    StructuredResult,
    result_of,
    schema_of,
)
from drivebench_pipeline.construction.questions.authoring import Authored, author_questions
from drivebench_pipeline.construction.questions.own_types import own_types, own_types_settings
from drivebench_pipeline.construction.records import SAMPLE_TABLES, read_samples
from drivebench_pipeline.construction.selection.choice import budget_of, chosen_in, pinned_choice
from drivebench_pipeline.construction.selection.tables import SELECTION
from drivebench_pipeline.construction.verification.tables import REVIEWED_GRAPHS, VERIFIED_GRAPHS
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.naming import unambiguous_names
from drivebench_pipeline.domain.questions import (
    LETTERS,
    QA_CANDIDATES,
    Intervention,
    QaType,
    Question,
    future_hints,
)
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.domain.tables import SAMPLE_KEY, Table
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Deferral, Result, Unit
from drivebench_pipeline.models.client import ask
from drivebench_pipeline.models.cost import CHARACTERS_PER_TOKEN
from drivebench_pipeline.models.estimate import Basis, supposing
from drivebench_pipeline.models.prompting import render
from drivebench_pipeline.models.requests import Request
from drivebench_pipeline.project import Context, Project, ProjectReader
from drivebench_pipeline.rules.book import rules_for
from drivebench_pipeline.simulation.simulator import SIMULATOR_VERSION
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition, UnitKey

_ID_DIGITS = 10
_Group = list[tuple[DraftQuestion, Intervention | None]]
"""A question, or a pair; first comes one that fits its category."""
_SET_NAMES: dict[QaType, str] = {"ladder": "active", "dormant": "dormant", "distractor": "distractor"}
_SET_TOKENS: dict[QaType, int] = {"ladder": 2600, "dormant": 4400, "distractor": 2100}
"""The lengths of CausalDriveBench's sample sets."""


@dataclass(frozen=True)
class _QuestionInputs:
    sample: Sample
    queries: GraphQueries
    context: SampleContext
    brief: str


class ModelQuestions(ModelAuthor[_QuestionInputs]):
    """Has the author model write each selected sample's candidate questions."""

    name = "ModelQuestions"
    version = SIMULATOR_VERSION + 0
    """The second term counts changes to the checks. The replies then come from the journal."""
    table = QA_CANDIDATES
    reads = (*SAMPLE_TABLES, VERIFIED_GRAPHS)
    consults = (SELECTION,)
    own_prompts = ("author_questions", "author_brief", "author_set")
    prompts = (*own_prompts, *CONTEXT_PROMPTS)

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        return {**super().settings(inputs), **question_settings(inputs)}

    def units(self, inputs: Inputs) -> Iterator[Unit[_QuestionInputs]]:
        chosen = [(unread.sample, graph) for unread, graph in samples_to_ask(inputs)]
        contexts = self.contexts(inputs, [sample for sample, _ in chosen])
        cameras = inputs.config.questions.cameras
        for sample, graph in chosen:
            context, queries = contexts[graph.sample_key], GraphQueries(graph)
            job = _QuestionInputs(sample, queries, context, _brief(inputs, sample, queries))
            own = {
                "sample": sample,
                "graph": [job.brief, graph.nodes],
                "cameras": cameras,
                **own_types_settings(inputs),
            }
            yield Unit(graph.sample_key, {**context.made_from, **own}, job)

    def requests_for(
        self, inputs: Inputs, unit: Unit[_QuestionInputs]
    ) -> UnitRequests[list[DraftQuestion]] | Result:
        job = unit.payload
        if job.context.fault:
            return unit.failed(job.context.fault)
        requests = _set_requests(inputs, job.sample, job.context, job.brief, job.queries.categories())
        asks = {
            f"the {_SET_NAMES[kind]} questions": StructuredRequest(
                request, QuestionsReader(job.queries, kind), operator.add
            )
            for kind, request in requests.items()
        }
        return UnitRequests(asks, partial(_result, unit, author_name(inputs), _twins(inputs, job)))


class QuestionWriter:
    """Turns a sample's checked drafts into rows: pairs them, limits them, and tries them in the simulator."""

    def __init__(self, sample: Sample, queries: GraphQueries, author: str) -> None:
        self._sample, self._queries, self._author = sample, queries, author
        self._simulator = ChangeSimulator(sample, queries)
        self.questions: dict[str, Question] = {}
        self.notes: list[str] = []
        """A sentence for each sound draft that does not become a question, or that the simulator doubts."""

    def add_set(self, drafts: Sequence[DraftQuestion], request_keys: list[str]) -> None:
        """Add one reply's questions. A repair may repeat one that was kept, so the same words count once."""
        unique = {self._id(draft): draft for draft in reversed(drafts)}
        asked: Counter[str] = Counter()
        for group in self._groups([draft for draft in drafts if unique[self._id(draft)] is draft]):
            first, _ = group[0]
            subject = first.elements[0]
            if not fits_its_category(first, self._queries):
                self._leave_out(group, "it has no partner with the same wording and the opposite answer")
            elif asked[subject] >= MOST_PER_ELEMENT:
                self._leave_out(group, f"its set already asks {MOST_PER_ELEMENT} things about {subject}")
            else:
                asked[subject] += 1
                ids = sorted(self._id(draft) for draft, _ in group)
                pair_id = "/".join([*self._sample.record.sample_key, ids[0]]) if len(ids) > 1 else None
                for draft, intervention in group:
                    self._note_doubt(draft)
                    row = self._row(draft, intervention, pair_id, request_keys)
                    self.questions.setdefault(self._id(draft), row)

    def _groups(self, drafts: list[DraftQuestion]) -> list[_Group]:
        tagged: defaultdict[object, _Group] = defaultdict(list)
        for position, draft in enumerate(drafts):
            intervention = self._simulator.intervention(draft.change) if draft.change else None
            simulated = self._simulator.has_effect(intervention.simulated) if intervention else None
            if simulated in (None, draft.claims_effect):
                tagged[draft.pair or position].append((draft, intervention))
            else:
                finding = "changes" if simulated else "does not change"
                why = f"against its key, every simulated driver finds that this {finding} the ego's motion"
                self._leave_out([(draft, intervention)], why)
        groups = []
        for group in tagged.values():
            group.sort(key=lambda member: not fits_its_category(member[0], self._queries))
            groups += [group] if _is_pair([draft for draft, _ in group]) else [[member] for member in group]
        return groups

    def _note_doubt(self, draft: DraftQuestion) -> None:
        """Note if the simulator disputes a question that only repeats the graph. That is for a reviewer."""
        subject = draft.elements[0]
        if draft.change is None and self._simulator.disputes(subject):
            status = self._queries.status[subject]
            self.notes.append(
                f"The questions treat {subject} as {status}. They are kept, but the simulator disagrees."
            )

    def _leave_out(self, group: _Group, why: str) -> None:
        self.notes += [f"The question {draft.question!r} is left out: {why}." for draft, _ in group]

    def _id(self, draft: DraftQuestion) -> str:
        words = draft.question, draft.spatial_context, sorted(option.text for option in draft.options)
        number = stable_int(self._sample.record.sample_key, words) % 10**_ID_DIGITS
        return f"{draft.kind.code}{number:0{_ID_DIGITS}d}"

    def _row(
        self,
        draft: DraftQuestion,
        intervention: Intervention | None,
        pair_id: str | None,
        request_keys: list[str],
    ) -> Question:
        kind, record, tags = draft.kind, self._sample.record, [option.tag for option in draft.options]
        subgraph = self._queries.subgraphs[draft.subgraph_id or ""] if kind.qa_type == "ladder" else None
        structure = subgraph.structure if subgraph else None
        targets = draft.change.targets if draft.change else []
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
            causal_status=self._queries.status[draft.elements[0]],
            referenced_elements=list(dict.fromkeys(draft.elements + targets)),
            intervention=intervention,
            preamble=draft.preamble or None,
            spatial_context=draft.spatial_context or None,
            reveals_future=future_hints(record.nav_command),
            request_keys=request_keys,
        )
        return shuffled(question)


def suppose_questions(project: Project, partitions: list[Partition]) -> None:
    """Count for `plan` the question requests that cannot be written until their graph is in use.

    Each such sample gets three sets, with its own pictures and a graph of typical length.
    """
    for source in dict.fromkeys(p.source for p in partitions if model_author(project, p.source)):
        blocks = [partition for partition in partitions if partition.source == source]
        to_come = {partition: _to_come(project, partition) for partition in blocks}
        # A selection budget is not filled up while any graph is still to come.
        is_open = any(to_come.values())
        lasting = _lasting_picks(project, source, is_open=is_open)
        room = max((budget_of(project, source) or 0) - len(lasting), 0) if is_open else 0
        for partition in blocks:
            bases, chosen = _bases(project, partition, to_come[partition]), chosen_in(project, partition)
            unasked = {key for key, basis in bases.items() if basis or key not in (chosen or ())}
            drawn = sorted(unasked - lasting)[:room]
            room -= len(drawn)
            outstanding = {k for k, basis in bases.items() if basis and (chosen is None or k in lasting)}
            _suppose(project, partition, {key: bases[key] or "estimated" for key in (*outstanding, *drawn)})


def _is_pair(drafts: list[DraftQuestion]) -> bool:
    """Whether two questions are twins, which only the scene tells apart. A mere negation is no twin."""
    if len(drafts) != 2:
        return False
    one, other = drafts
    return (
        {one.answer, other.answer} == {"Yes", "No"}
        and (one.kind.code, one.yes_means) == (other.kind.code, other.yes_means)
        and one.elements[0] != other.elements[0]
        and read_alike(one.question, other.question)
    )


def _twins(project: Context, job: _QuestionInputs) -> Authored:
    """The simulator's questions on the model's graph. A log too short to fit a driver to has none."""
    if trials_for(job.sample, job.queries.graph) is None:
        return Authored([], [])
    return author_questions(
        job.sample, job.queries.graph, project.config.questions.cameras, own_types(project)
    )


def _result(
    unit: Unit[_QuestionInputs],
    author: str,
    twins: Authored,
    sets: Mapping[str, StructuredResult[list[DraftQuestion]]],
) -> Result | Deferral:
    writer = QuestionWriter(unit.payload.sample, unit.payload.queries, author)
    for outcome in sets.values():
        writer.add_set(outcome.value or [], outcome.keys)
    empty = [
        f"The reply that should contain {what} has none."
        for what, outcome in sets.items()
        if outcome.value == []
    ]
    if not sets:
        empty = ["Its graph holds nothing to ask about, so it gets no questions."]
    notes = [unit.problem("warning", n) for n in dict.fromkeys([*writer.notes, *empty, *twins.warnings])]
    written = [row for _, row in sorted(writer.questions.items())]
    return result_of(unit, sets, {QA_CANDIDATES: [*written, *twins.questions]}, notes)


def _brief(project: ProjectReader, sample: Sample, queries: GraphQueries) -> str:
    graph, names = queries.graph, unambiguous_names(sample.agents, sample.background)
    return render(
        project,
        "author_brief",
        graph=graph_text(graph),
        elements=[(name, status, names.get(name)) for name, status in sorted(queries.status.items())],
        subgraphs=list(queries.subgraphs.values()),
        rules=rules_for(project, sample.record.location).lines(cited_rules(graph)),
    )


def _set_requests(
    project: ProjectReader,
    sample: Sample,
    context: SampleContext,
    brief: str,
    categories: Sequence[QuestionCategory],
) -> dict[QaType, Request]:
    """One request for each set. They differ only at the end, so that prompt caching covers the rest.

    A hash of the sample orders the categories and picks what Yes means, since a model would always favour the
    same ones.
    """
    key = sample.record.sample_key
    ordered = sorted(categories, key=lambda category: stable_int(key, category.name))
    return {
        qa_type: Request(
            system=render(project, "author_questions", most_per_element=MOST_PER_ELEMENT),
            shared=(*context.parts, brief),
            prompt=render(
                project,
                "author_set",
                set=name,
                categories=its_own,
                yes_means="no_effect" if stable_int(key, qa_type) % 2 else "effect",
            ),
            group="/".join(key),
            schema=schema_of(QuestionsReply),
            expected_output_tokens=_SET_TOKENS[qa_type],
        )
        for qa_type, name in _SET_NAMES.items()
        if (its_own := [category for category in ordered if category.qa_type == qa_type])
    }


def _lasting_picks(project: Project, source: str, *, is_open: bool) -> set[UnitKey]:
    """The selected samples that will stay. Picks from a part of the source give way once it is whole."""
    if (choice := pinned_choice(project, source).load()) is None:
        return set()
    is_redrawn = is_open and catalog(project).scenes_in_scope(source) is None
    return set(list(choice.picks)[: choice.n_pinned if is_redrawn else None])


def _to_come(project: Project, partition: Partition) -> set[UnitKey]:
    manifest = project.lake.manifest(GRAPHS.name, partition)
    ledger = project.lake.ledger(manifest) if manifest else {}
    return {key for key, entry in ledger.items() if entry.state == "pending"}


def _bases(project: Project, partition: Partition, to_come: set[UnitKey]) -> dict[UnitKey, Basis | None]:
    """What each sample's questions wait for. None where its graph is in use."""

    def keys(table: Table[Graph]) -> set[UnitKey]:
        rows = project.lake.read_columns(table, partition, *SAMPLE_KEY)
        return {(row["scene_id"], row["sample_id"]) for row in rows}

    bases: dict[UnitKey, Basis | None] = dict.fromkeys(keys(REVIEWED_GRAPHS), "after review")
    bases.update(dict.fromkeys(keys(VERIFIED_GRAPHS)))
    bases.update((key, "after review" if project.config.require_review else "estimated") for key in to_come)
    scenes = catalog(project).scenes_in_scope(partition.source)
    return {key: basis for key, basis in bases.items() if scenes is None or key[0] in scenes}


def _suppose(project: Project, partition: Partition, bases: dict[UnitKey, Basis]) -> None:
    if not bases:
        return
    samples = [sample for sample in read_samples(project, partition) if sample.record.sample_key in bases]
    entry, requests = author_entry(project, partition.source), defaultdict[Basis, list[Request]](list)
    contexts = sample_contexts(project, partition, entry, samples)
    for sample in samples:
        key = sample.record.sample_key
        stand_in = "/".join(key).ljust(GRAPH_TOKENS * CHARACTERS_PER_TOKEN, ".")
        requests[bases[key]] += _set_requests(project, sample, contexts[key], stand_in, CATEGORIES).values()
    for basis, alike in requests.items():
        with supposing(project, basis):
            ask(project, entry, alike, name=AUTHOR, stage=QA_CANDIDATES.name, source=partition.source)
