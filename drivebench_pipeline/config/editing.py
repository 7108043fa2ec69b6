"""Create `drivebench.yaml`, and add entries to it without disturbing the user's comments or layout."""

import math
import os
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path

import yaml

from drivebench_pipeline.config.documents import Document, parse_document
from drivebench_pipeline.config.schema import CONFIG_NAME, load_config
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_text
from drivebench_pipeline.storage.durable import write_whole

STARTER = """\
# `drivebench add PATH` fills in sources and stored outputs; `drivebench plan` shows what a run would cost.
sources:

# Baselines always run. To ask a model of your own:
# models:
#   mine: {kind: openai, model: my-vlm, base_url: "http://127.0.0.1:8000/v1"}

# judge: grounding           # needs no key; or a model entry, which follows prompts/judge.md
# budget_usd: 20             # all spending of this project
# automation: {spend: true}  # lets the sensor behind `drivebench ui` send requests
"""


def absolute(path: Path | str) -> Path:
    """The path from the root, starting at the current folder. The user's symlinks stay."""
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100


def as_configured(root: Path, path: Path) -> str:
    """A path as the configuration holds it: relative inside the project, so that the folder can move."""
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def free_name(wanted: str, taken: Iterable[str]) -> str:
    """The wanted name, with a number if it is taken. Letter case tells no names apart."""
    unavailable = {"null", *(name.lower() for name in taken)}
    candidates = (wanted if n == 1 else f"{wanted}{n}" for n in count(1))
    return next(name for name in candidates if name.lower() not in unavailable)


def add_entry(root: Path, section: str, name: str, entry: object) -> None:
    """Add one line to a section of `drivebench.yaml`, if the file stays valid."""
    add_section(root, section, {name: entry})


def add_section(root: Path, section: str, entries: Mapping[str, object]) -> None:
    """Add all of these entries to a section, or none."""
    path = root / CONFIG_NAME
    text = read_text(path).rstrip("\n") + "\n"
    for name, entry in entries.items():
        text = _with_entry(path, text, section, name, entry)
    load_config(root, text)
    write_whole(path, text.encode())


def change_entry(root: Path, section: str, name: str, changes: Mapping[str, object]) -> None:
    """Set keys of an entry, or remove them with None. It must be in braces, as `add_entry` writes them."""
    path = root / CONFIG_NAME
    text = read_text(path)
    document = parse_document(path, text)
    node, section = document.root, _as_written(document, section)
    for key in (section, name):
        node = next((value for found, value in node.value if found.value == key), None) if node else None
    entry = {k: v for k, v in {**document.data[section][name], **changes}.items() if v is not None}
    if not (isinstance(node, yaml.MappingNode) and node.flow_style):
        remedy = f"Set these keys there yourself: {_flow(changes)}"
        raise InputError(
            document.place([section, name]),
            "has a layout that cannot be edited safely, so it was not changed",
            remedy,
        )
    edited = text[: node.start_mark.index] + _flow(entry) + text[node.end_mark.index :]
    load_config(root, edited)
    write_whole(path, edited.encode())


def _with_entry(path: Path, text: str, section: str, name: str, entry: object) -> str:
    line = _flow({name: entry})[1:-1]
    document = parse_document(path, text)
    section = _as_written(document, section)
    edited = _inserted(text, document.root, section, line)
    expected = {**document.data, section: {**(document.data.get(section) or {}), name: entry}}
    try:
        is_right = parse_document(path, edited).data == expected
    except InputError:
        is_right = False
    if not is_right:
        raise InputError(path, "has a layout that cannot be edited safely", f"Add under `{section}:` {line}")
    return edited


def _as_written(document: Document, section: str) -> str:
    return next((key for key in document.data if str(key).lower() == section), section)


def _flow(values: Mapping[str, object]) -> str:
    return yaml.safe_dump(
        dict(values), default_flow_style=True, sort_keys=False, width=math.inf, allow_unicode=True
    ).strip()


def _inserted(text: str, top: yaml.Node | None, section: str, line: str) -> str:
    assert isinstance(top, yaml.MappingNode)
    key, value = next((pair for pair in top.value if pair[0].value == section), (None, None))
    if key is None:
        if top.flow_style:
            return _splice(text, top.start_mark.index + 1, f"{section}: {{{line}}}, ")
        return f"{text}\n{section}:\n  {line}\n"
    if isinstance(value, yaml.MappingNode) and value.flow_style:
        return _splice(text, value.start_mark.index + 1, line + (", " if value.value else ""))
    last, indent = key, key.start_mark.column + 2
    if isinstance(value, yaml.MappingNode):
        last, indent = value, value.value[0][0].start_mark.column
        while isinstance(last, yaml.CollectionNode) and not last.flow_style:
            last = last.value[-1][1] if isinstance(last, yaml.MappingNode) else last.value[-1]
    return _splice(text, text.index("\n", last.end_mark.index - 1) + 1, f"{' ' * indent}{line}\n")


def _splice(text: str, index: int, addition: str) -> str:
    return text[:index] + addition + text[index:]
