"""The colours of every picture."""

from drivebench_pipeline.domain.records import AgentClass

INK, PAPER, MUTED = "#14181f", "#ffffff", "#5d6675"
GROUND, GRID = "#1b2028", "#7d8796"
EGO = "#3fd4f0"
GROUPS = {"vehicle": "#ffb48a", "pedestrian": "#6ee787", "two-wheeler": "#f7e35b", "obstacle": "#c9a8ff"}
AREAS = {
    "walkway": "#2b4436",
    "drivable": "#3a414c",
    "car_park": "#35425f",
    "lane": "#4a525f",
    "intersection": "#555062",
    "stop_line": "#7d4343",
    "crossing": "#80683f",
}
"""In the order in which they are painted."""
LINES = {"centreline": "#8791a1", "lane_divider": "#cfd4dc", "road_divider": "#d9b93c"}
PATHS = {"logged": "#ffffff", "counterfactual": "#ff6bd6"}
MARKS = {"red": "#ff1a1a", "blue": "#1a6bff"}
LETTERED_MARK = "#ff1a1a"
ROLES = {"active": "#d92d20", "dormant": "#c47f00", "indirect": "#46618c", "distractor": "#8a919e"}

Dash = tuple[float, float] | None
"""The lengths of a stroke and a gap, in line widths."""
DASHED, DOTTED = (3.0, 2.0), (1.0, 1.5)
ROLE_DASHES: dict[str, Dash] = {"active": None, "dormant": DASHED, "indirect": None, "distractor": DOTTED}


def group_of(agent_class: AgentClass) -> str:
    if agent_class in {"bicycle", "motorcycle"}:
        return "two-wheeler"
    return agent_class if agent_class in GROUPS else "vehicle"
