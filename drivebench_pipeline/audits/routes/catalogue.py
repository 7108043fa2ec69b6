"""The default faults and the user's own, which run in this process and must neither hang nor end an audit."""

import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from drivebench_pipeline import faults
from drivebench_pipeline.audits.routes.campaigns import PlannedFault
from drivebench_pipeline.config.audits import MOST_FAULTS, REPLY_TIMEOUT_S, Catalogue, RouteAudit
from drivebench_pipeline.config.documents import parse_document
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.faults import Injector, Values
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.cache import file_digest

PACKAGED = Path(__file__).with_name("faults.yaml")


class FaultError(BaseException):
    """A user's fault went wrong. No `Exception`, so that neither it nor the simulator catches this."""


def guarded(arguments: Mapping[str, Any], timeout_s: float) -> Injector:
    """An injector that raises `FaultError` for whatever a user's fault does wrong."""
    if ":" not in arguments.get("kind", ""):
        return Injector(**arguments)
    with _guarding(timeout_s):
        return _Guarded(timeout_s, **arguments)


class _Guarded(Injector):
    def __init__(self, timeout_s: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._timeout_s = timeout_s

    def observe(self, observation: Values) -> Values:
        return self._call(super().observe, observation)

    def act(self, t_s: float, control: Values) -> Values:
        return self._call(super().act, t_s, control)

    def _call(self, hook: Callable[..., Values], *arguments: Any) -> Values:
        with _guarding(self._timeout_s):
            return hook(*arguments)


@dataclass(frozen=True)
class Faults:
    """An audit's faults by name, and the code of their kinds."""

    planned: dict[str, PlannedFault]
    code: dict[str, str]
    """For each kind, what `Injector` takes."""


def faults_of(project: Project, audit: RouteAudit) -> Faults:
    """Read an audit's catalogue, and check that each fault can be set up."""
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
        kind_place = document.place(["kinds", entry.kind])
        code, digest = _code(entry.kind, kind.code, document.path.parent, kind_place)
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


@contextmanager
def _guarding(timeout_s: float) -> Iterator[None]:
    """Turn a fault's exception, exit or hang into `FaultError`.

    A signal stops a hang, so this cannot stop compiled code that never returns to Python.
    """

    def stop(*_: object) -> None:
        raise FaultError(f"The fault was stopped after {timeout_s:g} s.")

    has_signals = threading.current_thread() is threading.main_thread()
    if has_signals:
        handler, timer = signal.signal(signal.SIGALRM, stop), signal.setitimer(signal.ITIMER_REAL, timeout_s)
    try:
        yield
    except (Exception, SystemExit) as error:
        raise FaultError(f"The fault raised {error!r:.300}.") from None
    finally:
        if has_signals:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, handler)
            signal.setitimer(signal.ITIMER_REAL, *timer)


def _code(kind: str, written: str | None, folder: Path, where: str) -> tuple[str, object]:
    if written is None and kind in faults.KINDS:
        return kind, None
    file, _, name = (written or "").rpartition(":")
    if not (file.endswith(".py") and name and (folder / file).is_file()):
        remedy = "Write `code: file.py:Class`, from this file's folder."
        raise InputError(where, "names no file and class", remedy)
    return f"{folder / file}:{name}", [file_digest(folder / file), name]
