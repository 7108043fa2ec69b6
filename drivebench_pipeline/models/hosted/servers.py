"""Which server an entry means, as a label for the model's identity.

A label is the host and path, without the port, so a server that restarts on another port keeps its
replies. Two servers on one host may call their models alike, though. The second gets a numbered label, and
the journal remembers who has which: an entry keeps its label through a change of port or of name.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from urllib.parse import urlsplit

from drivebench_pipeline.config.hosted import HostedModel
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.hosted.entries import hosted_entries
from drivebench_pipeline.models.journal_files import JOURNAL, dump_records, parse_records
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.store import Store

SERVERS = f"{JOURNAL}/servers"
_URL_VARIABLES = {"openai": "OPENAI_BASE_URL", "anthropic": "ANTHROPIC_BASE_URL"}
_OFFICIAL_HOSTS = {"api.openai.com", "api.anthropic.com"}
_LOOPBACK_HOSTS = {"127.0.0.1", "::1", "0.0.0.0"}


@dataclass(frozen=True)
class _Seat:
    """An entry as the configuration once had it."""

    name: str
    model: str
    site: str
    port: int | None

    @property
    def address(self) -> tuple[str, str, int | None]:
        return self.model, self.site, self.port


_Labels = list[tuple[_Seat, str]]


def custom_url(entry: HostedModel) -> str | None:
    """The address, unless it is the provider's own. As in the SDKs, a variable may give it."""
    url = entry.base_url or os.environ.get(_URL_VARIABLES.get(entry.kind, ""), "").strip()
    return url if url and urlsplit(url).hostname not in _OFFICIAL_HOSTS else None


def site_of(entry: HostedModel) -> str | None:
    """The host and path of a custom address."""
    if (url := custom_url(entry)) is None:
        return None
    parts = urlsplit(url)
    host = "localhost" if parts.hostname in _LOOPBACK_HOSTS else parts.hostname
    return f"{host}{parts.path.rstrip('/')}"


def server_label(project: Project, entry: HostedModel) -> str | None:
    seat = _seat("", entry)
    if seat is None:
        return entry.server
    return next((label for known, label in _labels(project) if known.address == seat.address), seat.site)


def remember_servers(project: Project) -> None:
    """Record the labels in use, if they are news. The caller holds the lake's writer lock."""
    history = _history(project)
    if news := [pair for pair in _labels(project) if _last_seat(history, pair[0]) != pair]:
        store = project.lake.store
        numbers = [int(stem) for key in store.list(SERVERS) if (stem := key[len(SERVERS) + 1 : -4]).isdigit()]
        records = [vars(seat) | {"label": label} for seat, label in news]
        store.put(f"{SERVERS}/{max(numbers, default=0) + 1:08d}.log", dump_records(records))
        history += news


def unrecognised_servers(project: Project) -> list[tuple[str, list[str]]]:
    """Each entry that is new to the journal, with the labels of its model that no entry uses any more."""
    seats = _seats(project)
    history = read_servers(project.lake.store) if seats else []  # Not kept: the caller holds no lock yet.
    labels = _assign(seats, history)
    used, known = ({(seat.model, label) for seat, label in pairs} for pairs in (labels, history))
    left = {
        seat: sorted(label for model, label in known - used if model == seat.model)
        for seat, label in labels
        if (seat.model, label) not in known
    }
    return [(seat.name, found) for seat, found in left.items() if found]


def _last_seat(history: _Labels, seat: _Seat) -> tuple[_Seat, str] | None:
    return next((pair for pair in reversed(history) if _has_moved(pair[0], seat)), None)


def _has_moved(old: _Seat, new: _Seat) -> bool:
    return (old.name, old.model, old.site) == (new.name, new.model, new.site)


def _seat(name: str, entry: HostedModel) -> _Seat | None:
    site = site_of(entry)
    if site is None or entry.server:
        return None
    model = f"{entry.kind}/{entry.model}/{entry.revision or ''}"
    return _Seat(name, model, site, urlsplit(custom_url(entry) or "").port)


def read_servers(store: Store) -> _Labels:
    history = []
    for key, data in sorted(store.get_listed(store.list(SERVERS)).items()):
        contents = parse_records(data, store.where(key))
        if key.endswith(".log") and not contents.intact:
            remedy = "Restore it; or delete it, and give `revision` to servers whose models share a name."
            raise InputError(store.where(key), "is damaged", remedy)
        history += [
            (_Seat(r["name"], r["model"], r["site"], r["port"]), r["label"]) for r in contents.records
        ]
    return history


def _history(project: Project) -> _Labels:
    store = project.lake.store
    return project.once("server history", lambda: read_servers(store) if hosted_entries(project) else [])


def _seats(project: Project) -> list[_Seat]:
    entries = hosted_entries(project)
    return [seat for section, name, entry in entries if (seat := _seat(f"{section}.{name}", entry))]


def _labels(project: Project) -> _Labels:
    return project.once("server labels", lambda: _assign(_seats(project), _history(project)))


def _assign(seats: list[_Seat], history: _Labels) -> _Labels:
    """One label for each address. The surest evidence goes first, and no two addresses get the same."""
    labels: dict[tuple[str, str, int | None], str] = {}
    current = [pair for pair in reversed(history) if _last_seat(history, pair[0]) == pair]

    def is_free(seat: _Seat, label: str) -> bool:
        return all((address[0], used) != (seat.model, label) for address, used in labels.items())

    rules: list[Callable[[_Seat, _Seat], bool]] = [
        lambda old, new: old == new,
        _has_moved,
        lambda old, new: old.address == new.address,
    ]
    for matches in rules:
        for seat in seats:
            for old, label in current:
                if matches(old, seat) and is_free(seat, label):
                    labels.setdefault(seat.address, label)
    for seat in seats:
        past = {label for old, label in history if old.model == seat.model}
        numbered = (seat.site if number == 1 else f"{seat.site}#{number}" for number in count(1))
        labels.setdefault(seat.address, next(n for n in numbered if n not in past and is_free(seat, n)))
    return [(seat, labels[seat.address]) for seat in seats]
