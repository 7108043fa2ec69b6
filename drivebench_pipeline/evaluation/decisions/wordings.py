"""The ways of naming each action, in lower-case text. Of two that start together, the earlier here wins."""

import re
from dataclasses import dataclass

from drivebench_pipeline.domain.decisions import Axis

SIDEWAYS = "sideways"
"""Steering with no side named."""


@dataclass(frozen=True)
class Wording:
    axis: Axis
    action: str
    """For `nudge`, the pattern's group is the side."""
    pattern: re.Pattern[str]
    is_weak: bool
    """It only implies the action, and gives way to any wording that names one."""


def _verbs(words: str) -> str:
    """Each with its -s and -ing forms."""
    forms = (
        rf"{w[:-1]}(?:es?|ing)" if w.endswith("e") else rf"{w}(?:e?s|{w[-1]}?ing)?" for w in words.split()
    )
    return f"(?:{'|'.join(forms)})"


_THE = (
    r"(?:(?:the|its|our|my|your|a|an|this|that|current|present|same|existing|original|own|ego|ego's|vehicle's|"
    r"steady|constant|consistent|normal|cruising|stable|forward|straight|driving|travel|lateral|and) ){0,5}"
)
_DEGREE = (
    r"(?:(?:slightly|gently|gradually|smoothly|carefully|cautiously|slowly|sharply|hard|safely|quickly|firmly|"
    r"immediately|very|just|a (?:little|bit|touch)(?: bit)?|somewhat|further|well|over|out|now|and) ){0,4}"
)
_OWN = r"(?:(?:the|its|our|my|your) )?(?:(?:ego )?(?:vehicle|car|ego)(?:'s)? |steering wheel |wheel |it )?"
_THING = r"(?:(?!(?:and|or|but|then|by|while|to|on|in|from|if|left|right)\b)[\w'-]+ ){0,4}"
_SIDE = r"(left|right)(?:wards?|-hand)?\b(?! (?:now|away|of way|before|after|behind|there|here)\b|-of-)"
_TOWARDS = (
    r"(?:(?:to|towards?|into|onto|in) )?(?:(?:the|its|your|our|my) )?(?:(?:adjacent|open|free|clear|far) )?"
)
_KEEP = _verbs("keep maintain hold retain preserve sustain")
_GO = _verbs("go continue proceed drive move head travel advance roll carry")
_STEER = _verbs("nudge steer veer shift drift swerve merge dodge deviate")
_MOVE = _verbs("turn move go bear pull edge ease switch change adjust maneuver manoeuvre divert offset")
_PASS = rf"(?:{_verbs('pass bypass overtake circumvent skirt')}|(?:{_GO}|{_STEER}|{_MOVE}|navigat\w+) {_DEGREE}(?:around|round|past))"
_LANE_CHANGE = rf"(?:{_verbs('change switch')} lanes?|lane[ -]change|u[ -]?turn)"
_SPEED = r"(?:speed|pace|velocity)"
_CARE = r"(?:cautiously|carefully|slowly|with (?:\w+ )?(?:caution|care))"
_STOPPED = r"(?:(?:a|an) )?(?:(?:complete|full|safe|controlled|smooth|gradual|gentle|immediate|total|dead|and),? ){0,3}(?:stop|halt|standstill)"
_SLOW = rf"(?:slow(?:s|ing)?(?: {_OWN}{_DEGREE}down)?|{_verbs('decelerate brake')}|{_verbs('reduce')} {_THE}{_SPEED})"
_GONE = _verbs("pass cross clear move leave go finish exit")

_WORDINGS: tuple[tuple[Axis, str, str], ...] = (
    ("lat", "keep_lane", rf"{_verbs('return come move go steer merge shift')} (?:back )?(?:in)?to {_THE}(?:(?:earlier|previous|initial) )?(?:lateral )?(?:lane|position|cent(?:er|re))"),
    ("lat", "nudge", rf"(?:{_STEER}|{_MOVE}|{_LANE_CHANGE}|steering (?:adjustment|input|correction))[ :,(-]+{_OWN}(?:(?:position|course|path|trajectory|laterally|one lane) )?{_DEGREE}{_TOWARDS}{_SIDE}"),
    ("lat", "nudge", rf"{_verbs('avoid')} {_DEGREE}(?:{_THING}(?:to|towards?|via|by) the |it on the )?{_SIDE}"),
    ("lat", "nudge", rf"(?:(?:slight|gentle|small|minor|sharp) )?{_SIDE} (?:nudge|turn(?! (?:signal|lane|arrow))|u[ -]?turn|lane[ -]change|shift|swerve|merge|steer(?:ing)?)"),
    ("lat", "~nudge", rf"{_PASS} {_THING}(?:on|to|via|from|using) (?:the|its) {_SIDE}"),
    ("lat", "keep_lane", rf"(?:{_KEEP}|{_verbs('stay remain continue proceed drive follow')}) {_OWN}(?:(?:driving|going|moving|straight|ahead|forward|cent(?:ered|red)) ){{0,3}}(?:(?:in|within|inside|to|on|along) )?{_THE}(?:(?:cent(?:er|re)|middle) (?:of )?{_THE})?(?:(?:left|right) )?lane(?: (?:position|cent\w+))?"),
    ("lat", "keep_lane", rf"(?:{_KEEP}|{_verbs('stay remain continue follow')}) (?:(?:on|along|in) )?{_THE}(?:course|position|trajectory|heading|path|direction|line|road|route|curve|steering(?: angle)?)"),
    ("lat", "keep_lane", rf"(?:{_GO}|{_KEEP}|{_verbs('stay remain steer')}) {_OWN}(?:(?:driving|going|moving|on|steering) )?{_DEGREE}(?:straight(?: ahead| on)?|cent(?:ered|red)|(?:in )?the cent(?:er|re))|straight ahead"),
    ("lat", "keep_lane", rf"(?:re-?)?(?:{_verbs('center centre')}) {_OWN}(?:itself )?(?:(?:in|within) )?{_THE}lane|lane[ -](?:keep(?:ing)?|cent(?:er|r)ing|following)"),
    ("lat", "keep_lane", r"(?:no|zero) (?:(?:significant|further|major|additional) )?(?:steering|lateral \w+|lane[ -]changes?|evasive \w+|swerving|changes? (?:in|of|to) (?:steering|direction|lanes?|course))(?: (?:adjustments?|input|action|changes?|corrections?))?"),
    ("lat", SIDEWAYS, rf"{_PASS}|{_LANE_CHANGE}|{_STEER}|{_verbs('turn')}(?! on| signal)|{_verbs('pull')} over|evasive \w+"),
    ("lon", "keep_speed", rf"no (?:(?:significant|further|major) )?(?:(?:changes?|adjustments?|reduction) (?:in|of|to) {_THE}{_SPEED}|{_SPEED} (?:changes?|adjustments?|reduction))"),
    ("lon", "~slow_down", rf"(?:prepar(?:e[sd]?|ing)|ready) (?:to|for) (?:(?:come to )?{_STOPPED}|brake|yield)"),
    ("lon", "creep", rf"{_verbs('creep crawl inch')}(?: forward| ahead)?|{_verbs('edge')} forward|(?:{_GO}|{_SLOW}) (?:forward |ahead )?(?:(?:very|extremely) slowly|(?:at|to) (?:a )?(?:crawl|creep|walking {_SPEED}|(?:very|extremely) (?:low|slow) {_SPEED}))"),
    ("lon", "stop", rf"(?:{_SLOW}|{_verbs('come bring')}) {_OWN}{_DEGREE}to {_STOPPED}|(?:full|hard|emergency|maximum) (?:brak(?:es?|ing)|stop)|(?:complete|immediate) (?:stop|halt)|(?:{_verbs('brake')}|{_verbs('apply')} (?:the )?brakes?) (?:hard|fully)|{_verbs('slam')} on the brakes"),
    ("lon", "stop", rf"(?<!bus )(?:{_verbs('stop halt')})(?! (?:signs?|lines?|lights?|bar|distance|accelerating|steering|braking)\b)|(?:{_verbs('stay remain')}|{_KEEP}) {_OWN}(?:stationary|stopped|still|at rest|at {_STOPPED})"),
    ("lon", "yield", rf"{_verbs('yield')}(?! signs?)|{_verbs('give')} (?:way|(?:the )?right[ -]of[ -]way|priority)|{_verbs('let allow')} {_THING}(?:to )?(?:safely )?{_GONE}|{_verbs('wait')} (?:for|until|till) (?:[\w'-]+ ){{1,7}}?(?:{_GONE}|passed|crossed|cleared|moved|gone)"),
    ("lon", "slow_down", rf"(?:{_verbs('accelerate')}|speed(?:s|ing)? up) {_CARE}|(?:cautiously|carefully) {_verbs('accelerate')}"),
    ("lon", "~slow_down", rf"{_GO} (?:(?:forward|ahead|straight|on|driving|but) ){{0,2}}{_CARE}|(?:cautiously|carefully|slowly) {_GO}|with caution|{_verbs('exercise use')} caution|(?:{_KEEP}|{_verbs('leave increase')}) {_THE}(?:safe|safer|safety|following|sufficient|adequate) (?:following )?(?:distance|gap)"),
    ("lon", "slow_down", rf"(?:{_KEEP}|at) {_THE}(?:(?:safe|cautious),? (?:and )?)?(?:reduced|lower|low|slow|slower|cautious) {_SPEED}|{_verbs('reduce lower decrease adjust drop cut moderate shed')} {_DEGREE}{_THE}{_SPEED}|{_SPEED} (?:reduction|should be (?:reduced|lowered))|reduction (?:in|of) {_SPEED}"),
    ("lon", "slow_down", rf"slow(?:s|ing)?(?: {_OWN}{_DEGREE}down|(?= ?(?:[.,;]|$|(?:and|to|for|the|slightly|a)\b)))|slowdown|{_verbs('decelerate brake')}(?! lights?| distance)|deceleration|{_verbs('apply tap press use')} (?:the )?(?:(?:gentle|light|moderate) )?brak(?:es?|ing)|{_verbs('ease let back lift')} (?:off|up)|{_verbs('release')} the (?:accelerator|throttle|gas)"),
    ("lon", "speed_up", rf"{_verbs('accelerate')}|speed(?:s|ing)? up|(?:{_verbs('increase gain raise')}|pick(?:s|ing)? up) {_THE}{_SPEED}|(?:gentle|slight|gradual|moderate|mild) acceleration"),
    ("lon", "keep_speed", rf"{_KEEP} {_THE}{_SPEED}|{_SPEED} (?:should|can) (?:be (?:maintained|kept|held)|(?:stay|remain) (?:the same|constant|unchanged))|{_GO} (?:(?:driving|forward|ahead|on|moving) )?(?:steadily|(?:at|with) {_THE}(?:{_SPEED}|rate)(?! limit))|{_verbs('cruise')}(?! control)"),
    ("lon", "~keep_speed", rf"at (?:(?:the|its|a|our|my|your) )?(?:current|present|same|steady|constant|normal) (?:{_SPEED}|rate)|(?:steady|constant) {_SPEED}|{_verbs('proceed')}(?! to\b)|carry on|keep (?:going|moving|driving)|{_verbs('continue')}(?: (?:driving|normally|forward|ahead|on|as normal))*(?= ?(?:[.,;]|$))"),
)  # fmt: skip

WORDINGS = tuple(
    Wording(axis, action.lstrip("~"), re.compile(rf"(?<![\w-])(?:{pattern})(?![\w-])"), action[0] == "~")
    for axis, action, pattern in _WORDINGS
)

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
