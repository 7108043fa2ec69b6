"""The validator's own words, for the audit prompt and the editor's forms, so that neither can drift."""

from typing import Any

from drivebench_pipeline.domain import graph_rules
from drivebench_pipeline.domain.graphs import AFFECTED_STATE


def vocabulary() -> dict[str, Any]:
    return {
        "types": graph_rules.TYPES,
        "statuses": graph_rules.STATUSES,
        "effect_sources": graph_rules.SOURCE_TYPES,
        "affected_state": AFFECTED_STATE,
        "signal_effects": graph_rules.SIGNAL_EFFECTS,
        "layers": [(*types, layer) for types, layer in graph_rules.LAYERS.items()],
        "directions": graph_rules.DIRECTIONS,
        "ego_words": graph_rules.EGO_WORDS,
    }
