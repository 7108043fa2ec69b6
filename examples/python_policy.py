"""A policy for `drivebench simulate examples/python_policy.py:Follower --option time_gap_s=1.2`."""

import math
from typing import Any

SPEED_SHARES = {"aggressive": 1.1, "conservative": 0.75}


class Follower:
    """Made once, and called with each observation. `step` is 0 at the start of every route."""

    def __init__(self, time_gap_s: float = 1.5) -> None:
        self.time_gap_s = time_gap_s

    def __call__(self, observation: dict[str, Any]) -> dict[str, float]:
        ego, route, light = observation["ego"], observation["route"], observation["light"]
        gaps_m = [
            actor["x_m"] - (actor["length_m"] + ego["length_m"]) / 2
            for actor in observation["actors"]
            if actor["x_m"] > 0
            and any(math.dist(point, (actor["x_m"], actor["y_m"])) < 2.7 for point in route["waypoints"])
        ]
        if light and light["state"] != "green":
            gaps_m.append(light["distance_m"])
        free_mps = route["speed_limit_mps"] * SPEED_SHARES.get(observation["style"], 0.95)
        wanted_mps = min([free_mps, *((gap_m - 2) / self.time_gap_s for gap_m in gaps_m)])
        pedal_mps2 = 2 * (wanted_mps - ego["speed_mps"])
        x_m, y_m = route["waypoints"][2 + int(ego["speed_mps"] / 4)]
        left_rad = math.atan2(2 * ego["wheelbase_m"] * y_m, x_m**2 + y_m**2)
        return {
            "steer": -left_rad / ego["full_steer_rad"],
            "throttle": max(pedal_mps2, 0) / ego["full_throttle_mps2"],
            "brake": max(-pedal_mps2, 0) / ego["full_brake_mps2"],
        }
