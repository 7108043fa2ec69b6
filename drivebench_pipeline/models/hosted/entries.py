"""The hosted models, judges and authors of a project's configuration."""

from collections.abc import Mapping

from drivebench_pipeline.config.colt import READER
from drivebench_pipeline.config.documents import parse_document
from drivebench_pipeline.config.hosted import HostedModel
from drivebench_pipeline.project import Project


def hosted_entries(project: Project) -> list[tuple[str, str, HostedModel]]:
    """Each with its section and name."""
    config = project.config
    sections: dict[str, Mapping[str, object]] = {
        "models": config.models,
        "judge" if config.judge else "judges": config.all_judges,
        **{
            role: {role: getattr(config, role)}
            for role in ("author", "auditor", "alignment", "answer_reader")
        },
        READER: {READER: config.reading_model},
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
    document = project.once("configuration document", lambda: parse_document(project.config_path))
    return document.place([sections[0], name])


def place_of_entry(project: Project, entry: HostedModel) -> str:
    """A caller may have adjusted the entry's generation settings, so it is recognised by its connection."""

    def connection(of: HostedModel) -> list[object]:
        return [getattr(of, field, None) for field in ("kind", "model", "base_url", "api_key_env", "region")]

    names = [name for _, name, other in hosted_entries(project) if connection(other) == connection(entry)]
    return place_of(project, names[0] if names else entry.model)
