"""For `plan`: the question requests that cannot be written yet, because their graph is not in use."""

from drivebench_pipeline.construction.authors import model_author
from drivebench_pipeline.construction.model_author.graphs import GRAPH_TOKENS, ModelGraphs
from drivebench_pipeline.construction.model_author.questions import ModelQuestions, set_requests
from drivebench_pipeline.construction.model_author.shown import show
from drivebench_pipeline.construction.model_author.stage import AUTHOR, author_entry
from drivebench_pipeline.construction.samples import read_samples
from drivebench_pipeline.construction.selection.chosen import chosen_in
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.question_categories import CATEGORIES
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.models.asking import ask
from drivebench_pipeline.models.demand import supposing
from drivebench_pipeline.models.tokens import CHARACTERS_PER_TOKEN
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition, UnitKey
from drivebench_pipeline.storage.table import SAMPLE_KEY, Table
from drivebench_pipeline.storage.tables.verification import REVIEWED_GRAPHS, VERIFIED_GRAPHS


def suppose_questions(project: Project, partitions: list[Partition]) -> None:
    """Tally three sets for each such sample, with its own pictures and a graph of typical length."""
    is_gated, budget = project.config.require_review, project.config.selection.budget
    room: dict[str, int] = {}
    for partition in (p for p in partitions if model_author(project, p.source)):
        samples = _without_a_graph_in_use(project, partition)
        if budget is not None:
            samples = samples[: room.setdefault(partition.source, budget)]
            room[partition.source] -= len(samples)
        entry = author_entry(project, partition)
        shown = show(project, partition, entry, samples)
        requests = [
            request
            for sample in samples
            for request in set_requests(
                project, sample, shown[sample.record.sample_key], _stand_in(sample), CATEGORIES
            ).values()
        ]
        with supposing(project, "after review" if is_gated else "estimated"):
            ask(project, entry, requests, name=AUTHOR, stage=ModelQuestions.name, source=partition.source)


def _without_a_graph_in_use(project: Project, partition: Partition) -> list[Sample]:
    """Those whose graph is still to come, and the selected ones whose graph waits for a reviewer."""

    def keys(table: Table[Graph]) -> set[UnitKey]:
        return {(r["scene_id"], r["sample_id"]) for r in lake.read_columns(table, partition, *SAMPLE_KEY)}

    lake, scenes = project.lake, catalog(project).scenes_in_scope(partition.source)
    manifest = lake.manifest(ModelGraphs.name, partition)
    to_come = {
        key for key, entry in (lake.ledger(manifest) if manifest else {}).items() if entry.state == "pending"
    }
    waiting = keys(REVIEWED_GRAPHS) - keys(VERIFIED_GRAPHS) if project.config.require_review else set()
    chosen = chosen_in(project, partition)
    wanted = to_come | {key for key in waiting if chosen is None or key in chosen}
    wanted = {key for key in wanted if scenes is None or key[0] in scenes}
    return [s for s in read_samples(project, partition) if s.record.sample_key in wanted] if wanted else []


def _stand_in(sample: Sample) -> str:
    return "/".join(sample.record.sample_key).ljust(GRAPH_TOKENS * CHARACTERS_PER_TOKEN, ".")
