"""A block's questions under each fault."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

from drivebench_pipeline.audits.questions import faults
from drivebench_pipeline.audits.questions.scope import audit_of
from drivebench_pipeline.audits.questions.targets import Targets
from drivebench_pipeline.domain.question_audits import (
    CAUSE_MASKED,
    DISTRACTOR_MASKED,
    NO_IMAGES,
    NOTHING_TO_TAKE,
    OPTIONS_SHUFFLED,
    QuestionFault,
)
from drivebench_pipeline.domain.questions import LETTERS, Question
from drivebench_pipeline.domain.records import Agent
from drivebench_pipeline.domain.rows import SampleKey, by_sample
from drivebench_pipeline.models.answerer import Sight, Viewer
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.tables.logs import AGENTS, RECORDS
from drivebench_pipeline.storage.tables.verification import VERIFIED_GRAPHS

UNUSABLE_FRAMES = "The frames to show are missing or broken."
UNCHANGED: dict[QuestionFault, str] = {
    NO_IMAGES: NOTHING_TO_TAKE,
    "other_scene": "The model is shown nothing that differs between the two scenes.",
    "frozen_history": "The model is shown no earlier frame that differs, and no motion of a road user.",
    "cameras_dropped": "The model is shown nothing from the cameras dropped.",
    CAUSE_MASKED: "The cause is in nothing that the model is shown.",
    DISTRACTOR_MASKED: "The distractor is in nothing that the model is shown.",
    OPTIONS_SHUFFLED: "The options are all alike.",
}
"""Why a fault that could be applied left the request as it was."""
_UNPLACED = "A frame shown lacks the camera's pose or the agent's box. Releases have them only at T=0."
_LETTER = f"[{LETTERS}]"
_CITES_AN_OPTION = re.compile(
    rf"(?i:\bof the above\b)|\b{_LETTER}(?:,| and| or| nor| &) {_LETTER}\b|\b(?i:option|answer) {_LETTER}\b"
)


@dataclass(frozen=True)
class Degraded:
    sight: Sight | str
    """Or why the fault cannot be applied."""
    masked: str | None = None
    is_named: bool | None = None
    donor: SampleKey | None = None


class Degrader:
    """Questions that get the same sight get the same object, so it is worded and hashed once."""

    def __init__(self, viewer: Viewer[Any], questions: Sequence[Question]) -> None:
        self._project, self._partition = project, partition = viewer.project, viewer.partition
        self._audit = audit_of(project)
        self._records = {record.sample_key: record for record in project.lake.read(RECORDS, partition)}
        asked = {question.sample_key for question in questions}
        donors = faults.donors_of(self._records) if "other_scene" in self._audit.faults else {}
        self._donors = {sample: donor for sample, donor in donors.items() if sample in asked}
        scenes = catalog(project).scenes_in_scope(partition.source)
        lending = {donor[0] for sample, donor in self._donors.items() if scenes and sample[0] in scenes}
        self.sights = viewer.sights(asked | set(self._donors.values()), lending)
        self._whole, self._masked = cache(self._of_sample), cache(self._without)

    def degraded(self, question: Question, fault: QuestionFault) -> Degraded:
        key = question.sample_key
        if self.sights[key].frames.fault:
            return Degraded(UNUSABLE_FRAMES)
        if fault == OPTIONS_SHUFFLED:
            return Degraded(_why_not_shuffled(question) or self.sights[key])
        if fault not in (CAUSE_MASKED, DISTRACTOR_MASKED):
            return self._whole(key, fault)
        targets = self._targets[key]
        agent = targets.cause(question) if fault == CAUSE_MASKED else targets.distractor(question)
        if isinstance(agent, str):
            return Degraded(agent)
        named = targets.named(question)
        is_named = agent.label in named if named or question.referenced_elements else None
        return replace(self._masked(key, agent.label), is_named=is_named)

    def _of_sample(self, key: SampleKey, fault: QuestionFault) -> Degraded:
        sight = self.sights[key]
        if fault == NO_IMAGES:
            return Degraded(faults.blinded(sight))
        if fault == "frozen_history":
            return Degraded(faults.frozen(sight))
        if fault == "cameras_dropped":
            return Degraded(faults.narrowed(sight, self._audit.kept_cameras))
        if (donor := self._donors.get(key)) is None:
            return Degraded("Its block holds no other scene.")
        lent = self.sights[donor]
        return Degraded(UNUSABLE_FRAMES if lent.frames.fault else faults.swapped(sight, lent), donor=donor)

    def _without(self, key: SampleKey, label: str) -> Degraded:
        agent = next(agent for agent in self._agents[key] if agent.label == label)
        return Degraded(faults.without_agent(self.sights[key], self._records[key], agent) or _UNPLACED, label)

    @cached_property
    def _agents(self) -> dict[SampleKey, list[Agent]]:
        return by_sample(self._project.lake.read(AGENTS, self._partition))

    @cached_property
    def _targets(self) -> dict[SampleKey, Targets]:
        graphs = {g.sample_key: g for g in self._project.lake.read(VERIFIED_GRAPHS, self._partition)}
        return {key: Targets(self._records[key], self._agents[key], graphs.get(key)) for key in self.sights}


def _why_not_shuffled(question: Question) -> str | None:
    if question.answer_format != "mcq":
        return "The question has no options."
    if any(map(_CITES_AN_OPTION.search, question.option_texts)):
        return "An option refers to others by their place."
    return None
