"""Invented graphs of very unequal frequencies, as a corpus has them."""

import random

from drivebench_pipeline.construction.selection.profiles import profile_of
from drivebench_pipeline.domain.graphs import (
    Distractor,
    EgoEdge,
    EgoState,
    Graph,
    Node,
    NodeEdge,
    SceneContext,
)

CAUSES = [
    ("OTHER_AGENT", "vehicle.car", "CONSTRAINS_LONGITUDINAL"),
    ("OTHER_AGENT", "human.pedestrian.adult", "INHIBITS_PROCEED"),
    ("TRAFFIC_CONTROL", "signal.green", "GRANTS_PROCEED"),
    ("OTHER_AGENT", "vehicle.bus.rigid", "CONSTRAINS_LATERAL"),
    ("ENVIRONMENT", "weather.rain", "DEGRADES"),
]
ROADS = [
    "straight street",
    "signalised junction",
    "narrow bend",
    "wide divided highway",
    "parking area",
]


def graph_of(scene_id, sample_id, active=(), dormant=(), distractors=(), road="", linked=False):
    things = list(enumerate([*active, *dormant]))
    return Graph(
        scene_id=scene_id,
        sample_id=sample_id,
        author="test",
        basis="Invented.",
        scene_context=SceneContext(road_geometry=road),
        ego_state=EgoState(),
        nodes=[Node(id=f"n{n}", type=kind, category=name, label=name) for n, (kind, name, _) in things],
        ego_edges=[
            EgoEdge(
                source=f"n{n}",
                effect_type=effect,
                active=n < len(active),
                causal_status="active_sustaining" if n < len(active) else "dormant",
            )
            for n, (_, _, effect) in things
        ],
        inter_node_edges=[NodeEdge(source="n1", target="n0", relation="AFFECTS")] * linked,
        distractors=[Distractor(id=f"d{n}", type=c[0], category=c[1]) for n, c in enumerate(distractors)],
    )


def random_graph(scene_id, sample_id, seed=0):
    draw = random.Random(f"{scene_id}/{sample_id}/{seed}")
    active, dormant, distractors = (
        draw.choices(CAUSES, [60, 20, 10, 5, 1], k=draw.randrange(most)) for most in (4, 4, 7)
    )
    return graph_of(
        scene_id, sample_id, active, dormant, distractors, draw.choice(ROADS), draw.random() < 0.1
    )


def profile(graph, command="GO STRAIGHT", location="boston", speed_mps=5.0):
    record = {"nav_command": command, "location": location, "ego_speed_mps": speed_mps}
    return profile_of({"scene_id": graph.scene_id, "sample_id": graph.sample_id, **record}, graph)


def random_profiles(n):
    draw = random.Random(0)
    return [
        profile(
            random_graph(f"scene-{number // 4}", f"SAMPLED_{number % 4}"),
            *draw.choices(["GO STRAIGHT", "TURN LEFT", "TURN RIGHT"], [90, 7, 3]),
            *draw.choices(["boston", "onenorth", "queenstown"], [70, 28, 2]),
            draw.expovariate(0.25),
        )
        for number in range(n)
    ]
