"""The faults that a question audit applies."""

from typing import Final, Literal, get_args

QuestionFault = Literal[
    "no_images", "other_scene", "frozen_history", "cameras_dropped", "cause_masked", "distractor_masked",
    "options_shuffled",
]  # fmt: skip
QUESTION_FAULTS: tuple[QuestionFault, ...] = get_args(QuestionFault)
NO_IMAGES: Final = "no_images"
CAUSE_MASKED: Final = "cause_masked"
DISTRACTOR_MASKED: Final = "distractor_masked"
OPTIONS_SHUFFLED: Final = "options_shuffled"
CONTROLS = (DISTRACTOR_MASKED, OPTIONS_SHUFFLED)
"""The faults that should cost a good model nothing. The others take evidence away."""
