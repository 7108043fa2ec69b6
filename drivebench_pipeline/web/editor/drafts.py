"""Save a draft as a review, or find out first what that would make stale."""

from pathlib import Path

from drivebench_pipeline.construction.verification.editing import edit_faults
from drivebench_pipeline.construction.verification.review_files import ReviewFile, supposed
from drivebench_pipeline.construction.verification.reviewing import ReviewStage
from drivebench_pipeline.construction.verification.saving import save_review
from drivebench_pipeline.construction.verification.standing import reviews_fingerprint
from drivebench_pipeline.domain.reviews import GraphEdit, Review, graph_fingerprint
from drivebench_pipeline.pipeline.plan import make_plan
from drivebench_pipeline.pipeline.stages import STAGES
from drivebench_pipeline.project import Project, RunOptions
from drivebench_pipeline.storage.store import ConflictError
from drivebench_pipeline.web.editor.desk import Desk, is_blind, is_same
from drivebench_pipeline.web.editor.messages import Draft, RefusedError, Visit
from drivebench_pipeline.web.editor.queue import Json
from drivebench_pipeline.web.editor.samples import paths_of


def as_file(desk: Desk, draft: Draft) -> tuple[str, Review]:
    """The path and the review, or else why a run could not use them."""
    _, case = desk.find(draft)
    standing, graph = case.standing(desk.project), case.cleaned
    if draft.graph_fingerprint != graph_fingerprint(graph):
        raise RefusedError(409, "A run has changed this sample's graph since you opened it.")
    if draft.settles and is_blind(standing, draft.reviewer):
        raise RefusedError(409, "Give your own verdict before you settle this sample.")
    if draft.settles and draft.settles != reviews_fingerprint(standing.opinions):
        raise RefusedError(409, "This sample's reviews have changed since you opened it.")
    if draft.verdict is None and (draft.settles or not (draft.note or draft.questions)):
        raise RefusedError(422, "There is nothing to save without a verdict, a note or a question's verdict.")
    has_edit = draft.verdict in ("accept", "needs_review")
    edit = GraphEdit.between(graph, draft.graph.laid_over(graph)) if has_edit else None
    if faults := edit and edit_faults(graph, edit, case.labels):
        raise RefusedError(422, f"The graph is invalid: {'; '.join(faults)}.")
    name = next(
        (n for n in desk.project.config.review.reviewers if is_same(n, draft.reviewer)), draft.reviewer
    )
    review = Review(
        graph=draft.graph_fingerprint,
        verdict=draft.verdict,
        note=draft.note,
        by=name if draft.settles else None,
        settles=draft.settles,
        questions=draft.questions,
        edit=edit,
    )
    visit = Visit(source=draft.source, scene_id=draft.scene_id, sample_id=draft.sample_id, reviewer=name)
    return paths_of(standing, visit)["settlement" if draft.settles else "own"], review


def save(desk: Desk, draft: Draft) -> Json:
    path, review = as_file(desk, draft)
    try:
        save_review(desk.root, path, review, draft.replaces)
    except ConflictError:
        raise RefusedError(409, f"Someone has saved {path} since you opened it.") from None
    return {"path": path, "status": desk.find(draft)[1].standing(desk.project).status}


def impact(root: Path, draft: Draft, path: str, review: Review) -> Json:
    """What the next run would redo in the draft's scene, as `plan` finds it. Nothing is stored or sent."""
    first = next(index for index, stage in enumerate(STAGES) if isinstance(stage, ReviewStage))
    following = [stage for stage in STAGES[first + 1 :] if stage.narrowable and "block" in stage.grain]
    with Project(root, RunOptions(sources=[draft.source], scenes=[draft.scene_id])) as project:
        supposed(project)[path] = ReviewFile(path, review)
        plan = make_plan(project, (STAGES[first], *following))
    redone = dict.fromkeys((stage.name for stage in following), 0)
    for stale in (stale for stale in plan.stale if stale.stage in redone):
        redone[stale.stage] += stale.to_compute + stale.to_drop
    lines = [line for line in plan.demand if line.requests and line.basis != "after review"]
    return {
        "stale": [[stage, count] for stage, count in redone.items() if count],
        "requests": sum(line.requests for line in lines),
        "cost_usd": None if any(n.cost_usd is None for n in lines) else sum(n.cost_usd or 0 for n in lines),
    }
