"""The tables read from driving logs."""

from drivebench_pipeline.domain.records import Agent, BackgroundTrack, MapArea, MapLine, Record
from drivebench_pipeline.storage.table import SAMPLE_KEY, Check, Table

FASTEST_MPS = 70.0

RECORDS = Table(
    "records",
    Record,
    "One row per sample: the ego's history and future, the calibration and the camera frames.",
    key=SAMPLE_KEY,
    checks=(
        Check(
            "plausible_speed",
            f"The ego's speed is between 0 and {FASTEST_MPS:g} m/s.",
            lambda record: 0 <= (record.ego_speed_mps or 0) <= FASTEST_MPS,
        ),
        Check(
            "time_order",
            "History lies before T=0 and the future after it.",
            lambda record: all(s.t_s < 0 for s in record.history) and all(s.t_s > 0 for s in record.future),
        ),
    ),
)
AGENTS = Table(
    "agents",
    Agent,
    "The road users that are near the ego and in view at T=0, with box sizes, history and future.",
    key=(*SAMPLE_KEY, "label"),
    checks=(
        Check(
            "positive_size",
            "A box, where there is one, has a positive length and width.",
            lambda agent: all(size is None or size > 0 for size in (agent.length_m, agent.width_m)),
        ),
    ),
)
BACKGROUND = Table(
    "background",
    BackgroundTrack,
    "Annotated objects that are no agents: obstacles, and road users that are hidden, far off or not yet "
    "there. The simulator takes them into account; questions never name them.",
    key=(*SAMPLE_KEY, "track_id"),
)
MAP_AREAS = Table(
    "map_areas",
    MapArea,
    "The map's surfaces around each sample, where the source has a map.",
    key=(*SAMPLE_KEY, "area_id"),
)
MAP_LINES = Table(
    "map_lines",
    MapLine,
    "Lane centrelines and dividers around each sample, where the source has a vector map.",
    key=(*SAMPLE_KEY, "line_id"),
)
