"""For `plan`: the question requests that cannot be written yet, because their graph is not in use."""

from collections import defaultdict

from drivebench_pipeline.construction.authors import model_author
from drivebench_pipeline.construction.model_author.graphs import GRAPH_TOKENS, ModelGraphs
from drivebench_pipeline.construction.model_author.questions import ModelQuestions, set_requests
from drivebench_pipeline.construction.model_author.shown import show
from drivebench_pipeline.construction.model_author.stage import AUTHOR, author_entry
from drivebench_pipeline.construction.samples import read_samples
from drivebench_pipeline.construction.selection.budgets import budget_of
from drivebench_pipeline.construction.selection.chosen import chosen_in, stored_choice
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.question_categories import CATEGORIES
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.models.asking import ask
from drivebench_pipeline.models.demand import Basis, supposing
from drivebench_pipeline.models.requests import Request
from drivebench_pipeline.models.tokens import CHARACTERS_PER_TOKEN
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition, UnitKey
from drivebench_pipeline.storage.table import SAMPLE_KEY, Table
from drivebench_pipeline.storage.tables.verification import REVIEWED_GRAPHS, VERIFIED_GRAPHS


def suppose_questions(project: Project, partitions: list[Partition]) -> None:
    """Tally three sets for each such sample, with its own pictures and a graph of typical length."""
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


def _lasting_picks(project: Project, source: str, *, is_open: bool) -> set[UnitKey]:
    """Picks made from a part of the source give way in the run that finishes its graphs."""
    if (choice := stored_choice(project, source)) is None:
        return set()
    is_redrawn = is_open and catalog(project).scenes_in_scope(source) is None
    return set(list(choice.picks)[: choice.n_pinned if is_redrawn else None])


def _to_come(project: Project, partition: Partition) -> set[UnitKey]:
    manifest = project.lake.manifest(ModelGraphs.name, partition)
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
    entry, requests = author_entry(project, partition), defaultdict[Basis, list[Request]](list)
    all_shown = show(project, partition, entry, samples)
    for sample in samples:
        key = sample.record.sample_key
        sets = set_requests(project, sample, all_shown[key], _stand_in(sample), CATEGORIES)
        requests[bases[key]] += sets.values()
    for basis, alike in requests.items():
        with supposing(project, basis):
            ask(project, entry, alike, name=AUTHOR, stage=ModelQuestions.name, source=partition.source)


def _stand_in(sample: Sample) -> str:
    return "/".join(sample.record.sample_key).ljust(GRAPH_TOKENS * CHARACTERS_PER_TOKEN, ".")
