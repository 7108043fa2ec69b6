"""The three kinds of driving that RegMoE's gates learn to tell apart."""

import re

REGIMES = ("cruiser", "maneuverer", "reactor")
CRUISER, MANEUVERER, REACTOR = range(len(REGIMES))

_AXIS = re.compile(
    r"^[\W\d]{0,12}(longitudinal|lateral)(?: action)?[* ]{0,4}:(.*)$", re.IGNORECASE | re.MULTILINE
)
_NEGATED = re.compile(r"\b(?:no|not|never|without|don't)\b.*?(?:[,;.]|\b(?:but|and|then)\b|$)")
_MANEUVER = re.compile(r"\b(?:u?turn(?:s|ing)?|lane chang\w+|(?:chang|switch)\w* (?:\w+ ){0,3}lanes?)\b")
_NUDGE = re.compile(r"\bnudg")
_SLOWING = re.compile(
    r"\b(?:stop|halt|slow|decelerat|brak|reduc\w* (?:\w+ )?speed|yield|adjust|creep|crawl|inch\w* forward)"
)


def regime_of(target: str) -> int | None:
    """From a target's last `Longitudinal:` and `Lateral:` lines; None if it lacks one."""
    axes = {axis.lower(): _affirmed(text) for axis, text in _AXIS.findall(target)}
    if len(axes) < 2:
        return None
    if _MANEUVER.search(axes["lateral"]):
        return MANEUVERER
    return REACTOR if _NUDGE.search(axes["lateral"]) or _SLOWING.search(axes["longitudinal"]) else CRUISER


def _affirmed(text: str) -> str:
    return _NEGATED.sub(" ", re.sub(r"[-_\s]+", " ", text.lower()))
