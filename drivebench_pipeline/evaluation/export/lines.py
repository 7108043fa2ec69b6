"""The lines of upstream's prompt and output files."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from drivebench_pipeline.domain.questions import Question, Waypoint
from drivebench_pipeline.domain.records import ImageRef
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.evaluation.export.metrics import as_text
from drivebench_pipeline.evaluation.export.samples import Item
from drivebench_pipeline.evaluation.protocols.upstream import id_bucket, output_lines
from drivebench_pipeline.models.outputs.rows import CTE_PREFIX


def prompt_lines(items: Sequence[Item], images: Sequence[ImageRef]) -> Iterator[Json]:
    image_paths = [
        {"path": image.path, "time_key": image.slot, "camera_key": image.camera} for image in images
    ]
    for number, item in enumerate(items, start=1):
        asked = (
            _question_fields(item.task.question)
            if item.task.task == "qa" and item.task.question
            else _trajectory_fields(item)
        )
        prompt = item.prediction and item.prediction.prompt
        yield {
            **_ids(item, number),
            "is_evaluated": False,
            **asked,
            "qa_text": prompt or asked.get("question_text") or asked.get("vqa_question_text", ""),
            "image_paths": image_paths,
        }


def reply_lines(items: Sequence[Item], written_at: datetime) -> Iterator[Json]:
    """A line for each reply, duplicates included, and none for a task without one."""
    for number, item in enumerate(items, start=1):
        if prediction := item.prediction:
            texts = output_lines(prediction)
            for place, text in enumerate(texts, start=1):
                last = (
                    {"ending": prediction.ending, "traceback": prediction.error}
                    if place == len(texts)
                    else {}
                )
                yield {
                    **_ids(item, number),
                    "raw_output": {"text": text},
                    "inference_time_s": prediction.latency_s,
                    "timestamp": f"{written_at:%Y-%m-%dT%H:%M:%SZ}",
                    **{name: value for name, value in last.items() if value not in {None, "complete"}},
                }


def eval_type(item: Item) -> str:
    question = item.task.question
    if question is None:
        return "BTE"
    return f"CTE_R{as_text(item.task.rung)}_{(question.category or id_bucket(question)).upper()}"


def waypoint_objects(points: Sequence[Waypoint]) -> list[Json]:
    return [{"t": point.t_s, "x": point.x_m, "y": point.y_m} for point in points]


def _ids(item: Item, number: int) -> Json:
    return {
        "scene_id": item.task.scene_id,
        "sample_id": item.task.sample_id,
        "question_id": item.question_id,
        "prompt_id": f"{number:06d}",
    }


def _file_type(question: Question) -> str:
    return "active" if question.qa_type == "ladder" else question.qa_type


def _with_options(question: Question) -> str:
    return "\n".join([question.question, *(question.options or [])])


def _question_fields(question: Question) -> Json:
    return {
        "question_json_file": f"{_file_type(question)}_qa.json",
        "answer_format": question.answer_format,
        "question_text": _with_options(question),
    }


def _trajectory_fields(item: Item) -> Json:
    task, question = item.task, item.task.question
    fields = {
        "eval_type": eval_type(item),
        "trajectory_eval": True,
        "answer_format": "vqa+trajectory" if question else "trajectory",
        "parent_question_id": item.question_id.removeprefix(CTE_PREFIX) if question else None,
        "frame": task.frame,
        "gt_timesteps": task.times_s,
        "gt_waypoints": waypoint_objects(task.truth),
    }
    if question is None:
        return fields
    return fields | {
        "parent_qa_type": _file_type(question),
        "rung": task.rung,
        "question_type": question.category or id_bucket(question),
        "gt_answer": question.correct_answer,
        "vqa_question_text": _with_options(question),
    }
