"""The licence and credit that a release inherits from what it was made from."""

from collections.abc import Sequence

from drivebench_pipeline.construction.release.contents import Item
from drivebench_pipeline.domain.graphs import RELEASE

_CREDITS = {
    "nuscenes": "nuScenes, © Motional AD Inc., with its terms of use "
    "(https://www.nuscenes.org/terms-of-use). Caesar et al., “nuScenes: A multimodal dataset for autonomous "
    "driving”, CVPR 2020.",
    "argoverse2": "Argoverse 2, © Argo AI, LLC, with its terms of use "
    "(https://www.argoverse.org/about.html). Wilson et al., “Argoverse 2: Next Generation Datasets for "
    "Self-Driving Perception and Forecasting”, NeurIPS Datasets and Benchmarks 2021.",
    "openscene": "OpenScene, by the OpenScene contributors (2023), which is made from nuPlan, © Motional AD "
    "Inc., and keeps its terms of use. Caesar et al., “nuPlan: A closed-loop ML-based planning benchmark for "
    "autonomous vehicles”, 2021.",
    RELEASE: "CausalDriveBench, for the imported graphs, questions and trajectories, which are repackaged "
    "here. Chembu et al., “CausalDriveBench: Evaluating Causal Reasoning in Vision-Language-Action Models "
    "for Autonomous Driving”, arXiv:2609.32157, 2026.",
}
_SHARE_ALIKE = (
    "This release inherits **CC BY-NC-SA 4.0** (https://creativecommons.org/licenses/by-nc-sa/4.0/): "
    "non-commercial use only, with credit, and anything derived from it under the same licence. It is made "
    "from:"
)
_NONE_INHERITED = (
    "No licence is inherited here, so the publisher has to state one. The public datasets would bring CC "
    "BY-NC-SA 4.0."
)


def licence_of(items: Sequence[Item]) -> tuple[str, list[str]]:
    """The Hub's name for it, and the card's paragraphs."""
    datasets = {item.record.dataset for item in items if not item.record.synthetic}
    authors = {row.author for item in items for row in [item.graph, *item.questions] if row}
    credited = [f"- {text}" for name, text in _CREDITS.items() if name in datasets | (authors & {RELEASE})]
    unknown = ["Some drives are from a dataset whose terms are unknown. Check them."] * bool(
        datasets - _CREDITS.keys()
    )
    if not credited:
        return "other", [_NONE_INHERITED, *unknown]
    return "cc-by-nc-sa-4.0", [_SHARE_ALIKE, "\n".join(credited), *unknown]
