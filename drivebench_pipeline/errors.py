"""Failures that are the user's to mend."""

import difflib
import importlib.util
from collections.abc import Iterable

_LOCAL = ("torch", "torchvision", "transformers")
_EXTRAS = {"local": _LOCAL, "adapt": (*_LOCAL, "accelerate"), "nuscenes": ("nuscenes",)}


class InputError(Exception):
    """Unusable configuration or input. The command line prints it without a traceback and exits 2."""

    def __init__(self, where: object, problem: str, remedy: str) -> None:
        super().__init__(where, problem, remedy)
        self.where, self.problem, self.remedy = str(where), problem, remedy

    def __str__(self) -> str:
        return f"{self.where}: {self.problem.rstrip('.')}. {self.remedy}"


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a remedy for a mistyped name: the nearest known one, or else the choices."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(word.lower(), [choice.lower() for choice in choices], n=1)
    if nearest:
        return f"Did you mean {next(c for c in choices if c.lower() == nearest[0])!r}?"
    if not choices:
        return "There is none to choose from."
    return f"Use one of: {', '.join(choices[:20])}{', …' if len(choices) > 20 else '.'}"


def require_extra(extra: str, where: object) -> None:
    """Raise `InputError` unless an optional extra's packages are installed."""
    if missing := [package for package in _EXTRAS[extra] if not importlib.util.find_spec(package)]:
        remedy = f'Run `pip install ".[{extra}]"` in drivebench\'s folder.'
        raise InputError(where, f"needs packages that are not installed ({', '.join(missing)})", remedy)
