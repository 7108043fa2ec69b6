"""What the words around a marked choice say about it."""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from drivebench_pipeline.evaluation.reading.marks import DESCRIBED, MARK, VOID, choice_of

WINDOW = 160
"""Characters read on each side of a mark. A fixed window keeps reading linear in a response's length."""


class Force(IntEnum):
    """How plainly a choice is given as the answer."""

    NONE = 0
    IMPLIED = 1  # "I slow down because of the bus."
    STATED = 2  # "B", "Yes, it would.", "It is B."
    CONCLUDED = 3  # "…, so B."
    CHOSEN = 4  # "I choose B.", "B is correct."
    DECLARED = 5  # "Answer: B"
    FINAL = 6  # "Final answer: B", and fields, tags and boxes


@dataclass(frozen=True)
class Claim:
    choice: int | None
    force: Force
    denied: bool = False
    """The choice is called wrong."""
    is_item: bool = False
    """It heads a sentence as an item of a list would."""
    is_bare: bool = False
    """Its sentence ends with it."""
    answers_question: bool = False
    """It follows a question, which may be the model's own."""


def _ending(pattern: str) -> re.Pattern[str]:
    filler = (
        r"(?:[\s(\[<>:=,'–—-]|\b(?:an?|the|clear(?:ly)?|definite(?:ly)?|certainly|most|likely|probably|therefore"
        r"|thus|then|still|actually|indeed|simply|obviously|firm|to)\b)*+"
    )
    return re.compile(rf"(?:{pattern}){filler}\Z")


_IS = r"(?:is|was|remains|becomes|(?:would|should|must|will|has to|seems to|appears to) be)\b"
_LINK = rf"(?: (?:to|for|among|of) [^.\n]{{1,60}}?| here| \w+ly|, \w+,| ?\(?…\)?)? ?(?:{_IS}|[:=\n–—→-])"
_NOUN = r"(?:answer|choice|option|selection|decision|verdict|conclusion|response|letter|pick|guess)"
_QUALITY = r"(?:correct|right|best|most \w+|my|selected|chosen|only \w+|closest)"
_FINAL = _ending(rf"\b(?:final|corrected|revised|updated) {_NOUN}(?:{_LINK})?|\bcorrection:|最终答案[是为]?")
_DECLARED = _ending(
    rf"\b(?:answer|ans|{_QUALITY} (?:{_NOUN}|one)){_LINK}|答案[是为は]?|回答|选择?"
    rf"|(?:^|[.\n] ?)(?:{_NOUN}|result|prediction|output|assistant|correct) ?:"
    r"|\b(?:respuesta|réponse|antwort|risposta|resposta) ?(?::|es|est|ist|lautet|è|é)"
)
_CHOSEN = _ending(
    r"\b(?:i|we)(?:'d|'ll|'m| would| will| am| must| should| have to| therefore){0,2} "
    r"(?:choose|chose|pick|select|say|answer|opt for|go(?:ing)? (?:with|for)|lean(?:ing)? towards?|settle on)"
    r"|\b(?:chang|switch|revis|correct)\w* (?:my answer |it |that )?to\b|(?:^|[.\n] ?)(?:answer|going with)"
)
_CONCLUDED = _ending(
    r"(?:\b(?:so|therefore|thus|hence|overall|in (?:short|conclusion|summary)|leaves|leaving)\b|→|->|=>)"
    rf"(?:,? it(?:'s| {_IS}))?"
)
_STATED = _ending(
    rf"\b(?:it|that)(?:'s| {_IS})|\bi (?:think|believe|mean|meant)\b|\b(?:actually|wait|sorry|make that)\b"
    r"|(?:^|[.!?\n] ?)(?:well|hmm+|probably|definitely|clearly|(?:most )?likely)\b"
)
_IMPLIED = _ending(
    r"\b(?:because of|due to|owing to|caused by|should|would|will|must|needs? to|ha(?:s|ve) to)\b|'d|'ll"
    rf"|\b(?:cause|reason|factor|action|explanation|culprit|constraint)\b[^,;.\n]{{0,70}}(?:\b{_IS}|:)"
    r"|\b(?:slow|brak|stopp?|yield|wait)(?:s|es?|ing|ed)?(?: down)? (?:for|to)\b"
)

_SENTENCE_END = re.compile(r"[.!?](?= |$)|\n")
_CLAUSE_START = re.compile(r".*(?:;|\b(?:but|however|so|therefore|thus|hence|now|yet)\b)")
_DOUBT = re.compile(
    r"\b(?:if(?! (?:i had to|i must|forced))|unless|whether|suppos\w+|might|could|may|initial(?:ly)?|at first"
    r"|first (?:guess|answer|thought|instinct|glance)|tempt\w+|thought(?!s|,)|previous(?:ly)?|earlier|original(?:ly)?"
    r"|otherwise|normally|usually|some (?:would|people|say)|naive|alternative(?:ly)?)\b"
)
_INSTRUCTION = re.compile(
    r"\b(?:example|e\.g|format|such as|(?:reply|respond|end|finish) with|write|wrong|incorrect|possible|another"
    r"|initial|previous|original|first|tempting|naive)\b[^,;.]{0,20}\Z|\b(?:example|e\.g\.), \Z"
)
_NEGATION = re.compile(
    r"(?:\b(?:not|never|neither|nor|cannot|no(?! doubt)|(?<!no )doubt|unlikely|nothing)\b|n't\b)[^,:]*\Z"
)
_REASON = r"(?:because|since|as|given|due|for|based|which|here|with|over|rather|instead)\b"
_ENDS = re.compile(r"[)\]>.! ]*\Z")
_PAUSES = re.compile(rf"\)? ?(?:[.,;:!(–—-]|\Z|{_REASON})")
_VERB = re.compile(
    r"\)? (?:is|are|was|were|would|does|has|can|could|might|may|seems|says|means|refers|suggests)\b"
)
_RIGHT = re.compile(
    rf"\)? (?:{_IS}|seems|looks) (?:\w+ly |therefore )?(?:(?:the |my )?(?:{_QUALITY} |final )?(?:answer|option|choice|fit)\b"
    r"|(?:the )?(?:correct|right|best|most (?:likely|plausible|appropriate))(?: one)?(?= ?(?:[.,;:!]|\Z|because|since|as )))"
    r"|\)? (?:fits|matches) best|\)? best (?:describes|explains|fits|matches)"
)
_TICKED = re.compile(
    r"(?:[-–—:.(] ?(?:(?:this|that) is (?:the )?)?correct(?: answer| one)?(?= ?(?:[.,)!]|\Z|because))|[✓✔✅])"
)
_CAUSE = re.compile(
    r"\)? (?:(?:is|are|was)(?: the(?: \w+){0,2} (?:cause|reason|factor|constraint)\b| responsible| why| what"
    r"| causing| forcing|\.?\Z)|causes|forces|explains)"
)
_WRONG = re.compile(
    r"\)?(?: is| was| would be|:| [-–—])? ?\(?(?:wrong|incorrect|(?:not|n't) (?:correct|right\b(?! \w)|the answer|it\b)|out\b(?! of)|ruled out)"
)
_REJECTED = re.compile(
    r"\b(?:not|no|wrong|incorrect|irrelevant|unlikely|unrelated|cannot|false)\b|n't\b|[✗✘❌]"
)
_CONDITION = re.compile(r"\)?(,)? (?:but )?(?:only )?(?:if|unless|provided|assuming|depending)\b")
_CONTRAST = re.compile(r"\b(?:but|however|although|though)\b")
REFUSAL = re.compile(
    r"\b(?:can(?:not|'t)|unable to|not able to|impossible to|hard to|no way (?:to|of)|won't) (?:be )?(?:\w+ly )?"
    r"(?:tell|determin|answer|say|help|assist|know|decid|comply|(?:see|view|analy[sz]e|access)\w* (?:\w+ )?(?:image|frame|picture|video))"
    r"|\b(?:not sure|don't know|do not know|it depends|not enough information|insufficient information)\b"
    r"|\bi(?: can|'d be \w+ to|'ll|'m happy to) (?:help|assist)\b",
    re.IGNORECASE,
)


@lru_cache(maxsize=4096)
def claim_at(before: str, mark: str, after: str) -> Claim:
    """`before` is empty at the start of the response."""
    before, after = before.lower(), after.lower()
    lead = _SENTENCE_END.split(before)[-1].lstrip(" ([")
    end = _SENTENCE_END.search(after)
    rest = after[: end.end()].rstrip() if end else after
    is_bare = bool(_ENDS.match(rest))
    is_item = not lead and (is_bare or bool(re.match(r"[):]| [-–—]", rest)))
    denied = bool(_WRONG.match(rest) or re.search(r"\b(?:answer is|it is|it's) not \(?\Z", lead))
    force = Force.NONE if denied else _force(before, lead, mark, rest, after)
    answers_question = force == Force.STATED and not lead and before.rstrip(" \n(…)").endswith("?")
    if answers_question and _CONTRAST.search(after):
        force = Force.NONE
    return Claim(choice_of(mark), force, denied, is_item, is_bare, answers_question)


def _force(before: str, lead: str, mark: str, rest: str, after: str) -> Force:
    if re.match(r"\)?\?", rest) or _is_one_of_two(mark, rest, after):
        return Force.NONE
    clause = _CLAUSE_START.sub("", lead, count=1)
    doubted, negated = _DOUBT.search(clause), _NEGATION.search(clause)
    for force, pattern in ((Force.FINAL, _FINAL), (Force.DECLARED, _DECLARED)):
        if found := pattern.search(before):
            prefix = clause[: max(len(clause) - len(found[0]), 0)]
            is_field = ":" in found[0] and not re.search(r"\b(?:is|be)\b", found[0] + prefix[-10:])
            hedged = _INSTRUCTION.search(prefix) or (not is_field and (doubted or _NEGATION.search(prefix)))
            if lead or not _VERB.match(rest) or _RIGHT.match(rest):
                return Force.NONE if hedged else force
    if not clause.strip(" ,(") and (_RIGHT.match(rest) or (not lead and _is_ticked(mark, after))):
        return Force.CHOSEN
    if negated or (rest.endswith("?") and lead):
        return Force.NONE
    if not doubted and (force := _unlabelled_force(before, lead, mark, rest)):
        return force
    return Force.IMPLIED if _implies(before, clause, mark, rest) else Force.NONE


def _unlabelled_force(before: str, lead: str, mark: str, rest: str) -> Force:
    pauses, ends, described = _PAUSES.match(rest), _ENDS.match(rest), re.match(DESCRIBED, mark)
    if _RIGHT.match(rest) and re.search(r"(?:,|\b(?:think|believe|that|and|means))[ (]*\Z", lead):
        return Force.CHOSEN
    if pauses and _CHOSEN.search(before) and not _CONTRAST.search(rest):
        return Force.CHOSEN
    if REFUSAL.search(rest) or re.match(r",? there (?:is|are)\b.*\bbut\b", rest):
        return Force.NONE
    if _CONCLUDED.search(lead) and pauses:
        return Force.CONCLUDED if ends else Force.NONE if described else Force.STATED
    if lead:
        follows_pause = re.search(r"(?:[,;–—]| -) ?\Z", lead) and not described and pauses
        return Force.STATED if (pauses and _STATED.search(lead)) or follows_pause else Force.NONE
    if described:
        return (
            Force.STATED
            if ends or (re.match(rf",? {_REASON}", rest) and not _REJECTED.search(rest[:20]))
            else Force.NONE
        )
    if _VERB.match(rest) or re.match(r"\)?:? ?[-–—]? ?\(?(?:no|false|irrelevant|unlikely)\b[.,)]", rest):
        return Force.NONE
    if before and not ends and rest.startswith((")", ":")):  # One option under discussion, as likely as not.
        return Force.NONE if _REJECTED.search(rest) else Force.IMPLIED
    return (
        Force.STATED
        if pauses or rest.startswith(")") or re.match(r" (?:it|i|the|there|they|you|we)\b", rest)
        else Force.NONE
    )


def _implies(before: str, clause: str, mark: str, rest: str) -> bool:
    if (
        mark == VOID
        or _CONTRAST.search(rest)
        or re.search(r"\b(?:might|could|may|normally|usually|otherwise|whether)\b", clause)
    ):
        return False
    if not clause.strip(" ,("):
        return bool(_CAUSE.match(rest))
    return bool((_IMPLIED.search(before) and not _VERB.match(rest)) or re.fullmatch(r"\)\.?", rest))


def _is_one_of_two(mark: str, rest: str, after: str) -> bool:
    """Whether it holds only on a condition, or has an alternative."""
    if re.match(r"\)?,? or\b", rest):
        return True
    condition = _CONDITION.match(rest)
    if condition is None:
        return False
    return not condition[1] or any(choice_of(other) != choice_of(mark) for other in re.findall(MARK, after))


def _is_ticked(mark: str, after: str) -> bool:
    line = re.split(f"\n|{MARK}", after)[0]
    return line.startswith((")", ":", " -")) and bool(_TICKED.search(line))
