"""The list of a source's samples, for the gallery and the cluster map."""

from collections import Counter
from collections.abc import Mapping

from drivebench_pipeline.construction.selection.profiles import RECORD_COLUMNS, profile_of
from drivebench_pipeline.domain.rows import Json, SampleKey
from drivebench_pipeline.pictures.files import FRONT_CAMERA
from drivebench_pipeline.pictures.moments import NOW_SLOT
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import SAMPLE_KEY
from drivebench_pipeline.storage.tables.benchmark import QA
from drivebench_pipeline.storage.tables.logs import RECORDS
from drivebench_pipeline.storage.tables.selection import COVERAGE, SELECTION
from drivebench_pipeline.storage.tables.verification import REVIEWED_GRAPHS
from drivebench_pipeline.web.report.tables import graphs_of, packed, rows_of, sample_key

_CLUSTER = ("cluster", "family", "family_label", "selected", "map_x", "map_y")


def scene_list(
    project: Project, source: str, urls: Mapping[str, str], pages: Mapping[SampleKey, str]
) -> Json:
    """`urls` has the URLs of the frames, by their paths, and `pages` those of the samples' data."""
    within = Partition(source)
    graphs = graphs_of(project, within, *SAMPLE_KEY, "ego_edges", "distractors", "verified_by", "explanation")
    clusters = {sample_key(row): row for row in rows_of(project, SELECTION, within)}
    n_questions = Counter(map(sample_key, rows_of(project, QA, within, *SAMPLE_KEY)))
    facets, samples = _facets(project, within, clusters), []
    for record in sorted(
        rows_of(project, RECORDS, within, *SAMPLE_KEY, "nav_command", "ego_speed_mps", "images"),
        key=sample_key,
    ):
        key = sample_key(record)
        graph = graphs.get(key, {})
        fronts = [
            i["path"] for i in record.pop("images") if (i["slot"], i["camera"]) == (NOW_SLOT, FRONT_CAMERA)
        ]
        edges = graph.get("ego_edges", [])
        active = {edge["source"] for edge in edges if edge["active"]}
        samples.append(
            record
            | {name: clusters.get(key, {}).get(name) for name in _CLUSTER}
            | {
                "file": pages[key],
                "image": urls.get(fronts[0]) if fronts else None,
                "facets": facets.get(key, []),
                "n_questions": n_questions[key],
                "n_active": len(active),
                "n_dormant": len({edge["source"] for edge in edges} - active),
                "n_distractors": len(graph.get("distractors", [])),
                "in_use": graph.get("in_use", False),
                "verified": bool(graph.get("verified_by")),
            }
        )
    return {"samples": packed(samples), "coverage": packed(rows_of(project, COVERAGE, within))}


def _facets(
    project: Project, within: Partition, clusters: Mapping[SampleKey, Json]
) -> dict[SampleKey, list[str]]:
    """The rows of the coverage table that each sample counts in. It is not shown if all are selected."""
    if all(row["selected"] for row in clusters.values()):
        return {}
    graphs = {graph.sample_key: graph for graph in project.lake.read(REVIEWED_GRAPHS, within)}
    facets = {}
    for record in rows_of(project, RECORDS, within, *RECORD_COLUMNS):
        if (key := sample_key(record)) in clusters:
            own = [*profile_of(record, graphs.get(key)).facets, ("family", clusters[key]["family"])]
            facets[key] = sorted(f"{dimension}: {value}" for dimension, value in own)
    return facets
