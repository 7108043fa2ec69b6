"""The results laid out for a paper: figures, tables that suit a page, and curves over tags."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from drivebench_pipeline.config.models import TagValue
from drivebench_pipeline.domain.text import first_few
from drivebench_pipeline.evaluation.benchmark import SummaryRows
from drivebench_pipeline.evaluation.display import INTERVALS, PARTIAL, WITHIN_HORIZON, provenance
from drivebench_pipeline.evaluation.metrics import balanced_accuracy, pair_accuracy
from drivebench_pipeline.evaluation.tables import ADE_CAP_M
from drivebench_pipeline.reporting.display import (
    ABSENT,
    PrintedTable,
    Record,
    bracketed,
    model_name,
    percent,
    text,
)
from drivebench_pipeline.reporting.figures import Chart, IntervalChart, Measure, Panel, PointChart

Tags = Mapping[str, Mapping[str, TagValue]]
"""Each model's tags, in the order of the configuration."""

_HIGHER_IS_BETTER = ("All", pair_accuracy.title, balanced_accuracy.title, "Accuracy", "Joint")
_MOST_COMPARISONS = 30
_LOGARITHMIC_RATIO = 100
_DASHED = "A dashed line marks the best constant answer."
_DASHED_FOR_PAIRS = "For pair accuracy, it marks what guessing scores."


@dataclass(frozen=True)
class Curve:
    """Where the models that have a tag lie along it."""

    tag: str
    lines: dict[str, list[tuple[float, str]]]
    """Each line's places and models, in order, under the other tags that tell it apart."""
    labels: dict[float, str]
    """The tag's value at each place. Words are placed in the order of the configuration."""
    is_numeric: bool
    is_logarithmic: bool


def curves(tags: Tags) -> Iterator[Curve]:
    """A curve for each tag that these models have two values of."""
    tags = _spelt_alike(tags)
    for tag in dict.fromkeys(name for own in tags.values() for name in own):
        values = {model: str(own[tag]) for model, own in tags.items() if tag in own}
        numbers = {value: number for value in values.values() if (number := _as_number(value)) is not None}
        is_numeric = numbers.keys() == set(values.values())
        places = (
            numbers if is_numeric else {v: float(n) for n, v in enumerate(dict.fromkeys(values.values()))}
        )
        if len(labels := {place: value for value, place in places.items()}) < 2:
            continue
        others = sorted({name for model in values for name in tags[model]})
        splitting = [name for name in others if _splits(tags, values, name)]
        lines = defaultdict(list)
        for model in sorted(values, key=lambda model: places[values[model]]):
            name = ", ".join(f"{other} {tags[model].get(other, 'not set')}" for other in splitting)
            lines[name].append((places[values[model]], model))
        is_logarithmic = is_numeric and min(labels) > 0 and max(labels) >= _LOGARITHMIC_RATIO * min(labels)
        yield Curve(tag, dict(lines), dict(sorted(labels.items())), is_numeric, is_logarithmic)


def figures(
    source: str, tables: SummaryRows, tags: Tags, caveats: Sequence[str]
) -> Iterator[tuple[str, Chart]]:
    """A source's figures, by the names of their files. Partial results are left out, and named."""
    whole = {r["model"]: r for r in tables["leaderboard"] if not r["partial"] and r["accuracy"] is not None}
    if not whole:
        return
    notes = [f"{source}, {next(iter(whole.values()))['protocol']} protocol.", INTERVALS, *caveats]
    if partial := [row["model"] for row in tables["leaderboard"] if row["partial"]]:
        notes.append(f"Left out as partial: {first_few(partial, 6)}.")
    yield from _accuracy_figures(whole, tables["breakdowns"], [*notes, _DASHED])
    if points := dict(_trajectory_points(whole, tables["trajectory_leaderboard"])):
        about = f"The error is on the observed trajectory, and a failure counts as {ADE_CAP_M:g} m."
        chart = PointChart(points, "Accuracy (%)", "Penalised ADE (m)", [*notes, about])
        yield "accuracy_and_trajectory_error", chart
    names = set[str]()
    for curve in curves({model: own for model, own in tags.items() if model in whole}):
        name = "accuracy_over_" + re.sub(r"\W+", "_", curve.tag.lower())[:40]
        while name in names:
            name += "_"
        names.add(name)
        yield name, _curve_figure(whole, curve, notes)


def paper_tables(
    source: str, printed: Mapping[str, PrintedTable], tables: SummaryRows
) -> dict[str, list[PrintedTable]]:
    """A source's printed tables in forms that suit a page, with the best marked."""
    laid_out = {}
    for name, table in printed.items():
        rows = tables[name]
        if name == "leaderboard":
            groups = table.header[table.header.index("Model") + 1 : table.header.index("All")]
            narrow = table.without({*groups, "Beats blind", "Preset", "Asked"})
            laid_out[name] = [narrow.with_best(_partial(rows), highest=_HIGHER_IS_BETTER)]
        elif name == "breakdowns":
            laid_out[name] = list(_by_dimension(source, table.notes, tables))
        elif name == "trajectory_leaderboard":
            laid_out[name] = list(_by_kind_of_trajectory(table, rows))
        elif name == "comparisons" and len(rows) > _MOST_COMPARISONS:
            laid_out[name] = [_between_neighbours(table, tables)]
        else:  # A benchmark orders the rows of its own tables, so they are told by their names.
            partial = {model_name(row) for row in rows if row["partial"] and row["model"]}
            unranked = [place for place, cells in enumerate(table.rows) if cells[0] in partial]
            laid_out[name] = [table.with_best(unranked, highest=_HIGHER_IS_BETTER)]
    return laid_out


def across_sources(
    leaderboards: Mapping[str, Sequence[Record]], caveats: Mapping[str, Sequence[str]]
) -> PrintedTable:
    """One table of every model's accuracy, with a column for each source."""
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for source, rows in leaderboards.items():
        for row in rows:
            interval = "" if row["ci_low"] is None else f" {bracketed(row['ci_low'], row['ci_high'], 100, 1)}"
            shown = _label({**row, "model": percent(row["accuracy"]) + interval, "baseline": False})
            name = model_name({"model": row["model"], "baseline": row["baseline"]})
            cells[name][source] = "partial" if row["partial"] else shown
    lines = [[name, *(own.get(source, ABSENT) for source in leaderboards)] for name, own in cells.items()]
    notes = [
        INTERVALS,
        *(f"{s}: {' '.join([provenance(rows), *caveats[s]])}" for s, rows in leaderboards.items()),
    ]
    if any("partial" in line[1:] for line in lines):
        notes.append(PARTIAL)
    return PrintedTable("Accuracy (%) on each source", ["Model", *leaderboards], lines, notes).with_best(
        (), highest=leaderboards
    )


def _accuracy_figures(
    whole: Mapping[str, Record], breakdowns: Sequence[Record], notes: Sequence[str]
) -> Iterator[tuple[str, Chart]]:
    labels = {model: _label(row) for model, row in whole.items()}
    baselines = {labels[model] for model, row in whole.items() if row["baseline"]}

    def panel(title: str, rows: Sequence[Record]) -> Panel:
        values = {labels[row["model"]]: _share(row) for row in rows}
        return Panel(title, values, _constant_percent(rows))

    overall = [panel("Accuracy", list(whole.values()))]
    if pairs := {labels[model]: _share(row, "pair_") for model, row in whole.items() if row["n_pairs"]}:
        overall.append(Panel("Pair accuracy", pairs, 25))
    all_notes = [*notes, _DASHED_FOR_PAIRS] if pairs else notes
    yield "leaderboard", IntervalChart(list(labels.values()), baselines, overall, "%", all_notes)
    rungs = [
        r for r in breakdowns if r["dimension"] == "rung" and r["value"] and r["n"] and r["model"] in whole
    ]
    if panels := [panel(f"Rung {n}", list(own)) for n, own in groupby(rungs, lambda row: row["value"])]:
        yield "accuracy_by_rung", IntervalChart(list(labels.values()), baselines, panels, "%", notes)


def _trajectory_points(
    whole: Mapping[str, Record], trajectories: Sequence[Record]
) -> Iterator[tuple[str, list[tuple[Measure, Measure]]]]:
    for row in trajectories:
        if row["task"] == "bte" and (answers := whole.get(row["model"])):
            error = Measure(row["penalised_ade_m"], row["ci_low_m"], row["ci_high_m"])
            flags = sorted({*answers["flags"], *row["flags"]})
            yield _label({**answers, "flags": flags}), [(_share(answers), error)]


def _curve_figure(whole: Mapping[str, Record], curve: Curve, notes: Sequence[str]) -> PointChart:
    lines = {name: [(x, whole[model]) for x, model in line] for name, line in curve.lines.items()}
    series = {name: [(Measure(x), _share(row)) for x, row in line] for name, line in lines.items()}
    labelled = [_label(row) for line in lines.values() for _, row in line if _label(row) != row["model"]]
    among = [f"Among them: {first_few(labelled, 6)}."] if labelled else []
    ticks = curve.labels if curve.is_logarithmic or not curve.is_numeric else None
    notes, reference = [*notes, _DASHED, *among], _constant_percent(whole.values())
    return PointChart(series, curve.tag, "Accuracy (%)", notes, ticks, curve.is_logarithmic, reference)


def _constant_percent(rows: Iterable[Record]) -> float:
    return float(100 * max(rows, key=lambda row: row["n"])["constant_accuracy"])


def _label(row: Record) -> str:
    return model_name(row) + (" (in words)" if row["refer"] == "words" else "")


def _as_number(value: str) -> float | None:
    """YAML leaves `1e-4` and `0500` as text."""
    try:
        return number if math.isfinite(number := float(value)) else None
    except ValueError:
        return None


def _spelt_alike(tags: Tags) -> Tags:
    """The tags with one spelling for each number: `1e-4` is text in YAML, and 0.0001 when Python gives it."""
    first: dict[object, TagValue] = {}

    def spelling(tag: str, value: TagValue) -> TagValue:
        number = _as_number(value) if isinstance(value, str) and "e" in value.lower() else None
        return first.setdefault((tag, value if number is None else number), value)

    return {model: {tag: spelling(tag, value) for tag, value in own.items()} for model, own in tags.items()}


def _splits(tags: Tags, values: Mapping[str, str], other: str) -> bool:
    """Whether another tag tells lines apart. One that every model has its own value of does not, nor one that
    moves in step with the curve's.
    """
    pairs = {(value, tags[model].get(other)) for model, value in values.items()}
    n_values = len({value for _, value in pairs})
    return 1 < n_values < len(values) and not len(pairs) == n_values == len(set(values.values()))


def _share(row: Record, prefix: str = "") -> Measure:
    low, high = (row[f"{prefix}ci_{end}"] for end in ("low", "high"))
    return Measure(100 * row[f"{prefix}accuracy"], low and 100 * low, high and 100 * high)


def _partial(rows: Sequence[Record]) -> list[int]:
    return [place for place, row in enumerate(rows) if row["partial"]]


def _by_dimension(source: str, notes: Sequence[str], tables: SummaryRows) -> Iterator[PrintedTable]:
    """A table for each dimension, with a row for each model and a column for each group."""
    models = tables["leaderboard"]
    for dimension, found in groupby(tables["breakdowns"], lambda row: row["dimension"]):
        rows = list(found)
        fullest = {
            v: max(own, key=lambda row: row["n"]) for v, own in groupby(rows, lambda row: row["value"])
        }
        if list(fullest) == [None]:
            continue
        shares = {(row["model"], row["value"]): percent(row["accuracy"]) for row in rows}
        lines = [[model_name(m), *(shares.get((m["model"], v), ABSENT) for v in fullest)] for m in models]
        lines.append(
            ["Best constant answer", *(percent(row["constant_accuracy"]) for row in fullest.values())]
        )
        lines.append(["Questions", *(text(row["n"]) for row in fullest.values())])
        title = f"Accuracy (%) by {dimension.replace('_', ' ')} on {source}"
        header = ["Model", *(value or "none" for value in fullest)]
        table = PrintedTable(title, header, lines, [note for note in notes if note != INTERVALS])
        yield table.with_best([*_partial(models), len(models), len(models) + 1], highest=header[1:])


def _by_kind_of_trajectory(table: PrintedTable, rows: Sequence[Record]) -> Iterator[PrintedTable]:
    """A table for each task and frame, since they are ranked apart."""
    for (task, frame), found in groupby(zip(table.rows, rows, strict=True), lambda pair: pair[0][:2]):
        lines, own = zip(*found, strict=True)
        part = replace(table, title=f"{table.title}: {task}, from {frame}", rows=lines)
        narrow = part.without({"Task", "Frame", "Asked", *WITHIN_HORIZON, *part.empty_columns})
        yield narrow.with_best(_partial(own), lowest=["Penalised ADE"])


def _between_neighbours(table: PrintedTable, tables: SummaryRows) -> PrintedTable:
    order = [row["model"] for row in tables["leaderboard"]]
    places = {frozenset(pair): place for place, pair in enumerate(pairwise(order))}
    kept = [
        (places.get(pair, len(order)), cells)
        for row, cells in zip(tables["comparisons"], table.rows, strict=True)
        if (pair := frozenset([row["model"], row["versus"]])) in places
        or row["versus_is_backbone"]
        or not pair <= {*order}
    ]
    note = (
        "Each model is compared only with its neighbours on the leaderboard and with its backbone. p is "
        "corrected for all pairs."
    )
    return replace(table, rows=[cells for _, cells in sorted(kept)], notes=[*table.notes, note])
