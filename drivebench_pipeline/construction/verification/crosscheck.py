"""What the simulator says of a graph's claims about road users. It speaks of a driver model only."""

from collections.abc import Iterator
from dataclasses import dataclass

from drivebench_pipeline.domain.graph_rules import DISTRACTOR
from drivebench_pipeline.domain.graphs import AFFECTS, SIMULATOR, EgoEdge, Graph
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.domain.verification import Finding, Said, claims, edge_name, findings
from drivebench_pipeline.simulation.chains import holding_up
from drivebench_pipeline.simulation.simulator import Simulator
from drivebench_pipeline.simulation.verdicts import Verdict, judge

_CAUSE_IN_DISPUTE, _CAUSE_OR_DORMANT, _SHADE, _DOUBT = 3.0, 2.0, 1.0, 0.25
_OWN_DOUBTS = {
    "unexplained": (1.0, "The ego slows for something that the log does not hold, such as a signal."),
    "uncertain": (0.5, "The simulator cannot tell what sets the ego's pace."),
}


@dataclass(frozen=True)
class Trial:
    """The simulator's results for a sample. They hold for any graph of it."""

    verdicts: dict[str, Verdict]
    held_up_by: dict[str, list[str]]


def try_sample(sample: Sample) -> Trial:
    simulator = Simulator(sample)
    verdicts = judge(simulator).by_label
    return Trial(verdicts, {label: holding_up(simulator, label) for label in verdicts})


def in_words(verdict: Verdict) -> str:
    distance = f"{abs(verdict.effect_m):.1f} m"
    partners = f" together with {', '.join(verdict.redundant_with)}" if verdict.redundant_with else ""
    return {
        "sustaining": f"Removing it now{partners} puts the simulated ego {distance} further on by 4 s.",
        "triggering": f"Removing it 1.5 s ago{partners}, but not now, gains the simulated ego {distance}.",
        "indirect": f"It holds up {', '.join(verdict.holds_up)}, and bears on the ego only that way.",
        "dormant": f"It has no effect now, but one small change would cost the simulated ego {distance}.",
        "distractor": "Removing it changes nothing, and no small plausible change makes it matter.",
        "uncertain": "The result depends on the fitted driver, so the simulator cannot tell.",
    }[verdict.status]


def cross_check(graph: Graph, trial: Trial) -> list[Finding]:
    """One finding for each edge between road users or to the ego, and each cause that has no edge."""
    return findings(graph, SIMULATOR, dict(_stances(graph, trial)))


def own_doubts(graph: Graph) -> list[Finding]:
    """Where a person who sees the pictures has most to add to one of the simulator's own graphs."""
    doubt = _OWN_DOUBTS.get(graph.explanation or "")
    return findings(graph, SIMULATOR, {"graph": ("uncertain", *doubt)} if doubt else {})


def _stances(graph: Graph, trial: Trial) -> Iterator[tuple[str, Said]]:
    for edge in graph.ego_edges:
        if verdict := trial.verdicts.get(edge.source):
            yield edge_name(edge), _of_edge(edge, verdict)
    for link in graph.inter_node_edges:
        if link.relation == AFFECTS and {link.source, link.target} <= trial.verdicts.keys():
            if link.source in trial.held_up_by[link.target]:
                yield edge_name(link), ("agree", 0.0, f"In the log, {link.target} queues or waits for it.")
            else:
                reason = "The log shows no queueing or waiting on the ego's path, and nothing else is tested."
                yield edge_name(link), ("uncertain", _DOUBT, reason)
    linked, claimed = {edge.source for edge in graph.ego_edges}, claims(graph)
    for label, verdict in trial.verdicts.items():
        is_dismissed = claimed.get(label, DISTRACTOR) == DISTRACTOR
        if label not in linked and verdict.active:
            yield label, ("disagree", _CAUSE_IN_DISPUTE, in_words(verdict))
        elif is_dismissed and verdict.status in ("indirect", "dormant"):
            yield label, ("disagree", _SHADE, in_words(verdict))


def _of_edge(edge: EgoEdge, verdict: Verdict) -> Said:
    claimed, reason = edge.causal_status.removeprefix("active_"), in_words(verdict)
    if claimed == verdict.status:
        return "agree", 0.0, reason
    if edge.effect_type == "CONSTRAINS_LATERAL":
        return "uncertain", 0.0, f"The simulated ego never steers, so this is not tested. {reason}"
    if verdict.status == "uncertain":
        return "uncertain", _DOUBT, reason
    if edge.active == verdict.active:
        return "disagree", _SHADE, reason
    return "disagree", _CAUSE_IN_DISPUTE if verdict.status == DISTRACTOR else _CAUSE_OR_DORMANT, reason
