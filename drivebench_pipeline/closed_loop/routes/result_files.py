"""The records of one result file. Its content, never its name, says what it is."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from drivebench_pipeline.closed_loop.routes.records import Labels, Record
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_json, read_text
from drivebench_pipeline.sources.caching import file_digest

_MERGED_KEYS = {"driving score", "success rate", "eval num"}
_RERUN = "Correct it, or drive the route again."


@dataclass(frozen=True)
class ResultFile:
    path: Path
    digest: str
    kind: Literal["shard", "merged", "unreadable"]
    entry_status: str | None = None
    records: list[Record] = field(default_factory=list)
    invalid: list[Labels | None] = field(default_factory=list)
    """Of each record that cannot be read, the run that it is of, if that much is clear."""
    problems: list[tuple[Literal["warning", "error"], str]] = field(default_factory=list)


def read_result_file(path: Path) -> ResultFile | None:
    """None for other JSON, such as the ability script's output."""
    digest = file_digest(path)
    try:
        if not read_text(path).strip():
            message = "The file is empty. If it held routes, restore it; otherwise remove it."
            return ResultFile(path, digest, "unreadable", problems=[("warning", message)])
        content = read_json(path)
        listed = _listed_records(path, content)
    except InputError as error:
        message = str(error).replace(f"{path}: ", "The file ").replace(f"{path}, ", "The file, at ")
        return ResultFile(path, digest, "unreadable", problems=[("error", message)])
    if listed is None:
        return None
    top = content if isinstance(content, dict) else {}
    status = top.get("entry_status")
    file = ResultFile(
        path,
        digest,
        "merged" if top.keys() & _MERGED_KEYS else "shard",
        status if isinstance(status, str) else None,
    )
    for number, values in enumerate(listed, start=1):
        try:
            file.records.append(Record.model_validate(values))
        except ValidationError as failure:
            labels = _labels(values)
            file.invalid.append(labels)
            named = f" ({labels.route_id})" if labels else ""
            file.problems.append(("error", f"Record {number}{named} {_fault(failure)}. {_RERUN}"))
    return file


def _listed_records(path: Path, content: Any) -> list[Any] | None:
    if isinstance(content, dict) and "_checkpoint" in content:
        checkpoint = content["_checkpoint"] or {}
        records = checkpoint.get("records") or [] if isinstance(checkpoint, dict) else None
        if not isinstance(records, list):
            raise InputError(path, "has no list under `_checkpoint.records`", "Restore it, or remove it.")
        return records
    bare = content if isinstance(content, list) else [content]
    return (
        bare
        if any(isinstance(item, dict) and item.keys() >= {"route_id", "scores"} for item in bare)
        else None
    )


def _labels(values: Any) -> Labels | None:
    with contextlib.suppress(ValidationError):
        return Labels.model_validate(values)
    return None


def _fault(failure: ValidationError) -> str:
    error = failure.errors()[0]
    key = ".".join(map(str, error["loc"]))
    if not key:
        return "is not a JSON object"
    if error["type"] == "missing":
        return f"has no `{key}`"
    return f"has an unusable `{key}`: {error['msg'].replace('Input', 'it')}"
