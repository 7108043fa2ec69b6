"""A release in CausalDriveBench's folders."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter

from drivebench_pipeline.construction.release import annotations, logged
from drivebench_pipeline.construction.release.contents import Item, Release
from drivebench_pipeline.domain.records import Agent
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.domain.tasks import BTE_HORIZON_S
from drivebench_pipeline.sources.causaldrivebench.layout import MANIFEST
from drivebench_pipeline.storage.exports.folder import File, json_file

_QA_FILES = {"ladder": "active_qa.json", "dormant": "dormant_qa.json", "distractor": "distractor_qa.json"}
_PARTS = ("meta", "state", "calib", "frames", "graph", "graph_structure")


def layout_files(release: Release) -> Iterator[File]:
    entries = defaultdict(list)
    for item, agents in (pair for block in release.blocks() for pair in block):
        folder, parts, questions = f"causal_{item.record.dataset}", _parts(item, agents), _questions(item)
        for name, content in parts.items():
            yield (folder, *item.record.sample_key, f"{name}.json"), json_file(content)
        for name, found in questions.items():
            yield (folder, *item.record.sample_key, "qa", name), json_file({"questions": found, "usage": {}})
        entries[folder].append(_entry(item, parts, questions))
    for folder, samples in entries.items():
        yield (
            (folder, MANIFEST),
            json_file(_manifest(folder, sorted(samples, key=itemgetter("scene", "sample")))),
        )


def _parts(item: Item, agents: Sequence[Agent]) -> dict[str, Json]:
    """Some of upstream's models are shown `state.json`'s agents, so their futures stay out of it."""
    record = item.record
    parts = {"meta": logged.meta(record, len(agents), item.split)}
    if record.history or record.future or agents:
        parts["state"] = logged.state(record, agents, BTE_HORIZON_S, agent_futures=False)
    if record.calibration or not item.imported:
        parts["calib"] = logged.calib(record)
    if record.images or not item.imported:
        parts["frames"] = logged.frames(record)
    if item.graph:
        parts["graph"] = annotations.graph_file(item.graph)
        parts["graph_structure"] = annotations.structure_file(item.graph)
    return parts


def _questions(item: Item) -> dict[str, list[Json]]:
    paths = {path.question_id: path for path in item.trajectories}
    return {
        name: [
            annotations.question_entry(q, paths.get(q.question_id))
            for q in item.questions
            if q.qa_type == kind
        ]
        for kind, name in _QA_FILES.items()
    }


def _entry(item: Item, parts: dict[str, Json], questions: dict[str, list[Json]]) -> Json:
    structure = parts.get("graph_structure")
    return {
        "scene": item.record.scene_id,
        "sample": item.record.sample_id,
        "split": item.split,
        "files": {**{name: name in parts for name in _PARTS}, "qa": dict.fromkeys(questions, True)},
        "qa_questions": {name: len(found) for name, found in questions.items()},
        "source_suffix": structure and structure["source_suffix"],
        "subgraph_counts": structure["subgraphs_active"]["counts"] if structure else {},
    }


def _manifest(folder: str, samples: Sequence[Json]) -> Json:
    def totals(field: str) -> Counter[str]:
        counts = Counter[str]()
        for sample in samples:
            counts.update(sample[field])
        return counts

    without_graph = [f"{s['scene']}/{s['sample']}" for s in samples if not s["files"]["graph"]]
    without_qa = [f"{s['scene']}/{s['sample']}" for s in samples if not any(s["qa_questions"].values())]
    return {
        "data_root": logged.DATA_ROOT,
        "records": f"records/{folder.removeprefix('causal_')}",
        "outputs": f"outputs/{folder}",
        "n_samples": len(samples),
        "n_samples_with_qa": len(samples) - len(without_qa),
        "n_samples_with_structure": len(samples) - len(without_graph),
        "n_questions": totals("qa_questions"),
        "n_subgraphs_active": totals("subgraph_counts"),
        "source_suffix_counts": Counter(filter(None, (sample["source_suffix"] for sample in samples))),
        "missing_graph": without_graph,
        "missing_qa": without_qa,
        "samples": samples,
    }
