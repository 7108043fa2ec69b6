"""JSON, tags, LaTeX and Markdown turned into plain sentences, so that one grammar reads them all."""

import re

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


def without_markup(text: str) -> str:
    """A field, tag or box that holds the answer becomes the words `Final answer:`."""
    text = _JSON_ANSWER.sub(lambda field: f"\nFinal answer: {field[field.lastindex or 0]}\n", text)
    text = _JSON_CHOICE.sub(lambda field: f"\nAnswer: {field[field.lastindex or 0]}\n", text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text.strip()
