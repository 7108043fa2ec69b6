"""One sample as the page shows it, and what the rules and the simulator say of a draft."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlencode

from drivebench_pipeline.construction.balancing.tables import QA_DROPPED
from drivebench_pipeline.construction.graphs.tables import PRUNED_GRAPHS
from drivebench_pipeline.construction.verification.alignment import stale_texts
from drivebench_pipeline.construction.verification.checks import cross_check, in_words
from drivebench_pipeline.construction.verification.editing import changes_with_wording, edit_faults, edited
from drivebench_pipeline.construction.verification.review_files import ReviewFile, review_path
from drivebench_pipeline.construction.verification.review_queue import ReviewCase, queue_entry, review_row
from drivebench_pipeline.construction.verification.review_status import ReviewState
from drivebench_pipeline.construction.verification.tables import CLEANUP_CHANGES, GraphEdit, QuestionVerdict
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.naming import describe
from drivebench_pipeline.domain.questions import CF_TRAJECTORIES, QA_CANDIDATES, Question
from drivebench_pipeline.domain.records import ImageRef
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.pictures.files import marked_picture
from drivebench_pipeline.pictures.scene import path_from, targets_of
from drivebench_pipeline.sources.base import inner_path
from drivebench_pipeline.sources.catalog import catalog, is_imported
from drivebench_pipeline.web import scenes
from drivebench_pipeline.web.editor.messages import (
    FrameRef,
    GraphDraft,
    QuestionRef,
    RefusedError,
    ReviewerAtSample,
    SampleRef,
)
from drivebench_pipeline.web.editor.project_view import ProjectView, as_seen_by, is_blind, own_file

_QUESTION_FIELDS = {
    *("question_id", "question", "category", "rung", "options"),
    *("correct_answer", "reasoning", "referenced_elements"),
}


def open_sample(view: ProjectView, visit: ReviewerAtSample) -> Json:
    """Everything that the page shows of a sample, without what this reviewer is blind to."""
    (_, case), sample, verdicts = view.find(visit), view.sample(visit), view.verdicts(visit)
    whole = case.state(view.project)
    state, blind = as_seen_by(case, whole, visit.reviewer), is_blind(whole, visit.reviewer)
    candidates, own = view.rows(QA_CANDIDATES, visit), own_file(state, visit.reviewer)
    digests = {file.path: file.digest for file in whole.files}
    trajectories = view.rows(CF_TRAJECTORIES, visit)
    paths = {t.question_id: path_from(sample.record, t.frame, t.waypoints) for t in trajectories}

    def image_url(image: ImageRef) -> str | None:
        frame = FrameRef(**visit.model_dump(exclude={"reviewer"}), slot=image.slot, camera=image.camera)
        path = _path_of(view, visit, image)
        return f"api/frame?{urlencode(frame.model_dump())}" if path and path.is_file() else None

    return {
        "entry": queue_entry(view.project, case, state).model_dump(),
        "basis": case.cleaned.basis,
        "synthetic": sample.record.synthetic,
        "nav_command": sample.record.nav_command,
        "blind": blind,
        "settled_by": state.settlement and state.settlement.reviewer,
        "scene": scenes.scene_data(sample, image_url, paths),
        "agents": [{"id": a.label, "category": a.category, "label": describe(a)} for a in sample.agents],
        "cleaned": _parts(case.cleaned),
        "standing": _parts(state.graph),
        "cleanup": [change.model_dump() for change in view.rows(CLEANUP_CHANGES, visit)],
        "findings": [f.model_dump() for f in case.findings if f.checker == "auditor" or f.element == "graph"],
        "simulator": verdicts and [[label, v.status, in_words(v)] for label, v in verdicts.verdicts.items()],
        "questions": list(_questions(view, visit, candidates, blind=blind)),
        "questions_are_fixed": is_imported(view.project, visit.source),
        "reviews": [
            _review(case.cleaned, state, file, candidates) | {"is_own": file is own} for file in state.files
        ],
        "digests": {kind: digests.get(path, "") for kind, path in review_paths(whole, visit).items()},
    }


def check_draft(view: ProjectView, draft: GraphDraft) -> Json:
    """List a draft's faults and effects, by the very functions that a run applies to the saved file."""
    (_, case), verdicts = view.find(draft), view.verdicts(draft)
    edit = GraphEdit.between(case.cleaned, draft.graph.laid_over(case.cleaned))
    final = edited(case.cleaned, edit)
    authored = next(iter(view.rows(PRUNED_GRAPHS, draft)), case.cleaned)
    stale = [] if view.project.config.alignment == "none" else stale_texts(authored, final)
    return {
        "faults": faults_of(case, edit),
        "orphans": sorted({node.id for node in draft.graph.nodes or ()} - {node.id for node in final.nodes}),
        "changes": [change.model_dump() for change in changes_with_wording(case.cleaned, final, "")],
        "findings": [finding.model_dump() for finding in (cross_check(final, verdicts) if verdicts else ())],
        "rewordings": [{"element": s.place, "before": s.text, "after": s.by_rule} for s in stale],
        "reworded_by_model": not isinstance(view.project.config.alignment, str),
    }


def review_paths(state: ReviewState, visit: ReviewerAtSample) -> dict[str, str]:
    """Where this reviewer's review, and a settlement, would be saved: over a hand-written one, if any."""
    own, settlement = own_file(state, visit.reviewer), state.settlement_file
    return {
        "own": own.path if own else review_path(visit.source, visit.sample_key, visit.reviewer),
        "settlement": settlement.path if settlement else review_path(visit.source, visit.sample_key, None),
    }


def picture_of(view: ProjectView, asked: QuestionRef) -> bytes:
    """A question's marked picture, as models are sent it."""
    for question in view.rows(QA_CANDIDATES, asked):
        if question.question_id == asked.question_id and question.marks:
            source = catalog(view.project).source(asked.source)
            return marked_picture(source, view.sample(asked), question.marks)
    raise RefusedError(404, "The sample has no such marked question.")


def faults_of(case: ReviewCase, edit: GraphEdit | None) -> list[str]:
    """The rules that an edit breaks, and the names that it leaves empty."""
    if edit is None:
        return []
    changed = [node for node in edit.nodes or () if node not in case.cleaned.nodes]
    empty = [
        (n.id, field) for n in changed for field in ("category", "label") if not getattr(n, field).strip()
    ]
    return edit_faults(case.cleaned, edit, case.labels) + [f"{id_} needs a {field}" for id_, field in empty]


def frame_path(view: ProjectView, frame: FrameRef) -> Path:
    """Find a frame's file. The page names a camera, never a file, so only a record's frames are served."""
    images = view.record(frame).images
    image = next((i for i in images if (i.slot, i.camera) == (frame.slot, frame.camera)), None)
    if path := image and _path_of(view, frame, image):
        return path
    raise RefusedError(404, "The sample has no such frame.")


def _parts(graph: Graph) -> Json:
    return graph.model_dump(include=set(GraphEdit.model_fields))


def _review(cleaned: Graph, state: ReviewState, file: ReviewFile, candidates: list[Question]) -> Json:
    row, edit = review_row(cleaned, state, file), file.review and file.review.edit
    quoted = [  # As the page quotes them, however they were typed.
        next((QuestionVerdict.on(q, given.verdict) for q in candidates if given.is_about(q)), given)
        for given in row.questions
    ]
    graph = _parts(edit.laid_over(cleaned) if edit else cleaned)
    return row.model_copy(update={"questions": quoted}).model_dump() | {"fault": file.fault, "graph": graph}


def _questions(
    view: ProjectView, visit: ReviewerAtSample, candidates: list[Question], *, blind: bool
) -> Iterator[Json]:
    dropped = {} if blind else {row.question_id: row.detail for row in view.rows(QA_DROPPED, visit)}
    for question in candidates:
        asked = QuestionRef(**visit.model_dump(exclude={"reviewer"}), question_id=question.question_id)
        yield question.model_dump(include=_QUESTION_FIELDS) | {
            "marks": [mark.model_dump(include={"element", "tag", "in_words"}) for mark in question.marks],
            "picture": f"api/marked?{urlencode(asked.model_dump())}" if question.marks else None,
            "quote": QuestionVerdict.on(question, "accept").model_dump(exclude={"verdict"}),
            "targets": targets_of(question.intervention),
            "dropped": dropped.get(question.question_id),
        }


def _path_of(view: ProjectView, ref: SampleRef, image: ImageRef) -> Path | None:
    return catalog(view.project).source(ref.source).image_path(image) if inner_path(image.path) else None
