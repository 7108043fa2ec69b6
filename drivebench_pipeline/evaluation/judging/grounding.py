"""The judge that needs no key: does the reasoning credit the graph's true causes, or its distractors?

It matches words, so it is cheap and repeatable, but no reader: it has dimension names of its own, and its
scores do not compare with a model's.
"""

import re

from drivebench_pipeline.evaluation.judging.cases import Case, Mark
from drivebench_pipeline.evaluation.judging.mentions import Mention, mentions, things_in

VERSION = 1
CITES_CAUSES, AVOIDS_DISTRACTORS = "cites_causes", "avoids_distractors"
_ABOUT_DRIVING = re.compile(r"\b(?:road|lane|path|way|speed|pace|traffic|slow|brak|stop|driv)", re.I)


def marks_for(case: Case) -> list[Mark]:
    """Nothing without a graph, and `cites_causes` only where the graph has an active cause."""
    if case.graph is None:
        return []
    edges = case.graph.ego_edges
    causes = {edge.source for edge in edges if edge.active}
    upstream = {edge.source for edge in case.graph.inter_node_edges if edge.target in causes}
    found = [
        _resolved(mention, case) for mention in mentions(case.response, things_in(case.graph, case.agents))
    ]
    blameless = _avoids_distractors(case.response, found, causes | upstream | set(case.graph.uncertain))
    return [_cites_causes(found, causes), blameless] if causes else [blameless]


def _resolved(mention: Mention, case: Case) -> Mention:
    """In the answer to a question about one car, "the car" is that one."""
    asked_about = mention.ids & set(case.question.referenced_elements)
    return Mention(mention.words, asked_about or mention.ids, mention.credited)


def _cites_causes(found: list[Mention], causes: set[str]) -> Mark:
    credited = {id for mention in found if mention.credited for id in mention.ids} & causes
    named = {id for mention in found for id in mention.ids} & causes
    if credited == causes:
        return Mark(CITES_CAUSES, 2, f"It credits {_listed(causes)}.")
    if named:
        return Mark(
            CITES_CAUSES, 1, f"It names {_listed(named)}, but does not credit {_listed(causes - credited)}."
        )
    return Mark(CITES_CAUSES, 0, f"It does not mention {_listed(causes)}.")


def _avoids_distractors(response: str, found: list[Mention], allowed: set[str]) -> Mark:
    if not found and not _ABOUT_DRIVING.search(response):
        return Mark(AVOIDS_DISTRACTORS, 0, "It gives no reasoning about the scene.")
    # Words that match nothing in the graph are not held against it: most logs annotate no signals or signs.
    credited = [mention for mention in found if mention.credited and mention.ids]
    wrong = {mention.words for mention in credited if not mention.ids & allowed}
    if not wrong:
        return Mark(AVOIDS_DISTRACTORS, 2, "It blames nothing that has no influence.")
    also_right = any(mention.ids & allowed for mention in credited)
    return Mark(
        AVOIDS_DISTRACTORS, int(also_right), f"It blames the {_listed(wrong)}, without influence here."
    )


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names))
