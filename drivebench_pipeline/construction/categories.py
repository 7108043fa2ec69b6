"""CausalDriveBench's question categories, for every author."""

from dataclasses import dataclass

from drivebench_pipeline.domain.graphs import Structure
from drivebench_pipeline.domain.questions import AnswerFormat, QaType

MOST_PER_ELEMENT = 3
"""How many of a sample's questions may be about one element."""
_FORMATS: dict[str, tuple[AnswerFormat, ...]] = {"M": ("mcq",), "B": ("binary",), "MB": ("mcq", "binary")}
_PLAIN: tuple[Structure, ...] = ("Direct", "Confounding")
_MEDIATED: tuple[Structure, ...] = ("Chain", "Confounding")
TITLES = {
    "CaI": "finding the cause",
    "CA": "causal pathway",
    "AR": "kind of situation",
    "CB": "collider bias",
    "CoI": "common cause",
    "BAS": "what to hold fixed",
    "CDE": "controlled direct effect",
    "NIE": "natural indirect effect",
    "NDE": "natural direct effect",
    "CR": "without the cause",
    "SC": "sufficient cause",
    "NC": "necessary cause",
    "DQ": "dormant or active",
    "EL": "why it is dormant",
    "AB": "what would activate it",
    "CI": "cause or bystander",
    "NI": "removing a road user",
    "WC": "a road user intrudes",
    "TWC": "a road user intruded",
    "DR": "nothing matters",
}
"""What each code stands for, in our own words."""


@dataclass(frozen=True)
class QuestionCategory:
    """One category of question, and what it can be asked of."""

    code: str
    subtype: str | None
    qa_type: QaType
    rungs: tuple[int, ...]
    """The usual one first."""
    structures: tuple[Structure, ...]
    """The subgraphs that it can be asked of; none for dormant elements and distractors."""
    formats: tuple[AnswerFormat, ...]
    tests: str

    @property
    def name(self) -> str:
        return self.subtype or self.code

    @property
    def rung(self) -> int:
        return self.rungs[0]


def _ladder(
    code: str, rungs: tuple[int, ...], structures: tuple[Structure, ...], formats: str, tests: str
) -> QuestionCategory:
    return QuestionCategory(code, None, "ladder", rungs, structures, _FORMATS[formats], tests)


def _idle(qa_type: QaType, name: str, rung: int, formats: str, tests: str) -> QuestionCategory:
    code, _, subtype = name.partition("-")
    return QuestionCategory(code, name if subtype else None, qa_type, (rung,), (), _FORMATS[formats], tests)


CATEGORIES = (
    _ladder("CaI", (0,), _PLAIN, "M", "Which element governs the ego"),
    _ladder("CA", (0,), ("Chain",), "MB", "The route by which an element reaches the ego"),
    _ladder("AR", (0,), ("Chain",), "M", "What kind of situation this is"),
    _ladder("CB", (1,), ("Collider",), "B", "Whether one cause explains another away"),
    _ladder("CoI", (2,), ("Confounding",), "M", "The cause that two elements share"),
    _ladder("BAS", (2,), ("Confounding",), "M", "What must be held fixed to isolate an effect"),
    _ladder("CDE", (2,), _MEDIATED, "MB", "An element's effect while the other is controlled"),
    _ladder("NIE", (3, 2), _MEDIATED, "MB", "The effect that passes through the mediator"),
    _ladder("NDE", (3, 2), _MEDIATED, "MB", "The effect that bypasses the mediator"),
    _ladder("CR", (3,), _PLAIN, "B", "Whether the ego would behave the same without a cause"),
    _ladder("SC", (3,), _PLAIN, "B", "Whether a cause is enough by itself"),
    _ladder("NC", (3,), ("Collider",), "B", "Whether a cause is needed, given the others"),
    _idle("dormant", "DQ-Binary", 0, "B", "Whether a visible element has any influence"),
    _idle("dormant", "DQ-Contrast", 0, "M", "Telling the active element from dormant ones"),
    _idle("dormant", "DQ-Empty", 0, "M", "Seeing that no element is active"),
    _idle("dormant", "EL-Shield", 1, "M", "An element is inert because another shields the ego from it"),
    _idle("dormant", "EL-Decouple", 1, "B", "An element is inert because it keeps out of the ego's way"),
    _idle(
        "dormant", "EL-Conditional", 1, "B", "An element goes with the ego's behaviour but does not cause it"
    ),
    _idle("dormant", "AB-Element", 2, "MB", "Whether its own change would activate an element"),
    _idle("dormant", "AB-Ego", 2, "MB", "Whether a change by the ego would activate it"),
    _idle("dormant", "AB-Context", 2, "MB", "Whether a change by a third party would activate it"),
    _idle("distractor", "CI", 1, "B", "Blaming the ego's behaviour on a bystander"),
    _idle("distractor", "NI", 2, "B", "Whether removing a bystander changes anything"),
    _idle("distractor", "WC", 3, "B", "A bystander's supposed intrusion now"),
    _idle("distractor", "TWC", 3, "B", "A bystander's supposed intrusion while the ego was passing"),
    _idle("distractor", "DR-Empty", 0, "M", "Seeing that nothing in view matters"),
)
BY_NAME = {category.name: category for category in CATEGORIES}
"""By subtype, or by code where there is none."""


def difficulty_of(rung: int, structure: str | None = None, *, needs_geometry: bool = False) -> str:
    """Return `easy`, `medium` or `hard`. A question `needs_geometry` if distances and timing decide it."""
    is_hard = rung == 3 or (rung == 2 and (structure == "Confounding" or needs_geometry))
    return "hard" if is_hard else "medium" if rung else "easy"
