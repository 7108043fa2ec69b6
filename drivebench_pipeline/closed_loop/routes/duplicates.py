"""One record for each run, chosen by the records' content alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from drivebench_pipeline.closed_loop.routes.records import Labels, Record, route_and_trial
from drivebench_pipeline.closed_loop.routes.result_files import ResultFile
from drivebench_pipeline.closed_loop.routes.rules import is_crash
from drivebench_pipeline.config.routes import Bench2DriveEntry, DuplicateRule


class Condition(NamedTuple):
    """Who drove, and on what instruction."""

    policy: str
    style: str | None
    target_driver: str | None


class RunKey(NamedTuple):
    route_id: str
    condition: Condition
    fault: str | None
    strength: float | None
    trial: int


@dataclass(frozen=True)
class Chosen:
    record: Record
    file: Path
    n_copies: int
    """Further records that are the same. A merged file's copy of its shard's record is none."""
    n_reruns: int
    """Other records of the run, which differ."""
    rivals: list[Path]
    """A file for each of those that did not crash."""


Versions = dict[RunKey, dict[str, tuple[Record, Path]]]
"""Each run's different records, by digest, with a file that holds each."""


def run_key(labels: Labels, source: str, entry: Bench2DriveEntry) -> RunKey:
    route_id, trial = route_and_trial(labels.route_id)
    style = labels.style or entry.style
    condition = Condition(
        labels.policy or entry.policy or source,
        style.lower() if style else None,
        labels.target_driver or entry.target_driver or None,
    )
    fault = labels.fault or None
    return RunKey(route_id, condition, fault, labels.strength if fault else None, trial)


def choose_records(files: Iterable[ResultFile], source: str, entry: Bench2DriveEntry) -> dict[RunKey, Chosen]:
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
        rivals = [
            file for record, file in found.values() if record is not best and not is_crash(record.status)
        ]
        chosen[key] = Chosen(*found[best.digest], n_copies, len(found) - 1, rivals)
    return chosen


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


def _preferred(records: Sequence[Record], rule: DuplicateRule) -> Record:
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
