"""The shape of structured replies: one pydantic class gives both the provider's schema and the reader."""

from collections.abc import Collection, Iterable
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.files import objects_in

_OPENINGS_TRIED = 500
_KEPT_KEYWORDS = {"type", "enum", "description"}


class Shape(BaseModel):
    """A part of a reply. Defaults forgive servers that enforce no schema; the schema requires every field."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, str_strip_whitespace=True, defer_build=True)


S = TypeVar("S", bound=Shape)


def one_of(words: Iterable[str], **settings: Any) -> Any:
    """A field whose vocabulary the provider enforces. Parsing does not, so all faults are found at once."""
    return Field(json_schema_extra={"enum": [*words]}, **settings)


@cache
def schema_of(shape: type[Shape]) -> Json:
    """Within what OpenAI, Anthropic and Bedrock all accept: closed objects, every field required, and no
    reference, default or bound.
    """
    full = shape.model_json_schema()

    def plain(node: Json) -> Json:
        node = full["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node
        kept = {keyword: value for keyword, value in node.items() if keyword in _KEPT_KEYWORDS}
        if "anyOf" in node:
            kept["anyOf"] = [plain(member) for member in node["anyOf"]]
        if "items" in node:
            kept["items"] = plain(node["items"])
        if "properties" in node:
            fields = {name: plain(member) for name, member in node["properties"].items()}
            return {
                "type": "object",
                "properties": fields,
                "required": [*fields],
                "additionalProperties": False,
            }
        return kept

    return plain(full)


def parse(shape: type[S], data: object) -> tuple[S | None, list[str]]:
    """The value, or else its faults in words that do not change with pydantic's version."""
    try:
        return shape.model_validate(data), []
    except ValidationError as failure:
        return None, [
            f"{'.'.join(map(str, error['loc'])) or 'it'} "
            + ("is missing" if error["type"] == "missing" else "does not follow the schema")
            for error in failure.errors()
        ]


def last_object(text: str, fields: Collection[str]) -> Json | None:
    """The last whole JSON object with any of these fields, whatever prose, fence or thinking surrounds it."""
    found = objects_in(text, _OPENINGS_TRIED)
    return [None, *(one for one in found if not fields or not one.keys().isdisjoint(fields))][-1]
