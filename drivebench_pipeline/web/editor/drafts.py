"""Save a draft as a review, and withdraw a verdict."""

from drivebench_pipeline.construction.verification.saving import save_review
from drivebench_pipeline.construction.verification.standing import reviews_fingerprint
from drivebench_pipeline.domain.reviews import GraphEdit, Review, graph_fingerprint
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.storage.store import ConflictError
from drivebench_pipeline.web.editor.desk import Desk, is_blind, is_same, own_file
from drivebench_pipeline.web.editor.messages import Draft, RefusedError, Withdrawal
from drivebench_pipeline.web.editor.samples import faults_of, paths_of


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
    if faults := faults_of(case, edit):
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
    return _write(desk, draft, *as_file(desk, draft))


def withdraw(desk: Desk, message: Withdrawal) -> Json:
    """Remove a reviewer's settlement, or their verdict and edit. Their note and questions' verdicts stay."""
    standing = desk.find(message)[1].standing(desk.project)
    settlement = next((file for file in standing.files if file.is_settlement), None)
    file = settlement if message.is_settlement else own_file(standing, message.reviewer)
    if not (file and file.review and file.review.verdict and is_same(file.reviewer, message.reviewer)):
        raise RefusedError(409, "You have no such verdict on this sample.")
    rest = Review(note=file.review.note, questions=file.review.questions)
    is_kept = not file.is_settlement and (rest.note or rest.questions)
    return _write(desk, message, file.path, rest if is_kept else None)


def _write(desk: Desk, message: Draft | Withdrawal, path: str, review: Review | None) -> Json:
    try:
        save_review(desk.root, path, review, message.replaces)
    except ConflictError:
        raise RefusedError(409, f"Someone has saved {path} since you opened it.") from None
    return {"path": path, "status": desk.find(message)[1].standing(desk.project).status}
