"""A model author's questions: one request for each set that a graph supports, beside the marked twins."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from drivebench_pipeline.construction.candidates import samples_to_ask
from drivebench_pipeline.construction.model_author.drafts import Draft, QuestionsReply
from drivebench_pipeline.construction.model_author.experiments import trials_for
from drivebench_pipeline.construction.model_author.question_checks import QuestionsReader
from drivebench_pipeline.construction.model_author.question_rows import QuestionWriter
from drivebench_pipeline.construction.model_author.replies import schema_of
from drivebench_pipeline.construction.model_author.results import result_of
from drivebench_pipeline.construction.model_author.shown import Shown, graph_text, show
from drivebench_pipeline.construction.model_author.stage import (
    ModelAuthorStage,
    Work,
    author_entry,
    author_name,
    failed,
)
from drivebench_pipeline.construction.model_author.standings import Standings
from drivebench_pipeline.construction.model_author.structured import Errand, Outcome
from drivebench_pipeline.construction.questions.authoring import Authored, author_questions
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.naming import unambiguous_names
from drivebench_pipeline.domain.question_categories import MOST_PER_ELEMENT, Category
from drivebench_pipeline.domain.questions import QaType
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.engine.stage import Deferral, Result, Unit
from drivebench_pipeline.models.requests import Request
from drivebench_pipeline.models.templates import render
from drivebench_pipeline.project import Project
from drivebench_pipeline.rules.book import rules_for
from drivebench_pipeline.simulation.simulator import SIMULATOR_VERSION
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.benchmark import QA_CANDIDATES

SET_NAMES: dict[QaType, str] = {"ladder": "active", "dormant": "dormant", "distractor": "distractor"}
_SET_TOKENS: dict[QaType, int] = {"ladder": 2600, "dormant": 4400, "distractor": 2100}
"""The lengths of CausalDriveBench's sample sets."""


@dataclass(frozen=True)
class _Job:
    sample: Sample
    standings: Standings
    shown: Shown
    brief: str


class ModelQuestions(ModelAuthorStage[_Job]):
    name = "qa_candidates"
    version = SIMULATOR_VERSION + 0
    """The second term counts changes to the checks. The replies then come from the journal."""
    prompts = ("author_questions", "author_brief", "author_set")

    def units(self, project: Project, partition: Partition) -> Iterator[Unit[_Job]]:
        chosen = [(unread.sample, graph) for unread, graph in samples_to_ask(project, partition)]
        common = self.made_from(project, partition)
        all_shown = show(
            project, partition, author_entry(project, partition), [sample for sample, _ in chosen]
        )
        for sample, graph in chosen:
            shown, standings = all_shown[graph.sample_key], Standings(graph)
            job = _Job(sample, standings, shown, _brief(project, sample, standings))
            own = {
                "sample": sample,
                "graph": [job.brief, graph.nodes],
                "cameras": project.config.questions.cameras,
            }
            yield Unit(graph.sample_key, {**shown.made_from, **common, **own}, job)

    def work(self, project: Project, partition: Partition, unit: Unit[_Job]) -> Work[list[Draft]] | Result:
        job = unit.payload
        if job.shown.fault:
            return failed(unit, job.shown.fault)
        requests = set_requests(project, job.sample, job.shown, job.brief, job.standings.categories())
        errands = {
            f"the {SET_NAMES[kind]} questions": Errand(
                request, QuestionsReader(job.standings, kind), operator.add
            )
            for kind, request in requests.items()
        }
        return Work(errands, partial(_result, unit, author_name(project, partition), _twins(project, job)))


def _twins(project: Project, job: _Job) -> Authored:
    """The simulator's questions on the model's graph. A log too short to fit a driver to has none."""
    if trials_for(job.sample, job.standings.graph) is None:
        return Authored([], [])
    return author_questions(job.sample, job.standings.graph, project.config.questions.cameras)


def _result(
    unit: Unit[_Job], author: str, twins: Authored, sets: Mapping[str, Outcome[list[Draft]]]
) -> Result | Deferral:
    writer = QuestionWriter(unit.payload.sample, unit.payload.standings, author)
    for outcome in sets.values():
        writer.add_set(outcome.value or [], outcome.keys)
    empty = [f"The reply with {what} holds none." for what, outcome in sets.items() if outcome.value == []]
    empty += [] if sets else ["Its graph holds nothing to ask about, so it gets no questions."]
    notes = [
        unit.problem("warning", note) for note in dict.fromkeys([*writer.notes, *empty, *twins.warnings])
    ]
    written = [row for _, row in sorted(writer.questions.items())]
    return result_of(unit, sets, {QA_CANDIDATES: [*written, *twins.questions]}, notes)


def _brief(project: Project, sample: Sample, standings: Standings) -> str:
    graph, names = standings.graph, unambiguous_names(sample.agents, sample.background)
    cited = [rule for edge in graph.ego_edges for rule in edge.rules]
    cited += [rule for link in graph.inter_node_edges for rule in link.rules]
    return render(
        project,
        "author_brief",
        graph=graph_text(graph),
        elements=[(name, status, names.get(name)) for name, status in sorted(standings.status.items())],
        subgraphs=list(standings.subgraphs.values()),
        rules=rules_for(project, sample.record.location).lines(cited),
    )


def set_requests(
    project: Project, sample: Sample, shown: Shown, brief: str, categories: Sequence[Category]
) -> dict[QaType, Request]:
    """They differ in their last words only, so that prompt caching covers the rest.

    A hash of the sample orders the categories and picks what Yes means, since a model would always favour the
    same ones.
    """
    key = sample.record.sample_key
    ordered = sorted(categories, key=lambda category: stable_int(key, category.name))
    return {
        qa_type: Request(
            system=render(project, "author_questions", most_per_element=MOST_PER_ELEMENT),
            shared=(*shown.parts, brief),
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
        for qa_type, name in SET_NAMES.items()
        if (its_own := [category for category in ordered if category.qa_type == qa_type])
    }
