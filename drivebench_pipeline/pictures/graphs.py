"""A causal graph as a drawing: causes in a column, the ego to their right, distractors below."""

import numpy as np

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.graphs import CONFOUNDED_BY, EGO_ID, Graph
from drivebench_pipeline.pictures.canvas import Canvas, shortened
from drivebench_pipeline.pictures.labels import DOTTED, EGO, INK, MUTED, PAPER, ROLE_DASHES, ROLES, Dash, Rect

_WIDTH_PX = 1024
_LEFT_PX, _RIGHT_PX, _BEND_PX, _EGO_PX = 130, 500, 760, 880
_TOP_PX, _ROW_PX, _CARD_PX = 90, 70, 54
_CHIP_PX, _CHIPS_A_ROW = (154, 30), 6
_MOST_NODES, _MOST_DISTRACTORS = 60, 120


def roles(graph: Graph) -> dict[str, str]:
    """Each node's role, strongest first. An `indirect` one bears only on other nodes."""
    found = {edge.source: "active" for edge in graph.ego_edges if edge.active}
    for edge in graph.ego_edges:
        found.setdefault(edge.source, "dormant")
    for node in graph.nodes:
        found.setdefault(node.id, "indirect")
    found.pop(EGO_ID, None)
    return found


def draw_graph(graph: Graph) -> bytes:
    """Draw a graph as a PNG."""
    role_of = dict(list(roles(graph).items())[:_MOST_NODES])
    distractors = graph.distractors[:_MOST_DISTRACTORS]
    rows = {node_id: _TOP_PX + (row + 0.5) * _ROW_PX for row, node_id in enumerate(role_of)}
    bottom = _TOP_PX + max(len(rows), 1) * _ROW_PX
    height = bottom + 60 - (-len(distractors) // _CHIPS_A_ROW) * (_CHIP_PX[1] + 10)
    canvas, ego_y = Canvas.blank((_WIDTH_PX, height), PAPER), (_TOP_PX + bottom) / 2
    _heading(canvas, graph, len(roles(graph)) + len(graph.distractors) - len(rows) - len(distractors))
    _edges(canvas, graph, rows, ego_y)
    names = {node.id: node.label for node in graph.nodes}
    for node_id, y in rows.items():
        _card(canvas, (_LEFT_PX, y - _CARD_PX / 2, _RIGHT_PX, y + _CARD_PX / 2), role_of[node_id])
        width_px = _RIGHT_PX - _LEFT_PX - 24
        canvas.text((_LEFT_PX + 12, y - 11), shortened(node_id, 17, width_px), 17, INK)
        canvas.text((_LEFT_PX + 12, y + 11), shortened(names.get(node_id, ""), 14, width_px), 14, MUTED)
    canvas.dot((_EGO_PX + 46, ego_y), 44, EGO)
    canvas.text((_EGO_PX + 46, ego_y), EGO_ID, 20, INK, "mm")
    for index, distractor in enumerate(distractors):
        row, column = divmod(index, _CHIPS_A_ROW)
        x, y = 24 + column * (_CHIP_PX[0] + 10), bottom + 20 + row * (_CHIP_PX[1] + 10)
        _card(canvas, (x, y, x + _CHIP_PX[0], y + _CHIP_PX[1]), "distractor")
        canvas.text((x + 10, y + _CHIP_PX[1] / 2), shortened(distractor.id, 14, _CHIP_PX[0] - 20), 14, MUTED)
    canvas.text((24, height - 20), shortened(graph.basis, 14, _WIDTH_PX - 48), 14, MUTED)
    return canvas.png()


def _heading(canvas: Canvas, graph: Graph, n_left_out: int) -> None:
    title = f"{graph.scene_id} / {graph.sample_id}"
    if n_left_out:
        title += f" ({n_left_out} more not drawn)"
    canvas.text((24, 28), shortened(title, 19, _WIDTH_PX - 48), 19, INK)
    keys = [(role, ROLES[role], ROLE_DASHES[role], 3 if role == "active" else 2) for role in ROLES]
    for index, (name, colour, dash, width_px) in enumerate(
        [*keys, ("confounded", ROLES["indirect"], DOTTED, 2)]
    ):
        x = 24 + 150 * index
        canvas.line([(x, 62), (x + 36, 62)], colour, width_px, dash)
        canvas.text((x + 44, 62), name, 14, MUTED)


def _edges(canvas: Canvas, graph: Graph, rows: dict[str, float], ego_y: float) -> None:
    for node_id, row_y in rows.items():
        edges = [edge for edge in graph.ego_edges if edge.source == node_id]
        for index, edge in enumerate(edges):
            role = "active" if edge.active else "dormant"
            y = row_y + (index - (len(edges) - 1) / 2) * min(24, _CARD_PX / len(edges))
            end_y = ego_y + 36 * np.tanh((y - ego_y) / 200)
            bend = _curve((_BEND_PX, y), (_BEND_PX + 60, y), (_EGO_PX - 70, end_y), (_EGO_PX, end_y))
            width_px = 3 if edge.active else 2
            canvas.arrow(np.vstack([(_RIGHT_PX, y), bend]), ROLES[role], width_px, ROLE_DASHES[role])
            words = f"{edge.effect_type}, {edge.causal_status.removeprefix('active_')}".lower()
            canvas.text((_RIGHT_PX + 12, y - 11), shortened(words.replace("_", " "), 14, 250), 14, INK)
    for link in graph.inter_node_edges:
        if link.source in rows and link.target in rows and link.source != link.target:
            start, end = rows[link.source] + 8, rows[link.target] - 8
            x = _LEFT_PX - min(45 + abs(end - start) / 4, 150)
            arc = _curve((_LEFT_PX, start), (x, start), (x, end), (_LEFT_PX, end))
            if link.relation == CONFOUNDED_BY:
                canvas.line(arc, ROLES["indirect"], 2, DOTTED)
            else:
                canvas.arrow(arc, ROLES["indirect"], 2)


def _card(canvas: Canvas, rect: Rect, role: str) -> None:
    left, top, right, bottom = rect
    dash: Dash = ROLE_DASHES[role]
    canvas.rectangle(rect, f"{ROLES[role]}12")
    corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
    canvas.ring(corners, ROLES[role], 3 if role == "active" else 2, dash)


def _curve(*controls: tuple[float, float]) -> Floats:
    """A cubic Bézier curve."""
    t = np.linspace(0, 1, 32)[:, None]
    weights = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    return np.asarray(weights @ np.array(controls))
