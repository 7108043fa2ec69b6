"""Messages without this machine's paths and addresses, since reports and exports may be published."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from drivebench_pipeline.domain.predictions import Prediction
from drivebench_pipeline.models.outputs.rows import ERROR_PREFIX
from drivebench_pipeline.project import Project, service

Scrub = Callable[[str | None], str | None]
_LABEL = r"[a-z][a-z\d-]{0,62}"
_FILE_ENDING = r"(?:py|jsonl?|ya?ml|csv|txt|md|js|c|cc|cpp|cu|h|go|rs|log)"
_DOMAIN = r"(?:com|net|org|io|ai|edu|cloud|internal|local|lan|corp)"
_ADDRESS = re.compile(
    "|".join(
        [
            r"\b[a-z][a-z\d+]{1,15}://[^\s'\"<>]+",
            r"\barn:aws[^\s'\"<>]+",
            r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?(?!\.?\w)",
            r"(?:\[[\da-f]{0,4}(?::[\da-f.]{0,4}){2,7}\](?::\d+)?)",
            r"(?<![\w:])[\da-f]{0,4}(?::[\da-f]{1,4}){0,6}::[\da-f]{1,4}(?::[\da-f]{1,4}){0,6}(?![\w:])",
            rf"(?<![\w.-])(?:[\w-]{{1,63}}\.){{1,8}}(?!{_FILE_ENDING}:){_LABEL}:\d{{2,5}}\b",
            r"(?<![\w.:-])(?![\w-]*(?:tokens|line|size|length):)[a-z][\w-]{0,62}:(?:80|443|\d{4,5})(?![\w-])",
            rf"(?<![\w.-])(?:[\w-]{{1,63}}\.){{1,8}}{_DOMAIN}(?!\.?\w)",
            r"(?<=\bhost=')[^']+|(?<=\bresolve ')[^']+|(?<=\bresolve host: )\S+",
            r"(?<=\(')[\w.:-]+(?=', \d{2,5}[,)])",  # A socket's address, as Python prints it.
        ]
    ),
    re.IGNORECASE,
)
_PART = r"[^\s/\\'\"<>]+"
_FOLDER = rf"(?:[\w-]+(?: [\w()-]+){{1,3}}|{_PART})"
_NO_END_TAG = r"(?!(?<=<)/\w+>)"
_START = rf"(?<![\w./\\…-]){_NO_END_TAG}(?:~\w*|\.\.?)?/|\b[A-Za-z]:[\\/]|(?<![\w\\])\\\\|…/"
_FOLDERS = re.compile(rf"(?:{_START})[/\\]*(?:{_FOLDER}[/\\]+)*(?:(?={_PART})|(?<=\w[/\\]))")


class Scrubber:
    """Removes folders and addresses from a message, and keeps the last part of each path.

    It knows the configuration's own folders and hosts in any form.
    """

    def __init__(self, project: Project) -> None:
        texts = [*_texts(project.config.model_dump())]
        paths = [project.path(text) for text in texts if re.fullmatch(r"(~|\.\.)?/[^\0]+", text)]
        folders = [project.root, Path.home(), *paths]
        known = {str(form) for folder in folders for form in (folder, folder.resolve()) if form.name}
        self._folders = _any_of(known, r"[\w/]")
        self._hosts = _any_of({host for text in texts if (host := _host(text))}, r"[\w./-]", r"(?::\d+)?")

    def __call__(self, message: str | None) -> str | None:
        if not message:
            return message
        without_addresses = self._hosts.sub("(address)", _ADDRESS.sub("(address)", message))
        return _FOLDERS.sub("…/", self._folders.sub("…", without_addresses))


@service
def scrubber(project: Project) -> Scrub:
    """The project's `Scrubber`, which remembers the messages that it has seen."""
    return cache(Scrubber(project))


def published(project: Project, prediction: Prediction) -> Prediction:
    """A prediction with its error and superseded failures scrubbed."""
    if not prediction.error and not prediction.superseded_responses:
        return prediction
    earlier = published_responses(project, prediction.superseded_responses)
    return prediction.model_copy(
        update={"error": scrubber(project)(prediction.error), "superseded_responses": earlier}
    )


def published_responses(project: Project, responses: list[str]) -> list[str]:
    """Scrub the failures that stored outputs hold in place of responses. A model's own words stay."""
    scrub = scrubber(project)
    return [scrub(text) or "" if text.lstrip().startswith(ERROR_PREFIX) else text for text in responses]


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)


def _host(text: str) -> str | None:
    try:
        return urlsplit(text).hostname if "://" in text else None
    except ValueError:
        return None


def _any_of(texts: set[str], not_after: str, then: str = "") -> re.Pattern[str]:
    longest_first = "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<!{not_after})(?:{longest_first})(?![\w-]){then}")
