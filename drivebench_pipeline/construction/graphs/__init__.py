"""Causal graphs, written by the simulator or taken from a release."""

from drivebench_pipeline.construction.graphs.authoring import author_graph
from drivebench_pipeline.construction.graphs.stage import GraphsStage

__all__ = ["GraphsStage", "author_graph"]
