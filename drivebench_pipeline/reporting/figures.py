"""Figures for a paper, as PDF and PNG. The same points give the same bytes, and a label stays text."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WIDTH_IN, _DPI = 6.5, 200
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
"""Okabe and Ito's, which colour-blind readers tell apart."""
_MARKERS, _GREY = "os^DvP<X>*", "#808080"
_LABEL_CHARACTERS, _NOTE_CHARACTERS = 44, 130
_MOST_TICKS = 8
_FONT = "DejaVu Sans"
_STYLE = {
    "font.family": _FONT,
    "font.size": 8,
    "text.parse_math": False,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Measure:
    """A value with its interval, if it has one."""

    value: float
    low: float | None = None
    high: float | None = None

    @property
    def bar(self) -> list[list[float]] | None:
        """How far the interval reaches on each side, as matplotlib takes it."""
        if self.low is None or self.high is None:
            return None
        return [[max(self.value - self.low, 0)], [max(self.high - self.value, 0)]]


@dataclass(frozen=True)
class Panel:
    """Some rows' values on one axis, beside a dashed reference."""

    title: str
    values: Mapping[str, Measure]
    reference: float | None


@dataclass(frozen=True)
class IntervalChart:
    """A row for each label, with a dot and its interval in each panel. Muted rows are grey."""

    labels: Sequence[str]
    muted: set[str]
    panels: Sequence[Panel]
    axis: str
    notes: Sequence[str]

    def draw(self, figure: "Figure") -> None:
        labels = [textwrap.fill(label, _LABEL_CHARACTERS) for label in self.labels]
        n_lines = max(label.count("\n") for label in labels) + 1
        figure.set_figheight(0.8 + len(labels) * (0.07 + 0.11 * n_lines))
        row = figure.subplots(1, len(self.panels), sharex=True, sharey=True, squeeze=False)[0]
        for axes, panel in zip(row, self.panels, strict=True):
            for place, label in enumerate(self.labels):
                if found := panel.values.get(label):
                    colour = _GREY if label in self.muted else _COLOURS[0]
                    axes.errorbar(found.value, place, xerr=found.bar, fmt="o", ms=3.5, lw=1.2, color=colour)
            if panel.reference is not None:
                axes.axvline(panel.reference, color=_GREY, linestyle="--", linewidth=0.8)
            axes.set_title(panel.title, fontsize=8)
            axes.set_xlabel(self.axis)
            axes.set_yticks(range(len(labels)), labels)
            axes.set_ylim(len(labels) - 0.5, -0.5)
            axes.tick_params(axis="y", length=0)
            axes.grid()


@dataclass(frozen=True)
class PointChart:
    """Series of points with intervals, each joined by a line unless it has an x twice."""

    series: Mapping[str, Sequence[tuple[Measure, Measure]]]
    x_title: str
    y_title: str
    notes: Sequence[str]
    x_ticks: Mapping[float, str] | None = None
    is_logarithmic: bool = False
    reference: float | None = None
    """The height of a dashed line."""

    def draw(self, figure: "Figure") -> None:
        axes, handles = figure.subplots(), []
        for number, points in enumerate(self.series.values()):
            colour, marker = _COLOURS[number % len(_COLOURS)], _MARKERS[number % len(_MARKERS)]
            for x, y in points:
                axes.errorbar(x.value, y.value, y.bar, x.bar, fmt="none", color=colour, lw=0.8, alpha=0.5)
            xs, ys = ([measure.value for measure in column] for column in zip(*points, strict=True))
            line = "-" if len(set(xs)) == len(xs) > 1 else "none"
            handles += axes.plot(
                xs, ys, color=colour, marker=marker, ms=4.5, linestyle=line, lw=1.2, zorder=3
            )
        if self.reference is not None:
            axes.axhline(self.reference, color=_GREY, linestyle="--", linewidth=0.8)
        if self.is_logarithmic:
            axes.set_xscale("log")
            axes.minorticks_off()
        if self.x_ticks:
            step = -(-len(self.x_ticks) // _MOST_TICKS) if self.is_logarithmic else 1
            labels = [
                textwrap.fill(text, max(90 * step // len(self.x_ticks), 6)) for text in self.x_ticks.values()
            ]
            axes.set_xticks(list(self.x_ticks)[::step], labels[::step])
        axes.set(xlabel=self.x_title, ylabel=self.y_title)
        axes.grid()
        names = [textwrap.fill(name, _LABEL_CHARACTERS) for name in self.series]
        figure.set_figheight(3.2)
        if any(names):
            figure.legend(handles, names, loc="outside upper center", ncols=2)
            figure.set_figheight(3.3 + 0.085 * sum(name.count("\n") + 1 for name in names))


Chart = IntervalChart | PointChart


def figure_files(chart: Chart) -> Iterator[tuple[str, bytes]]:
    """A chart's file of each kind, by extension. The user's own matplotlib settings play no part."""
    from matplotlib import style
    from matplotlib.figure import Figure

    undated: dict[str, Any] = {"pdf": {"CreationDate": None}, "png": {}}
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((_WIDTH_IN, 3), layout="constrained")
        chart.draw(figure)
        note = textwrap.fill(" ".join(chart.notes), _NOTE_CHARACTERS)
        figure.supxlabel(note, x=0.01, horizontalalignment="left", fontsize=6.5, color="#555555")
        figure.set_figheight(figure.get_figheight() + 0.11 * len(note.splitlines()))
        files = {extension: io.BytesIO() for extension in undated}
        for extension, file in files.items():
            figure.savefig(file, format=extension, dpi=_DPI, metadata=undated[extension])
    return ((extension, file.getvalue()) for extension, file in files.items())


def missing_letters(chart: Chart) -> set[str]:
    """The characters of a chart's texts that the font lacks. Each is drawn as a box."""
    from matplotlib.font_manager import findfont, get_font

    known = get_font(findfont(_FONT)).get_charmap()
    return {character for character in repr(chart) if ord(character) not in known}
