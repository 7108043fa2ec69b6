"""What a policy is shown: the present, in the ego's frame. docs/simulate.md lists the keys."""

import math
from collections.abc import Sequence

from drivebench_pipeline.closed_loop.rollouts import vehicle
from drivebench_pipeline.closed_loop.rollouts.interface import Course, Frame, Observation
from drivebench_pipeline.closed_loop.rollouts.moments import WAYPOINT_SPACING_M, WAYPOINTS_SHOWN, Moment
from drivebench_pipeline.domain.geometry import Floats, into_frame


def observe(course: Course, route: Floats, moment: Moment, frames: Sequence[Frame]) -> Observation:
    """`route` holds all the waypoints, in the world."""
    ego, light = moment.ego, moment.light
    cos, sin = math.cos(ego.yaw_rad), math.sin(ego.yaw_rad)
    first = min(int(moment.along_m / WAYPOINT_SPACING_M), len(route) - WAYPOINTS_SHOWN)
    waypoints = into_frame(route[first : first + WAYPOINTS_SHOWN], (ego.x_m, ego.y_m), ego.yaw_rad)
    to_line_m = light.along_m - moment.along_m - ego.length_m / 2 if light else -1
    return {
        "step": moment.step,
        "t_s": moment.t_s,
        "ego": ego._asdict()
        | {
            "acceleration_mps2": moment.acceleration_mps2,
            "yaw_rate_rps": moment.yaw_rate_rps,
            "full_steer_rad": vehicle.FULL_STEER_RAD,
            "full_throttle_mps2": vehicle.FULL_THROTTLE_MPS2,
            "full_brake_mps2": vehicle.FULL_BRAKE_MPS2,
        },
        "actors": [
            {
                "id": actor.id,
                "kind": actor.kind,
                "x_m": (actor.x_m - ego.x_m) * cos + (actor.y_m - ego.y_m) * sin,
                "y_m": (actor.y_m - ego.y_m) * cos - (actor.x_m - ego.x_m) * sin,
                "yaw_rad": math.remainder(actor.yaw_rad - ego.yaw_rad, math.tau),
                "vx_mps": actor.vx_mps * cos + actor.vy_mps * sin,
                "vy_mps": actor.vy_mps * cos - actor.vx_mps * sin,
                "length_m": actor.length_m,
                "width_m": actor.width_m,
            }
            for actor in moment.actors
        ],
        "route": {
            "waypoints": waypoints.tolist(),
            "remaining_m": course.finish_m - moment.along_m,
            "speed_limit_mps": course.speed_limit_mps,
            "lanes_left": course.lanes_left,
            "lanes_right": course.lanes_right,
            "lane_width_m": course.lane_width_m,
        },
        "light": {"distance_m": to_line_m, "state": light.state} if light and to_line_m >= 0 else None,
        "images": [frame._asdict() for frame in frames],
    }
