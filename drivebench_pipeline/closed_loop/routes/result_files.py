"""Read result files, and choose one record for each run."""

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from drivebench_pipeline.closed_loop.routes import Bench2DriveEntry, DuplicateRule, rules
from drivebench_pipeline.closed_loop.routes.rules import is_crash
from drivebench_pipeline.closed_loop.routes.tables import RouteProtocol
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_json, read_text
from drivebench_pipeline.storage.cache import file_digest

_ROUTE_ID = re.compile(r"(?:RouteScenario_)?(.+?)(?:_rep(\d{1,9}))?", re.DOTALL | re.IGNORECASE)
_START = re.compile(r"(?:_\d\d){5}$")
_LIST_OR_NULL = BeforeValidator(lambda messages: [] if messages is None else messages)
_MERGED_KEYS = {"driving score", "success rate", "eval num"}
_RERUN = "Correct it, or drive the route again."


def route_and_trial(written: str) -> tuple[str, int]:
    """`RouteScenario_1711_rep2` is trial 2 of route `1711`."""
    found = _ROUTE_ID.fullmatch(written.strip())
    return (found[1], int(found[2] or 0)) if found else ("", 0)


def _in_lower_case(infractions: rules.Infractions) -> dict[str, list[str]]:
    merged: dict[str, list[str]] = {}
    for kind, messages in infractions.items():
        merged.setdefault(kind.lower() if kind.lower() in rules.KINDS else kind, []).extend(messages)
    return merged


class _Part(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        defer_build=True,
    )


class Scores(_Part):
    """A run's completion, its penalty, and their product."""

    score_route: float = Field(ge=0, le=100)
    score_penalty: float = Field(ge=0, le=1)
    score_composed: float = Field(ge=0, le=100)


class Meta(_Part):
    """A route's length, and the simulated time that the run took."""

    route_length: float | None = None
    duration_game: float | None = None


class Labels(_Part):
    """Which run a record is of. All but `route_id` are our additions to the format."""

    route_id: str = Field(min_length=1)
    policy: str | None = None
    style: str | None = None
    target_driver: str | None = None
    fault: str | None = None
    strength: float | None = None


class RouteRecord(Labels):
    """One run as result files hold it, without `index`, which differs between a shard and a merged file."""

    status: Annotated[str, Field(min_length=1), AfterValidator(rules.usual_status)]
    scores: Scores
    infractions: Annotated[dict[str, Annotated[list[str], _LIST_OR_NULL]], AfterValidator(_in_lower_case)]
    meta: Annotated[Meta, BeforeValidator(lambda meta: meta or {})] = Field(default_factory=Meta)
    scenario_name: str | None = None
    town_name: str | None = None
    save_name: str | None = None
    protocol: RouteProtocol | None = None
    simulator: str | None = None

    @cached_property
    def digest(self) -> str:
        return fingerprint(self.model_dump(exclude_none=True))

    @property
    def started(self) -> tuple[int, ...]:
        """The month, day, hour, minute and second that end `save_name`, if they do."""
        found = _START.search(self.save_name or "")
        return tuple(map(int, found[0].split("_")[1:])) if found else ()


def new_record(
    route_id: str,
    *,
    completion_percent: float,
    infractions: rules.Infractions,
    failure: str | None = None,
    trial: int = 0,
    **fields: Any,
) -> dict[str, Any]:
    """Write a run in the evaluator's form, with its status and scores worked out.

    `failure` is why it is unfinished, such as `Agent got blocked`; a route that its first collision ended has
    none.
    """
    penalty = rules.penalty(infractions)
    n_entries = sum(map(len, infractions.values()))
    if completion_percent >= 100:
        status = "Completed" if n_entries else "Perfect"
    else:
        status = f"{rules.FAILED} - {failure}" if failure else rules.FAILED
    scores = completion_percent, penalty, completion_percent * penalty
    return {
        "route_id": f"RouteScenario_{route_id}_rep{trial}",
        "status": status,
        "num_infractions": n_entries,
        "infractions": {kind: list(infractions.get(kind, ())) for kind in (*rules.KINDS, *infractions)},
        "scores": {name: round(score, 6) for name, score in zip(Scores.model_fields, scores, strict=True)},
        **{name: value for name, value in fields.items() if value is not None},
    }


def new_shard(records: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The content of a finished result file."""
    indexed = [{"index": index, **record} for index, record in enumerate(records)]
    checkpoint = {"global_record": {}, "progress": [len(records)] * 2, "records": indexed}
    return {"_checkpoint": checkpoint, "entry_status": "Finished", "eligible": True}


@dataclass(frozen=True)
class ResultFile:
    """The records of one result file. Its content, never its name, says what kind it is."""

    path: Path
    digest: str
    kind: Literal["shard", "merged", "unreadable"]
    entry_status: str | None = None
    records: list[RouteRecord] = field(default_factory=list)
    invalid: list[Labels | None] = field(default_factory=list)
    """Of each record that cannot be read, the run that it is of, if that much is clear."""
    problems: list[tuple[Literal["warning", "error"], str]] = field(default_factory=list)


def read_result_file(path: Path) -> ResultFile | None:
    """Read a result file. None for other JSON, such as the ability script's output."""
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
    status = status if isinstance(status := top.get("entry_status"), str) else None
    file = ResultFile(path, digest, "merged" if top.keys() & _MERGED_KEYS else "shard", status)
    for number, values in enumerate(listed, start=1):
        try:
            file.records.append(RouteRecord.model_validate(values))
        except ValidationError as failure:
            labels = _labels(values)
            file.invalid.append(labels)
            named = f" ({labels.route_id})" if labels else ""
            file.problems.append(("error", f"Record {number}{named} {_fault(failure)}. {_RERUN}"))
    return file


class Condition(NamedTuple):
    """Who drove, and on what instruction."""

    policy: str
    style: str | None
    target_driver: str | None


class RunKey(NamedTuple):
    """Which run of a source this is. Its `repr`, class names included, is hashed into the lake."""

    route_id: str
    condition: Condition
    fault: str | None
    strength: float | None
    trial: int


@dataclass(frozen=True)
class ChosenRecord:
    """The record that counts for a run, and what was set aside."""

    record: RouteRecord
    file: Path
    n_copies: int
    """Further records that are the same. A merged file's copy of its shard's record is none."""
    n_reruns: int
    """Other records of the run, which differ."""
    rivals: list[Path]
    """A file for each of those that did not crash."""


Versions = dict[RunKey, dict[str, tuple[RouteRecord, Path]]]
"""Each run's different records, by digest, with a file that holds each."""


def run_key(labels: Labels, source: str, entry: Bench2DriveEntry) -> RunKey:
    """Identify a run. The source's entry supplies the labels that the record lacks."""
    route_id, trial = route_and_trial(labels.route_id)
    style = labels.style or entry.style
    condition = Condition(
        labels.policy or entry.policy or source,
        style.lower() if style else None,
        labels.target_driver or entry.target_driver or None,
    )
    fault = labels.fault or None
    return RunKey(route_id, condition, fault, labels.strength if fault else None, trial)


def choose_records(
    files: Iterable[ResultFile], source: str, entry: Bench2DriveEntry
) -> dict[RunKey, ChosenRecord]:
    """Choose one record for each run, by the records' content alone."""
    versions: Versions = defaultdict(dict)
    counts: Counter[tuple[str, str]] = Counter()
    for file in files:
        for record in file.records:
            versions[run_key(record, source, entry)].setdefault(record.digest, (record, file.path))
            counts[record.digest, file.kind] += 1
    if entry.duplicates == "average":
        versions = _as_repetitions(versions)
    chosen = {}
    for key, found in versions.items():
        best = _preferred([record for record, _ in found.values()], entry.duplicates or "latest")
        n_copies = sum(max(counts[digest, "shard"], counts[digest, "merged"]) - 1 for digest in found)
        rivals = [file for other, file in found.values() if other is not best and not is_crash(other.status)]
        chosen[key] = ChosenRecord(*found[best.digest], n_copies, len(found) - 1, rivals)
    return chosen


def _listed_records(path: Path, content: Any) -> list[Any] | None:
    if isinstance(content, dict) and "_checkpoint" in content:
        checkpoint = content["_checkpoint"] or {}
        records = checkpoint.get("records") or [] if isinstance(checkpoint, dict) else None
        if not isinstance(records, list):
            raise InputError(path, "has no list under `_checkpoint.records`", "Restore it, or remove it.")
        return records
    bare = content if isinstance(content, list) else [content]
    has_record = any(isinstance(item, dict) and item.keys() >= {"route_id", "scores"} for item in bare)
    return bare if has_record else None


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


def _as_repetitions(versions: Versions) -> Versions:
    """Every rerun that did not crash becomes a trial of its own, numbered after its route's others."""
    spread, last_trial = dict(versions), {}
    for key in sorted(versions, key=lambda key: key.trial):
        last_trial[key._replace(trial=0)] = key.trial
    for key in sorted(versions, key=lambda key: key.trial):
        found, route = versions[key], key._replace(trial=0)
        driven = [record for record, _ in found.values() if not is_crash(record.status)]
        moved = [record.digest for record in sorted(driven, key=lambda r: (r.started, r.digest))[1:]]
        spread[key] = {digest: version for digest, version in found.items() if digest not in moved}
        for digest in moved:
            last_trial[route] += 1
            spread[key._replace(trial=last_trial[route])] = {digest: found[digest]}
    return spread


def _preferred(records: Sequence[RouteRecord], rule: DuplicateRule) -> RouteRecord:
    """A run that was driven beats one that crashed. Then the rule decides, and then the lower score."""
    left = [record for record in records if not is_crash(record.status)] or list(records)
    if rule != "worst" and all(record.started for record in left):
        starts = _with_years([record.started for record in left])
        wanted = max(starts) if rule == "latest" else min(starts)
        left = [record for record, start in zip(left, starts, strict=True) if start == wanted]
    return min(left, key=lambda record: (record.scores.score_composed, record.digest))


def _with_years(starts: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """Names hold no year. January beside December is taken to follow it."""
    last_month = max(start[0] for start in starts)
    return [(int(last_month - start[0] > 6), *start) for start in starts]
