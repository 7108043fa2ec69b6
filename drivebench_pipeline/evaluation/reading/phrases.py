"""The wordings that give, doubt or deny an answer. All match lower-case text in which choices are marks."""

import re

from drivebench_pipeline.evaluation.reading.marks import MARK, YES_NO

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


def _leading(*patterns: str) -> re.Pattern[str]:
    """Matches words that run up to a mark."""
    return re.compile(rf"(?:{'|'.join(patterns)}){_FILLER}\Z")


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


# Before a mark.
FINAL = _leading(
    rf"\b(?:final|corrected|revised|updated) {_NOUN}(?:{_LINK})?", r"\bcorrection:", "最终答案[是为]?"
)
DECLARED = _leading(
    rf"\b(?:answer|ans|option letter|{_QUALITY} (?:{_NOUN}|one)){_LINK}",
    rf"(?:^|[.\n] ?)(?:{_NOUN}|result|prediction|output|assistant|correct|\(?…\)?) ?:",
    r"\b(?:respuesta|réponse|antwort|risposta|resposta) ?(?::|es|est|ist|lautet|è|é)",
    r"答[案え][是为は]?|回答|(?<!不)选择?|选项[是为:]",
)
CHOSEN = _leading(
    r"\b(?:i|we|you)(?:'d|'ll|'m| would| will| am| must| should| have to| therefore){0,2} "
    r"(?:choose|chose|pick|select|say|answer|opt for|go(?:ing)? (?:with|for)"
    r"|lean(?:ing)? towards?|settle on)",
    r"\b(?:chang|switch|revis|correct)\w* (?:my answer |it |that )?to\b",
    r"(?:^|[.\n] ?)(?:answer|going with)",
)
CONCLUDED = _leading(
    r"(?:\b(?:so|therefore|thus|hence|overall|in (?:short|conclusion|summary)|leaves|leaving)\b|→|->|=>"
    r"|\b(?:no|without a) doubt(?: about it)?[:,])"
    rf"(?:,? it(?:'s| {_IS}))?",
    r"\b(?:this|that|which) (?:\w+ )?(?:corresponds to|matches|points to|aligns with)",
)
STATED = _leading(
    rf"\b(?:it|that)(?:'s| {_IS})",
    r"\b(?:i (?:think|believe|mean|meant)|actually|wait|sorry|make that)\b",
    r"\b(?:thought|said|chose|picked) [^,.]{1,20}, but\b",
    rf"^(?:rather than|instead of) {MARK}\)?,",
    r"^(?:well|hmm+|probably|definitely|clearly|surely|(?:most )?likely)\b",
)
IMPLIED = _leading(
    r"(?:^|\b(?:i|we|ego|driver|it|this|that|slow\w*|brak\w+|stop\w*|decelerat\w+)\b[^,;.]{0,60})"
    r"\b(?:because of|due to|owing to|caused by)\b",
    r"\b(?:should|would|will|must|needs? to|ha(?:s|ve) to)\b|'d|'ll",
    rf"\b(?:cause|reason|factor|action|explanation|culprit|constraint)\b[^,;.\n]{{0,70}}(?:\b{_IS}|:)",
    rf"\b(?:most (?:relevant|important|influential)|(?:that|which|what) {_HOLDS_UP})\b[^,;.]{{0,40}} is\b",
    r"\b(?:slow|brak|stopp?|yield|wait)(?:s|es?|ing|ed)?(?: down)? (?:for|to)\b",
)
COMPLEMENT = _leading(
    r"(?<!\bthere)(?<!^here) (?:is|are|was|(?:would|will|must|to) be)(?: about| approximately| equal to)?\b"
)
SUMS_UP = re.compile(r"(?:so|therefore|thus|hence|overall|in (?:short|conclusion|summary))\b")
PARAPHRASED = re.compile(r"\b(?:answer|cause|reason) is [^,;]{1,80}\Z|(?<!there) is:? \Z")
VOUCHED = re.compile(r"(?:^|,|\b(?:think|believe|that|and|means|answer|only|reflection))[ (]*\Z")
DENIED = re.compile(r"\b(?:answer is|it is|it's) not \(?\Z")
CLAUSE_START = re.compile(r".*(?:;|\b(?:but|however|so|therefore|thus|hence|now|yet)\b)")
UNSURE = _any(
    r"\b(?:might|could|may|maybe|perhaps|(?<!answer to )whether|tempt\w+|thought|some (?:would|people|say))"
    r"\b[^,]{0,30}\Z",
    r"\b(?:initially|at first|first (?:glance|instinct)|previously|originally|alternatively|naively)\b",
    r"\b(?:let me|let's|consider|look at)\b[^,]{0,30}\Z",
    r"(?:^| i )earlier\b|\b(?:normally|usually|otherwise)\b",
)
SUPPOSED = re.compile(r"\b(?:(?<!even )if(?! (?:i had to|i must|forced))|unless|suppos(?:e|ing))\b")
COUNTERFACTUAL = re.compile(r"\bif\b[^,]*\b(?:were|weren't|had|hadn't|was|wasn't|disappeared)\b")
DISBELIEVED = re.compile(
    r"(?:(?:\bnot|n't|\bnever)(?: \w+){0,2}(?<! is)(?<! be)|(?<!no )\bdoubt)(?: that)? (?:the |my )?\Z"
)
NOT_OWN_ANSWER = _any(
    r"\b(?:example|e\.g|format|such as|(?:reply|respond|end|finish) with|write)\b[^,;.]{0,20}\Z",
    r"\b(?:example|e\.g\.), \Z",
    r"\b(?:wrong|incorrect|possible|another|initial|previous|original|first|second|next|tempting|naive|worst"
    r"|unlikely|(?:least|less) \w+)[ -](?:best )?\Z",
)
NEGATION = re.compile(
    r"(?:\b(?:not|never|neither|nor|cannot|no(?! doubt)|(?<!no )doubt|unlikely|nothing"
    r"|(?:least|less) \w+ly)\b|n't\b)[^,:]*\Z"
)
PASSED_OVER = _any(NEGATION.pattern, r"\b(?:than|instead of|unlike) \(?\Z")
OPENS_CLAUSE = re.compile(r"(?:overall)?[ ,(]*(?:i (?:would say|think|believe)(?: that)? )?\(?")

# After a mark.
ENDS = re.compile(r"[)\]>.!| ]*\Z")
PAUSES = re.compile(rf"\)? ?(?:[.,;:!(–—-]|\Z|{_BECAUSE})")
BECAUSE = re.compile(r",? (?:because|since|as|given|due)\b")
GIVES_REASON = re.compile(rf",? {_BECAUSE}")
NEW_CLAUSE = re.compile(r",? (?:it|i|the|there|they|that|this|you|we|because|since|as)\b")
VERB = re.compile(
    rf"\)?{_APPOSITION} (?:is|are|was|were|would|does|has|can|could|might|may|seems|says|means|suggests)\b"
)
SET_OFF = re.compile(r", (?!because|since|as )[^,]{1,60}, ")
RIGHT = _any(
    rf"\)? (?:{_IS}|seems|looks) (?:\w+ly |therefore )?"
    rf"(?:(?:the |my )?(?:{_QUALITY} |final )?(?:answer|option|choice|fit)\b"
    rf"|(?:the )?(?:correct|right|best|better|most (?:likely|plausible|appropriate))(?: one)?{_THEN_STOPS})",
    r"\)? (?:makes (?:the most )?sense|(?:fits|matches) best|best (?:describes|explains|fits|matches))",
)
TICKED = _any(rf"[-–—:.(] ?(?:(?:this|that) is (?:the )?)?correct(?: answer| one)?{_THEN_STOPS}", "[✓✔✅]")
CAUSE = re.compile(
    rf"\)?{_APPOSITION} (?:(?:is|are|was)(?: the(?: \w+){{0,2}} (?:cause|reason|factor|constraint)\b"
    r"| responsible| why|\.\Z| causing| forcing| what (?:causes|forces|makes|slows|stops))"
    r"|causes|forces|explains|does\.\Z|is \w+ing, which (?:causes|forces|makes)|is the one\b|accounts for"
    rf"|matters? most|has the (?:strongest|greatest|largest|most)|{_HOLDS_UP})"
)
CLEFT = re.compile(r"\)? (?:that|who|which) (?:(?!is |was |has )\w+s|is \w+ing)\b")
WRONG = re.compile(
    r"\)?(?: is| was| would be|:| [-–—])? ?\(?"
    r"(?:wrong|incorrect|(?:not|n't) (?:correct|right\b(?! \w)|the answer|it\b)|out\b(?! of)|ruled out)"
)
DISMISSED = re.compile(r"\)?:? ?[-–—]? ?\(?(?:no|false|irrelevant|unlikely)\b[.,)]")
CONCESSION = _any(
    r",? (?:there (?:is|are) [^,.]*|the [\w ]{1,40} (?:is|are) (?:an? )?\w+)[,.]? (?:but|however)\b",
    r",? (?:i (?:can )?see(?! that)|there is)\b[^,.]* (?:red|blue) box\b",
)
SPLIT = re.compile(rf" (?:in|for|when)\b.*(?:,|\band|\bbut) (?:no in\b|[{YES_NO}])")
CONDITION = re.compile(
    r"\)?(?:(?P<comma>,)| ?[–—-])? ?(?:but )?(?:only )?(?:if|unless|provided|assuming|depending)\b"
)

# Anywhere.
SENTENCE_END = re.compile(r"[.!?](?= |$)|\n")
CONTRAST = re.compile(r"\b(?:but|however|although|though)\b")
REASONS_ON = _any(CONTRAST.pattern, r"[.\n] ?(?:so|therefore|thus|hence)\b")
REJECTED = re.compile(
    r"\b(?:not|no|wrong|incorrect|irrelevant|unlikely|unrelated|cannot|false)\b|n't\b|[✗✘❌]"
)
BELITTLED = _any(REJECTED.pattern, r"\b(?:less|least|little|barely|hardly|never|nothing|too \w+)\b")
TURNS = re.compile(r"[.\n] ?(?:but|however|yet|instead)\b")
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
OTHER_OPTIONS = re.compile(r"\b(?:other|others|remaining|why not|the rest|ruled? out)\b|\n\w+:\n\Z")
NEW_QUESTION = re.compile(r"\?|\n(?:question|q|user|human) ?\d*:")
