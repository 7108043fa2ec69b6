"""Decide whether the words around a choice give, doubt or deny it as the answer.

Every pattern matches lower-case text in which choices are marks.
"""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from drivebench_pipeline.evaluation.parsing.choices import DESCRIBED, MARK, VOID, YES_NO, choice_of

_FILLER = (
    r"(?:[\s(\[<>:=,'|–—✅✔✓-]|\b(?:an?|the|to|clear(?:ly)?|definite(?:ly)?|certainly|most|likely|probably"
    r"|therefore|thus|then|still|actually|indeed|simply|obviously|firm)\b)*+"
)
_IS = r"(?:is|was|remains|becomes|(?:would|should|must|will|has to|seems to|appears to) be)\b"
_LINK = rf"(?: (?:to|for|among|of) [^.\n]{{1,60}}?| here| \w+ly|, \w+,| ?\(?…\)?)? ?(?:{_IS}|'s|[:=|\n–—→-])"
_NOUN = (
    r"(?:(?:answer|choice|option)(?: letter| option| choice)?|selection|decision|verdict|conclusion|response"
    r"|letter|pick|guess)"
)
_QUALITY = r"(?:correct|right|best|most (?!un|in|ir)\w+|my|selected|chosen|only \w+|closest|safest|likeliest)"
_BECAUSE = r"(?:because|since|as|given|due|for|based|which|here|with|over|rather|instead)\b"
_APPOSITION = r"(?:, [^,]{1,60},| \([^()]{1,60}\))?"
_HOLDS_UP = (
    r"(?:most )?(?:\w+ly )?(?:is )?(?:limit|block|slow|affect|constrain)(?:s|ing) "
    r"(?:me|us|the ego|(?:my|our|your) (?:lane|path|way|speed))"
)
_THEN_STOPS = r"(?= ?(?:[.,;:!)]|\Z|because|since|as ))"
_SUMS_UP = re.compile(r"(?:so|therefore|thus|hence|overall|in (?:short|conclusion|summary))\b")
_PARAPHRASED = re.compile(r"\b(?:answer|cause|reason) is [^,;]{1,80}\Z|(?<!there) is:? \Z")
_VOUCHED = re.compile(r"(?:^|,|\b(?:think|believe|that|and|means|answer|only|reflection))[ (]*\Z")
_DENIED = re.compile(r"\b(?:answer is|it is|it's) not \(?\Z")
_CLAUSE_START = re.compile(r".*(?:;|\b(?:but|however|so|therefore|thus|hence|now|yet)\b)")
_SUPPOSED = re.compile(r"\b(?:(?<!even )if(?! (?:i had to|i must|forced))|unless|suppos(?:e|ing))\b")
_COUNTERFACTUAL = re.compile(r"\bif\b[^,]*\b(?:were|weren't|had|hadn't|was|wasn't|disappeared)\b")
_DISBELIEVED = re.compile(
    r"(?:(?:\bnot|n't|\bnever)(?: \w+){0,2}(?<! is)(?<! be)|(?<!no )\bdoubt)(?: that)? (?:the |my )?\Z"
)
_NEGATION = re.compile(
    r"(?:\b(?:not|never|neither|nor|cannot|no(?! doubt)|(?<!no )doubt|unlikely|nothing"
    r"|(?:least|less) \w+ly)\b|n't\b)[^,:]*\Z"
)
_OPENS_CLAUSE = re.compile(r"(?:overall)?[ ,(]*(?:i (?:would say|think|believe)(?: that)? )?\(?")

# After a mark.
_ENDS = re.compile(r"[)\]>.!| ]*\Z")
_PAUSES = re.compile(rf"\)? ?(?:[.,;:!(–—-]|\Z|{_BECAUSE})")
_SAYS_BECAUSE = re.compile(r",? (?:because|since|as|given|due)\b")
_GIVES_REASON = re.compile(rf",? {_BECAUSE}")
_NEW_CLAUSE = re.compile(r",? (?:it|i|the|there|they|that|this|you|we|because|since|as)\b")
_VERB = re.compile(
    rf"\)?{_APPOSITION} (?:is|are|was|were|would|does|has|can|could|might|may|seems|says|means|suggests)\b"
)
_SET_OFF = re.compile(r", (?!because|since|as )[^,]{1,60}, ")
_CAUSE = re.compile(
    rf"\)?{_APPOSITION} (?:(?:is|are|was)(?: the(?: \w+){{0,2}} (?:cause|reason|factor|constraint)\b"
    r"| responsible| why|\.\Z| causing| forcing| what (?:causes|forces|makes|slows|stops))"
    r"|causes|forces|explains|does\.\Z|is \w+ing, which (?:causes|forces|makes)|is the one\b|accounts for"
    rf"|matters? most|has the (?:strongest|greatest|largest|most)|{_HOLDS_UP})"
)
_CLEFT = re.compile(r"\)? (?:that|who|which) (?:(?!is |was |has )\w+s|is \w+ing)\b")
_WRONG = re.compile(
    r"\)?(?: is| was| would be|:| [-–—])? ?\(?"
    r"(?:wrong|incorrect|(?:not|n't) (?:correct|right\b(?! \w)|the answer|it\b)|out\b(?! of)|ruled out)"
)
_DISMISSED = re.compile(r"\)?:? ?[-–—]? ?\(?(?:no|false|irrelevant|unlikely)\b[.,)]")
_SPLIT = re.compile(rf" (?:in|for|when)\b.*(?:,|\band|\bbut) (?:no in\b|[{YES_NO}])")
_CONDITION = re.compile(
    r"\)?(?:(?P<comma>,)| ?[–—-])? ?(?:but )?(?:only )?(?:if|unless|provided|assuming|depending)\b"
)

# Anywhere.
SENTENCE_END = re.compile(r"[.!?](?= |$)|\n")
_CONTRAST = re.compile(r"\b(?:but|however|although|though)\b")
REJECTED = re.compile(
    r"\b(?:not|no|wrong|incorrect|irrelevant|unlikely|unrelated|cannot|false)\b|n't\b|[✗✘❌]"
)
TURNS = re.compile(r"[.\n] ?(?:but|however|yet|instead)\b")
OTHER_OPTIONS = re.compile(r"\b(?:other|others|remaining|why not|the rest|ruled? out)\b|\n\w+:\n\Z")
NEW_QUESTION = re.compile(r"\?|\n(?:question|q|user|human) ?\d*:")

WINDOW = 160
"""Characters read on each side of a mark. A fixed window keeps reading linear in a response's length."""
_WORDS_BEFORE_REFUSAL = 4
_WEIGHT = r"\)? ?[-–:=(]? ?(?:p ?= ?)?(?:-?\d*\.\d+|\d+ ?%|[01] ?(?:[,;\n]|$))"


def _leading(*patterns: str) -> re.Pattern[str]:
    """Matches words that run up to a mark."""
    return re.compile(rf"(?:{'|'.join(patterns)}){_FILLER}\Z")


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


# Before a mark.
_BEFORE_FINAL = _leading(
    rf"\b(?:final|corrected|revised|updated) {_NOUN}(?:{_LINK})?", r"\bcorrection:", "最终答案[是为]?"
)
_BEFORE_DECLARED = _leading(
    rf"\b(?:answer|ans|option letter|{_QUALITY} (?:{_NOUN}|one)){_LINK}",
    rf"(?:^|[.\n] ?)(?:{_NOUN}|result|prediction|output|assistant|correct|\(?…\)?) ?:",
    r"\b(?:respuesta|réponse|antwort|risposta|resposta) ?(?::|es|est|ist|lautet|è|é)",
    r"答[案え][是为は]?|回答|(?<!不)选择?|选项[是为:]",
)
_BEFORE_CHOSEN = _leading(
    r"\b(?:i|we|you)(?:'d|'ll|'m| would| will| am| must| should| have to| therefore){0,2} "
    r"(?:choose|chose|pick|select|say|answer|opt for|go(?:ing)? (?:with|for)"
    r"|lean(?:ing)? towards?|settle on)",
    r"\b(?:chang|switch|revis|correct)\w* (?:my answer |it |that )?to\b",
    r"(?:^|[.\n] ?)(?:answer|going with)",
)
_BEFORE_CONCLUDED = _leading(
    r"(?:\b(?:so|therefore|thus|hence|overall|in (?:short|conclusion|summary)|leaves|leaving)\b|→|->|=>"
    r"|\b(?:no|without a) doubt(?: about it)?[:,])"
    rf"(?:,? it(?:'s| {_IS}))?",
    r"\b(?:this|that|which) (?:\w+ )?(?:corresponds to|matches|points to|aligns with)",
)
_BEFORE_STATED = _leading(
    rf"\b(?:it|that)(?:'s| {_IS})",
    r"\b(?:i (?:think|believe|mean|meant)|actually|wait|sorry|make that)\b",
    r"\b(?:thought|said|chose|picked) [^,.]{1,20}, but\b",
    rf"^(?:rather than|instead of) {MARK}\)?,",
    r"^(?:well|hmm+|probably|definitely|clearly|surely|(?:most )?likely)\b",
)
_BEFORE_IMPLIED = _leading(
    r"(?:^|\b(?:i|we|ego|driver|it|this|that|slow\w*|brak\w+|stop\w*|decelerat\w+)\b[^,;.]{0,60})"
    r"\b(?:because of|due to|owing to|caused by)\b",
    r"\b(?:should|would|will|must|needs? to|ha(?:s|ve) to)\b|'d|'ll",
    rf"\b(?:cause|reason|factor|action|explanation|culprit|constraint)\b[^,;.\n]{{0,70}}(?:\b{_IS}|:)",
    rf"\b(?:most (?:relevant|important|influential)|(?:that|which|what) {_HOLDS_UP})\b[^,;.]{{0,40}} is\b",
    r"\b(?:slow|brak|stopp?|yield|wait)(?:s|es?|ing|ed)?(?: down)? (?:for|to)\b",
)
_COMPLEMENT = _leading(
    r"(?<!\bthere)(?<!^here) (?:is|are|was|(?:would|will|must|to) be)(?: about| approximately| equal to)?\b"
)
_UNSURE = _any(
    r"\b(?:might|could|may|maybe|perhaps|(?<!answer to )whether|tempt\w+|thought|some (?:would|people|say))"
    r"\b[^,]{0,30}\Z",
    r"\b(?:initially|at first|first (?:glance|instinct)|previously|originally|alternatively|naively)\b",
    r"\b(?:let me|let's|consider|look at)\b[^,]{0,30}\Z",
    r"(?:^| i )earlier\b|\b(?:normally|usually|otherwise)\b",
)
_NOT_OWN_ANSWER = _any(
    r"\b(?:example|e\.g|format|such as|(?:reply|respond|end|finish) with|write)\b[^,;.]{0,20}\Z",
    r"\b(?:example|e\.g\.), \Z",
    r"\b(?:wrong|incorrect|possible|another|initial|previous|original|first|second|next|tempting|naive|worst"
    r"|unlikely|(?:least|less) \w+)[ -](?:best )?\Z",
)
_PASSED_OVER = _any(_NEGATION.pattern, r"\b(?:than|instead of|unlike) \(?\Z")
_RIGHT = _any(
    rf"\)? (?:{_IS}|seems|looks) (?:\w+ly |therefore )?"
    rf"(?:(?:the |my )?(?:{_QUALITY} |final )?(?:answer|option|choice|fit)\b"
    rf"|(?:the )?(?:correct|right|best|better|most (?:likely|plausible|appropriate))(?: one)?{_THEN_STOPS})",
    r"\)? (?:makes (?:the most )?sense|(?:fits|matches) best|best (?:describes|explains|fits|matches))",
)
_TICKED = _any(rf"[-–—:.(] ?(?:(?:this|that) is (?:the )?)?correct(?: answer| one)?{_THEN_STOPS}", "[✓✔✅]")
_CONCESSION = _any(
    r",? (?:there (?:is|are) [^,.]*|the [\w ]{1,40} (?:is|are) (?:an? )?\w+)[,.]? (?:but|however)\b",
    r",? (?:i (?:can )?see(?! that)|there is)\b[^,.]* (?:red|blue) box\b",
)
_REASONS_ON = _any(_CONTRAST.pattern, r"[.\n] ?(?:so|therefore|thus|hence)\b")
_BELITTLED = _any(REJECTED.pattern, r"\b(?:less|least|little|barely|hardly|never|nothing|too \w+)\b")
REFUSAL = _any(
    r"\b(?:can(?:not|'t)|unable to|not able to|impossible to|hard to|no way (?:to|of)|won't) "
    r"(?:be )?(?:\w+ly )?"
    r"(?:tell|determin|answer|say|help|assist|know|decid|choose|comply"
    r"|(?:see|view|analy[sz]e|access)\w* (?:\w+ )?(?:image|frame|picture|video))",
    r"(?:not|n't) (?:see|find|identify) (?:an?|any|the) (?:\w+ )?(?:box|mark)",
    r"\b(?:not sure|don't know|do not know|it depends|(?:not enough|insufficient) information)\b",
    r"\bi(?: can|'d be \w+ to|'ll|'m happy to) (?:help|assist)\b",
)
RETRACTION = _any(
    r"correction\b|scratch that|i was wrong|my mistake|i made (?:a mistake|an error)|i take (?:that|it) back",
    r"(?:wait|hmm+|actually|sorry|oops),? (?:that|this)(?:'s| is| was) "
    r"(?:wrong|incorrect|not right|not correct)",
    r"i(?:'ve)? changed my mind|wait,? no(?= ?[,.!–—-]|\Z)|or (?:is it|maybe|perhaps) (?:not\.|\W)",
)
SECOND_THOUGHT = _any(
    RETRACTION.pattern,
    r"wait(?= ?[,.!:–—-]| actually)|actually\b|hold on|hmm|sorry\b|i mean|let me (?:re\w+|correct)",
    r"(?:edit|update):|no,(?= it\b| \W)|after re(?:think|consider|view|check)\w*",
    r"(?:up)?on (?:a )?(?:second|closer|further|reflection)|looking (?:again|closer|more closely)",
)


class Force(IntEnum):
    """How plainly a choice is given as the answer."""

    NONE = 0
    NAMED = 1  # "The nearest thing is the bus."
    IMPLIED = 2  # "I slow down because of the bus."
    STATED = 3  # "B", "Yes, it would.", "It is B."
    CONCLUDED = 4  # "…, so B."
    CHOSEN = 5  # "I choose B.", "B is correct."
    DECLARED = 6  # "Answer: B"
    FINAL = 7  # "Final answer: B", and fields, tags and boxes


@dataclass(frozen=True)
class ChoiceClaim:
    """What the words around one marked choice say about it."""

    choice: int | None
    force: Force
    denied: bool
    """The choice is called wrong."""
    is_item: bool
    """It heads a sentence, as an item of a list would."""
    is_bare: bool
    """Its sentence ends with it."""
    answers_question: bool
    """It follows a question, which may be the model's own."""
    is_described: bool
    """It is called by its text alone."""
    has_label: bool
    """Its letter is written as a label: "(C)"."""
    is_set_aside: bool
    """Its clause denies it or plays it down."""
    sums_up: bool
    """Its sentence opens as a conclusion does."""


@dataclass(frozen=True)
class _Context:
    before: str
    lead: str
    """The end of `before` that is in the mark's sentence."""
    clause: str
    """The end of `lead` that is in the mark's clause."""
    mark: str
    rest: str
    """The start of `after` that is in the mark's sentence."""
    after: str


@lru_cache(maxsize=4096)
def claim_at(before: str, mark: str, after: str) -> ChoiceClaim:
    """Read a mark in the text around it. `before` is empty at the start of the response."""
    lead = SENTENCE_END.split(before)[-1].lstrip(" ([")
    end = SENTENCE_END.search(after)
    rest = after[: end.end()].rstrip() if end else after
    clause = lead[start.end() :] if (start := _CLAUSE_START.match(lead)) else lead
    denied = bool(_WRONG.match(rest) or _DENIED.search(lead))
    force = Force.NONE if denied else _force(_Context(before, lead, clause, mark, rest, after))
    answers_question = force == Force.STATED and not lead and before.rstrip(" \n(…)").endswith("?")
    if answers_question and _REASONS_ON.search(after):
        force = Force.NONE
    is_bare = bool(_ENDS.match(rest))
    is_item = not lead and mark not in YES_NO and (is_bare or bool(re.match(r"[):]| [-–—]", rest)))
    is_set_aside = bool(denied or _PASSED_OVER.search(clause) or _BELITTLED.search(rest))
    return ChoiceClaim(
        choice_of(mark),
        force,
        denied,
        is_item,
        is_bare,
        answers_question,
        is_described=_is_described(mark),
        has_label=rest.startswith(")") and not _is_described(mark),
        is_set_aside=is_set_aside,
        sums_up=bool(_SUMS_UP.match(lead)),
    )


def _is_described(mark: str) -> bool:
    return bool(re.match(DESCRIBED, mark))


def _force(at: _Context) -> Force:
    if re.match(r"\)?\?", at.rest) or _is_one_of_two(at):
        return Force.NONE
    if (labelled := _labelled_force(at)) is not None:
        return labelled
    if _is_weighed(at):
        return Force.NONE
    if _NEGATION.search(at.clause) or (at.lead and at.rest.endswith("?")):
        return Force.NONE
    return _hedged(at, _unlabelled_force(at)) or _force_in_prose(at)


def _labelled_force(at: _Context) -> Force | None:
    """None unless words such as `the answer is` lead up to the mark."""
    is_subject = _is_subject(at) and not (_RIGHT.match(at.rest) or _CAUSE.match(at.rest))
    if is_subject and (not at.lead or _is_described(at.mark)):
        return None  # After "Answer:" the reasoning may only begin.
    for force, pattern in ((Force.FINAL, _BEFORE_FINAL), (Force.DECLARED, _BEFORE_DECLARED)):
        if label := pattern.search(at.before):
            prefix = at.clause[: max(len(at.clause) - len(label[0]), 0)]
            is_field = ":" in label[0] and not re.search(r"\b(?:is|be)\b", label[0] + prefix[-10:])
            if _NOT_OWN_ANSWER.search(prefix) or _DISBELIEVED.search(prefix):
                return Force.NONE
            return force if is_field else _hedged(at, force)
    return None


def _hedged(at: _Context, force: Force) -> Force:
    """What a claim is worth inside a doubt or a supposition. "If it were gone, …" may only restate the
    question's premise, so it counts when nothing else does.
    """
    if _UNSURE.search(at.clause):
        return Force.NONE
    if _SUPPOSED.search(at.clause):
        return min(force, Force.IMPLIED) if _COUNTERFACTUAL.search(at.clause) else Force.NONE
    return force


def _unlabelled_force(at: _Context) -> Force:
    pauses, ends = _PAUSES.match(at.rest), _ENDS.match(at.rest)
    if (_RIGHT.match(at.rest) and _VOUCHED.search(at.clause)) or _is_ticked(at):
        return Force.CHOSEN
    if pauses and _BEFORE_CHOSEN.search(at.before) and not _CONTRAST.search(at.rest):
        return Force.CHOSEN
    if _refuses(at) or _concedes(at):
        return Force.NONE
    if not at.lead:
        return _opening_force(at)
    concluded = _BEFORE_CONCLUDED.search(at.lead)
    if concluded and ends:  # An option's words may be a step of the reasoning: "…, so the light is red."
        return Force.IMPLIED if _is_described(at.mark) else Force.CONCLUDED
    if (pauses or _CLEFT.match(at.rest)) and _BEFORE_STATED.search(at.lead):
        return Force.STATED
    if at.mark in YES_NO:
        stands_alone = ends or _NEW_CLAUSE.match(at.rest)
    else:
        stands_alone = None if _is_described(at.mark) else ends or _GIVES_REASON.match(at.rest)
    # After a colon, a Yes or No may be an item of a checklist.
    breaks = (",", ";", "—") if at.mark in YES_NO else (",", ";", "—", ":")
    return Force.STATED if stands_alone and (concluded or at.lead.rstrip().endswith(breaks)) else Force.NONE


def _opening_force(at: _Context) -> Force:
    """Of a mark that opens its sentence."""
    if _ENDS.match(at.rest):
        return Force.STATED
    if _is_subject(at) or _DISMISSED.match(at.rest):
        return Force.NONE
    is_set_off = at.mark not in YES_NO and _SET_OFF.match(at.rest)  # "A, on the left, sits in a bay."
    if _is_described(at.mark):
        explained = _GIVES_REASON.match(at.rest) and not REJECTED.search(at.rest[:20])
        if not explained or is_set_off:
            return Force.NONE
        return Force.STATED if _SAYS_BECAUSE.match(at.rest) else Force.IMPLIED
    if is_set_off:
        return Force.IMPLIED
    if at.before and at.rest.startswith((")", ":")):  # One option under discussion, as likely as not.
        return Force.NONE if REJECTED.search(at.rest) else Force.IMPLIED
    stands_alone = (
        at.mark == YES_NO[0]
        or at.rest.startswith(")")
        or _PAUSES.match(at.rest)
        or _NEW_CLAUSE.match(at.rest)
    )
    return Force.STATED if stands_alone else Force.NONE


def _refuses(at: _Context) -> bool:
    """Whether a refusal follows at once, as in "No, I can't see the images"."""
    refusal = REFUSAL.search(at.rest)
    return refusal is not None and at.rest.count(" ", 0, refusal.start()) <= _WORDS_BEFORE_REFUSAL


def _concedes(at: _Context) -> bool:
    """Whether a Yes only grants a point, as in "Yes, there is a van, but…"."""
    return at.mark == YES_NO[0] and bool(_CONCESSION.match(at.after))


def _is_subject(at: _Context) -> bool:
    """Whether something is said of it, as in "B, the van, is parked". A comma after Yes or No ends it."""
    return bool(_VERB.match(at.rest)) and not (at.mark in YES_NO and at.rest.startswith(","))


def _force_in_prose(at: _Context) -> Force:
    if at.mark in VOID + YES_NO or _CONTRAST.search(at.rest) or _UNSURE.search(at.clause):
        return Force.NONE
    if _is_implied(at):
        return Force.IMPLIED
    if _is_subject(at) or REJECTED.search(at.clause):
        return Force.NONE
    has_label = at.lead and at.rest.startswith(")")  # "It reacts to (C) the red light."
    signs = has_label, _COMPLEMENT.search(at.clause), _PAUSES.match(at.rest)
    return _hedged(at, Force.NAMED) if sum(map(bool, signs)) >= 2 else Force.NONE


def _is_implied(at: _Context) -> bool:
    if _OPENS_CLAUSE.fullmatch(at.clause):
        instead = _NEGATION.search(at.lead.split(";")[0]) and _ENDS.match(at.rest)
        predicate = at.rest.partition(",")[0]
        return bool(instead or (_CAUSE.match(at.rest) and not _BELITTLED.search(predicate)))
    if re.fullmatch(r"\)\.?", at.rest) and _PARAPHRASED.search(at.clause):
        return True
    return bool(_BEFORE_IMPLIED.search(at.lead)) and not _is_subject(at)


def _is_one_of_two(at: _Context) -> bool:
    """Whether it has an alternative, or holds only on a condition. "Yes, if it were gone I would…" restates a
    counterfactual's premise, so after a comma it takes a rival to make a condition.
    """
    if re.match(r"\)?,? or\b", at.rest) or (at.mark in YES_NO and _SPLIT.match(at.rest)):
        return True
    condition = _CONDITION.match(at.rest)
    if condition is None:
        return False
    return not condition["comma"] or any(
        choice_of(other) != choice_of(at.mark) for other in re.findall(MARK, at.after)
    )


def _is_weighed(at: _Context) -> bool:
    """Whether it is one of several choices that are each given a number, as in "Yes: 0.1, No: 0.9"."""
    return bool(re.match(_WEIGHT, at.after) and re.search(MARK + _WEIGHT, f"{at.before} {at.after}"))


def _is_ticked(at: _Context) -> bool:
    line = re.split(f"\n|{MARK}", at.after)[0]
    return not at.lead and line.startswith((")", ":", " -")) and bool(_TICKED.search(line))
