"""A question as a model writes it, with what it must declare so that code can check it."""

from typing import Literal

from drivebench_pipeline.construction.model_author.replies import Shape, one_of
from drivebench_pipeline.domain.question_categories import BY_NAME, Category
from drivebench_pipeline.domain.questions import OPTION_TAGS, AnswerFormat, Frame

CORRECT = OPTION_TAGS[0]
Deed = Literal[
    "remove", "keep_only", "let_by", "freeze", "keep_speed", "brake", "speed_up", "enter_path", "turn_red",
    "turn_green", "veer", "other",
]  # fmt: skip
MOTIONS = ("freeze", "keep_speed", "brake", "speed_up", "enter_path")
"""What only a road user can do."""


class Option(Shape):
    text: str
    element: str | None = None
    tag: str = one_of(OPTION_TAGS)


class Change(Shape):
    action: Deed
    targets: list[str]
    held_fixed: list[str] = []
    when: Literal["now", "earlier"]
    description: str
    alters_ego: bool

    @property
    def frame(self) -> Frame:
        return "T=0" if self.when == "now" else "T=-1.5"


class Draft(Shape):
    category: str = one_of(BY_NAME)
    subgraph_id: str | None = None
    elements: list[str]
    pair: str | None = None
    preamble: str = ""
    spatial_context: str | None = None
    question: str
    change: Change | None = None
    reasoning: str
    options: list[Option] = []
    yes_means: Literal["effect", "no_effect", "other"] = "other"
    answer: Literal["Yes", "No", "see options"]

    @property
    def kind(self) -> Category:
        return BY_NAME[self.category]

    @property
    def answer_format(self) -> AnswerFormat:
        return "mcq" if self.options else "binary"

    @property
    def claims_effect(self) -> bool | None:
        """Whether the key says that the change, or else the subject, makes a difference to the ego."""
        if not self.options and self.yes_means != "other":
            return (self.answer == "Yes") == (self.yes_means == "effect")
        return self.change.alters_ego if self.change else None


class QuestionsReply(Shape):
    questions: list[Draft]
