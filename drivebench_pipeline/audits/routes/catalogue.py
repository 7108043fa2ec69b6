"""The default faults, and those that a user's catalogue adds."""

from dataclasses import dataclass
from pathlib import Path

from drivebench_pipeline import faults
from drivebench_pipeline.audits.routes.guarding import FaultError, guarded
from drivebench_pipeline.audits.routes.plans import PlannedFault
from drivebench_pipeline.config.audits import MOST_FAULTS, Catalogue, RouteAudit
from drivebench_pipeline.config.documents import parse_document
from drivebench_pipeline.config.simulation import REPLY_TIMEOUT_S
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.caching import file_digest

PACKAGED = Path(__file__).with_name("faults.yaml")


@dataclass(frozen=True)
class Faults:
    planned: dict[str, PlannedFault]
    code: dict[str, str]
    """For each kind, what `Injector` takes."""


def faults_of(project: Project, audit: RouteAudit) -> Faults:
    packaged = parse_document(PACKAGED).validate(Catalogue)
    document = parse_document(project.path(audit.faults) if audit.faults else PACKAGED)
    own = document.validate(Catalogue)
    kinds = packaged.kinds | own.kinds
    entries = (packaged.faults if own.defaults else {}) | own.faults
    if not 1 <= len(entries) <= MOST_FAULTS:
        raise InputError(document.path, f"gives {len(entries)} faults", f"List 1 to {MOST_FAULTS}.")
    found = Faults({}, {})
    for name, entry in entries.items():
        where = document.place(["faults", name])
        if entry.kind not in kinds:
            raise InputError(where, f"unknown kind {entry.kind!r}", suggest(entry.kind, kinds))
        kind = kinds[entry.kind]
        code, digest = _code(
            entry.kind, kind.code, document.path.parent, document.place(["kinds", entry.kind])
        )
        # A command's own kinds may import what only its interpreter has.
        if not (audit.command and kind.code):
            try:
                arguments = {"kind": code, "strength": entry.strength, "options": entry.options}
                guarded(arguments, audit.timeout_s or REPLY_TIMEOUT_S)
            except (Exception, FaultError) as error:
                remedy = "Check its `options`, and its kind's `code`."
                raise InputError(where, f"cannot be set up ({str(error).rstrip('.'):.300})", remedy) from None
        found.code[entry.kind] = code
        found.planned[name] = PlannedFault(
            **dict(entry),
            made_from=fingerprint(faults.VERSION, digest),
            unit=kind.unit,
            search=kind.search if audit.search else None,
        )
    return found


def _code(kind: str, written: str | None, folder: Path, where: str) -> tuple[str, object]:
    if written is None and kind in faults.KINDS:
        return kind, None
    file, _, name = (written or "").rpartition(":")
    if not (file.endswith(".py") and name and (folder / file).is_file()):
        raise InputError(
            where, "names no file and class", "Write `code: file.py:Class`, from this file's folder."
        )
    return f"{folder / file}:{name}", [file_digest(folder / file), name]
