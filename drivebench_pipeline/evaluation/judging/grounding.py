"""The judge that needs no key: is what a response says of the marked subject true?

It matches words, so it is cheap and repeatable, but no reader: it has dimension names of its own, and its
scores do not compare with a model's. Any one text scores at most 2 on two twins together.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from drivebench_pipeline.domain.questions import RED, Mark, Question
from drivebench_pipeline.evaluation.judging.claims import (
    Description,
    EffectClaim,
    Mood,
    asked_mood,
    read_claims,
)
from drivebench_pipeline.evaluation.judging.mentions import (
    ElementMention,
    is_a,
    kind_of,
    mentions,
    places_of,
    things_in,
)
from drivebench_pipeline.evaluation.judging.rubric import JudgedResponse, Rating

VERSION = 3
_SUBJECT_EFFECT, _SUBJECT_DESCRIPTION = "subject_effect", "subject_description"
_CITES_CAUSES, _AVOIDS_DISTRACTORS = "cites_causes", "avoids_distractors"
_DISTANCE_TOLERANCE, _LEAST_TOLERANCE_M = 0.2, 1.5
_MOVING_MPS = 0.5


def ratings_for(case: JudgedResponse) -> list[Rating]:
    """Rate a response on the dimensions that its question can test."""
    reasoning = _without_echo(case.response, case.question)
    if not case.question.marks:
        return list(_of_unmarked(reasoning, case))
    reading = read_claims(reasoning, case.question.marks)
    ratings = _effect(reading.claims, case.question), _description(reading.description, case)
    return [rating for rating in ratings if rating]


def _without_echo(response: str, question: Question) -> str:
    """The response without what it copies from the prompt, and without any other question."""
    for told in filter(None, (question.preamble, question.spatial_context)):
        response = response.replace(told, "")
    options = {*question.options, *(question.in_words().options or ())} if question.options else set()
    lines = (line for line in response.splitlines() if line.strip() not in options)
    sentences = (sentence for line in lines for sentence in re.split(r"(?<=[.!?]) ", line))
    return "\n".join(sentence for sentence in sentences if not sentence.rstrip(' *"').endswith("?"))


def _effect(claims: dict[str, list[EffectClaim]], question: Question) -> Rating | None:
    """Not for a question about two subjects, or gaps, whose key does not say that the subject matters."""
    mood = asked_mood(question.question, question.marks)
    if mood is None or (question.answer_format == "binary" and len(question.marks) > 1):
        return None
    stances = {mark.tag: _stances(claims[mark.tag.lower()], mood) for mark in question.marks}
    if question.options:
        credited = {tag for tag, said in stances.items() if True in said}
        is_right = credited == {question.correct_answer} & stances.keys() and any(stances.values())
        said = f"It credits {_listed({f'box {tag}' for tag in credited}) or 'no box'}."
        return Rating(_SUBJECT_EFFECT, 2 if is_right else 0, said)
    if len(stances[RED]) != 1:
        if stances[RED]:
            return Rating(_SUBJECT_EFFECT, 1, "It says both that the subject matters and that it does not.")
        return Rating(_SUBJECT_EFFECT, 0, "It does not say whether the subject matters.")
    [matters] = stances[RED]
    is_right = matters == (question.correct_answer == "Yes")
    stance = "matters" if matters else "does not matter"
    said = f"It says {'rightly' if is_right else 'wrongly'} that the subject {stance}."
    return Rating(_SUBJECT_EFFECT, 2 if is_right else 0, said)


def _stances(claims: Sequence[EffectClaim], mood: Mood) -> set[bool]:
    """What the claims that come closest to the question say."""
    closeness = [(claim.mood == mood, claim.is_outright) for claim in claims]
    return {claim.matters for claim, own in zip(claims, closeness, strict=True) if own == max(closeness)}


def _description(said: Description, case: JudgedResponse) -> Rating | None:
    """Not for a model that was told the description, nor for signals or twins with one subject."""
    question = case.question
    if case.twin is None or case.was_told or str(question.question_in_words) in case.response:
        return None
    own, other = (next(mark for mark in q.marks if mark.tag == RED) for q in (question, case.twin))
    if own.element == other.element or own.signal_state:
        return None
    fit, others_fit = _fit(said, own, case), _fit(said, other, case)
    if fit <= 0:
        return Rating(_SUBJECT_DESCRIPTION, 0, f"It does not describe {own.in_words}.")
    if fit < others_fit:
        return Rating(_SUBJECT_DESCRIPTION, 0, f"Its description fits {other.in_words} better.")
    if fit == others_fit:
        return Rating(_SUBJECT_DESCRIPTION, 1, f"Its description fits {other.in_words} just as well.")
    return Rating(_SUBJECT_DESCRIPTION, 2, f"Its description singles out {own.in_words}.")


def _fit(said: Description, mark: Mark, case: JudgedResponse) -> int:
    """How many of the things said are true of what is marked, less how many are false."""
    agent = next((agent for agent in case.agents if agent.label == mark.element), None)
    truths = [place in places_of(agent) for place in said.places] if agent else []
    if said.kind:
        truths.append(is_a(kind_of(agent.category if agent else mark.in_words), said.kind))
    if said.distance_m is not None and mark.distance_m is not None:
        tolerance_m = max(_LEAST_TOLERANCE_M, _DISTANCE_TOLERANCE * mark.distance_m)
        distances_m = [mark.distance_m, abs(agent.x_m)] if agent else [mark.distance_m]
        truths.append(any(abs(said.distance_m - true_m) <= tolerance_m for true_m in distances_m))
    if said.is_moving is not None and agent and agent.speed_mps is not None:
        truths.append(said.is_moving == (agent.speed_mps >= _MOVING_MPS))
    return truths.count(True) - truths.count(False)


def _of_unmarked(reasoning: str, case: JudgedResponse) -> Iterator[Rating]:
    """Without a mark there is no subject to hold it to, so it is held to the graph, if there is one."""
    if case.graph is None:
        return
    causes = {edge.source for edge in case.graph.ego_edges if edge.active}
    upstream = {edge.source for edge in case.graph.inter_node_edges if edge.target in causes}
    allowed, things = causes | upstream | set(case.graph.uncertain), things_in(case.graph, case.agents)
    found = [_resolved(mention, case) for mention in mentions(reasoning, things)]
    if causes:
        yield _cites_causes(found, causes)
    if any(thing.id not in allowed for thing in things):
        yield _avoids_distractors(found, allowed)


def _resolved(mention: ElementMention, case: JudgedResponse) -> ElementMention:
    """In the answer to a question about one car, "the car" is that one."""
    return replace(mention, ids=mention.ids & set(case.question.referenced_elements) or mention.ids)


def _cites_causes(found: list[ElementMention], causes: set[str]) -> Rating:
    credited = {id for mention in found if mention.credited for id in mention.ids} & causes
    named = {id for mention in found for id in mention.ids} & causes
    if credited == causes:
        return Rating(_CITES_CAUSES, 2, f"It credits {_listed(causes)}.")
    if named:
        return Rating(
            _CITES_CAUSES, 1, f"It names {_listed(named)}, but does not credit {_listed(causes - credited)}."
        )
    return Rating(_CITES_CAUSES, 0, f"It does not mention {_listed(causes)}.")


def _avoids_distractors(found: list[ElementMention], allowed: set[str]) -> Rating:
    """Words that match nothing in the graph are not held against it: most logs annotate no signals."""
    credited = [mention for mention in found if mention.credited and mention.ids]
    if wrong := {mention.words for mention in credited if not mention.ids & allowed}:
        return Rating(_AVOIDS_DISTRACTORS, 0, f"It blames the {_listed(wrong)}, without influence here.")
    if ruled_out := {m.words for m in found if m.denied and m.ids and not m.ids & allowed}:
        return Rating(
            _AVOIDS_DISTRACTORS, 2, f"It rules out the {_listed(ruled_out)}, and blames nothing wrongly."
        )
    if credited:
        return Rating(_AVOIDS_DISTRACTORS, 1, "It blames nothing wrongly, but rules out nothing.")
    return Rating(_AVOIDS_DISTRACTORS, 0, "It neither credits nor rules out anything in the scene.")


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names))
