"""Save a draft as a review."""

from drivebench_pipeline.construction.verification.editing import edit_faults
from drivebench_pipeline.construction.verification.saving import save_review
from drivebench_pipeline.construction.verification.standing import reviews_fingerprint
from drivebench_pipeline.domain.reviews import GraphEdit, Review, graph_fingerprint
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.storage.store import ConflictError
from drivebench_pipeline.web.editor.desk import Desk, is_blind, is_same
from drivebench_pipeline.web.editor.messages import Draft, RefusedError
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
    edit = GraphEdit.between(graph, draft.graph.laid_over(graph)) if draft.verdict else None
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
    visit = draft.model_copy(update={"reviewer": name})
    return paths_of(standing, visit)["settlement" if draft.settles else "own"], review


def save(desk: Desk, draft: Draft) -> Json:
    path, review = as_file(desk, draft)
    try:
        save_review(desk.root, path, review, draft.replaces)
    except ConflictError:
        raise RefusedError(409, f"Someone has saved {path} since you opened it.") from None
    return {"path": path, "status": desk.find(draft)[1].standing(desk.project).status}
