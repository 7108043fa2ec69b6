"""Read one stored answer from the values of its row."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any, get_args

from drivebench_pipeline.domain.tables import BASE_VARIANT, BTE_QUESTION_ID, Task
from drivebench_pipeline.files.tables import cell_text, number, object_in_cell
from drivebench_pipeline.models.requests import Ending

CTE_PREFIX = "traj_CTE_"
ERROR_PREFIX = "ERROR:"
_HOLDERS = (
    "output_text", "content", "parts", "message", "messages", "choices", "candidates", "body", "response",
    "output", "value", "refusal",
)  # fmt: skip
"""The keys under which providers' objects hold the text, in the order in which they are tried."""
_ASSISTANTS = {"assistant", "model", "gpt", "ai"}
_THOUGHTS = {"reasoning", "thinking", "redacted_thinking"}
_SERIALISED = re.compile(
    r"""\[?\s*\{\s*(?:'text':|["'](?:role|from)["']\s*:|(?=.*["'](?:role|finish_reason|output_text)["']))""",
    re.DOTALL,
)
_FAILED = {"error", "errored", "failed", "failure", "fail", "exception", "timeout", "expired"}
_NO_ERROR = {"false", "none", "null", "nan", "0"}
_QA_TYPES = {"ladder": "ladder", "active": "ladder", "dormant": "dormant", "distractor": "distractor"}


@dataclass
class StoredRow:
    """One stored answer, with all that its row says of the task."""

    place: str
    scene_id: str
    """For a row that names no scene, what its benchmark's `identify` gives."""
    sample_id: str
    question_id: str
    """As written, without `traj_CTE_`. It may be an id that several questions of the sample share."""
    task: Task
    variant: str
    repeat: int
    text: str
    failed: bool
    """Whether `text` describes a failure instead of being the model's."""
    ending: str | None
    latency_s: float | None
    prompt_id: int | None
    qa_type: str | None
    question_text: str | None
    prompt: str | None


def stored_row(place: str, values: dict[str, Any]) -> StoredRow | None:
    """Read a row, or raise `ValueError`. None if it says that its answer is yet to come."""
    ids = {name: cell(values, name) for name in ("scene_id", "sample_id", "question_id")}
    absent = [name for name, value in ids.items() if not value]
    status, error = cell(values, "status").lower(), cell(values, "error")
    error = "" if error.lower() in _NO_ERROR else error
    if absent or not (values.keys() & {"response", "waypoints"} or error or status in _FAILED):
        raise ValueError(f"has no {', '.join(absent) or 'response'}")
    if status in {"missing", "pending"}:
        return None
    task, question_id = _task(ids["question_id"], cell(values, "task").lower())
    text = _response(values, task)
    failed = text is None or status in _FAILED or text.lstrip().startswith(ERROR_PREFIX)
    failed = failed or bool(error and not (text or "").strip())
    repeat, latency_s = _number(values, "repeat"), _number(values, "latency_s")
    if repeat is None and cell(values, "repeat"):
        raise ValueError("has a repeat that is not a number")
    return StoredRow(
        place=place,
        scene_id=ids["scene_id"],
        sample_id=ids["sample_id"],
        question_id=question_id,
        task=task,
        variant=cell(values, "variant").lower() or BASE_VARIANT,
        repeat=int(repeat or 0),
        text=(text or error or "no response was stored") if failed else text or "",
        failed=failed,
        ending=ending if (ending := cell(values, "ending").lower()) in get_args(Ending) else None,
        latency_s=latency_s,
        prompt_id=prompt_id_of(values),
        qa_type=_qa_type(cell(values, "qa_type")),
        question_text=cell(values, "question_text") or None,
        # Upstream's trajectory prompts may hold no question at all, so they show nothing about its wording.
        prompt=(cell(values, "prompt") or None) if task == "qa" else None,
    )


def cell(values: dict[str, Any], name: str) -> str:
    """One of a row's values as text; empty if it has none."""
    return cell_text(values.get(name))


def prompt_id_of(values: dict[str, Any]) -> int | None:
    """The number that upstream gave a row's prompt, if the row has it."""
    found = _number(values, "prompt_id")
    return None if found is None else int(found)


def counted_from_base(rows: list[StoredRow]) -> list[StoredRow]:
    """Count repeats from 0, and drop a `variant` that every row shares, since that names the model."""
    one_variant, first = len({row.variant for row in rows}) == 1, min(row.repeat for row in rows)
    if not first and not (one_variant and rows[0].variant != BASE_VARIANT):
        return rows
    keeps_variant = not one_variant or rows[0].variant.startswith("rotation_")
    return [
        replace(row, variant=row.variant if keeps_variant else BASE_VARIANT, repeat=row.repeat - first)
        for row in rows
    ]


def _number(values: dict[str, Any], name: str) -> float | None:
    found = number(values.get(name))
    return found if 0 <= found < 2**31 else None


def _task(question_id: str, named: str) -> tuple[Task, str]:
    if question_id.lower() == BTE_QUESTION_ID.lower():
        return "bte", BTE_QUESTION_ID
    if question_id.lower().startswith(CTE_PREFIX.lower()):
        return "cte", question_id[len(CTE_PREFIX) :]
    return "cte" if named == "cte" else "qa", question_id


def _response(values: dict[str, Any], task: Task) -> str | None:
    response, waypoints = values.get("response"), values.get("waypoints")
    if task != "qa" and isinstance(waypoints, list):
        response = ({"answer": response} if response else {}) | {"waypoints": waypoints}
    response = _unwrapped(response)
    if response is None or response != response:  # Data frames write NaN for no value.
        return None
    return response if isinstance(response, str) else json.dumps(response, ensure_ascii=False, default=str)


def _qa_type(text: str) -> str | None:
    """From a type's name, or from the path of its question file."""
    return _QA_TYPES.get(re.split(r"[/\\]", text.lower())[-1].partition("_")[0])


def _unwrapped(reply: Any) -> Any:
    """The model's text inside a provider's object or chat messages; None if there is none.

    Any other object, such as one that states an answer or waypoints, is the reply itself.
    Raises `ValueError` for several replies in one.
    """
    if isinstance(reply, str) and _SERIALISED.match(reply):
        inside = _inside(object_in_cell(reply))
        return inside if inside is None or isinstance(inside, str) else reply
    return _inside(reply)


def _inside(reply: Any) -> Any:
    if isinstance(reply, dict):
        return _in_object(reply)
    return _in_list(reply) if isinstance(reply, list) and reply else reply


def _in_object(reply: dict[str, Any]) -> Any:
    if isinstance(reply.get("text"), str):  # In the Responses API, `text` is an object of settings.
        return reply["text"]
    if not _is_wrapper(reply) or any(reply.get(key) is not None for key in ("answer", "waypoints")):
        return reply
    texts = [_inside(reply[key]) for key in _HOLDERS if reply.get(key) not in (None, [])]
    if text := next(filter(None, texts), None):
        return text
    thought = reply.get("reasoning_content") or reply.get("reasoning")
    return f"<think>{thought}</think>" if isinstance(thought, str) and thought else next(iter(texts), None)


def _in_list(items: list[Any]) -> Any:
    if not all(isinstance(item, dict) and (_is_wrapper(item) or item.get("type")) for item in items):
        return items[0] if len(items) == 1 and isinstance(items[0], str) else items
    if any(map(_role, items)):  # What the assistant said after the last turn of anyone else.
        others = [at for at, item in enumerate(items) if _role(item) not in {"", *_ASSISTANTS}]
        items = items[max(others, default=-1) + 1 :]
    elif len(items) > 1 and all(item.keys() & {"message", "finish_reason", "finishReason"} for item in items):
        raise ValueError(f"holds {len(items)} choices, instead of one reply")
    said = (_inside(item) for item in items if item.get("type") not in _THOUGHTS and not item.get("thought"))
    texts = [text for text in said if isinstance(text, str)]
    return "".join(texts) if texts else None


def _is_wrapper(item: dict[str, Any]) -> bool:
    keys = item.keys() if "from" in item else item.keys() - {"value"}
    return not keys.isdisjoint(("text", *_HOLDERS))


def _role(item: dict[str, Any]) -> str:
    return str(item.get("role") or item.get("from") or "").lower()
