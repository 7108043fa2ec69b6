"""A project's hosted entries, and which server each of them means.

A server's label is the host, port and path of `base_url`, unless `server` names it. It is part of the model's
identity, and the journal notes each one in use. The first release left the port out, so an entry that it knew
keeps the label that it had.
"""

import ipaddress
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from drivebench_pipeline.config.documents import Document, parse_document
from drivebench_pipeline.config.models import HostedModel
from drivebench_pipeline.config.schema import DECISION_READER
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.journal_files import JOURNAL, dump_records, parse_records
from drivebench_pipeline.project import Context, Project, service
from drivebench_pipeline.storage.store import Store

SERVERS = f"{JOURNAL}/servers"
_URL_VARIABLES = {"openai": "OPENAI_BASE_URL", "anthropic": "ANTHROPIC_BASE_URL"}
_OFFICIAL_HOSTS = {"api.openai.com", "api.anthropic.com"}
_LOOPBACK_HOSTS = {"127.0.0.1", "::1", "0.0.0.0"}
_PRIVATE_DOMAINS = (".localhost", ".local", ".localdomain", ".internal", ".lan", ".home.arpa", ".svc")


def hosted_entries(project: Context) -> list[tuple[str, str, HostedModel]]:
    """List the hosted models, judges, authors and readers, each with its section and name."""
    config = project.config
    sections: dict[str, Mapping[str, object]] = {
        "models": config.models,
        "judge" if config.judge else "judges": config.all_judges,
        **{
            role: {role: getattr(config, role)}
            for role in ("author", "auditor", "alignment", "answer_reader")
        },
        DECISION_READER: {DECISION_READER: config.reading_model},
    }
    return [
        (section, name, entry)
        for section, entries in sections.items()
        for name, entry in entries.items()
        if isinstance(entry, HostedModel)
    ]


def place_of(project: Project, name: str) -> str:
    """Where the entry of this name is written, for messages."""
    sections = [section for section, found, _ in hosted_entries(project) if found == name]
    if not sections:
        return f"{project.config_path} ({name})"
    return _document(project).place([sections[0], name])


def place_of_entry(project: Project, entry: HostedModel) -> str:
    """Where an entry is written. It is recognised by its connection, as callers adjust other settings."""

    def connection(of: HostedModel) -> list[object]:
        return [getattr(of, field, None) for field in ("kind", "model", "base_url", "api_key_env", "region")]

    names = [name for _, name, other in hosted_entries(project) if connection(other) == connection(entry)]
    return place_of(project, names[0] if names else entry.model)


@dataclass(frozen=True)
class _ServerNote:
    """A model's address with its label. These fields are the stored format."""

    model: str
    site: str
    port: int | None
    label: str
    name: str = ""
    """The entry's, in the first release's notes only."""

    @property
    def address(self) -> tuple[str, str, int | None]:
        return self.model, self.site, self.port


def custom_url(entry: HostedModel) -> str | None:
    """The address, unless it is the provider's own. As in the SDKs, a variable may give it."""
    url = entry.base_url or os.environ.get(_URL_VARIABLES.get(entry.kind, ""), "").strip()
    return url if url and urlsplit(url).hostname not in _OFFICIAL_HOSTS else None


def is_own_server(entry: HostedModel) -> bool:
    """Whether the server is the user's: it is on this machine or a private network, or priced at zero."""
    host = urlsplit(custom_url(entry) or "").hostname
    if host is None:
        return False
    if entry.price and not (entry.price.input or entry.price.output):
        return True
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(_PRIVATE_DOMAINS)


def site_of(entry: HostedModel) -> str | None:
    """The host and path of a custom address."""
    if (url := custom_url(entry)) is None:
        return None
    parts = urlsplit(url)
    host = "localhost" if parts.hostname in _LOOPBACK_HOSTS else parts.hostname
    return f"{host}{parts.path.rstrip('/')}"


def server_label(project: Project, entry: HostedModel) -> str | None:
    """The label of an entry's server. None for the provider's own, unless `server` names it."""
    if (own := _note_of(entry)) is None:
        return entry.server
    return next((note.label for note in _in_use(project).values() if note.address == own.address), own.label)


def remember_servers(project: Project) -> None:
    """Note the labels in use, if they are news. The caller holds the lake's writer lock."""
    history = _history(project)
    if news := [note for note in dict.fromkeys(_in_use(project).values()) if note not in history]:
        store = project.lake.store
        numbers = [int(stem) for key in store.list(SERVERS) if (stem := key[len(SERVERS) + 1 : -4]).isdigit()]
        store.put(f"{SERVERS}/{max(numbers, default=0) + 1:08d}.log", dump_records(news))
        history += news


def unrecognised_servers(project: Project) -> list[tuple[str, list[str]]]:
    """Each entry that is new to the journal, with the labels of its model that no entry uses any more."""
    history = _read_if_needed(project)  # Not kept: the caller holds no lock yet.
    notes = _labelled(project, history)
    known = [(note.model, note.label) for note in reversed(history)]
    used = {(note.model, note.label) for note in notes.values()}
    left = {
        name: [label for model, label in known if model == note.model and (model, label) not in used]
        for name, note in notes.items()
        if (note.model, note.label) not in known
    }
    return [(name, labels) for name, labels in left.items() if labels]


def read_servers(store: Store) -> list[_ServerNote]:
    """Read the journal's notes of servers, oldest first. Raises `InputError` if one is damaged."""
    history = []
    for key, data in sorted(store.get_listed(store.list(SERVERS)).items()):
        contents = parse_records(data, store.where(key))
        if key.endswith(".log") and not contents.intact:
            remedy = (
                "Restore it from a backup. If you delete it instead, the models on the servers that it "
                "lists may be asked and paid for again."
            )
            raise InputError(store.where(key), "is damaged", remedy)
        history += [_ServerNote(**record) for record in contents.records]
    return history


@service
def _document(project: Project) -> Document:
    return parse_document(project.config_path)


def _note_of(entry: HostedModel) -> _ServerNote | None:
    if (site := site_of(entry)) is None or entry.server:
        return None
    port, (host, slash, path) = urlsplit(custom_url(entry) or "").port, site.partition("/")
    label = f"{host}:{port}{slash}{path}" if port else site
    return _ServerNote(f"{entry.kind}/{entry.model}/{entry.revision or ''}", site, port, label)


def _read_if_needed(project: Project) -> list[_ServerNote]:
    return read_servers(project.lake.store) if hosted_entries(project) else []


@service
def _history(project: Project) -> list[_ServerNote]:
    return _read_if_needed(project)


@service
def _in_use(project: Project) -> dict[str, _ServerNote]:
    return _labelled(project, _history(project))


def _labelled(project: Project, history: list[_ServerNote]) -> dict[str, _ServerNote]:
    """Each entry's note, by its section and name."""
    entries = hosted_entries(project)
    notes = {f"{section}.{name}": note for section, name, entry in entries if (note := _note_of(entry))}
    latest = {(note.model, note.label): note for note in history}
    labels = {old.address: old.label for old in latest.values()}
    addresses = {note.address for note in notes.values()}
    for old in latest.values():  # In the first release a label followed its entry to another port.
        now = notes.get(old.name)
        if now and (now.model, now.site) == (old.model, old.site) and old.address not in addresses:
            labels.setdefault(now.address, old.label)
    for note in notes.values():
        is_taken = (note.model, note.label) in latest  # By an address whose port that release left out.
        labels.setdefault(note.address, f"{note.label}#default-port" if is_taken else note.label)
    return {name: replace(note, label=labels[note.address]) for name, note in notes.items()}
