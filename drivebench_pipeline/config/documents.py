"""YAML files checked against a schema, with errors that name the line and the nearest known key."""

import contextlib
import copy
import re
import types
import typing
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files import MAX_NESTING, read_text

MAX_YAML_BYTES = 2**20
MAX_YAML_NODES = 100_000
MAX_YAML_CHARACTERS = 16 * 2**20
"""With aliases expanded."""
_NOT_DECIMAL = re.compile(r"[-+]?(?:0[\d_]++|[\d_]++:.*|.{100,})")
_TEXT_KEYS = {"revision", "model", "server", "api_version", "title"}
_FREE_FORM_KEYS = {"options", "extra_body", "processor", "tags"}

M = TypeVar("M", bound=BaseModel)
Keys = Sequence[str | int]


class Section(BaseModel):
    """The base of every part of the configuration. It refuses unknown keys."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )


@dataclass(frozen=True)
class Document:
    """A parsed YAML file that remembers where its keys are."""

    path: Path
    root: yaml.Node | None
    data: Any

    def place(self, keys: Keys) -> str:
        """The file, the line and as many of these nested keys as it holds."""
        node, line, found = self.root, 0, []
        for key in keys:
            for name, start, child in sorted(_children(node), key=lambda child: child[0] != str(key)):
                if name.lower() == str(key).lower():
                    node, line = child, start.line
                    found.append(name)
                    break
        return f"{self.path}, line {line + 1}" + (f" ({'.'.join(found)})" if found else "")

    def validate(self, schema: type[M]) -> M:
        """The schema's own keys and words may be written in any letter case."""
        data = _without_blanks(self.data or {})
        while True:
            try:
                return schema.model_validate(data)
            except ValidationError as failure:
                errors, data = failure.errors(), copy.deepcopy(data)
            if not sum(_recase(data, error, schema) for error in errors):
                # A misspelt key also leaves a required one missing; the misspelling is the one to report.
                error = min(errors, key=lambda error: error["type"] != "extra_forbidden")
                raise InputError(self.place(error["loc"]), *_explain(error, schema))


def parse_document(path: Path, text: str | None = None) -> Document:
    """Parse the file, or `text` as if it were that file's content."""
    try:
        loader = _Loader(path, read_text(path, MAX_YAML_BYTES) if text is None else text)
        root = loader.get_single_node()
        _check_structure(path, root)
        _keep_as_written(root)
        return Document(path, root, loader.construct_document(root) if root else None)
    except yaml.MarkedYAMLError as error:
        where = f"{path}, line {error.problem_mark.line + 1}" if error.problem_mark else path
        remedy = "Indent with spaces, and put single quotes around values that hold ': ' or backslashes."
        raise InputError(where, f"is not valid YAML ({error.problem})", remedy) from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError, OverflowError) as error:
        reason = str(error).partition("\n")[0][:200]  # PyYAML converts tagged values without checking them.
        raise InputError(path, f"is not valid YAML ({reason})", "Check that it is the right file.") from None


class _Loader(yaml.SafeLoader):
    """Stops at the limits as it reads. `0103` and `1:30` stay text, of which YAML 1.1 makes 67 and 90."""

    def __init__(self, path: Path, text: str) -> None:
        super().__init__(text)
        self._path, self._depth, self._n_nodes = path, 0, 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._depth, self._n_nodes = self._depth + 1, self._n_nodes + 1
        _check_limits(self._path, self.line, self._depth, self._n_nodes // 2)  # Keys are nodes too.
        node = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(parent, yaml.MappingNode) and index is None and not isinstance(node, yaml.ScalarNode):
            raise yaml.MarkedYAMLError(problem="a key is not plain text", problem_mark=node.start_mark)
        return node

    def compose_scalar_node(self, anchor: Any) -> Any:
        node = super().compose_scalar_node(anchor)
        if node.tag.endswith((":int", ":float")) and _NOT_DECIMAL.fullmatch(node.value):
            node.tag = self.DEFAULT_SCALAR_TAG
        try:  # JSON writers spell an emoji as two escapes.
            node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeError:
            where = f"{self._path}, line {node.start_mark.line + 1}"
            raise InputError(
                where, "has a \\u escape that is not a valid character", "Type the character."
            ) from None
        return node


def _children(node: yaml.Node | None) -> list[tuple[str, Any, yaml.Node]]:
    if isinstance(node, yaml.MappingNode):
        return [(key.value, key.start_mark, value) for key, value in node.value]
    if isinstance(node, yaml.SequenceNode):
        return [(str(index), item.start_mark, item) for index, item in enumerate(node.value)]
    return []


def _check_structure(path: Path, root: yaml.Node | None) -> None:
    """Refuse repeated keys, of which YAML silently keeps the last, and runaway aliases."""
    waiting, n_nodes, n_characters = [(root, 1)], 1, 0
    while waiting:
        (node, depth), seen = waiting.pop(), set()
        for name, start, child in _children(node):
            if name in seen:
                raise InputError(f"{path}, line {start.line + 1}", f"repeats the key {name!r}", "Keep one.")
            seen.add(name)
            n_nodes, n_characters = n_nodes + 1, n_characters + len(name) + len(child.value)
            _check_limits(path, start.line, depth + 1, n_nodes, n_characters)
            waiting.append((child, depth + 1))


def _keep_as_written(node: yaml.Node | None) -> None:
    """Make text of the values that name something: `revision: 1.10` is not 1.1, nor `2026-05-01` a date."""
    for name, _, child in _children(node):
        if name.lower() in _TEXT_KEYS and isinstance(child, yaml.ScalarNode):
            if not child.tag.endswith(":null"):
                child.tag = _Loader.DEFAULT_SCALAR_TAG
        elif name.lower() not in _FREE_FORM_KEYS:
            _keep_as_written(child)


def _check_limits(path: Path, line: int, depth: int, n_nodes: int, n_characters: int = 0) -> None:
    if depth > MAX_NESTING:
        problem = f"is nested more than {MAX_NESTING} levels deep"
    elif n_nodes > MAX_YAML_NODES or n_characters > MAX_YAML_CHARACTERS:
        problem = f"expands to over {MAX_YAML_NODES:,} values or {MAX_YAML_CHARACTERS:,} characters"
    else:
        return
    raise InputError(f"{path}, line {line + 1}", problem, "Use fewer values and aliases.")


def _without_blanks(data: Any) -> Any:
    """A top-level key with nothing after it means its default."""
    return (
        {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data
    )


def _recase(data: Any, error: ErrorDetails, schema: type[BaseModel]) -> bool:
    """Mend the key or word at fault, if only its letter case is wrong."""
    kind, context, location = error["type"], error.get("ctx", {}), error["loc"]
    if kind in {"union_tag_invalid", "union_tag_not_found"}:
        location = (*location, "kind")
    holder, last = _holder(data, location), location[-1] if location else ""
    if kind in {"extra_forbidden", "union_tag_not_found"} and isinstance(holder, dict):
        is_tag = kind == "union_tag_not_found"
        known, keys = (["kind"], [*holder]) if is_tag else (_keys_at(schema, location[:-1]), [last])
        renamed = {
            right: key
            for key in keys
            if key in holder and (right := _alike(key, known)) and right not in holder
        }
        holder.update({right: holder.pop(key) for right, key in renamed.items()})
        return bool(renamed)
    if kind in {"literal_error", "union_tag_invalid"}:
        with contextlib.suppress(LookupError, TypeError):
            if right := _alike(holder[last], _quoted(context.get("expected") or context["expected_tags"])):
                holder[last] = right
                return True
    return False


def _alike(word: object, known: Sequence[str]) -> str | None:
    if not isinstance(word, str) or word in known:
        return None
    return next((right for right in known if right.lower() == word.lower()), None)


def _holder(data: Any, location: Keys) -> Any:
    """What holds the last key of an error's location. Union tags stand among the keys before it."""
    tagged = None
    for key in location[:-1]:
        if isinstance(data, dict) and data is not tagged and data.get("kind") == key:
            tagged = data
        elif isinstance(data, dict | list):
            with contextlib.suppress(LookupError, TypeError):
                data = data[key]  # type: ignore[index]
    return data


def _explain(error: ErrorDetails, schema: type[BaseModel]) -> tuple[str, str]:
    """The problem and its remedy. Values are left out, since one may be a key pasted in the wrong place."""
    kind, context, last = error["type"], error.get("ctx", {}), str((error["loc"] or [""])[-1])
    if kind == "extra_forbidden":
        return f"unknown key {last!r}", suggest(last, _keys_at(schema, error["loc"][:-1]))
    if kind == "missing":
        return f"the key {last!r} is missing", "Add it."
    if kind == "union_tag_invalid":
        return f"unknown kind {context['tag']!r}", suggest(context["tag"], _quoted(context["expected_tags"]))
    if kind == "union_tag_not_found":
        typo = next((k for k in error["input"] if suggest(str(k), ["kind"]).startswith("Did")), None)
        return (f"unknown key {typo!r}", "Did you mean 'kind'?") if typo else ("has no 'kind'", "Add it.")
    if kind == "literal_error":
        return "unknown value", suggest(str(error["input"]), _quoted(context["expected"]))
    if kind in {"model_type", "model_attributes_type", "dict_type"}:
        return "should hold keys with values", "Write it as `key: value` lines."
    return error["msg"].removeprefix("Value error, ").replace("Input should", "should"), "Correct the value."


def _quoted(text: str) -> list[str]:
    return text.split("'")[1::2]


def _keys_at(schema: type[BaseModel], location: Keys) -> list[str]:
    """The keys allowed at an error's location, which holds field names, map keys and union tags."""
    candidates: list[Any] = [schema]
    for key in location:
        if tagged := [c for c in candidates if _is_kind(c, key)]:
            candidates = tagged
        elif not str(key).startswith("<"):
            candidates = [member for c in candidates for member in _members(_inside(c, key))]
    return [name for c in candidates for name in _fields(c)]


def _fields(candidate: Any) -> dict[str, Any]:
    """By the names that users write."""
    return {field.alias or name: field for name, field in getattr(candidate, "model_fields", {}).items()}


def _is_kind(candidate: Any, key: str | int) -> bool:
    field = _fields(candidate).get("kind")
    return field is not None and key in typing.get_args(field.annotation)


def _inside(annotation: Any, key: str | int) -> Any:
    if field := _fields(annotation).get(str(key)):
        return field.annotation
    return typing.get_args(annotation)[-1] if typing.get_origin(annotation) in {dict, list} else None


def _members(annotation: Any) -> Iterator[Any]:
    origin = typing.get_origin(annotation)
    if origin is typing.Annotated:
        yield from _members(typing.get_args(annotation)[0])
    elif origin in {typing.Union, types.UnionType}:
        for member in typing.get_args(annotation):
            yield from _members(member)
    else:
        yield annotation
