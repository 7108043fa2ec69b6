"""Synthetic samples on a straight road, driven by controllers that share nothing with the simulator's."""

from dataclasses import dataclass, replace

import numpy as np

from drivebench_pipeline.domain.records import Agent, BackgroundTrack, Point, Record, Sample, State

DT_S = 0.05
TIMES_S = np.arange(0, 16, DT_S)
PER_FRAME = 10
KEY = {"scene_id": "synthetic-scene", "sample_id": "SAMPLED_0"}
SIZES_M = {"car": (4.5, 1.9), "pedestrian": (0.6, 0.6), "obstacle": (0.5, 2.0)}


@dataclass(frozen=True)
class Actor:
    label: str
    x_m: np.ndarray
    y_m: np.ndarray
    yaw_rad: float = 0.0
    attribute: str | None = None
    hidden: bool = False

    @property
    def kind(self):
        return self.label.split("_")[0]


def car(label, x_m, y_m=0.0, speed=0.0, brake_at=99.0, braking=3.0, merge_at=None, **more):
    speeds = np.sign(speed) * np.maximum(abs(speed) - braking * np.maximum(TIMES_S - brake_at, 0), 0)
    merged = 0 * TIMES_S if merge_at is None else np.clip((TIMES_S - merge_at) / 2.5, 0, 1)
    return Actor(label, x_m + np.cumsum(speeds) * DT_S, y_m * (1 - merged), np.pi * (speed < 0), **more)


def walker(label, x_m, y_m, start_s=99.0, speed=1.3, **more):
    walked = speed * np.maximum(TIMES_S - start_s, 0)
    return Actor(label, x_m + 0 * TIMES_S, y_m - np.sign(y_m) * walked, -np.sign(y_m) * np.pi / 2, **more)


def bang_bang(speed, cruise, gap_m, other_mps):
    """Brakes at a fixed rate whenever the gap is short, else regains its speed."""
    short = gap_m < 4 + 0.8 * speed + (speed**2 - other_mps**2) / 6
    return -3.5 if short else min(1.5, (cruise - speed) / DT_S)


def proportional(speed, cruise, gap_m, other_mps):
    return min(0.7 * (cruise - speed), 0.25 * (gap_m - 4 - 1.4 * speed) + 0.8 * (other_mps - speed), 1.8)


def intelligent(speed, cruise, gap_m, other_mps):
    wanted_m = 2.5 + max(0, 1.3 * speed + speed * (speed - other_mps) / 3.3)
    return 1.4 * (1 - (speed / cruise) ** 4 - (wanted_m / max(gap_m, 0.1)) ** 2)


CONTROLLERS = (bang_bang, proportional, intelligent)


@dataclass(frozen=True)
class Drive:
    actors: tuple[Actor, ...] = ()
    speed_mps: float = 8.0
    cruise_mps: float | None = None
    controller: object = bang_bang
    stop_line_m: float | None = None
    """An unseen red light."""
    green_from_s: float = 99.0
    noise_m: float = 0.0

    def ego_x_m(self):
        x_m, speed, track = 0.0, self.speed_mps, []
        cruise = self.cruise_mps or self.speed_mps
        for i, t_s in enumerate(TIMES_S):
            track.append(x_m)
            is_red = self.stop_line_m is not None and t_s < self.green_from_s
            ahead = [(1e4, speed)] + ([(self.stop_line_m - x_m - 2.3, 0.0)] if is_red else [])
            for actor in self.actors:
                moves = i > 0 and actor.y_m[i] != actor.y_m[i - 1]
                lane_m = 2.8 if actor.kind == "pedestrian" and moves else 1.9
                if actor.x_m[i] > x_m and abs(actor.y_m[i]) < lane_m:
                    gap_m = actor.x_m[i] - x_m - 2.3 - SIZES_M[actor.kind][0] / 2
                    ahead.append((gap_m, (actor.x_m[max(i, 1)] - actor.x_m[max(i, 1) - 1]) / DT_S))
            accel = min(self.controller(speed, cruise, *other) for other in ahead)
            speed = max(0.0, speed + max(accel, -6.5) * DT_S)
            x_m += speed * DT_S
        return np.array(track)

    def sample(self, now_s=2.0, seed=0):
        rng, now, ego_x = np.random.default_rng(seed), round(now_s / DT_S), self.ego_x_m()

        def states(x_m, y_m, yaw_rad, noise_m):
            frames = now + PER_FRAME * np.arange(-3, 9)
            x, y = (
                values[frames] + rng.normal(0, noise_m, len(frames)) for values in (x_m - ego_x[now], y_m)
            )
            return [State(t_s=(k - 3) / 2, x_m=x[k], y_m=y[k], yaw_rad=yaw_rad) for k in range(len(frames))]

        ego = states(ego_x, 0 * ego_x, 0.0, self.noise_m / 3)
        record = Record(
            **KEY,
            dataset="scripted",
            synthetic=True,
            nav_command="GO STRAIGHT",
            ego_speed_mps=(ego_x[now] - ego_x[now - PER_FRAME]) * 2,
            history=ego[:3],
            future=ego[4:],
            route=[Point(x_m=x - ego_x[now], y_m=0) for x in ego_x[now + 9 * PER_FRAME :: PER_FRAME]],
        )
        tracks = [_track(a, states(a.x_m, a.y_m, a.yaw_rad, self.noise_m)) for a in self.actors]
        agents = [track for track in tracks if isinstance(track, Agent)]
        return Sample(
            record=record, agents=agents, background=[t for t in tracks if not isinstance(t, Agent)]
        )

    def by(self, controller, noise_m=0.0):
        return replace(self, controller=controller, noise_m=noise_m)


def _track(actor, states):
    length_m, width_m = SIZES_M[actor.kind]
    category = {"car": "vehicle.car", "pedestrian": "human.pedestrian.adult"}.get(actor.kind, "barrier")
    common = KEY | {"track_id": actor.label, "category": category, "agent_class": actor.kind}
    common |= {"length_m": length_m, "width_m": width_m, "visible_in": ["cam_front"]}
    if actor.hidden or actor.kind == "obstacle":
        return BackgroundTrack(**common, reason="hidden" if actor.hidden else "obstacle", states=states)
    before, now = states[2:4]
    return Agent(
        **common,
        label=actor.label,
        x_m=now.x_m,
        y_m=now.y_m,
        yaw_rad=actor.yaw_rad,
        speed_mps=2 * float(np.hypot(now.x_m - before.x_m, now.y_m - before.y_m)),
        attribute=actor.attribute,
        history=states[:3],
        future=states[4:],
    )
