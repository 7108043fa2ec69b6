"""Reviews for tests, written as a user would by hand."""

import yaml

from drivebench_pipeline.construction.verification.review_files import review_path
from drivebench_pipeline.construction.verification.tables import CLEANED_GRAPHS, graph_fingerprint
from drivebench_pipeline.domain.questions import QA
from drivebench_pipeline.project import Project


def cleaned_graphs(root):
    """Each with its source."""
    lake = Project(root).lake
    files = lake.files(CLEANED_GRAPHS)
    return [(partition.source, g) for partition, file in files for g in lake.read_file(CLEANED_GRAPHS, file)]


def write_review(root, source, graph, /, reviewer="ana", verdict="accept", **fields):
    """A `reviewer` of None writes the sample's settlement."""
    path = root / review_path(source, graph.sample_key, reviewer)
    path.parent.mkdir(parents=True, exist_ok=True)
    review = {"graph": graph_fingerprint(graph), "verdict": verdict, **fields}
    path.write_text(yaml.safe_dump(review), encoding="utf-8")
    return path


def accept_all(root):
    """Accept every graph of a project that has been run as far as `cleaned_graphs`."""
    for source, graph in cleaned_graphs(root):
        write_review(root, source, graph)


def asked_about(root):
    """A cleaned graph that has an active edge, and questions."""
    asked = {question.sample_key for question in Project(root).lake.read(QA)}
    graphs = (graph for _, graph in cleaned_graphs(root) if graph.sample_key in asked)
    return next(graph for graph in graphs if any(edge.active for edge in graph.ego_edges))
