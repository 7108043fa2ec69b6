"""One request exactly as a model gets it, built by the code that builds real requests, and never sent."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from drivebench_pipeline.domain.tables import BASE_VARIANT
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.parallel import refresh_all
from drivebench_pipeline.engine.stage import Unit
from drivebench_pipeline.engine.staleness import input_hash
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.images import encode, size_of
from drivebench_pipeline.models.model_predictor import TaskRequest
from drivebench_pipeline.models.predictions import PredictionsStage, predictor_for
from drivebench_pipeline.models.requests import Picture, Request, RequestError
from drivebench_pipeline.models.selection import tasks_of
from drivebench_pipeline.pipeline.scope import partitions_in_scope
from drivebench_pipeline.pipeline.stages import CONSTRUCTION
from drivebench_pipeline.pipeline.writing import check_inputs
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition, UnitKey

ID_FORMAT = "MODEL/SOURCE/SCENE/SAMPLE/QUESTION"
_STAGE = PredictionsStage()
_PAGE = Path(__file__).with_name("request.html")
_CONTENT = ("images", "marks", "prompt", "question", "scene state")
"""What a prediction is made from, besides its model."""


@dataclass(frozen=True)
class AnswerId:
    """One asking of a task by one model, as `show` and `why` name it."""

    partition: Partition
    key: UnitKey

    def __str__(self) -> str:
        scene_id, sample_id, question_id, task, variant, repeat = self.key
        parts = [self.partition.model, self.partition.source, scene_id, sample_id, question_id]
        extras = {task: task == "cte", variant: variant != BASE_VARIANT, repeat: repeat != 0}
        return "/".join(map(str, [*parts, *(extra for extra, is_named in extras.items() if is_named)]))

    def matches(self, wanted: str) -> bool:
        """Whether the parts of `wanted` are among its own, in order. A scene may lack its dataset."""
        rest, parts = iter(str(self).split("/")), filter(None, wanted.split("/"))
        return all(any(part in {name, name.partition("-")[2]} for name in rest) for part in parts)


@dataclass(frozen=True)
class RequestPreview:
    """A request, with the id of the answer that it asks for."""

    id: AnswerId
    request: Request
    cache_dir: Path

    def as_dict(self) -> dict[str, Any]:
        """The system prompt, each text and picture of the message in order, and a plug-in's data."""
        request = self.request
        data = {"observation": request.observation, "query": request.query}
        return {
            "id": str(self.id),
            "system": request.system,
            "message": [_described(part, self.cache_dir) for part in (*request.parts, request.prompt)],
            "data": {name: value.model_dump() for name, value in data.items() if value},
        }

    def as_page(self) -> str:
        """One HTML file, which holds each picture's bytes as they are sent."""
        from jinja2 import Environment

        try:
            images = [encode(picture) for picture in self.request.pictures]
        except RequestError as error:
            raise InputError(self.id, "could not be sent", str(error)) from None
        urls = [f"data:image/{image.format};base64,{image.base64.decode()}" for image in images]
        template = Environment(autoescape=True).from_string(_PAGE.read_text(encoding="utf-8"))
        shown = self.as_dict()
        return template.render(shown, urls=urls, data_text=json.dumps(shown["data"], indent=2))


def preview_request(rehearsal: Project, wanted: str) -> RequestPreview:
    """The first request that matches an id, as the next run would send it.

    Stale questions are built first, in the rehearsal's scratch lake.
    """
    check_inputs(rehearsal)
    for stage in CONSTRUCTION:
        refresh_all(rehearsal, stage, partitions_in_scope(rehearsal, stage))
    asked = [_STAGE.inputs(rehearsal, partition) for partition in partitions_in_scope(rehearsal, _STAGE)]
    asked = [inputs for inputs in asked if _STAGE.may_send(inputs)]
    if not asked:
        remedy = "Add a model under `models:`, and a source. Baselines and stored outputs need no requests."
        raise InputError(rehearsal.config_path, "has no model to send a request to", remedy)
    for inputs in asked:
        for unit in _units(inputs, wanted):
            id = AnswerId(inputs.partition, unit.key)
            if unit.payload.fault:
                raise InputError(id, f"could not be sent: {unit.payload.fault[0]}", unit.payload.fault[1])
            return RequestPreview(id, unit.payload.request, inputs.cache_dir)
    models = ", ".join(dict.fromkeys(inputs.model for inputs in asked))
    remedy = f"An id is {ID_FORMAT}, or some of those parts. The models that are asked: {models}."
    raise InputError(wanted or "show", "matches no request that a run would send", remedy)


def sent_request(project: Project, id: AnswerId, made_from: Mapping[str, str]) -> RequestPreview | None:
    """The request behind a stored prediction. None unless it can be built again with the same content."""
    inputs = _STAGE.inputs(project, id.partition)
    try:
        if inputs.model not in project.config.models or not _STAGE.may_send(inputs):
            return None
        unit = next((unit for unit in _units(inputs, str(id)) if unit.key == id.key), None)
    except (InputError, KeyError):  # Its source, preset or weights are gone.
        return None
    if unit is None:
        return None
    today = {name: input_hash(part) for name, part in unit.made_from.items()}
    is_same = all(today.get(name) == made_from.get(name) for name in _CONTENT)
    return RequestPreview(id, unit.payload.request, inputs.cache_dir) if is_same else None


def _units(inputs: Inputs, wanted: str) -> Iterator[Unit[TaskRequest]]:
    """The matching requests that the model's preset allows: plain questions first, and one at a time."""
    predictor = predictor_for(inputs)
    tasks = tasks_of(inputs, inputs.partition)
    for task in sorted(
        tasks, key=lambda task: (task.task != "qa", task.variant != BASE_VARIANT, task.repeat)
    ):
        if AnswerId(inputs.partition, task.answer_key).matches(wanted):
            yield from (unit for unit in predictor.units([task]) if unit.payload and unit.payload.is_shown)


def _described(part: str | Picture, cache_dir: Path) -> dict[str, Any]:
    if isinstance(part, str):
        return {"text": part}
    width_px, height_px = size_of(part)
    origin = str(part.path)
    if part.draw:  # A view from above is a file of the cache; a mark is drawn on a camera's frame.
        origin = "drawn from the log" if part.path.is_relative_to(cache_dir) else f"drawn on {part.path}"
    size = {"width_px": width_px, "height_px": height_px}
    return {"picture": part.camera, "slot": part.slot, **size, "origin": origin}
