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


def spoken_and_thought(response: str) -> tuple[str, str]:
    """The text outside think blocks, and the inside of the last block if it is closed and nothing follows it.
    A closing tag without an opening one ends thinking that the prompt began.
    """
    text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", response)).translate(_PLAIN)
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
