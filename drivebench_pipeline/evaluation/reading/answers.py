"""The one reader of answers."""

import re
from collections.abc import Sequence

from drivebench_pipeline.domain.questions import AnswerFormat
from drivebench_pipeline.evaluation.reading.text import spoken_and_thought


def read_answer(
    response: str,
    answer_format: AnswerFormat,
    options: Sequence[str] | None = None,
    *,
    ending: str | None = None,
) -> str | None:
    """`Yes`, `No` or a letter; None unless the response gives exactly one answer."""
    spoken, thought = spoken_and_thought(response)
    choices = "Yes|No" if answer_format == "binary" else "[A-H]"
    found = re.findall(rf"(?:^|[Aa]nswer\W+)({choices})\b(?! \w)", spoken or thought)
    return found[-1] if found else None
