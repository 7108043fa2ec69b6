"""The model's text inside a reply that was stored as a provider's object or as chat messages."""

import re
from typing import Any

from drivebench_pipeline.files.tables import object_in_cell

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


def unwrapped(reply: Any) -> Any:
    """The text, or None if there is none. Any other object, such as one that states an answer or waypoints,
    is the reply itself. Raises `ValueError` for several replies in one.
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
        raise ValueError(f"holds {len(items)} choices, and not one reply")
    said = (_inside(item) for item in items if item.get("type") not in _THOUGHTS and not item.get("thought"))
    texts = [text for text in said if isinstance(text, str)]
    return "".join(texts) if texts else None


def _is_wrapper(item: dict[str, Any]) -> bool:
    keys = item.keys() if "from" in item else item.keys() - {"value"}
    return not keys.isdisjoint(("text", *_HOLDERS))


def _role(item: dict[str, Any]) -> str:
    return str(item.get("role") or item.get("from") or "").lower()
