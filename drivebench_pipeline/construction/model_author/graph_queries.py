"""What a graph lets one ask, and the answers that follow from it alone."""

from collections.abc import Collection

from drivebench_pipeline.construction.categories import CATEGORIES, QuestionCategory
from drivebench_pipeline.construction.graphs.validity import (
    DISTRACTOR,
    DORMANT,
    INDIRECT,
    STATUSES,
    SUSTAINING,
    TRIGGERING,
)
from drivebench_pipeline.domain.graphs import AFFECTS, EGO_ID, Graph, Subgraph, subgraphs_of


class GraphQueries:
    """Answers questions about one graph's structure."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes = {node.id: node for node in graph.nodes if node.id != EGO_ID}
        self.status = dict.fromkeys(self.nodes, INDIRECT) | {d.id: DISTRACTOR for d in graph.distractors}
        """Each element's status, by id. Of several edges from one node, the strongest counts."""
        for status in reversed(STATUSES):
            self.status |= {edge.source: status for edge in graph.ego_edges if edge.causal_status == status}
        self.active = self.having(SUSTAINING, TRIGGERING)
        self.subgraphs = {subgraph.subgraph_id: subgraph for subgraph in subgraphs_of(graph)}

    def having(self, *statuses: str) -> set[str]:
        """The ids of the elements with any of these statuses."""
        return {name for name, status in self.status.items() if status in statuses}

    def descendants(self, causes: Collection[str], held: Collection[str] = ()) -> set[str]:
        """What a change to these passes on to. It follows `AFFECTS` only, and stops at what is held fixed."""
        links = [e for e in self.graph.inter_node_edges if e.relation == AFFECTS and e.target not in held]
        reached = set(causes)
        while new := {link.target for link in links if link.source in reached} - reached:
            reached |= new
        return reached - set(causes)

    def categories(self) -> list[QuestionCategory]:
        """The categories of question that can be asked of this graph."""
        return [category for category in CATEGORIES if self._supports(category)]

    def subgraphs_for(self, category: QuestionCategory) -> list[Subgraph]:
        """The subgraphs that a category can be asked of.

        A confounder's direct edge is not its whole effect, so a question may only name it.
        """
        return [
            subgraph
            for subgraph in self.subgraphs.values()
            if subgraph.structure in category.structures
            and (subgraph.role != "confounder" or category.code == "CaI")
        ]

    def _supports(self, category: QuestionCategory) -> bool:
        if category.qa_type == "ladder":
            return bool(self.subgraphs_for(category))
        needs = {
            "DQ-Contrast": bool(self.active),
            "EL-Shield": bool(self.active),
            "DQ-Empty": not self.active,
            "DR-Empty": not self.active and not self.having(DORMANT),
            "AB-Context": len(self.status) > 1,
        }
        return bool(self.having(category.qa_type)) and needs.get(category.name, True)

    def matters(self, name: str) -> bool | None:
        """Whether it bears on the ego now. None where people would disagree, as of a past cause."""
        if self.status[name] == SUSTAINING:
            return True
        return None if self.status[name] == TRIGGERING or self.descendants([name]) & self.active else False

    def removal_matters(
        self, removed: Collection[str], held: Collection[str], *, earlier: bool
    ) -> bool | None:
        """Whether the ego would drive otherwise without these, given every other active cause."""
        touched = self.descendants(removed, held) & self.active
        verdicts: set[bool | None] = {None} if touched else {False}
        for edge in self.graph.ego_edges:
            if edge.source in removed and edge.active and (earlier or edge.causal_status == SUSTAINING):
                left = self._partners(edge.source) - set(removed)
                # What stands in for it need not have a moment ago, and what it shields may or may not.
                holds_anyway = not earlier and bool(left & self.having(SUSTAINING) - touched)
                verdicts.add(False if holds_anyway else None if left else True)
        return True if True in verdicts else None if None in verdicts else False

    def suffices(self, kept: Collection[str]) -> bool | None:
        """Whether these would still hold the ego if everyone else were gone."""
        others = self.status.keys() - set(kept)
        if any(self.status[name] == SUSTAINING and name not in self.descendants(others) for name in kept):
            return True
        return False if all(self.status[name] == DISTRACTOR for name in kept) else None

    def _partners(self, name: str) -> set[str]:
        """The causes that are redundant with this one, whichever of the two edges says so."""
        pairs = [{edge.source, other} for edge in self.graph.ego_edges for other in edge.redundant_with]
        return {other for pair in pairs if name in pair for other in pair} - {name}
