"""Join the pages' scripts and styles from small files.

They are classic scripts, since a page opened from disk may not load modules.
"""

from collections.abc import Iterable
from pathlib import Path

from drivebench_pipeline.pictures import labels

_VIEWER = Path(__file__).with_name("viewer")
_SCRIPTS = ("dom", "marks", "cameras", "progress", "birds_eye", "graph", "viewer")
_STYLES = ("style.css", "layout.css", "marks.css", "graph.css", "viewer.css")


def bundle(folder: Path, names: Iterable[str]) -> str:
    """Join the text of these files, in order."""
    return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)


def viewer_script() -> str:
    """The scene viewer's script, which the report and the editor both start with."""
    return bundle(_VIEWER, [f"{name}.js" for name in _SCRIPTS])


def viewer_style() -> str:
    """The scene viewer's style, with the colours of the drawn pictures as CSS variables."""
    colours = {"ego": labels.EGO, "ground": labels.GROUND}
    colours |= labels.AREAS | labels.LINES | labels.PATHS
    variables = " ".join(f"--{name.replace('_', '-')}: {colour};" for name, colour in colours.items())
    return f":root {{ {variables} }}\n" + bundle(_VIEWER, _STYLES)
