"""What accepting a draft would make stale, by rehearsal, as in `plan`. Nothing is stored or sent."""

import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from drivebench_pipeline.construction.verification.review_files import ReviewFile, supposed
from drivebench_pipeline.construction.verification.reviewing import ReviewStage
from drivebench_pipeline.construction.verification.standing import reviews_fingerprint
from drivebench_pipeline.domain.reviews import QuestionVerdict
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.engine.refresh import refresh
from drivebench_pipeline.models.demand import Demand, demand
from drivebench_pipeline.pipeline.stages import STAGES
from drivebench_pipeline.project import Project, RunOptions
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.store import OverlayStore
from drivebench_pipeline.storage.tables.benchmark import QA, QA_CANDIDATES
from drivebench_pipeline.web.editor.desk import Desk, is_blind
from drivebench_pipeline.web.editor.drafts import as_file
from drivebench_pipeline.web.editor.messages import Draft, Place
from drivebench_pipeline.web.editor.one_scene import SceneLake
from drivebench_pipeline.web.editor.samples import paths_of

_REVIEWING = next(stage for stage in STAGES if isinstance(stage, ReviewStage))
_FOLLOWING = [s for s in STAGES[STAGES.index(_REVIEWING) + 1 :] if s.narrowable and "block" in s.grain]


@dataclass(frozen=True)
class _Rehearsal:
    stale: Counter[str]
    asked: list[Demand]
    questions: list[QuestionVerdict]
    """The sample's questions afterwards, as a reviewer would quote them."""


@dataclass(frozen=True)
class LastWord:
    file: ReviewFile
    unedited: ReviewFile | None
    """For a blind reviewer: what to compare questions with, as today's may follow the other's edit."""


def as_last_word(desk: Desk, draft: Draft) -> LastWord:
    """As a settlement, so the estimate neither waits for another reviewer nor gives their verdict away."""
    _, review = as_file(desk, draft)
    standing = desk.find(draft)[1].standing(desk.project)
    final = {"by": draft.reviewer, "settles": reviews_fingerprint(standing.opinions)}
    path, review = paths_of(standing, draft)["settlement"], review.model_copy(update=final)
    unedited = ReviewFile(path, review.model_copy(update={"edit": None, "questions": []}))
    return LastWord(ReviewFile(path, review), unedited if is_blind(standing, draft.reviewer) else None)


def impact(root: Path, place: Place, word: LastWord) -> Json:
    """What the review would add to the work that the sample's scene has anyway, and do to its questions."""
    after, anyway = _rehearsed(root, place, word.file), _rehearsed(root, place)
    before = _rehearsed(root, place, word.unedited) if word.unedited else anyway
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


def _rehearsed(root: Path, place: Place, *files: ReviewFile) -> _Rehearsal:
    options, redone = (
        RunOptions(sources=[place.source], scenes=[place.scene_id], rehearsal=True),
        Counter[str](),
    )
    with (
        tempfile.TemporaryDirectory(prefix="drivebench-review-") as scratch,
        Project(root, options) as project,
    ):
        project.lake = SceneLake(OverlayStore(project.lake.store, Path(scratch)), place.scene_id)
        supposed(project).update({file.path: file for file in files})
        blocks = [
            name for name, held in catalog(project).blocks(place.source).items() if place.scene_id in held
        ]
        for stage in (_REVIEWING, *_FOLLOWING):
            for partition in (p for p in stage.partitions(project, place.source) if p.block in blocks):
                outcome = refresh(project, stage, partition)
                redone[stage.name] += outcome.computed + outcome.dropped
        del redone[_REVIEWING.name]
        questions = [
            QuestionVerdict.on(question, "accept")
            for block in blocks
            for question in project.lake.read(QA, Partition(place.source, block))
            if question.sample_key == place.sample_key
        ]
        return _Rehearsal(redone, [line for line in demand(project) if line.requests], questions)
