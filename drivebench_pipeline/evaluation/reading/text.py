"""The part of a response that speaks for the model, in plain characters."""

import re
import unicodedata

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
