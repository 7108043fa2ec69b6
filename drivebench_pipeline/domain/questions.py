"""Questions, their marks and their counterfactual trajectories."""

import math
from typing import Literal, Self

from pydantic import Field, model_validator

from drivebench_pipeline.domain.decisions import DECISION, PAIRS
from drivebench_pipeline.domain.records import Point, Record, SignalState
from drivebench_pipeline.domain.tables import QUESTION_KEY, Check, QuestionRow, Row, Table

RED, BLUE = "red", "blue"
NONE_OPTION = "None of them"
FROM_ABOVE = "bev"
"""Stands for a camera's name in a view from above."""
_IN_LINE_M = 0.5

LETTERS = "ABCDEFGH"
AnswerFormat = Literal["binary", "mcq", "decision", "number", "text"]
CLOSED_FORMATS = ("binary", "mcq")
"""Those in which exactly one of a few choices is right."""
OPEN_FORMATS = ("number", "text")
"""Those without choices."""
Frame = Literal["T=0", "T=-1.5"]
QaType = Literal["ladder", "dormant", "distractor", "decision", "general"]
ActionName = Literal[
    "remove", "keep_only", "enter_path", "brake", "freeze", "keep_speed", "speed_up", "stop_line", "let_by",
    "veer", "edge_in",
]  # fmt: skip
"""`let_by`: these stay, but whoever they hold up drives on. `veer`: the ego moves over, alone with these.
`edge_in`: these move half a lane towards the ego's path, and it steers round them."""
_FutureHint = Literal["nav_command", "premise"]
OPTION_TAGS = ("correct", "mis_causal", "mis_visual", "mis_causal_visual")
"""The key; the right element with a wrong effect; a wrong element with a plausible effect; both wrong."""


class Mark(Row):
    """A box that points out what a question is about, so that its words need not."""

    element: str = Field(description="The graph id of what is marked.")
    tag: str = Field(description="`red`, `blue`, or the letter of an option.")
    in_words: str = Field(description="Such as `the car 12 m ahead and 3 m to your left`.")
    element_class: str = Field(description="An agent's class, or else `signal` or `obstacle`.")
    is_agent: bool = Field(default=True, description="Whether it has a row in `agents`.")
    distance_m: float | None = Field(description="From the ego at T=0; null where nobody has placed it.")
    camera: str = Field(description="The camera whose T=0 frame is marked; `bev` for a log without frames.")
    box: list[float] = Field(
        min_length=4,
        max_length=4,
        description="Left, top, right and bottom, as shares of that picture's sides.",
    )
    line: list[float] = Field(
        default=[], description="A stop line drawn in place of the box: x and y of each end, as shares."
    )
    outline: list[Point] = Field(
        default=[], description="Its footprint or its stop line at T=0, for a view from above."
    )
    signal_state: SignalState | None = Field(
        default=None, description="A logged signal's state at T=0, which is drawn as a lamp on its stop line."
    )


def place_in_words(x_m: float, y_m: float) -> str:
    """Put a place into words, such as "12 m ahead and 3 m to your left"."""
    lengthwise = f"{math.floor(abs(x_m) + 0.5)} m {'ahead' if x_m >= 0 else 'behind you'}"
    if abs(y_m) < _IN_LINE_M:
        return lengthwise
    return f"{lengthwise} and {math.floor(abs(y_m) + 0.5)} m to your {'left' if y_m > 0 else 'right'}"


def box_option(letter: str) -> str:
    """The text of the option that stands for a lettered box."""
    return f"Box {letter}"


class SimulatedAction(Row):
    """What the simulator did for an intervention: enough to run it again."""

    name: ActionName
    labels: list[str] = Field(description="The agents acted on.")
    frame: Frame = Field(description="When it takes effect.")
    passes_on: bool = Field(default=False, description="Whether vehicles held up by the removed drive on.")
    offset_m: float | None = Field(
        default=None, description="How far along the path a stop line is, or how far left the ego veers."
    )


class Intervention(Row):
    """CausalDriveBench's `counterfactual_intervention`."""

    target_entity_id: str | None = None
    target_entity_type: str | None = None
    operation: str | None = None
    operation_detail: str | None = Field(default=None, description="The change in words; models see it.")
    detail_in_words: str | None = Field(default=None, description="The same, with marks put into words.")
    evaluation_mode: str | None = None
    temporal_anchor: str | None = None
    committed_maneuver: str | None = None
    frozen_entities: list[str] = []
    propagated_descendants: list[str] = []
    trajectory_changes: bool | None = None
    simulated: SimulatedAction | None = Field(default=None, description="What the simulator ran, if it did.")


class Question(QuestionRow):
    """One question about a sample, with its key."""

    qa_type: QaType = Field(
        description="What it is about: active causes (`ladder`), dormant ones or distractors."
    )
    rung: int | None = Field(description="0 discovery, 1 association, 2 intervention, 3 counterfactual.")
    category: str | None = Field(description="CausalDriveBench's category code, such as `CR`.")
    subtype: str | None = Field(default=None, description="The category's variant, such as `DQ-Binary`.")
    question_in_words: str | None = Field(
        default=None, description="The same question with each mark put into words; null without marks."
    )
    marks: list[Mark] = Field(default=[], description="What the question's own picture points out.")
    answer_format: AnswerFormat = Field(
        description="Yes/No, multiple choice, a pair of actions, a number or free text."
    )
    question: str = Field(description="The text, without options.")
    options: list[str] | None = Field(default=None, description="Each starts `A) `; null for Yes/No.")
    option_tags: list[str] | None = Field(
        default=None, description="For each option, `correct` or how it is wrong, such as `mis_visual`."
    )
    correct_answer: str = Field(description="`Yes`, `No`, a letter, a number, a text or a pair.")
    accepted_answers: list[str] = Field(
        description="Every answer that scores. A number's may end with a range, such as `9.5 to 10.5`."
    )
    pair_id: str | None = Field(
        default=None, description="Shared by twins: the same words with another mark and the opposite key."
    )
    reasoning: str = Field(description="The reference explanation.")
    author: str = Field(
        description="`simulator` (facts about a driver model), `graph` (what the graph says of a signal or "
        "obstacle), a model, or `release`."
    )
    difficulty: str | None = Field(default=None, description="`easy`, `medium` or `hard`.")
    graph_structure: str | None = Field(
        default=None, description="The subgraph asked about, such as `Direct`."
    )
    subgraph_id: str | None = Field(default=None, description="That subgraph's id in `subgraphs`.")
    causal_status: str | None = Field(default=None, description="The status of the element asked about.")
    referenced_elements: list[str] = Field(default=[], description="The graph ids that it asks about.")
    intervention: Intervention | None = Field(default=None, description="The change behind the answer.")
    preamble: str | None = Field(
        default=None, description="A release's lead-in, which may give the answer away."
    )
    spatial_context: str | None = Field(default=None, description="Geometry needed to answer.")
    reveals_future: list[_FutureHint] | None = Field(
        default=None,
        description="What tells a model something of the time after T=0: the sample's navigation command, or "
        "a premise that states what happens next. Null where nobody recorded it.",
    )
    request_keys: list[str] = Field(default=[], description="The journalled requests that wrote it.")
    original_id: str | None = Field(default=None, description="The id in the release, where it was imported.")
    question_type: str | None = Field(default=None, description="The release's field of that name.")
    obstacle_type: str | None = Field(default=None, description="CoLT-Drive's object.")
    position: str | None = Field(default=None, description="Where CoLT-Drive placed it.")

    @model_validator(mode="after")
    def _marks_have_words(self) -> Self:
        if self.marks and not self.question_in_words:
            raise ValueError("it has `marks` but no `question_in_words`")
        return self

    @property
    def is_closed(self) -> bool:
        return self.answer_format in CLOSED_FORMATS

    @property
    def choices(self) -> list[str]:
        """Every possible answer; none for a number or free text."""
        if self.answer_format == DECISION:
            return list(PAIRS)
        return ["Yes", "No"] if self.answer_format == "binary" else list(LETTERS[: len(self.options or [])])

    @property
    def option_texts(self) -> list[str]:
        """The options without their letters."""
        return [option[len("A) ") :] for option in self.options or []]

    @property
    def answer_text(self) -> str:
        """The right option without its letter, or else the key."""
        return dict(zip(self.choices, self.option_texts, strict=False)).get(
            self.correct_answer, self.correct_answer
        )

    def in_words(self) -> "Question":
        """The question as it is put without a marked picture. One that has no marks is unchanged."""
        if not self.marks:
            return self
        names = {box_option(mark.tag): mark.in_words[0].upper() + mark.in_words[1:] for mark in self.marks}
        texts = zip(self.choices, self.option_texts, strict=False)
        options = [f"{letter}) {names.get(text, text)}" for letter, text in texts]
        return self.model_copy(update={"question": self.question_in_words, "options": options or None})


def future_hints(nav_command: str | None, *, in_premise: bool = False) -> list[_FutureHint]:
    """List what tells a model of the future, for a question's `reveals_future`."""
    hints: dict[_FutureHint, object] = {"nav_command": nav_command, "premise": in_premise}
    return [hint for hint, is_given in hints.items() if is_given]


class Waypoint(Row):
    """The ego's place at one time of a path."""

    t_s: float = Field(description="Seconds after the frame's origin.")
    x_m: float
    y_m: float
    heading_rad: float | None = None
    speed_mps: float | None = None


class BandPoint(Row):
    """Where the fitted drivers, and the log, have the ego at one waypoint's time."""

    slowest: Point
    fastest: Point
    logged: Point


class CheckResult(Row):
    """The result of one physical check of a path."""

    name: str
    passed: bool | None = Field(description="Null where it could not be run, as without a map.")
    detail: str = ""


class CfTrajectory(QuestionRow):
    """The ego's counterfactual path under a question's intervention."""

    author: str = Field(description="`simulator` (a driver model's path) or `release`.")
    rung: int | None = Field(description="Its question's rung.")
    intervention: Intervention | None = Field(description="The change that leads to this path.")
    frame: Frame = Field(description="The ego pose and time that waypoints are measured from.")
    waypoints: list[Waypoint] = Field(description="The ego's path under the intervention.")
    band: list[BandPoint] = Field(
        default=[], description="For each waypoint of a simulated path, the spread of the fitted drivers."
    )
    checks: list[CheckResult] = Field(default=[], description="The physical checks, one by one.")
    request_keys: list[str] = Field(default=[], description="The journalled requests that wrote it.")
    checks_passed: bool | None = Field(description="Whether none failed; null where none was run.")


QA_CANDIDATES = Table(
    "qa_candidates", Question, "Every question written or imported, before balancing.", key=QUESTION_KEY
)
QA = Table(
    "qa",
    Question,
    "The benchmark's questions. The simulator's answers are causal facts about a driver model, not about the "
    "person who drove.",
    key=QUESTION_KEY,
    main=True,
    checks=(
        Check(
            "answerable",
            "The correct answer is accepted, and every accepted answer is on offer.",
            lambda q: (
                q.correct_answer in q.accepted_answers
                and (q.answer_format in OPEN_FORMATS or set(q.accepted_answers) <= set(q.choices))
            ),
        ),
    ),
)
CF_TRAJECTORIES = Table(
    "cf_trajectories",
    CfTrajectory,
    "Where the ego would drive under a question's intervention. Simulated paths are a driver model's, not "
    "those of the person who drove.",
    key=QUESTION_KEY,
    checks=(
        Check("physical", "No path fails a physical check.", lambda path: path.checks_passed is not False),
    ),
)


class ReleasedRecord(Record):
    """A record, with its splits."""

    split: str = Field(description="The release's split.")
    dataset_split: str | None = Field(default=None, description="The dataset's official split.")


class ReleasedQuestion(Question):
    """A question, with what a reader needs of its record."""

    dataset: str = Field(description="The format that the drive came in.")
    synthetic: bool = Field(description="Whether the drive was generated.")
    log_id: str | None = Field(description="The recording that the scene was cut from.")
    split: str = Field(description="The release's split.")
    nav_command: str | None = Field(description="The sample's navigation command. Derived from the future.")
