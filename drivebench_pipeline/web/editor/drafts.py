"""Save a draft as a review, withdraw a verdict, and foresee what accepting a draft would change."""

import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from drivebench_pipeline.construction.verification.review_files import (
    ReviewFile,
    save_review,
    supposed_reviews,
)
from drivebench_pipeline.construction.verification.review_queue import ReviewStage
from drivebench_pipeline.construction.verification.review_status import reviews_fingerprint
from drivebench_pipeline.construction.verification.tables import (
    GraphEdit,
    QuestionVerdict,
    Review,
    graph_fingerprint,
)
from drivebench_pipeline.domain.questions import QA, QA_CANDIDATES
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.engine.refresh import refresh
from drivebench_pipeline.models.estimate import Demand, demand
from drivebench_pipeline.pipeline.stages import STAGES
from drivebench_pipeline.project import Project, RunOptions
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.store import ConflictError, OverlayStore
from drivebench_pipeline.web.editor.messages import RefusedError, ReviewDraft, SampleRef, Withdrawal
from drivebench_pipeline.web.editor.project_view import ProjectView, SceneLake, is_blind, is_same, own_file
from drivebench_pipeline.web.editor.samples import faults_of, review_paths

_REVIEWING = next(stage for stage in STAGES if isinstance(stage, ReviewStage))
_FOLLOWING = [s for s in STAGES[STAGES.index(_REVIEWING) + 1 :] if s.narrowable and "block" in s.grain]


def save(view: ProjectView, draft: ReviewDraft) -> Json:
    """Save a draft as its reviewer's review, or as the settlement. Return the file and the new status."""
    return _write(view, draft, *_as_file(view, draft))


def withdraw(view: ProjectView, message: Withdrawal) -> Json:
    """Remove a reviewer's settlement, or their verdict and edit. Their note and questions' verdicts stay."""
    state = view.state(message)
    file = state.settlement_file if message.is_settlement else own_file(state, message.reviewer)
    if not (file and file.review and file.review.verdict and is_same(file.reviewer, message.reviewer)):
        raise RefusedError(409, "You have no such verdict on this sample.")
    rest = Review(note=file.review.note, questions=file.review.questions)
    is_kept = not file.is_settlement and (rest.note or rest.questions)
    return _write(view, message, file.path, rest if is_kept else None)


@dataclass(frozen=True)
class Settlement:
    """A draft as the review file that would decide its sample."""

    file: ReviewFile
    unedited: ReviewFile | None
    """For a blind reviewer: what to compare questions with, as today's may follow the other's edit."""


def as_settlement(view: ProjectView, draft: ReviewDraft) -> Settlement:
    """Make a draft a settlement, so its impact neither waits for another reviewer nor shows their verdict."""
    _, review = _as_file(view, draft)
    state = view.state(draft)
    final = {"by": draft.reviewer, "settles": reviews_fingerprint(state.opinions)}
    path, review = review_paths(state, draft)["settlement"], review.model_copy(update=final)
    unedited = ReviewFile(path, review.model_copy(update={"edit": None, "questions": []}))
    return Settlement(ReviewFile(path, review), unedited if is_blind(state, draft.reviewer) else None)


def impact(root: Path, ref: SampleRef, settlement: Settlement) -> Json:
    """Rehearse a settlement, as `plan` would: the work that it adds, and the questions gained and lost."""
    after, anyway = _rehearsed(root, ref, settlement.file), _rehearsed(root, ref)
    before = _rehearsed(root, ref, settlement.unedited) if settlement.unedited else anyway
    asked, asked_anyway = after.asked, anyway.asked
    requests = max(sum(line.requests for line in asked) - sum(line.requests for line in asked_anyway), 0)
    cost_usd = sum(line.cost_usd or 0 for line in asked) - sum(line.cost_usd or 0 for line in asked_anyway)
    return {
        "stale": dict(after.stale - anyway.stale),
        "gained": [quote.model_dump() for quote in after.questions if quote not in before.questions],
        "lost": [quote.model_dump() for quote in before.questions if quote not in after.questions],
        "requests": requests,
        "questions_to_come": any(line.stage == QA_CANDIDATES.name for line in asked),
        "cost_usd": None if any(line.cost_usd is None for line in asked) else max(cost_usd, 0),
    }


def _as_file(view: ProjectView, draft: ReviewDraft) -> tuple[str, Review]:
    """Turn a draft into a path and a review. Refuse one that a run could not use."""
    _, case = view.find(draft)
    state, graph = case.state(view.project), case.cleaned
    if draft.graph_fingerprint != graph_fingerprint(graph):
        raise RefusedError(409, "A run has changed this sample's graph since you opened it.")
    if draft.settles and is_blind(state, draft.reviewer):
        raise RefusedError(409, "Give your own verdict before you settle this sample.")
    if draft.settles and draft.settles != reviews_fingerprint(state.opinions):
        raise RefusedError(409, "This sample's reviews have changed since you opened it.")
    if draft.verdict is None and (draft.settles or not (draft.note or draft.questions)):
        raise RefusedError(422, "There is nothing to save without a verdict, a note or a question's verdict.")
    edit = GraphEdit.between(graph, draft.graph.laid_over(graph)) if draft.verdict else None
    if faults := faults_of(case, edit):
        raise RefusedError(422, f"The graph is invalid: {'; '.join(faults)}.")
    name = next(
        (n for n in view.project.config.review.reviewers if is_same(n, draft.reviewer)), draft.reviewer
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
    return review_paths(state, visit)["settlement" if draft.settles else "own"], review


def _write(view: ProjectView, message: ReviewDraft | Withdrawal, path: str, review: Review | None) -> Json:
    try:
        save_review(view.root, path, review, message.replaces)
    except ConflictError:
        raise RefusedError(409, f"Someone has saved {path} since you opened it.") from None
    return {"path": path, "status": view.state(message).status}


@dataclass(frozen=True)
class _Rehearsal:
    stale: Counter[str]
    asked: list[Demand]
    questions: list[QuestionVerdict]
    """The sample's questions afterwards, as a reviewer would quote them."""


def _rehearsed(root: Path, ref: SampleRef, *files: ReviewFile) -> _Rehearsal:
    """Run the later stages on the sample's scene, as if these files were saved. Nothing is stored or sent."""
    options = RunOptions(sources=[ref.source], scenes=[ref.scene_id], rehearsal=True)
    redone = Counter[str]()
    with (
        tempfile.TemporaryDirectory(prefix="drivebench-review-") as scratch,
        Project(root, options) as project,
    ):
        project.lake = SceneLake(OverlayStore(project.lake.store, Path(scratch)), ref.scene_id)
        supposed_reviews(project).update({file.path: file for file in files})
        blocks = [name for name, held in catalog(project).blocks(ref.source).items() if ref.scene_id in held]
        for stage in (_REVIEWING, *_FOLLOWING):
            for partition in (p for p in stage.partitions(project, ref.source) if p.block in blocks):
                outcome = refresh(project, stage, partition)
                redone[stage.name] += outcome.computed + outcome.dropped
        del redone[_REVIEWING.name]
        questions = [
            QuestionVerdict.on(question, "accept")
            for block in blocks
            for question in project.lake.read(QA, Partition(ref.source, block))
            if question.sample_key == ref.sample_key
        ]
        return _Rehearsal(redone, [line for line in demand(project) if line.requests], questions)
