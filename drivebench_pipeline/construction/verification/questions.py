"""SCAFFOLD: what reviewers said of single questions."""

from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition


def question_review_settings(project: Project, partition: Partition) -> object:
    """Cheap, and changes whenever `is_rejected` might for a question of this block."""
    return None


def is_rejected(project: Project, source: str, candidate: Question) -> bool:
    return False
