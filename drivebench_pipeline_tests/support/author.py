"""A stand-in for a vision model as author. It writes valid graphs, questions and paths from a request's text.

author = ScriptedAuthor()
with OpenAIServer(author) as server:
    synthetic_project(root, author=server.entry(), require_review=False)

`spoil` may change a reply, or return text, an `Answer` or a `Fault` in its place:

ScriptedAuthor(spoil=lambda asked, reply: "no" if asked.kind == "graph" and not asked.is_repair else reply)
"""

import json
import re
from dataclasses import dataclass
from functools import partial

import numpy as np

from drivebench_pipeline_tests.support.author_questions import questions_for
from drivebench_pipeline_tests.support.loopback import Call

_KINDS = {"ego_edges": "graph", "questions": "questions", "waypoints": "path"}


@dataclass(frozen=True)
class Asked:
    call: Call

    @property
    def kind(self):
        """`graph`, `questions` or `path`; None for a request that is not the author's."""
        fields = (self.call.schema or {}).get("properties", {})
        return next((kind for field, kind in _KINDS.items() if field in fields), None)

    @property
    def is_repair(self):
        return "<earlier_reply>" in self.call.texts[-1]

    @property
    def set(self):
        found = re.match(r"Write the (\w+) set", self.call.texts[-1])
        return found and found[1]


class ScriptedAuthor:
    def __init__(
        self, spoil=lambda asked, reply: reply, otherwise=lambda call: "Answer: Yes", writes_paths=False
    ):
        """With `writes_paths`, some of its interventions cannot be simulated. Its paths heed nobody."""
        self.spoil, self.otherwise = spoil, otherwise
        self._questions = partial(questions_for, move="other" if writes_paths else "enter_path")

    def __call__(self, call):
        asked = Asked(call)
        if asked.kind is None:
            return self.otherwise(call)
        write = {"graph": graph_for, "questions": self._questions, "path": path_for}[asked.kind]
        reply = self.spoil(asked, write(call.text))
        return json.dumps(reply) if isinstance(reply, dict) else reply


def graph_for(text):
    """The nearest thing straight ahead is the cause, and the nearest other one in front is dormant."""
    agents = dict(re.findall(r"^- (\w+) \(\S+\): (.+)$", text, re.MULTILINE))
    lead = next((label for label, words in agents.items() if ", ahead;" in words), None)
    near = next((label for label, words in agents.items() if "ahead" in words and label != lead), None)
    edges = {lead: "active_sustaining", near: "dormant"}
    edges.pop(None, None)
    return {
        "road_geometry": "A straight road.",
        "navigation_intent": "Carry on.",
        "nodes": [node(label) for label in edges],
        "ego_edges": [edge(label, status) for label, status in edges.items()],
        "inter_node_edges": [],
        "distractors": [
            {"id": label, "type": "OTHER_AGENT", "rejection_reason": "It is out of the way."}
            for label in agents
            if label not in edges
        ],
        "behavior_matches_nav": True,
        "behavior_explanation": "It keeps its distance." if lead else "Nothing holds it back.",
    }


def node(label, kind="OTHER_AGENT", category="", **more):
    return {
        "id": label,
        "type": kind,
        "category": category,
        "label": "A thing",
        "visible_in": "front",
        **more,
    }


def edge(source, status="active_sustaining", effect="CONSTRAINS_LONGITUDINAL", **more):
    words = {"mechanism": "It is in the way.", "justification": "The gap to it stays the same."}
    cited = {"rules": ["GEN-FOLLOW"]}
    return {"source": source, "effect_type": effect, "causal_status": status, **words, **cited, **more}


def path_for(text):
    """Braking along the logged path, harder than the log does; or, from a standstill, creeping forward."""
    logged = re.search(r"logged path: (.+)", text)[1]
    t_s, x_m, y_m = np.array([point.split(", ") for point in re.findall(r"\((.+?)\)", logged)], dtype=float).T
    along_m = np.concatenate([[0], np.cumsum(np.hypot(np.diff(x_m), np.diff(y_m)))])
    speed_mps = float(re.search(r"speed at the origin: (\S+)", text)[1])
    if along_m[-1] < 3 or speed_mps < 1:
        x_m, y_m = np.minimum(speed_mps * t_s + t_s**2 / 2, along_m[-1] + 1.2), 0 * t_s
    else:
        braking_mps2 = max(speed_mps**2 / (2 * (along_m[-1] - 2)), 1)
        moving_s = np.minimum(t_s, speed_mps / braking_mps2)
        driven_m = speed_mps * moving_s - braking_mps2 * moving_s**2 / 2
        x_m, y_m = np.interp(driven_m, along_m, x_m), np.interp(driven_m, along_m, y_m)
    waypoints = [
        {"t_s": t, "x_m": round(x, 2), "y_m": round(y, 2)} for t, x, y in zip(t_s, x_m, y_m, strict=True)
    ]
    return {"reasoning": "I ease off.", "waypoints": waypoints[1:]}
