"""What reviewers said of single questions."""

from collections.abc import Sequence

from drivebench_pipeline.construction.authors import is_release
from drivebench_pipeline.construction.verification.review_files import ReviewFile, block_files, read_reviews
from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition


def question_review_settings(project: Project, partition: Partition) -> object:
    """Cheap, and changes whenever `is_rejected` might for a question of this block."""
    return None if is_release(project, partition.source) else block_files(project, partition)


def is_rejected(project: Project, source: str, candidate: Question) -> bool:
    """An imported release's questions stay as published."""
    if is_release(project, source):
        return False
    key = candidate.sample_key
    return rejects(
        project.once(("reviews", source, key), lambda: read_reviews(project, source, key)), candidate
    )


def rejects(files: Sequence[ReviewFile], question: Question) -> bool:
    """One reviewer's rejection is enough, unless the sample's settlement rules on the question."""
    said = [
        (file.is_settlement, given.verdict)
        for file in files
        for given in (file.review.questions if file.review else ())
        if given.is_about(question)
    ]
    return "reject" in ([verdict for settles, verdict in said if settles] or [verdict for _, verdict in said])
