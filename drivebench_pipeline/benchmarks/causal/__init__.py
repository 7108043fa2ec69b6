"""CausalDriveBench: its kind of source, its releases, its published scorer and its run folders."""

from pathlib import Path
from typing import Literal

from drivebench_pipeline.sources.base import SHARE_ALIKE, Source, SourceContext, SourceKind, Terms


class CausalDriveBenchEntry(SourceKind):
    """A release in CausalDriveBench's layout, or a table of its questions."""

    kind: Literal["causaldrivebench"]
    images: str | dict[str, str] | None = None

    holds = "benchmark"
    title = "CausalDriveBench samples or questions"
    path_hint = (
        "Give a folder such as `causal_nuscenes`, which holds `<scene>/SAMPLED_<n>/`, its parent, or a table "
        "of questions."
    )
    telltales = ("active_qa.json", "dormant_qa.json", "distractor_qa.json", "graph.json", "state.json")
    class_names = {"bicycle": "cyclist"}
    is_extensible = True
    terms = Terms(
        SHARE_ALIKE,
        "CausalDriveBench, for the imported graphs, questions and trajectories, which are repackaged here. "
        "Chembu et al., “CausalDriveBench: Evaluating Causal Reasoning in Vision-Language-Action Models for "
        "Autonomous Driving”, arXiv:2609.32157, 2026.",
    )

    @classmethod
    def recognises(cls, path: Path) -> bool:
        from drivebench_pipeline.benchmarks.causal.source import holds_release

        return holds_release(path)

    def open(self, context: SourceContext) -> dict[str, Source]:
        from drivebench_pipeline.benchmarks.causal.source import open_benchmark

        return open_benchmark(self, context)
