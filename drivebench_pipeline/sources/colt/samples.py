"""One sample's folder as a record and a question."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from drivebench_pipeline.domain.decisions import ACTIONS, DECISION, pair
from drivebench_pipeline.domain.questions import Question, future_hints
from drivebench_pipeline.domain.records import SLOTS, ImageRef, Record
from drivebench_pipeline.domain.rows import Problem
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files import as_on_disk, read_json, read_text
from drivebench_pipeline.sources.causaldrivebench.layout import UNKNOWN
from drivebench_pipeline.sources.colt.layout import (
    CONTEXT,
    IMAGE_NAMES,
    META,
    TRUTH,
    scene_in,
    split_in,
    target_in,
)

QUESTION = "What should the ego vehicle do now?"
MAX_CONTEXT_BYTES = 2**20
_FASTEST_MPS = 200


@dataclass
class SampleFolder:
    folder: Path
    checked: Callable[[Path], Path]
    """Raises `InputError` for a file that a link leads out of the data set."""
    problems: list[Problem] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._meta = self._read_meta()
        self.scene_id = self._text("scene_id") or scene_in(self.folder.name) or UNKNOWN
        self.split = split_in(self.folder.name) or split_in(self._text("version") or "")

    @property
    def image_name(self) -> str:
        return next((path.name for path in map(self.file, IMAGE_NAMES) if path.exists()), IMAGE_NAMES[0])

    def file(self, name: str) -> Path:
        return as_on_disk(self.folder / name)

    def rows(self, split: str | None) -> tuple[Record, Question] | None:
        """None without usable truth. Stored outputs need neither the picture nor the context."""
        try:
            accepted = self._accepted()
        except InputError as error:
            self._note("error", error, "The sample is left out of every score.")
            return None
        name, command = self.folder.name, self._text("navigation")
        record = Record(
            scene_id=self.scene_id,
            sample_id=name,
            dataset="colt",
            synthetic=self._meta.get("synthetic") is True,
            split=split,
            nav_command=command and " ".join(command.upper().replace("_", " ").split()),
            ego_speed_mps=self._speed_mps(),
            images=[ImageRef(slot=SLOTS[-1], camera="cam_front", path=f"{name}/{self.image_name}")],
            raw_files=[f"{name}/{p.name}" for p in map(self.file, (TRUTH, META, CONTEXT)) if p.exists()],
        )
        return record, Question(
            scene_id=self.scene_id,
            sample_id=name,
            question_id=DECISION,
            qa_type=DECISION,
            answer_format=DECISION,
            rung=None,
            category=self._label("obstacle_category"),
            question=QUESTION,
            spatial_context=self._context(),
            correct_answer=accepted[0],
            accepted_answers=accepted,
            pair_id=target_in(name),
            reasoning="",
            author="release",
            reveals_future=future_hints(command),
            obstacle_type=self._text("obstacle_type"),
            position=self._label("position"),
        )

    def _accepted(self) -> list[str]:
        path = self.checked(self.file(TRUTH))
        truth = read_json(path)
        listed = truth.get("acceptable_pairs") if isinstance(truth, dict) else None
        if not isinstance(listed, list) or not listed:
            raise InputError(path, "has no `acceptable_pairs`", "List one {lon_action, lat_action} or more.")
        pairs = []
        for number, item in enumerate(listed, start=1):
            actions = []
            for axis, known in ACTIONS.items():
                written = item.get(f"{axis}_action") if isinstance(item, dict) else None
                actions.append(_token(str(written)))
                if actions[-1] not in known:
                    problem = f"has no known `{axis}_action`"
                    raise InputError(f"{path}, pair {number}", problem, suggest(actions[-1], known))
            pairs.append(pair(*actions))
        return list(dict.fromkeys(pairs))

    def _read_meta(self) -> dict[str, Any]:
        try:
            meta = read_json(self.checked(self.file(META)))
            if isinstance(meta, dict):
                return meta
            raise InputError(self.file(META), "is not a JSON object", "Copy it again.")
        except InputError as error:
            self._note("warning", error, "The sample has no category, position or obstacle.")
            return {}

    def _context(self) -> str | None:
        try:
            if context := read_text(self.checked(self.file(CONTEXT)), MAX_CONTEXT_BYTES).strip():
                return context
            raise InputError(self.file(CONTEXT), "is empty", "Copy it again.")
        except InputError as error:
            self._note("warning", error, "No model is asked about the sample.")
            return None

    def _text(self, key: str) -> str | None:
        value = self._meta.get(key)
        return (str(value).strip() or None) if isinstance(value, str | int) else None

    def _label(self, key: str) -> str | None:
        return _token(self._text(key) or "") or None

    def _speed_mps(self) -> float | None:
        try:
            speed_mps = float(self._meta["history"][-1]["ego_speed"])
        except (LookupError, TypeError, ValueError, OverflowError):
            return None
        return speed_mps if math.isfinite(speed_mps) and abs(speed_mps) < _FASTEST_MPS else None

    def _note(self, severity: Literal["warning", "error"], error: InputError, consequence: str) -> None:
        """The message names the file within the split, so that it is the same wherever that lies."""
        message = f"{error} {consequence}".replace(str(self.folder), self.folder.name)
        self.problems.append(Problem(item=self.folder.name, severity=severity, message=message))


def _token(text: str) -> str:
    return re.sub(r"[\s-]+", "_", text.strip().lower())
