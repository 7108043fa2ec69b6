"""What changed between two runs or two models, on the questions that both were scored on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from drivebench_pipeline.domain.statistics import FEWEST_SCENES, interval, paired_p_value, ratio
from drivebench_pipeline.domain.tables import QUESTION_KEY, UNKNOWN, Json
from drivebench_pipeline.domain.text import counted, first_few
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.evaluation.summaries.comparisons import NOT_YET_ANSWERED, difference_totals
from drivebench_pipeline.pipeline.history import run_history
from drivebench_pipeline.project import Project
from drivebench_pipeline.reporting.display import Printed, PrintedTable, bracketed, p_value, percent, points

_FLIPS_SHOWN, _SETTINGS_SHOWN = 20, 12
_Runs = dict[int, Json]


@dataclass(frozen=True)
class _Side:
    """One side of a comparison: a run, and one model in it or all."""

    run: int
    model: str | None = None


def diff(
    project: Project,
    before: str | None = None,
    after: str | None = None,
    sources: Sequence[str] = (),
    models: Sequence[str] = (),
) -> Json:
    """Compare two runs (`3` or `@3`) or two models (`mine` or `mine@3`), on these sources and models or all.

    A lone run is compared with the latest, and a lone model with itself before its answers last changed.
    With neither, the last two runs are compared.
    """
    history, runs = run_history(project), {}
    for number, name in history.runs().items():
        try:
            runs[number] = history.read(name)
        except InputError as error:
            project.on_notice(f"Warning: {error}")
    if not runs:
        raise InputError(project.root, "has no run in its history", "Run `drivebench run` first.")
    sides = _sides(runs, before, after)
    old, new = (runs[side.run] for side in sides)
    pairs = list(_pairs(old["results"], new["results"], sides, sources, models))
    if not pairs:
        problem = "found nothing to compare among these sources and models"
        raise InputError("diff", problem, "`drivebench sql 'FROM leaderboard_history'` lists the results.")
    found = {
        label: {"run": side.run, "model": side.model, "time": run["time"], "version": run["version"]}
        for label, side, run in zip(("before", "after"), sides, (old, new), strict=True)
    }
    return found | {
        "settings": list(_changed_settings(old["configuration"], new["configuration"])),
        "added": [f"{b['row']['model']} on {source}" for source, a, b in pairs if b and not a],
        "removed": [f"{a['row']['model']} on {source}" for source, a, b in pairs if a and not b],
        "comparisons": [_compared(project, source, a, b) for source, a, b in pairs if a and b],
    }


def printed_diff(found: Json) -> Iterator[Printed]:
    """What `diff` found, for the terminal."""
    for label in ("before", "after"):
        side = found[label]
        whose = f"{side['model']} in " if side["model"] else ""
        yield f"{label.capitalize()}: {whose}run {side['run']}, {side['time']}, drivebench {side['version']}"
    for change in found["settings"][:_SETTINGS_SHOWN]:
        yield f"  {change['key']}: {change['before']} → {change['after']}"
    if len(found["settings"]) > _SETTINGS_SHOWN:
        yield f"  `--json` lists all {len(found['settings'])} settings that differ."
    yield from (
        f"{name.capitalize()}: {first_few(found[name], 8)}." for name in ("added", "removed") if found[name]
    )
    shown = [row for row in found["comparisons"] if found["after"]["model"] or row["flipped"] or row["notes"]]
    if shown:
        notes = [
            f"The 95 % intervals resample whole scenes, and need {FEWEST_SCENES} of them. p is not "
            "corrected for multiple comparisons."
        ]
        notes += dict.fromkeys(note for row in shown for note in row["notes"])
        yield PrintedTable.of(
            "Accuracy (%) on the questions that both were scored on", list(map(_cells, shown)), notes
        )
    if n_same := len(found["comparisons"]) - len(shown):
        yield f"No question flipped in {counted(n_same, 'other result' if shown else 'result')}."
    if flips := [(row, flip) for row in shown for flip in row["flipped"]]:
        rows = [
            [
                "/".join([row["model"], row["source"], *(flip[name] for name in QUESTION_KEY)]),
                *(flip[name] for name in ("correct_answer", "before", "after")),
                "right" if flip["correct"] else "wrong",
            ]
            for row, flip in flips[:_FLIPS_SHOWN]
        ]
        notes = [f"`--json` lists all {len(flips):,}."] if len(flips) > len(rows) else []
        header = ["Question, as `why` takes it", "Key", "Before", "After", "Now"]
        yield PrintedTable("Questions that flipped", header, rows, notes)


def _sides(runs: _Runs, before: str | None, after: str | None) -> tuple[_Side, _Side]:
    if before is not None and after is not None:
        first, second = _side(runs, before), _side(runs, after)
        if (first.model is None) != (second.model is None):
            raise InputError(
                "diff",
                "cannot compare a run with a model",
                "Give two runs or two models. To compare a model with itself in run 3, write `mine@3 mine`.",
            )
        return first, second
    if before is None:
        if len(runs) < 2:
            raise InputError("diff", "needs two runs, and the history has one", "Name two models instead.")
        return _Side(sorted(runs)[-2]), _Side(max(runs))
    side = _side(runs, before)
    latest = _side(runs, f"{side.model}@") if side.model else _Side(max(runs))
    if side != latest or side.model is None:
        return side, latest
    now = _answers(runs[latest.run], side.model)
    for number in sorted(runs, reverse=True):
        if any(now.get(source, then) != then for source, then in _answers(runs[number], side.model).items()):
            return _Side(number, side.model), latest
    raise InputError(
        "diff", f"has only one result of {side.model!r}", "Name another model to compare it with."
    )


def _side(runs: _Runs, typed: str) -> _Side:
    latest = {
        model: number for number, run in runs.items() for own in run["results"].values() for model in own
    }
    numbers = {str(number): number for number in runs}
    if typed in latest and typed in numbers:
        raise InputError(
            typed, "is both a run and a model", f"Write @{typed} for the run, or {typed}@ for the model."
        )
    model, at, number = typed.rpartition("@")
    if typed in latest or not (at or typed.isdecimal()):
        model, number = typed, ""
    if (model or not number) and model not in latest:
        raise InputError("diff", f"no run has a model {model!r}", suggest(model, latest))
    if number and number not in numbers:
        raise InputError(
            "diff", f"there is no run {number}", f"The latest is {max(runs)}. The table `runs` lists them."
        )
    side = _Side(numbers[number] if number else latest[model], model or None)
    if model and not _answers(runs[side.run], model):
        raise InputError(
            "diff", f"run {number} has no model {model!r}", f"It was last in run {latest[model]}."
        )
    return side


def _answers(run: Json, model: str) -> dict[str, str]:
    return {source: own[model]["answers"] for source, own in run["results"].items() if model in own}


def _pairs(
    old: Json, new: Json, sides: Sequence[_Side], sources: Sequence[str], models: Sequence[str]
) -> Iterator[tuple[str, Json | None, Json | None]]:
    """Each source with the results to compare on it. The history's names need not be in today's project."""
    for source in sorted(old.keys() | new.keys()):
        if sources and not any(f"{source}_".startswith(f"{name}_") for name in sources):
            continue
        before, after = old.get(source, {}), new.get(source, {})
        if sides[0].model in before and sides[1].model in after:
            yield source, before[sides[0].model], after[sides[1].model]
        for model in sorted(before.keys() | after.keys()) if sides[0].model is None else ():
            if any(model == pattern or fnmatchcase(model, pattern) for pattern in models or ["*"]):
                yield source, before.get(model), after.get(model)


def _compared(project: Project, source: str, before: Json, after: Json) -> Json:
    old, new = (run_history(project).outcomes(result) for result in (before, after))
    shared = [
        (old[key], new[key])
        for key in new
        if key in old and _counts(before, old[key]) and _counts(after, new[key])
    ]
    is_partial = before["row"]["partial"] or after["row"]["partial"]
    notes, n_same = [], len(old.keys() & new.keys())
    if old.keys() != new.keys():
        notes.append(
            f"The questions of {source} differ, so only the unchanged ones are compared: {n_same:,} have "
            f"the same wording and key, {len(old) - n_same:,} are gone or changed, and "
            f"{len(new) - n_same:,} are new or changed."
        )
    if n_one_sided := sum(old[key]["counted"] != new[key]["counted"] for key in old.keys() & new.keys()):
        notes.append(
            f"On {source}, only one side scores {counted(n_one_sided, 'further question')}, such as "
            "free text before there was a judge. The leaderboard counts them on that side."
        )
    if len(protocols := {result["row"]["protocol"]: None for result in (before, after)}) > 1:
        notes.append(
            f"The protocol on {source} went from {' to '.join(protocols)}, so replies are read differently."
        )
    if is_partial:
        notes.append("A partial result is compared only on what it has answered, and has no p-value.")
    figures: Json = dict.fromkeys(("before", "after", "difference", "ci_low", "ci_high", "p_value"))
    if shared:
        scene_ids, scenes = np.unique([row["scene_id"] for row, _ in shared], return_inverse=True)
        then, now = np.array([[row["correct"] for row in pair] for pair in shared], dtype=float).T
        totals = difference_totals(np.where(scene_ids[scenes] == UNKNOWN, -1, scenes), now, then)
        figures |= {
            "before": float(then.mean()),
            "after": float(now.mean()),
            "difference": float((now - then).mean()),
        }
        figures["ci_low"], figures["ci_high"] = interval(totals, ratio)
        figures["p_value"] = None if is_partial else paired_p_value(totals)
    return {
        "source": source,
        "model": after["row"]["model"],
        "versus": before["row"]["model"],
        "partial": is_partial,
        "same_benchmark": old.keys() == new.keys(),
        "n": len(shared),
        **figures,
        "notes": notes,
        "flipped": [_flip(then, now) for then, now in shared if then["correct"] != now["correct"]],
    }


def _counts(result: Json, outcome: Json) -> bool:
    return bool(outcome["counted"]) and not (
        result["row"]["partial"] and outcome["status"] in NOT_YET_ANSWERED
    )


def _flip(before: Json, after: Json) -> Json:
    said = {
        label: row["predicted"] or f"({row['status']})"
        for label, row in (("before", before), ("after", after))
    }
    return {name: after[name] for name in (*QUESTION_KEY, "correct_answer", "correct")} | said


def _changed_settings(before: object, after: object, keys: Sequence[str] = ()) -> Iterator[Json]:
    """The innermost settings that differ. A whole entry that came or went is only named."""
    old, new = ({} if side is None and len(keys) != 2 else side for side in (before, after))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _changed_settings(old.get(key), new.get(key), [*keys, key])
    elif before != after:
        old, new = (
            "(not set)" if s is None else "(set)" if isinstance(s, dict) else s for s in (before, after)
        )
        yield {"key": ".".join(keys), "before": old, "after": new}


def _cells(row: Json) -> dict[str, str]:
    n_gained = sum(flip["correct"] for flip in row["flipped"])
    return {
        "Source": row["source"],
        "Model": f"{row['model']} (partial)" if row["partial"] else row["model"],
        "n": f"{row['n']:,}",
        "Before": percent(row["before"]),
        "After": percent(row["after"]),
        "Difference": points(row["difference"]),
        "Interval": bracketed(row["ci_low"], row["ci_high"], 100, 1),
        "p": p_value(row["p_value"]),
        "Now right": f"{n_gained:,}",
        "Now wrong": f"{len(row['flipped']) - n_gained:,}",
    }
