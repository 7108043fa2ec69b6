"""The queue and the reviewers' progress."""

from collections import Counter
from dataclasses import asdict

from drivebench_pipeline.construction.authors import is_release
from drivebench_pipeline.construction.selection.chosen import chosen_in
from drivebench_pipeline.construction.verification.agreement import agreements
from drivebench_pipeline.construction.verification.reviewing import queue_entry
from drivebench_pipeline.construction.verification.standing import Standing
from drivebench_pipeline.domain.reviews import HELD
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.web.editor.desk import Desk, as_seen_by, is_same


def queue(desk: Desk, reviewer: str) -> list[Json]:
    """Worst disagreement first, and among equals imported graphs last."""
    rows = []
    for partition, cases in desk.blocks():
        chosen = chosen_in(desk.project, partition)
        for key, case in cases.items():
            standing = as_seen_by(case, case.standing(desk.project), reviewer)
            entry, is_selected = queue_entry(desk.project, case, standing), chosen is None or key in chosen
            more = {"source": case.source, "selected": is_selected, "reasons": entry.reasons[:1]}
            more |= {"to_do": is_selected and _is_to_do(standing, reviewer), "held": entry.status in HELD}
            more |= {"causes": sorted({edge.source for edge in standing.graph.ego_edges if edge.active})}
            rows.append(entry.model_dump(exclude={"graph_fingerprint", "reviews_fingerprint"}) | more)
    return sorted(rows, key=lambda row: (-row["disagreement"], is_release(desk.project, row["source"])))


def _is_to_do(standing: Standing, reviewer: str) -> bool:
    is_mine = not standing.assigned_to or any(is_same(name, reviewer) for name in standing.assigned_to)
    if standing.settlement or not is_mine or any(is_same(o.reviewer, reviewer) for o in standing.opinions):
        return False
    return len(standing.opinions) < max(len(standing.assigned_to), 1)


def progress(desk: Desk, reviewer: str | None) -> Json:
    """How far review has come, and how well the reviewers agree, without what `reviewer` is blind to."""
    cases = [case for _, block in desk.blocks() for case in block.values()]
    standings = [case.standing(desk.project) for case in cases]
    assigned = Counter(name for standing in standings for name in standing.assigned_to)
    reviewed = Counter(opinion.reviewer for standing in standings for opinion in standing.opinions)
    to_do = {name: sum(_is_to_do(s, name) for s in standings if s.assigned_to) for name in assigned}
    if reviewer:
        standings = [as_seen_by(case, s, reviewer) for case, s in zip(cases, standings, strict=True)]
    pairs = agreements((case.cleaned, s.opinions) for case, s in zip(cases, standings, strict=True))
    return {
        "statuses": dict(Counter(standing.status for standing in standings).most_common()),
        "reviewers": [
            {
                "name": name,
                "assigned": assigned[name],
                "reviewed": reviewed[name],
                "to_do": to_do.get(name, 0),
            }
            for name in sorted({*desk.project.config.review.reviewers, *reviewed})
        ],
        "agreement": [asdict(pair) for pair in pairs],
    }
