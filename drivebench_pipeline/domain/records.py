"""A sample as logged, and its tables. The frame is the ego at T=0: x forward, y left, yaw to the left."""

import re
from typing import Literal

from pydantic import Field

from drivebench_pipeline.domain.tables import SAMPLE_KEY, Check, Row, SampleRow, Table

STEP_S = 0.5
SLOTS = ("Tm1p5", "Tm1p0", "Tm0p5", "Tp0p0")
HISTORY_TIMES_S = (-1.5, -1.0, -0.5)
FUTURE_TIMES_S = (0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0)
MAX_IMAGE_BYTES = 64 * 2**20
FASTEST_MPS = 70.0

AgentClass = Literal[
    "car", "truck", "bus", "trailer", "construction", "emergency", "motorcycle", "bicycle", "pedestrian",
    "vehicle", "obstacle",
]  # fmt: skip
CameraName = Literal[
    "cam_front", "cam_front_left", "cam_front_right", "cam_back", "cam_back_left", "cam_back_right"
]
REAR_CAMERA = "cam_back"
REAR_PAIR = ("cam_back_left", "cam_back_right")
"""These stand in for the rear camera in a rig that has none."""
PLAIN_PICTURE = "picture_"
"""With a number, it stands for the camera of a picture that is from no known one."""
MapLayer = Literal["drivable", "lane", "intersection", "crossing", "stop_line", "walkway", "car_park"]
LineLayer = Literal["centreline", "lane_divider", "road_divider"]
SignalState = Literal["red", "amber", "green", "unknown"]


class Point(Row):
    """A place on the ground."""

    x_m: float
    y_m: float


class State(Row):
    """A pose at one time, the ego's or a track's."""

    t_s: float = Field(description="Nominal time, a multiple of 0.5 s.")
    x_m: float
    y_m: float
    yaw_rad: float | None = None
    speed_mps: float | None = Field(default=None, description="From a log, never made from a later pose.")
    logged_t_s: float | None = Field(default=None, description="The keyframe's real offset from T=0.")


class Camera(Row):
    """One camera's calibration."""

    camera: str
    intrinsic: list[list[float]] = Field(description="3×3.")
    rotation: list[list[float]] = Field(description="3×3, from the ego at T=0 to the camera at exposure.")
    translation_m: list[float]
    width_px: int
    height_px: int


class PastCamera(Camera):
    """A camera's calibration at an earlier slot."""

    slot: str = Field(description="`Tm1p5`, `Tm1p0` or `Tm0p5`.")


class Box(Row):
    """An annotated box in three dimensions."""

    slot: str = Field(description="`Tm1p5`, `Tm1p0`, `Tm0p5` or `Tp0p0`.")
    x_m: float
    y_m: float
    z_m: float
    rotation_wxyz: list[float] = Field(description="Pitch and roll included: they move corners by pixels.")
    length_m: float
    width_m: float
    height_m: float
    hidden: bool = Field(default=False, description="Whether it fails the visibility filters in this slot.")


class ImageRef(Row):
    """Where one camera frame is kept."""

    slot: str = Field(description="`Tm1p5`, `Tm1p0`, `Tm0p5` or `Tp0p0`.")
    camera: str
    path: str = Field(description="Relative to the source's image folder.")


class Signal(Row):
    """A traffic signal for one lane, at the point where that lane's traffic stops for it."""

    label: str = Field(description="Its name in graphs, such as `lane_signal_1`.")
    signal_id: str = Field(description="The dataset's id for it.")
    x_m: float
    y_m: float
    yaw_rad: float | None = Field(default=None, description="The way that its traffic heads there.")
    leads_to: Point | None = Field(default=None, description="A point on the way or turn that it governs.")
    state: SignalState = Field(description="At T=0.")
    history: list[SignalState] = Field(description="At −1.5, −1 and −0.5 s.")
    future: list[SignalState] = Field(description="From 0.5 to 4 s. Models never see it.")


class Record(SampleRow):
    """A sample's ego, cameras and origin."""

    dataset: str = Field(description="The format that the drive came in, such as `nuscenes`.")
    synthetic: bool = Field(default=False, description="Whether the drive was generated.")
    log_id: str | None = Field(default=None, description="The recording that the scene was cut from.")
    location: str | None = Field(default=None, description="The dataset's name for the map area.")
    split: str | None = Field(default=None, description="The dataset's official split.")
    frame_index: int | None = Field(default=None, description="The keyframe at T=0, counted from 0.")
    frame_token: str | None = Field(default=None, description="The dataset's id for that keyframe.")
    timestamp_ns: int | None = Field(default=None, description="The log's clock at T=0.")
    nav_command: str | None = Field(
        default=None, description="`GO STRAIGHT`, `TURN LEFT` or `TURN RIGHT`. Derived from the future."
    )
    ego_speed_mps: float | None = Field(
        default=None, description="Backward difference at T=0; in a release, as published."
    )
    history: list[State] = Field(default=[], description="The ego at −1.5, −1 and −0.5 s.")
    future: list[State] = Field(default=[], description="The ego from 0.5 s on. Models never see it.")
    route: list[Point] = Field(
        default=[], description="The ego's logged path beyond `future`. Models never see it."
    )
    signals: list[Signal] = Field(default=[], description="The signals near the ego, where a log has states.")
    calibration: list[Camera] = Field(default=[], description="The cameras at T=0.")
    past_calibration: list[PastCamera] = Field(
        default=[], description="The cameras at the three earlier slots, also from the ego at T=0."
    )
    ground_z_m: float = Field(default=0.0, description="The road's height under the ego at T=0.")
    images: list[ImageRef] = Field(default=[], description="The camera frames, which stay where they are.")
    raw_files: list[str] = Field(default=[], description="The files read, relative to the source.")

    @property
    def recording(self) -> str:
        """The unbroken drive that it is from. nuPlan cuts each into several logs, named `…_<start>_<end>`."""
        return re.sub(r"_\d{5}_\d{5}$", "", self.log_id or self.scene_id)

    def cameras_at(self, slot: str) -> list[Camera]:
        """The calibration at one slot."""
        if slot == SLOTS[-1]:
            return self.calibration
        return [camera for camera in self.past_calibration if camera.slot == slot]


class Track(SampleRow):
    """What agents and background tracks have in common."""

    track_id: str | None = Field(description="The dataset's id for the object.")
    category: str = Field(description="The dataset's own category, such as `vehicle.bus.rigid`.")
    agent_class: AgentClass = Field(description="The category in terms common to all datasets.")
    length_m: float | None = Field(default=None, description="Box size along the heading.")
    width_m: float | None = Field(default=None, description="Box size across the heading.")
    height_m: float | None = Field(default=None, description="Box height.")


class Agent(Track):
    """A road user that is near the ego and in view at T=0."""

    label: str = Field(description="Its name in graphs, such as `car_1`. Independent of the future.")
    x_m: float = Field(description="Box centre at T=0, ahead of the ego.")
    y_m: float = Field(description="Box centre at T=0, left of the ego.")
    z_m: float | None = Field(default=None, description="Box centre at T=0, above the ego's origin.")
    yaw_rad: float = Field(description="Heading at T=0.")
    speed_mps: float | None = Field(
        description="Backward difference, null for a track that starts at T=0; in a release, as published."
    )
    attribute: str | None = Field(default=None, description="The dataset's note, such as `vehicle.parked`.")
    visibility: float | None = Field(
        default=None, description="The share unhidden at T=0: an annotated lower bound, or by sight lines."
    )
    visible_in: list[str] = Field(default=[], description="The cameras that hold its centre at T=0.")
    boxes: list[Box] = Field(default=[], description="Its whole box in each slot that annotates it.")
    history: list[State] = Field(default=[], description="Its annotated states before T=0.")
    future: list[State] = Field(
        default=[], description="Its annotated states after T=0. Models never see it."
    )


class BackgroundTrack(Track):
    """An annotated object that is simulated, but never named."""

    reason: Literal["obstacle", "hidden", "distant", "absent"] = Field(
        description="Why it is not an agent; `absent` means not annotated at T=0."
    )
    visible_in: list[str] = Field(default=[], description="The cameras that hold its centre at T=0.")
    states: list[State] = Field(description="Its annotated states from −1.5 to 4 s.")


class MapArea(SampleRow):
    """One surface of the map."""

    area_id: str = Field(description="Unique in its sample.")
    layer: MapLayer = Field(description="What the area is.")
    outline: list[Point] = Field(description="The outer ring, clipped to the ego's surroundings.")
    holes: list[list[Point]] = Field(default=[], description="Inner rings.")


class MapLine(SampleRow):
    """One line of the map."""

    line_id: str = Field(description="Unique in its sample.")
    layer: LineLayer = Field(description="A `road_divider` parts opposing traffic.")
    points: list[Point] = Field(description="Clipped like the areas. A centreline runs the way of traffic.")


class Sample(Row):
    """Everything logged about one moment: a record with its rows from the tables beside `records`."""

    record: Record
    agents: list[Agent] = []
    background: list[BackgroundTrack] = []
    areas: list[MapArea] = []
    lines: list[MapLine] = []


RECORDS = Table(
    "records",
    Record,
    "One row per sample: the ego's history and future, the calibration and the camera frames.",
    key=SAMPLE_KEY,
    main=True,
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
    "Annotated objects that are not agents: obstacles, and road users that are hidden, far off or not yet "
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
