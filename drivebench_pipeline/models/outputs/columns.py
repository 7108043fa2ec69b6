"""Our names for the columns of stored outputs, whatever their authors called them."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files.spreadsheets import plain

COLUMNS = {
    "scene_id": ("scene_id", "scene", "scene_name"),
    "sample_id": ("sample_id", "sample", "sample_name"),
    "question_id": ("question_id", "qid", "id", "question"),
    "response": (
        "raw_output", "raw_output_text", "raw_response", "response", "model_response", "output",
        "model_output", "completion", "prediction", "predicted", "pred", "model_answer", "pred_answer",
        "predicted_answer", "generated_text", "generation", "reply", "text", "answer",
    ),
    "question_text": ("vqa_question_text", "question_text", "question"),
    "prompt": ("qa_text", "prompt"),
    "prompt_id": ("prompt_id",),
    "qa_type": ("qa_type", "parent_qa_type", "question_json_file"),
    "latency_s": ("inference_time_s", "latency_s"),
    **{name: (name,) for name in ("task", "variant", "repeat", "status", "error", "ending")},
    **{name: (name,) for name in ("waypoints", "model")},
    "split": ("split", "version"),
}  # fmt: skip
"""Each column's names, best first. Letter case, spaces and punctuation do not count."""
_VAGUE = {"text", "answer"}
"""These may as well hold the question, or the right answer."""
_NO_RESPONSE = re.compile(
    r"(.*[\W_])?(id|idx|index|time|timestamp|date|tokens|path)|rung|category|difficulty|dataset|source"
    r"|traceback|(correct|gt|gold)(.?answer)?|ground.?truth|label|notes?|comments?|unnamed.*|",
    re.IGNORECASE,
)


class DoubtfulOutputsError(InputError):
    """A file holds answers, but they may not be a model's."""


@lru_cache(maxsize=64)
def our_columns(names: tuple[str, ...]) -> dict[str, str]:
    """Our name for each of these that we read. None is read as two things."""
    unclaimed = {plain(name): name for name in reversed(names)}
    if unclaimed.keys() & {"options", "answerformat"}:  # Beside these, `answer` is a benchmark's own.
        unclaimed.pop("answer", None)
    found = {}
    for ours, aliases in COLUMNS.items():
        if alias := next((alias for alias in map(plain, aliases) if alias in unclaimed), None):
            found[ours] = unclaimed.pop(alias)
    return found


def passed_over(path: Path, all_names: Iterable[str]) -> set[str]:
    """The vaguely named columns that are no response in this file, even in a row that lacks the real one.
    Scoring the right answers as the model's would give it full marks, so any doubt is refused.
    """
    names = tuple(dict.fromkeys(all_names))
    found, vague = our_columns(names), {name for name in names if plain(name) in _VAGUE}
    if found.get("response") not in vague:
        return vague
    known = {plain(alias) for ours, aliases in COLUMNS.items() if ours != "response" for alias in aliases}
    rivals = [n for n in names if n != found["response"] and plain(n) not in known]
    rivals = [name for name in rivals if not _NO_RESPONSE.fullmatch(name.strip())]
    if rivals and "sample_id" in found:
        problem = f"could hold the model's replies in {found['response']!r} or in {rivals[0]!r}"
        raise DoubtfulOutputsError(path, problem, "Rename the model's column to `response`.")
    return set()
