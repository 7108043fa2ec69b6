"""Turn a response into plain text: without its thinking, markup or odd characters."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

from drivebench_pipeline.files import objects_in

_INVISIBLE = re.compile("[\x00-\x08\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ue000-\ue0ff\ufe0f\ufeff]")
_PLAIN = str.maketrans(
    {"’": "'", "‘": "'", "“": '"', "”": '"', "−": "-", "‑": "-", "。": ". ", "、": ",", "【": "(", "】": ")"}
)
_NAMES = "think|thinking|thoughts?|reasoning|reflection|scratchpad"
_THINK_TAG = re.compile(
    rf"(?P<opening><\|?(?:{_NAMES})\|?>|\[think\]|◁think▷|<\|begin_of_thought\|>|<\|channel\|>analysis)"
    rf"|<\|?/(?:{_NAMES})\|?>|\[/think\]|◁/think▷|<\|end_of_thought\|>|<\|channel\|>final",
    re.IGNORECASE,
)
_CONTROL_TOKEN = re.compile(r"<\|[^<>]{1,40}\|>|</?s>|<(?:bos|eos|pad|unk|(?:start|end)_of_\w{1,20})>")
_FAILURE = re.compile(r"\s*+(?:ERROR:|Traceback \(most recent call last\))")
_LOOP_KEPT = 1000

_JSON_VALUE = r"""\s*+:\s*+(?:"((?:[^"\\]|\\.){0,600})"|'([^']{0,600})'|\[([^\]]{0,600})\]|(\w+))"""
_JSON_ANSWER = re.compile(rf"""["'](?:final[_ ]?)?answer["']{_JSON_VALUE}""", re.IGNORECASE)
_JSON_CHOICE = re.compile(
    r"""["'](?:(?:correct|selected|chosen|best|final)[_ ]?(?:answer|option|choice)|answer[_ ]?letter|choice"""
    rf"""|prediction|decision|verdict|response)["']{_JSON_VALUE}""",
    re.IGNORECASE,
)
_REWRITES = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        (r"\\n(?![a-z])", "\n"),
        (r"(?i)<(?:final[_ ]?)?answer>", "\nFinal answer: "),
        (r"</?(?:b|i|u|em|strong|code)>", ""),
        (r"</?(?:p|br|li|div|(?!nope|true|false)[a-z_]{4,20}) ?/?>", "\n"),
        (r"\\(?:text|math)[a-z]{0,4} ?\{([^{}]{0,300})\}", r"\1"),
        (r"\\(?:boxed|fbox) ?\{ ?([^{}]{0,300}?) ?\}", r" final answer: (\1)"),
        (r"\\(?:boxed|fbox) ?\{", " final answer: "),
        (r"""(?i)(?<!\w)[*_`"']{1,3}([a-h]|yes|no)([.,]?)[*_`"']{1,3}(?!\w)""", r"(\1)\2"),
        (r'[*`$"{}]++|\\[()\[\]]|(?<!\w)_++|(?<!_)_++(?!\w)', ""),
        (r"[^\S\n]++", " "),
        (r"^ ?(?:(?:[-+•>👉➡✅]|#++|\d{1,2}[.)]) ){0,3}| $", ""),
        (r"^([A-H]\.)(?=[A-Z][a-z ])", r"\1 "),
        (r"\n\n++", "\n"),
    )
]

_MOST_CHARACTERS = 40_000
_OBJECTS_TRIED = 50
_INNER_QUOTES = str.maketrans("“”＂", "'''")
"""Made plain, typographic quotes inside the reasoning would end its JSON string."""


def plain_characters(text: str) -> str:
    """Full-width, styled and typographic characters as ordinary ones, and invisible ones left out."""
    visible = _INVISIBLE.sub("", text)
    return visible if visible.isascii() else unicodedata.normalize("NFKC", visible).translate(_PLAIN)


def spoken_and_thought(response: str) -> tuple[str, str]:
    """The text outside think blocks, and the inside of the last block if it is closed and nothing follows it.
    A closing tag without an opening one ends thinking that the prompt began.
    """
    text = plain_characters(_without_loops(response))
    if _FAILURE.match(text):
        return "", ""
    spoken: list[str] = []
    thought, position, thinking = "", 0, False
    for tag in _THINK_TAG.finditer(text):
        between = text[position : tag.start()]
        if not tag["opening"]:
            if not thinking and between.strip():
                spoken.clear()
            thought = between if between.strip() else thought
        elif not thinking:
            spoken.append(between)
        thinking, position = bool(tag["opening"]), tag.end()
    rest = "" if thinking else _CONTROL_TOKEN.sub(" ", text[position:])
    said = _CONTROL_TOKEN.sub(" ", "\n".join([*spoken, rest])).strip()
    return said, "" if thinking or any(map(str.isalnum, rest)) else thought.strip()


def without_markup(text: str) -> str:
    """Turn JSON, tags, LaTeX and Markdown into plain sentences, so that one grammar reads them all.

    A field, tag or box that holds the answer becomes the words `Final answer:`.
    """
    text = _JSON_ANSWER.sub(lambda field: f"\nFinal answer: {field[field.lastindex or 0]}\n", text)
    text = _JSON_CHOICE.sub(lambda field: f"\nAnswer: {field[field.lastindex or 0]}\n", text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text.strip()


def last_object(reply: str, is_wanted: Callable[[dict[str, Any]], object]) -> dict[str, Any] | None:
    """Find the last wanted JSON object outside a reply's thinking, whatever stands around it."""
    text = spoken_and_thought(reply.translate(_INNER_QUOTES))[0][-_MOST_CHARACTERS:]
    starts = [opening.start() for opening in re.finditer(r'\{\s*+"', text)][-_OBJECTS_TRIED:]
    found = objects_in(text[min(starts, default=0) :], _OBJECTS_TRIED)
    return next(filter(is_wanted, reversed(list(found))), None)


def _without_loops(text: str) -> str:
    """A model that loops says nothing new by it, so a long loop is cut to a few of its turns."""
    kept, position = [], 0
    while stretch := text[position : position + _LOOP_KEPT]:
        period = text.find(stretch, position + 1, position + _LOOP_KEPT * 3 // 2) - position
        turns = period * (_LOOP_KEPT // period) if period > 0 else 0
        if turns and text.startswith(stretch, position + turns):
            position += turns
        else:
            kept.append(stretch)
            position += len(stretch)
    return "".join(kept)
