"""Baselines that look at neither the scene's images nor its agents."""

from collections import Counter
from collections.abc import Sequence

from drivebench_pipeline.domain.answers import trajectory_text
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.observations import Observation, Query, start_speed_mps
from drivebench_pipeline.domain.questions import LETTERS
from drivebench_pipeline.domain.tasks import BenchmarkTask
from drivebench_pipeline.models.caches import cached
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.benchmark import QA


def random_choice(task: BenchmarkTask, choices: Sequence[str]) -> str:
    return choices[stable_int(task.answer_key, task.asked_fingerprint) % len(choices)]


def answers_by_frequency(project: Project, source: str) -> list[str]:
    """A source's accepted answers, commonest first, and alphabetical where they tie."""
    files = project.lake.files(QA, Partition(source))

    def rank() -> list[str]:
        rows = project.lake.read_columns(QA, Partition(source), "accepted_answers")
        counts = Counter(answer for row in rows for answer in row["accepted_answers"])
        return sorted(counts, key=lambda answer: (-counts[answer], answer))

    return list(cached(project, ("accepted answers", source), [file.key for _, file in files], rank))


def by_format(ranking: Sequence[str]) -> list[str]:
    """A ranking without the order between formats, on which no answer depends."""
    return sorted(ranking, key=lambda answer: answer in LETTERS)


def most_frequent_choice(ranking: Sequence[str], choices: Sequence[str]) -> str:
    """Formats share no answer, so the first one on offer is the commonest of the question's format."""
    return next((answer for answer in ranking if answer in choices), choices[0])


def constant_velocity(observation: Observation, query: Query) -> str:
    """Straight on, at the speed that the ego had where the path starts."""
    speed_mps = start_speed_mps(observation, query.frame)
    if speed_mps is None:
        raise ValueError("the sample has neither a speed nor a history; check its state")
    return trajectory_text((t_s, speed_mps * t_s, 0.0) for t_s in query.times_s)
