"""Turn the arguments of `drivebench audit` into entries under `audits:`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from drivebench_pipeline.audits.routes.driving import setup_of
from drivebench_pipeline.audits.routes.recordings import Recording
from drivebench_pipeline.audits.routes.stages import recording_of
from drivebench_pipeline.config.audits import BUILT_IN, RouteAudit
from drivebench_pipeline.config.editing import absolute, add_entry, as_configured, change_entry, free_name
from drivebench_pipeline.config.schema import CONFIG_NAME, Config, load_config
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files.names import as_entry_name
from drivebench_pipeline.pipeline.add import init_project
from drivebench_pipeline.project import Project, RunOptions
from drivebench_pipeline.sources.catalog import Registry


def configure(root: Path, name: str | None, given: Mapping[str, Any]) -> str:
    """Add the audit that these flags describe, or change it, and return its name. Recorded runs stay."""
    entry = dict(given)
    if "faults" in entry:
        entry["faults"] = as_configured(root, absolute(entry["faults"]))
    file, _, attribute = entry.get("policy", "").rpartition(":")
    if file.endswith(".py") and Path(file).is_file():
        entry["policy"] = f"{as_configured(root, absolute(file))}:{attribute}"
    with _opened(root) as project:
        name = name or _usual_name(project, entry)
        known = project.config.audits.get(name)
        audit = _validated((known.model_dump(exclude_unset=True) if known else {}) | entry)
        # A mistyped flag is refused here, before it can leave an unusable entry behind.
        project.config.audits[name] = audit
        for source in (s for s in project.config.sources if name.lower().startswith(f"{s.lower()}_")):
            Registry(project).open(source)
        setup_of(project, name)
    if known is None:
        add_entry(root, "audits", name, entry)
    elif known.model_dump() != audit.model_dump():
        change_entry(root, "audits", name, entry)
    return name


def audit_named(root: Path, written: str, *, replay: bool) -> str:
    """Return the name of the audit that an argument means.

    With `replay`, the argument may also be a recording's folder or file, which is then added to the project.
    """
    path = Path(written)
    if (root / CONFIG_NAME).exists() or not (replay and path.exists()):
        with Project(root) as project:
            if written in project.config.audits:
                return written
            if not (replay and path.exists()):
                problem = f"{written!r} is not a known {'audit or recording' if replay else 'audit'}"
                raise InputError("NAME", problem, suggest(written, project.config.audits))
    folder = (path.parent if path.is_file() else path).resolve()
    Recording(folder).plan()
    with _opened(root) as project:
        for name in project.config.audits:
            if recording_of(project, name).root.resolve() == folder:
                return name
        taken = [*project.config.audits, *project.config.all_sources]
    name = free_name(as_entry_name(folder.name) or "recording", taken)
    add_entry(root, "audits", name, {"recording": as_configured(root, folder)})
    return name


def replaying(root: Path, names: Sequence[str]) -> Project:
    """Open the project without its sources, whose files a replay must not need."""
    config = load_config(root)
    project = Project(root, RunOptions(audits=names or list(config.audits)))
    kept = {name: getattr(config, name) for name in Config.model_fields if name != "all_sources"}
    project.config = Config.model_construct(**kept, sources={})
    if not any(recording_of(project, name).root.exists() for name in project.options.audits):
        raise InputError("--replay", "there is no recording", "Run `drivebench audit`, or give a folder.")
    return project


def _usual_name(project: Project, entry: Mapping[str, Any]) -> str:
    """Flags that name no policy and no place are meant for the project's only audit."""
    driven = [name for name, audit in project.config.audits.items() if not audit.recording]
    if len(driven) == 1 and not entry.keys() & {"policy", "simulator", "source"}:
        return driven[0]
    place = entry.get("source") or entry.get("simulator", "replay").replace("replay", "synthetic")
    return as_entry_name(f"{place}_{Path(entry.get('policy', BUILT_IN)).name.replace('.py:', '_')}_audit")


def _validated(entry: Mapping[str, Any]) -> RouteAudit:
    try:
        return RouteAudit(**entry)
    except ValidationError as failure:
        error = failure.errors()[0]
        where = "--" + str(error["loc"][0]).replace("_", "-") if error["loc"] else "drivebench audit"
        raise InputError(where, error["msg"].removeprefix("Value error, "), "Correct the options.") from None


def _opened(root: Path) -> Project:
    if not (root / CONFIG_NAME).exists():
        init_project(root)
    return Project(root)
