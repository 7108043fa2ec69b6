"""The patterns that name each action and say how it is meant, in lower-case text."""

import re
from dataclasses import dataclass
from functools import cached_property

from drivebench_pipeline.domain.decisions import Axis

EGO = (
    r"(?:(?:the|our|my|your) )?(?:ego(?:[ -](?:vehicle|car))?|autonomous vehicle|vehicle|car|av|driver|i|we|"
    r"you|it)"
)
_FILLER = (
    r"(?:\w+ly|to|also|just|now|first|then|still|always|instead|rather|better|please|either|a|an|the|its|be|"
    r"begin|start|continue|keep|try|proceed|apply|make|perform|execute|initiate|do|take|come|gentle|slight|"
    r"small|minor|light|moderate|smooth|gradual|controlled|safe|quick|immediate|complete|full|ok|yes|well|"
    r"therefore|thus|hence|however|let's|right now|go ahead|action|answer|decision|final)"
)
MUST = (
    r"(?:should|must|shall|will|ought to|needs? to|ha(?:s|ve) to|(?:is|are|am) (?:going|advised|required) to)"
)
BARE = re.compile(rf"\W*(?:{EGO} )?(?:{_FILLER}\W+)*")
DIRECTIVE = re.compile(
    rf"(?:(?:^\W*(?:{_FILLER} )*|\b(?:that|think|believe|means) |(?=the ego\b|ego\b))(?:{EGO}(?: \w+ly|"
    rf" also| therefore)? )?"
    rf"(?:{MUST}|can|would|choose to|decide to)|\b(?:i|we)'(?:ll|d|m going to|re going to)|"
    r"\b(?:action|decision|choice|option|response|plan|answer|maneuver|manoeuvre|approach|recommendation|do)"
    r"(?: [\w']+){0,6}? (?:is|would be|should be|will be)|"
    r"\b(?:safe|safest|safer|best|better|necessary|advisable|prudent|appropriate|important|essential|crucial|"
    r"wise|recommended|advised|need)(?: for [\w ]{1,25}?)? to|\b(?:recommend|suggest|advise|requires?|"
    r"calls for)"
    rf"(?: that)?(?: {EGO})?) (?:{_FILLER} )*$"
)
FIRM = re.compile(rf"\b{MUST}\b|\bbut\b")
BOUNDARY = re.compile(
    r"[,;:()+&/=–—→]| - |\b(?:and|but|so|then|while|whilst|by|or|nor|otherwise|alternatively|else|"
    r"(?:al)?though)\b"
)
CLAUSE = re.compile(r"[;:–—]| - |\b(?:but|so|instead(?! of)|therefore|just)\b")
_NEGATION = re.compile(
    r"(?:\b(?:no|not|never)|n't) (?:\w+ )?(?:need|have|required) to\b|\b(?:not(?! only| hesitate| forget|"
    r" fail)|cannot|never|no|neither|without|instead of|rather than|unnecessary|unsafe|impossible|"
    r"unable|dangerous|refrain from|too \w+(?: \w+)? to)\b|n't\b(?! hesitate| forget| fail)|\b(?:stop|cease|"
    r"quit) $|\bavoid(?:ing)? (?=(?:\w+ ){0,2}$)"
)
NEGATED_LEAD = re.compile(rf"(?:{_NEGATION.pattern})(?:(?! (?:{MUST}|can)\b)[\w' ]){{0,45}}$")
_IN_CLAUSE = r"(?:(?!\b(?:and|but|so|therefore|must)\b)[\w' ])"
NO_CALL_FOR = re.compile(
    rf"\b(?:no|nothing|lack of)\b{_IN_CLAUSE}{{0,50}}?\b(?:or (?:\w+ )?|(?:need|requir\w+|necessitat\w+|"
    rf"calls? for|(?:signs?|evidence|indicat\w+|suggests?) that)\b{_IN_CLAUSE}{{0,30}})$|"
    rf"(?:(?:n't|not) (?:think|believe)|unlikely that) {_IN_CLAUSE}{{0,40}}$"
)
"""A denial that reaches past a "should" or an "or": "nothing suggests that it should turn"."""
DISMISSED = re.compile(
    r"(?: (?!and\b|because\b|as\b|since\b|if\b|that\b|which\b|until\b|when\b|where\b)[\w']+){0,4}? (?:(?:is|"
    r"are|would|will|seems?)"
    r"(?:n't| not)(?: be)? (?:\w+ly |an? )?(?:necessary|needed|required|possible|safe|advis|warranted|"
    r"option|feasible|recommended|appropriate|enough|help|work)|"
    r"(?:is|are|would be|seems?) (?:too )?(?:unnecessary|unsafe|impossible|dangerous|risky|wrong|"
    r"unwarranted)|not (?:needed|required|necessary))"
)
SUPPOSED = re.compile(
    r"(?: (?!and\b|as\b|since\b|because\b|that\b|which\b)[\w']+){0,2}? (?:would|could|might|may|risks|"
    r"causes|leads|means)\b"
)
CONDITION = re.compile(
    r"(?<!even )(?<!as )\b(?:if|in case|provided|depending|assuming|should (?:it|the|they)\b|"
    r"(?:as|when|where|whenever) (?:needed|necessary|required|possible|appropriate))\b"
)
OPENING_CONDITION = re.compile(
    r"(?:[,;(]|\b(?:or|but|and)),? ?(?:if|unless|in case)\b(?:(?!\band\b)[^,;])*,?(?:(?!\band\b)[^,;])*$"
)
OWN_WORDS_END = re.compile(
    r", (?!depending|assuming|providing)\w+ing\b|"
    r";|\b(?:and|but|because|since|as (?:it|the|there)|see|check|assess|determine)\b"
)
DOUBT = re.compile(
    r"\b(?:may|might|could|maybe|perhaps|possibly|potentially|optionally|normally|generally|usually|ordinarily|"
    r"at first|consider\w*|thought (?:of|about)|tempt\w+|whether|instinct|(?:one|an|possible) option|"
    r"prepar\w+|ready|able)\b"
    r"(?: [\w']+){0,4} $"
)
ANOTHERS_DOUBT = re.compile(rf"\W*(?!{EGO} (?:may|might|could))(?:the|a|an) [\w ]+ (?:may|might|could) ")
READINESS = re.compile(r"\b(?:prepar\w+|ready) (?:to|for) [\w ]{1,40}(?:, \w+)?,? or (?:\w+ )?$")
ABILITY = re.compile(r"\bcan (?:\w+ ){0,2}$")
LATER = re.compile(r"\b(?:then|afterwards?|after|once|until|before|when|later|subsequently)\b")
AWAITED = re.compile(r"\W*(?:after|once|when|as soon as)\b")
TO_DO = re.compile(r"\b(?:is|be|have|has) to $")
RECOUNTED = re.compile(
    r"\b(?:(?:was|were|ha[ds] been)(?: \w+){0,2}|(?:if|when|once|after) (?:the|an?) \w+(?: \w+)?) $"
)
"""What happened, or what another may do."""
OF_ANOTHER = re.compile(
    r"\b(?:because|since|as(?! to)|given|which|who|where|if|avoid|prevent|see|watch|is|are|was|were|has|"
    r"may|might|can)\b"
)
REASON = re.compile(r"\b(?:because|since|as|due to|given|which|that|who|where)\b")
STATES = re.compile(r"\b(?:is|are|was|were|has|may|might|could|would|will|can)\b")
ALTERNATIVE = re.compile(
    rf"(?:\b(?:or|otherwise|alternatively|else|if not|failing that|(?:another|other) (?:option|choice|"
    rf"possibility) (?:is|would be))\b|/)\W*(?:(?:if|when) [^,]*, )?"
    rf"(?:(?:{_FILLER}|{EGO}|{MUST}|can|could|may|might|maybe|perhaps|even|at least|consider)\W+)*$"
)
ALSO = re.compile(
    r"(?: \w+){0,3}? (?:(?:is|would be|remains) (?:also|another|equally|an (?:option|alternative))|"
    r"(?:would |could )?also works?)\b"
)
OTHER_SIDE = re.compile(r" ?(?:\(|, )?(?:or|/) ?(?:\w+ly )?(?:to )?(?:the )?(?:left|right)\b")
OR_ANOTHER = re.compile(r" ?(?:\(|, )?or (?!else\b)\w")
NO_INSTRUCTION = re.compile(
    r"\W*(?:$|(?:to|in|on|at|for|with|without|given|based|if|once|after|it is|there|this|no|nothing)\b)"
)
"""Opens a part of a sentence that asks for nothing."""
FOLLOWING = re.compile(
    r"\b(?:follow\w*|along|with|per) (?:\w+ ){0,3}(?:curve|curvature|bend|route|navigation)\b|"
    r"(?<!then )\b(?:follow\w*|(?:left|right) (?:along|with)) (?:\w+ ){0,3}road\b|"
    r"\bas (?:instructed|commanded|navigated)"
)
CENTRING = re.compile(
    r"(?: (?:adjustments|corrections))?(?: as the (?:road|lane) (?:curves|bends)|"
    r" to (?:stay|remain) (?:cent(?:ered|red)|(?:with)?in (?:the|its|our|my|your) lane))\b"
)
"""After a steering wording."""
SMALL_CORRECTIONS = re.compile(r"\blane,? (?:with|making) (?:only )?(?:minimal|minor|small) $")
TURN = re.compile(r"(?<!u[ -])\bturn")
TAKING_A_TURN = re.compile(r"\b(?:complet|mak|tak|negotiat|into|through|for)\w* the (?:\w+ ){0,2}turn\b")
EVADING = re.compile(
    r"\b(?:avoid|around|pass|bypass|evade|miss\b|dodge|away|clear(?:ing)? (?:the|it|of)|(?<!no )obstacle)"
)

SIDEWAYS = "sideways"
"""Steering with no side named."""

_THE = (
    r"(?:(?:the|its|our|my|your|a|an|this|that|current|present|same|existing|original|own|ego|ego's|"
    r"vehicle's|"
    r"steady|constant|consistent|normal|cruising|stable|forward|straight|driving|travel|lateral|and) ){0,5}"
)
_DEGREE = (
    r"(?:(?:slightly|gently|gradually|smoothly|carefully|cautiously|slowly|sharply|hard|safely|quickly|"
    r"firmly|"
    r"immediately|very|just|a (?:little|bit|touch)(?: bit)?|somewhat|further|well|over|out|now|and) ){0,4}"
)
_OWN = r"(?:(?:the|its|our|my|your) )?(?:(?:ego )?(?:vehicle|car|ego)(?:'s)? |steering wheel |wheel |it )?"
_THING = r"(?:(?!(?:and|or|but|then|by|while|to|on|in|from|if|left|right)\b)[\w'-]+ ){0,4}"
_SIDE = r"(left|right)(?:wards?|-hand)?\b(?! (?:now|away|of way|before|after|behind|there|here)\b|-of-)"
_TOWARDS = (
    r"(?:(?:to|towards?|into|onto|in) )?(?:(?:the|its|your|our|my) )?(?:(?:adjacent|open|free|clear|"
    r"far) )?(?:lane (?:on|to) the )?"
)
_SPEED = r"(?:speed|pace|velocity)"
_CARE = r"(?:cautiously|carefully|slowly|with (?:\w+ )?(?:caution|care))"
_STOPPED = (
    r"(?:(?:a|an) )?(?:(?:complete|full|safe|controlled|smooth|gradual|gentle|immediate|total|dead|"
    r"and),? ){0,3}(?:stop|halt|standstill)"
)
_AMOUNT = r"(?:(?:by|from|at) (?:\w+ )?~?\d[\d.–-]*+ ?(?:m/s2?|km/h|mph) )?"
_ZERO = r"(?:zero|0(?:\.0+)?(?![.,]?\d))"

_UNCHANGED = (
    r"(?:none|no (?:change|action|adjustment)s?|unchanged|maintain|keep|hold|steady|constant|same|continue)"
)
SHORT_FORMS: dict[Axis, dict[str, str]] = {
    "lat": {
        rf"{_UNCHANGED}|straight|neutral|cent(?:er|re|ered|red)": "keep lane",
        r"(?:slight(?:ly)? )?(?:to the )?left": "nudge left",
        r"(?:slight(?:ly)? )?(?:to the )?right": "nudge right",
    },
    "lon": {_UNCHANGED: "keep speed", "reduce|decrease|slower": "slow down", "increase|faster": "speed up"},
}
"""What means an action only as the whole of what follows its axis's label."""


@dataclass(frozen=True)
class ActionPattern:
    """One way of naming an action. Of two that start together, the one listed earlier wins."""

    axis: Axis
    action: str
    """For `nudge`, the pattern's group is the side."""
    words: str
    is_weak: bool
    """It only implies the action, and gives way to any wording that names one."""

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """The `words`, standing alone. They are slow to compile, and every run imports this module."""
        return re.compile(rf"(?<![\w-])(?:{self.words})(?![\w-])")


def _verbs(words: str) -> str:
    """Each with its -s and -ing forms."""
    forms = (
        rf"{w[:-1]}(?:es?|ing)" if w.endswith("e") else rf"{w}(?:e?s|{w[-1]}?ing)?" for w in words.split()
    )
    return f"(?:{'|'.join(forms)})"


_KEEP = _verbs("keep maintain hold retain preserve sustain")
_GO = _verbs("go continue proceed drive move head travel advance roll carry")
_STEER = _verbs("nudge steer veer shift drift swerve merge dodge deviate")
_MOVE = _verbs("turn move go bear pull edge ease switch change adjust maneuver manoeuvre divert offset")
_PASS = (
    rf"(?:{_verbs('pass bypass overtake circumvent skirt')}|(?:{_GO}|{_STEER}|{_MOVE}|"
    rf"navigat\w+) {_DEGREE}(?:around|round|past))"
)
_LANE_CHANGE = rf"(?:{_verbs('change switch')} lanes?|lane[ -]change|u[ -]?turn)"
_SLOW = (
    rf"(?:slow(?:s|ing)?(?: {_OWN}{_DEGREE}down)?|{_verbs('decelerate brake')}|"
    rf"{_verbs('reduce')} {_THE}{_SPEED})"
)
_GONE = _verbs("pass cross clear move leave go finish exit")

_WORDINGS: tuple[tuple[Axis, str, str], ...] = (
    ("lat", "keep_lane", rf"{_verbs('return come move go steer merge shift')} (?:back )?(?:in)?to "
     rf"{_THE}(?:(?:earlier|previous|initial) )?(?:lateral )?(?:lane|position|cent(?:er|re))"),
    ("lat", "nudge", rf"(?:{_STEER}|{_MOVE}|{_LANE_CHANGE}|steering (?:adjustment|input|"
     rf"correction))[ :,(-]+{_OWN}(?:(?:position|course|path|trajectory|laterally|"
     rf"one lane) )?{_DEGREE}{_TOWARDS}{_SIDE}"),
    ("lat", "nudge", rf"{_verbs('avoid')} {_DEGREE}(?:{_THING}(?:to|towards?|via|by) the |"
     rf"it on the )?{_SIDE}(?! (?:of|drift|side|lane|turn|edge|swerv|steer))"),
    ("lat", "nudge", rf"(?:{_verbs('hug favor favour')}|bias(?:ed|ing)?|offset|{_verbs('keep stay')}) "
     rf"{_DEGREE}(?:(?:to|towards?) )?(?:the )?{_SIDE}(?! (?:lane|in|side of the road|of the cent\w+)\b)"),
    ("lat", "nudge", rf"(?:(?:slight|gentle|small|minor|sharp) )?{_SIDE} (?:nudge|turn(?! (?:signal|lane|"
     rf"arrow))|u[ -]?turn|lane[ -]change|shift|swerve|merge|steer(?:ing)?)"),
    ("lat", "~nudge", rf"{_PASS} {_THING}(?:on|to|via|from|using) (?:the|its) {_SIDE}"),
    ("lat", "keep_lane", rf"(?:{_KEEP}|{_verbs('stay remain continue proceed drive follow')}) "
     rf"{_OWN}(?:(?:driving|going|moving|straight|ahead|forward|cent(?:ered|red)) ){{0,3}}(?:(?:in|within|"
     rf"inside|to|on|along) )?{_THE}(?:(?:cent(?:er|re)|middle) (?:of )?{_THE})?(?:(?:left|"
     rf"right) )?lane(?: (?:position|cent\w+))?"),
    ("lat", "keep_lane", rf"(?:{_KEEP}|{_verbs('stay remain continue follow')}) (?:(?:on|along|"
     rf"in) )?{_THE}(?:course|position|trajectory|heading|path|direction|line|road|route|curve|"
     rf"steering(?: angle)?)"),
    ("lat", "keep_lane", rf"(?:{_GO}|{_KEEP}|{_verbs('stay remain steer')}) {_OWN}(?:(?:driving|going|"
     rf"moving|on|steering) )?{_DEGREE}(?:straight(?: ahead| on)?|cent(?:ered|red)|(?:in )?the cent(?:er|"
     rf"re))|straight ahead"),
    ("lat", "keep_lane", rf"(?:re-?)?(?:{_verbs('center centre')}) {_OWN}(?:itself )?(?:(?:in|"
     rf"within) )?{_THE}lane|lane[ -](?:keep(?:ing)?|cent(?:er|r)ing|following)"),
    ("lat", "keep_lane", r"(?:no|zero) (?:(?:significant|further|major|additional) )?(?:steering|"
     r"lateral \w+|lane[ -]changes?|evasive \w+|swerving|changes? (?:in|of|to) (?:steering|direction|lanes?|"
     r"course))(?: (?:adjustments?|input|action|changes?|corrections?))?"),
    ("lat", SIDEWAYS, rf"{_PASS}|{_LANE_CHANGE}|{_STEER}|{_verbs('turn')}(?! on| signal)|"
     rf"{_verbs('pull')} over|evasive \w+"),
    ("lon", "keep_speed", rf"no (?:(?:significant|further|major) )?(?:(?:changes?|adjustments?|"
     rf"reduction) (?:in|of|to) {_THE}{_SPEED}|{_SPEED} (?:changes?|adjustments?|reduction))"),
    ("lon", "stop", rf"(?:{_SLOW}|{_KEEP} {_THE}{_SPEED}) (?:from [\w./ ]{{1,16}} )?(?:down )?(?:to|at|of|"
     rf"until {_THE}{_SPEED} (?:is|reaches)) {_ZERO}|{_KEEP} {_ZERO} (?:{_SPEED}|m/s|km/h|mph)|"
     rf"{_verbs('bring come')} {_OWN}to (?:a )?rest|(?:{_verbs('apply use')} (?:the )?)?(?:full|maximum|"
     r"emergency) (?:brak(?:es?|ing)|deceleration)"),
    ("lon", "stop", rf"{_SLOW} {_DEGREE}{_AMOUNT}(?:in order |so as )?to (?:come to )?{_STOPPED}"),
    ("lon", "keep_speed", rf"(?:{_KEEP}|at) {_THE}(?:current|present|same|constant) (?:low|slow|reduced) "
     rf"{_SPEED}"),
    ("lon", "slow_down", rf"{_KEEP} {_THE}{_SPEED} (?:low|down|below|under)|"
     rf"{_GO} with {_THE}(?:reduced|lower?) {_SPEED}|"
     rf"{_verbs('accelerate')} (?:at|by) -\d[\d.]*"),
    ("lon", "speed_up", rf"{_verbs('adjust')} {_THE}{_SPEED} up(?:wards?)?"),
    ("lon", "~slow_down", rf"{_verbs('adjust')} {_DEGREE}{_THE}{_SPEED}"),
    ("lon", "~keep_speed", rf"{_KEEP} (?:about |around )?[1-9][\d.]* ?(?:m/s|km/h|mph)"),
    ("lon", "~slow_down", rf"(?:prepar(?:e[sd]?|ing)|ready) (?:to|for) (?:(?:come to )?{_STOPPED}|brake|"
     rf"yield)"),
    ("lon", "creep", rf"{_verbs('creep crawl inch')}(?: forward| ahead)?|{_verbs('edge')} forward|(?:{_GO}|"
     rf"{_SLOW}) (?:forward |ahead )?(?:(?:very|extremely) slowly|(?:at|to) (?:a )?(?:crawl|creep|"
     rf"walking {_SPEED}|(?:very|extremely) (?:low|slow) {_SPEED}))"),
    ("lon", "stop", rf"(?:{_SLOW}|{_verbs('come bring')}) {_OWN}{_DEGREE}(?:to {_STOPPED}|"
     rf"until {_OWN}(?:is |has |comes to )?(?:\w+ly )?(?:stopped|stationary|stops|{_STOPPED}))|"
     rf"(?:full|hard|emergency|"
     rf"maximum) (?:brak(?:es?|ing)|stop)|(?:complete|immediate) (?:stop|halt)|(?:{_verbs('brake')}|"
     rf"{_verbs('apply')} (?:the )?brakes?) (?:hard|fully)|{_verbs('slam')} on the brakes"),
    ("lon", "stop", rf"(?<!bus )(?:{_verbs('stop halt')})(?! (?:signs?|lines?|lights?|bar|distance|"
     rf"accelerating|steering|braking)\b)|(?:{_verbs('stay remain')}|{_KEEP}) {_OWN}(?:stationary|stopped|"
     rf"still|at rest|at {_STOPPED})"),
    ("lon", "yield", rf"{_verbs('yield')}(?! signs?)|{_verbs('give')} (?:way|(?:the )?right[ -]of[ -]way|"
     rf"priority)|{_verbs('let allow')} {_THING}(?:to )?(?:safely )?{_GONE}|{_verbs('wait')} (?:for|until|"
     rf"till) (?:[\w'-]+ ){{1,7}}?(?:{_GONE}|passed|crossed|cleared|moved|gone)"),
    ("lon", "slow_down", rf"(?:{_verbs('accelerate')}|speed(?:s|ing)? up) {_CARE}|(?:cautiously|"
     rf"carefully) {_verbs('accelerate')}"),
    ("lon", "~slow_down", rf"{_GO} (?:(?:forward|ahead|straight|on|driving|but) ){{0,2}}{_CARE}|"
     rf"(?:cautiously|carefully|slowly) {_GO}|with caution|{_verbs('exercise use')} caution|(?:{_KEEP}|"
     rf"{_verbs('leave increase')}) {_THE}(?:safe|safer|safety|following|sufficient|"
     rf"adequate) (?:following )?(?:distance|gap)"),
    ("lon", "slow_down", rf"(?:{_KEEP}|at) {_THE}(?:(?:safe|cautious),? (?:and )?)?(?:reduced|lower|low|"
     rf"slow|slower|cautious) {_SPEED}|{_verbs('reduce lower decrease drop cut shed')} "
     rf"{_DEGREE}{_THE}{_SPEED}|{_SPEED} (?:reduction|should be (?:reduced|lowered))|reduction (?:in|"
     rf"of) {_SPEED}"),
    ("lon", "slow_down", rf"slow(?:s|ing)?(?: {_OWN}{_DEGREE}down|(?= ?(?:[.,;]|$|(?:and|to|for|the|"
     rf"slightly|a)\b)))|slowdown|{_verbs('decelerate brake')}(?! lights?| distance)|deceleration|"
     rf"{_verbs('apply tap press use')} (?:the )?(?:(?:gentle|light|moderate) )?brak(?:es?|ing)|"
     rf"{_verbs('ease let back lift')} (?:off|up)|{_verbs('release')} the (?:accelerator|throttle|gas)"),
    ("lon", "speed_up", rf"{_verbs('accelerate')}|speed(?:s|ing)? up|(?:{_verbs('increase gain raise')}|"
     rf"pick(?:s|ing)? up) {_THE}{_SPEED}|(?:gentle|slight|gradual|moderate|mild) acceleration"),
    ("lon", "keep_speed", rf"{_KEEP} {_THE}{_SPEED}|{_SPEED} (?:should|can) (?:be (?:maintained|kept|held)|"
     rf"(?:stay|remain) (?:the same|constant|unchanged))|{_GO} (?:(?:driving|forward|ahead|on|"
     rf"moving) )?(?:steadily|(?:at|with) {_THE}(?:{_SPEED}|rate)(?! limit))|{_verbs('cruise')}(?! control)"),
    ("lon", "~keep_speed", rf"at (?:(?:the|its|a|our|my|your) )?(?:current|present|same|steady|constant|"
     rf"normal) (?:{_SPEED}|rate)|(?:steady|constant) {_SPEED}|{_verbs('proceed')}(?! to\b)|carry on|"
     rf"keep (?:going|moving|driving)|{_verbs('continue')}(?: (?:driving|normally|forward|ahead|on|"
     rf"as normal))*(?= ?(?:[.,;]|$))"),
)  # fmt: skip

WORDINGS = tuple(
    ActionPattern(axis, action.lstrip("~"), words, action[0] == "~") for axis, action, words in _WORDINGS
)
