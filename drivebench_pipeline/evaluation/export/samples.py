"""What a model was asked in a sample, what it replied and how that scored, in upstream's order and ids."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from drivebench_pipeline.domain.answers import Prediction
from drivebench_pipeline.domain.judgements import JudgedScore
from drivebench_pipeline.domain.records import ImageRef
from drivebench_pipeline.domain.rows import BASE_VARIANT
from drivebench_pipeline.domain.scores import Score, TrajectoryScore
from drivebench_pipeline.domain.tasks import BenchmarkTask
from drivebench_pipeline.evaluation.privacy import published, scrubber
from drivebench_pipeline.evaluation.protocols.upstream import FILE_ORDER, released_id
from drivebench_pipeline.evaluation.scoring import Answered, answered_tasks, protocol_for
from drivebench_pipeline.models.frames import wanted_frames
from drivebench_pipeline.models.outputs.rows import CTE_PREFIX
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.judgements import JUDGED_SCORES
from drivebench_pipeline.storage.tables.logs import RECORDS
from drivebench_pipeline.storage.tables.scores import SCORES, TRAJECTORY_SCORES


@dataclass(frozen=True)
class Item:
    task: BenchmarkTask
    prediction: Prediction | None
    question_id: str
    """As upstream spells it."""
    score: Score | None
    trajectory_score: TrajectoryScore | None
    marks: list[JudgedScore]


@dataclass(frozen=True)
class SampleResults:
    scene_id: str
    sample_id: str
    images: list[ImageRef]
    """The frames that the model's preset shows."""
    questions: list[Item]
    trajectories: list[Item]


def block_results(project: Project, partition: Partition) -> Iterator[SampleResults]:
    """Rotations and repeats are left out: upstream's scorer would count them as duplicates."""
    lake, preset = project.lake, protocol_for(project, partition.model).preset
    scores = {(row.answer_key, row.benchmark_fingerprint): row for row in lake.read(SCORES, partition)}
    paths = {
        (row.answer_key, row.benchmark_fingerprint): row for row in lake.read(TRAJECTORY_SCORES, partition)
    }
    marks = defaultdict(list)
    for mark in lake.read(JUDGED_SCORES, partition):
        marks[mark.answer_key].append(mark.model_copy(update={"judge": scrubber(project)(mark.judge)}))
    records = {record.sample_key: record for record in lake.read(RECORDS, partition)}
    answered = [
        (task, prediction and published(project, prediction))
        for task, prediction in answered_tasks(project, partition)
        if (task.variant, task.repeat) == (BASE_VARIANT, 0)
    ]
    for sample_key, group in groupby(answered, key=lambda pair: pair[0].sample_key):
        pairs = sorted(group, key=_file_place)
        items = []
        for (task, prediction), question_id in zip(pairs, _upstream_ids(pairs), strict=True):
            key = task.answer_key, task.benchmark_fingerprint
            items.append(
                Item(task, prediction, question_id, scores.get(key), paths.get(key), marks[task.answer_key])
            )
        record = records.get(sample_key)
        listed = {(image.slot, image.camera): image for image in record.images} if record else {}
        shown = wanted_frames(preset, record) if preset and record else []
        yield SampleResults(
            scene_id=sample_key[0],
            sample_id=sample_key[1],
            images=[listed[frame] for frame in shown if frame in listed],
            questions=[item for item in items if item.task.task == "qa"],
            trajectories=[item for item in items if item.task.task != "qa"],
        )


def _file_place(answered: Answered) -> int:
    question = answered[0].question
    return FILE_ORDER.index(question.qa_type) if question else -1


def _upstream_ids(answered: Sequence[Answered]) -> list[str]:
    """The release's ids, except where even a question's type would not tell two of them apart."""
    questions = {task.question_id: task.question for task, _ in answered if task.question}
    uses = Counter((question.qa_type, released_id(question)) for question in questions.values())
    released = {ours: released_id(q) for ours, q in questions.items() if uses[q.qa_type, released_id(q)] == 1}
    return [
        CTE_PREFIX * (task.task == "cte") + released.get(task.question_id, task.question_id)
        for task, _ in answered
    ]
