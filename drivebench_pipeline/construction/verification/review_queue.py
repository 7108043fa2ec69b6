"""The stage that applies reviews and keeps the queue."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from drivebench_pipeline.construction.authors import model_author
from drivebench_pipeline.construction.graphs.validity import cited_rules
from drivebench_pipeline.construction.verification.editing import changes_with_wording
from drivebench_pipeline.construction.verification.review_files import (
    ReviewFile,
    block_files,
    read_reviews,
    sample_folder,
)
from drivebench_pipeline.construction.verification.review_status import (
    ReviewState,
    assigned_reviewers,
    review_state,
    reviews_fingerprint,
)
from drivebench_pipeline.construction.verification.tables import (
    CLEANED_GRAPHS,
    GRAPH_CHECKS,
    HELD,
    REVIEW_QUEUE,
    REVIEWED_GRAPHS,
    REVIEWS,
    GraphFinding,
    QueueEntry,
    Review,
    ReviewRow,
    graph_fingerprint,
)
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.records import AGENTS
from drivebench_pipeline.domain.tables import SAMPLE_KEY, Problem, SampleKey, by_sample
from drivebench_pipeline.domain.text import first_few
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import PER_BLOCK, Result, Rows, Stage, Unit
from drivebench_pipeline.errors import suggest
from drivebench_pipeline.project import Context, ProjectReader
from drivebench_pipeline.rules.book import rule_sources, rule_texts
from drivebench_pipeline.storage.manifests import Partition

_HELD_WEIGHT = 10.0
_WHOLE_BLOCK = ("", "")
_STRAYS_SHOWN = 10


class ReviewStage(Stage[Result]):
    """Applies the reviews to the cleaned graphs, and keeps the queue.

    Deciding is cheap, so `units` does it. The stage is never narrowed, so it counts every waiting graph.
    """

    name = "reviewed_graphs"
    version = 4
    partitioning = PER_BLOCK
    reads = (CLEANED_GRAPHS, GRAPH_CHECKS, AGENTS)
    reads_files = ("reviews",)
    writes = (REVIEWED_GRAPHS, REVIEW_QUEUE, REVIEWS)
    unit_columns = SAMPLE_KEY
    narrowable = False

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        files = block_files(inputs, inputs.partition)
        return {
            "reviews": files,
            "driving rules": list(rule_texts(inputs).values()) if files else [],
            "reviewers": inputs.config.review,
            "require_review": _needs_acceptance(inputs, inputs.source),
        }

    def units(self, inputs: Inputs) -> Iterator[Unit[Result]]:
        read, waiting = set[str](), Counter[str]()
        for case in cases_in(inputs, inputs.partition):
            key, state = case.cleaned.sample_key, case.state(inputs)
            entry = queue_entry(inputs, case, state)
            reviews = [review_row(case.cleaned, state, file) for file in state.files]
            kept = [] if entry.status == "rejected" else [state.graph]
            problems = list(_file_problems(key, state, entry))
            made_from = {"graph": kept, "queue entry": entry, "reviews": (reviews, problems)}
            rows: Rows = {REVIEWED_GRAPHS: kept, REVIEW_QUEUE: [entry], REVIEWS: reviews}
            yield Unit(key, made_from, Result(key, rows, problems, "done"))
            read.update(file.path for file in state.files)
            waiting.update([entry.status] if kept and not entry.in_use else [])
        strays = sorted(block_files(inputs, inputs.partition).keys() - read)
        if notices := list(_block_problems(inputs.partition, waiting, strays)):
            yield Unit(_WHOLE_BLOCK, {"reviews": notices}, Result(_WHOLE_BLOCK, problems=notices))

    def compute_one(self, inputs: Inputs, unit: Unit[Result]) -> Result:
        return unit.payload


@dataclass(frozen=True)
class ReviewCase:
    """A sample as it comes to review: its cleaned graph, its road users' labels and the checks' findings."""

    source: str
    cleaned: Graph
    labels: Sequence[str]
    findings: Sequence[GraphFinding]

    def state(self, project: Context) -> ReviewState:
        """Read the sample's reviews, and decide where they leave it."""
        key = self.cleaned.sample_key
        files = [self._with_known_rules(project, file) for file in read_reviews(project, self.source, key)]
        return review_state(self.cleaned, self.labels, files, assigned_reviewers(project.config.review, key))

    def _with_known_rules(self, project: Context, file: ReviewFile) -> ReviewFile:
        """Mark a file as damaged if its edit adds a citation of a driving rule that does not exist."""
        review, graph = file.review, self.cleaned
        if review and review.edit and review.graph == graph_fingerprint(graph):
            for rule in sorted(cited_rules(review.edit.laid_over(graph)) - cited_rules(graph)):
                known = {one.rule_id for source in rule_sources(project) for one in source.content.rules}
                if rule not in known:
                    fault = f"{file.path} (edit): cites {rule!r}, which is not a known driving rule."
                    return file.damaged(f"{fault} {suggest(rule, known)}")
        return file


def cases_in(project: ProjectReader, partition: Partition) -> list[ReviewCase]:
    """Every sample of a block that has a cleaned graph."""
    labels = dict[SampleKey, list[str]]()
    for agent in project.read_columns(AGENTS, partition, *SAMPLE_KEY, "label"):
        labels.setdefault((agent["scene_id"], agent["sample_id"]), []).append(agent["label"])
    findings = by_sample(project.read(GRAPH_CHECKS, partition))
    return [
        ReviewCase(partition.source, graph, labels.get(graph.sample_key, []), findings[graph.sample_key])
        for graph in project.read(CLEANED_GRAPHS, partition)
    ]


def queue_entry(project: Context, case: ReviewCase, state: ReviewState) -> QueueEntry:
    """A sample's row in the queue."""
    weighty = sorted((f for f in case.findings if f.weight), key=lambda finding: -finding.weight)
    return QueueEntry(
        scene_id=case.cleaned.scene_id,
        sample_id=case.cleaned.sample_id,
        author=case.cleaned.author,
        disagreement=sum(f.weight for f in weighty) + (_HELD_WEIGHT if state.status in HELD else 0.0),
        reasons=[f"{finding.checker} on {finding.element}: {finding.reason}" for finding in weighty],
        status=state.status,
        in_use=state.is_in_use(needs_acceptance=_needs_acceptance(project, case.source)),
        verified_by=state.verified_by,
        assigned_to=list(state.assigned_to),
        reviewed_by=[opinion.reviewer for opinion in state.opinions],
        graph_fingerprint=graph_fingerprint(case.cleaned),
        reviews_fingerprint=reviews_fingerprint(state.opinions) if state.opinions else None,
    )


def review_row(cleaned: Graph, state: ReviewState, file: ReviewFile) -> ReviewRow:
    """A review file's row in `reviews`."""
    review = file.review or Review()
    own = [o for o in (*state.opinions, state.settlement) if o and o.review is review]
    changes = changes_with_wording(cleaned, own[0].graph, file.reviewer) if own else []
    return ReviewRow(
        scene_id=cleaned.scene_id,
        sample_id=cleaned.sample_id,
        path=file.path,
        reviewer=file.reviewer,
        is_settlement=file.is_settlement,
        state="damaged" if file.review is None else "outdated" if file in state.outdated else "current",
        verdict=review.verdict,
        note=review.note,
        graph_fingerprint=review.graph,
        saved_at=review.saved_at.isoformat() if review.saved_at else None,
        edited=review.edit is not None,
        changes=[f"{c.element}: {c.before or 'absent'} ⇒ {c.after or 'absent'}" for c in changes],
        questions=review.questions,
    )


def _needs_acceptance(project: Context, source: str) -> bool:
    return project.config.require_review and model_author(project, source) is not None


def _file_problems(key: SampleKey, state: ReviewState, entry: QueueEntry) -> Iterator[Problem]:
    item = "/".join(key)
    for fault in filter(None, (file.fault for file in state.files)):
        yield Problem(
            item=item, severity="error", message=f"{fault} The graph is not used until this is fixed."
        )
    for file in [] if state.settlement else state.outdated:
        why = "was made against an older graph"
        if file.review and file.review.graph == entry.graph_fingerprint:
            why = "settles reviews that have changed since"
        message = f"{file.path} {why}, so it is kept but not applied. `drivebench review` reopens the sample."
        yield Problem(item=item, severity="warning", message=message)


def _block_problems(partition: Partition, waiting: Counter[str], strays: Sequence[str]) -> Iterable[Problem]:
    messages = []
    if count := waiting.total():
        kinds = ", ".join(f"{n} {status}" for status, n in sorted(waiting.items()))
        subject = "1 graph waits" if count == 1 else f"{count} graphs wait"
        messages.append(f"{subject} for review and cannot be used yet ({kinds}). Run `drivebench review`.")
    if strays:
        messages.append(
            "These reviews match no graph of the project, so they are kept but not applied: "
            f"{first_few(strays, _STRAYS_SHOWN)}. A review belongs at "
            f"{sample_folder(partition.source, ('SCENE', 'SAMPLE'))}/REVIEWER.yaml."
        )
    return [Problem(item=partition.block, severity="warning", message=message) for message in messages]
