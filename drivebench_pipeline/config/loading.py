"""Find a project's configuration and check what its schema cannot."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from drivebench_pipeline.config.documents import Document, parse_document
from drivebench_pipeline.config.local import BASELINES
from drivebench_pipeline.config.schema import Config
from drivebench_pipeline.errors import InputError, suggest

CONFIG_NAME = "drivebench.yaml"
PROJECT_VARIABLE = "DRIVEBENCH_PROJECT"
DEMO_FOLDER = "demo"
MAX_NAME_BYTES = 64
S3_SCHEME = "s3://"
_S3_LAKE = re.compile(rf"{S3_SCHEME}[\w.-]{{3,255}}(/.*)?", re.ASCII)


def project_root() -> Path:
    return Path(os.environ.get(PROJECT_VARIABLE) or ".").expanduser().resolve()


def load_config(root: Path, text: str | None = None) -> Config:
    """The project's configuration, or what it would be if the file held `text`."""
    path = root / CONFIG_NAME
    if text is None and not path.is_file():
        remedy = f"Run `drivebench init` here, or set {PROJECT_VARIABLE} to your project's folder."
        raise InputError(path, "does not exist", remedy)
    document = parse_document(path, text)
    if isinstance(document.data, dict) and document.data.get("sources", {}) is None:
        document.data["sources"] = {}
    if isinstance(document.data, dict) and isinstance(author := document.data.get("author"), dict):
        _lift("require_review", author, document.data)
    config = document.validate(Config)
    _check_names(document, "sources", config.all_sources)
    _check_names(document, "models", config.all_models)
    _check_names(document, "adaptations", config.adaptations)
    _check_names(document, "audits", config.audits)
    _check_references(document, config)
    return config


def _lift(key: str, entry: dict[str, object], top: dict[str, object]) -> None:
    """A key that concerns only this entry may be written inside it."""
    if key in entry and key not in top:
        top[key] = entry.pop(key)


def _check_names(document: Document, section: str, names: Iterable[str]) -> None:
    """Names become folder names, and DuckDB reads a folder called `null` as no value."""
    seen: set[str] = set()
    for name in names:
        where = document.place([section, name])
        if not name.strip() or not name.isprintable() or len(name.encode()) > MAX_NAME_BYTES:
            raise InputError(where, "is no usable name", f"Use 1 to {MAX_NAME_BYTES} printable characters.")
        if name.lower() in {"null", "_", "__hive_default_partition__"}:
            raise InputError(where, f"the name {name!r} is reserved", "Choose another.")
        if name.lower() in seen:
            raise InputError(where, "differs from another name only by letter case", "Rename one of them.")
        seen.add(name.lower())


def _check_references(document: Document, config: Config) -> None:
    if config.judge is not None and config.judges is not None:
        raise InputError(document.place(["judges"]), "is given beside `judge`", "Keep one of the two.")
    for name in config.audits.keys() & config.all_sources.keys():
        raise InputError(document.place(["audits", name]), "is also a source's name", "Choose another.")
    if re.match(r"\w\w+:/", config.lake) and not _S3_LAKE.fullmatch(config.lake):
        remedy = "Give a folder's path, or s3://bucket/prefix."
        raise InputError(document.place(["lake"]), "is no place for a lake", remedy)
    for name, entry in config.models.items():
        if name in BASELINES and getattr(entry, "model", None) != name:
            raise InputError(document.place(["models", name]), "is a baseline's name", "Choose another.")
        if entry.backbone is not None and entry.backbone not in config.models:
            where = document.place(["models", name, "backbone"])
            raise InputError(
                where, f"unknown model {entry.backbone!r}", suggest(entry.backbone, config.models)
            )
