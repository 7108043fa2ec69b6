"""Runs through the user's command, which drives one route and writes a leaderboard result file."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from drivebench_pipeline import faults
from drivebench_pipeline.audits.routes import playback
from drivebench_pipeline.audits.routes.checks import driven_of
from drivebench_pipeline.audits.routes.plans import Driven, Order, PlannedRoute, unscored
from drivebench_pipeline.audits.routes.playback import Playback
from drivebench_pipeline.audits.routes.recordings import Recording
from drivebench_pipeline.audits.routes.simulators import Drive
from drivebench_pipeline.closed_loop.routes import suites
from drivebench_pipeline.closed_loop.routes.records import route_and_trial
from drivebench_pipeline.closed_loop.routes.result_files import read_result_file
from drivebench_pipeline.closed_loop.telemetry import TELEMETRY_NAME, read_telemetry
from drivebench_pipeline.config.audits import RouteAudit
from drivebench_pipeline.config.local import CommandEntry
from drivebench_pipeline.config.simulation import BUILT_IN
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.rows import Problem
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.local.launching import launch_of
from drivebench_pipeline.project import Project

MODULE_NAME = "drivebench_faults"
_RESULT_NAME, _COUNT_NAME, _LOG_NAME = "result.json", "changed_ticks.txt", "output.log"
_TIMEOUT_S = 3600
_GRACE_S = 2.0
_PLACEHOLDER = re.compile(r"\{(route|result|folder|seed|trial)\}")


class ExternalCommand:
    simulator = "an external command"
    absent_checks = ()
    problems: Sequence[Problem] = ()

    def __init__(self, project: Project, audit: RouteAudit) -> None:
        self._root, self._timeout_s = project.root, audit.timeout_s or _TIMEOUT_S
        launch = launch_of(
            project, CommandEntry(kind="command", command=audit.command or [], files=audit.files)
        )
        self._argv, self.made_from = launch.argv, fingerprint(launch.identity)
        self.policy = launch.label if audit.policy == BUILT_IN else audit.policy
        self.routes = _routes(project, audit.suite or [])

    @contextlib.contextmanager
    def driving(self, recording: Recording) -> Iterator[Drive]:
        """The faults' file is put alone on the command's path, so any interpreter can import it."""
        with tempfile.TemporaryDirectory() as library:
            shutil.copyfile(faults.__file__, Path(library, f"{MODULE_NAME}.py"))
            yield partial(self._drive, recording.root / "runs", library)

    def _drive(
        self, runs: Path, library: str, order: Order, fault: Mapping[str, Any]
    ) -> tuple[Driven, Playback | None]:
        # Each attempt has a new folder, so no file of an earlier one can pass for its result.
        runs.mkdir(exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=f"{order.run_id}-", dir=runs))
        folder.chmod(runs.stat().st_mode)
        values = {"route": order.route_id, "result": folder / _RESULT_NAME, "folder": folder}
        values |= {"seed": order.seed, "trial": order.trial}
        environment = os.environ | {f"DRIVEBENCH_{name.upper()}": str(v) for name, v in values.items()}
        environment[faults.ORDER_VARIABLE] = json.dumps({**fault, "count_file": str(folder / _COUNT_NAME)})
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [library, os.environ.get("PYTHONPATH")]))
        argv = [_PLACEHOLDER.sub(lambda found: str(values[found[1]]), word) for word in self._argv]
        driven = self._execute(argv, environment, folder / _LOG_NAME) or _read_result(folder, order.route_id)
        if driven.error:
            return driven.model_copy(update={"error": f"{driven.error} See runs/{folder.name}."}), None
        with contextlib.suppress(InputError, StopIteration):
            return driven, playback.of_telemetry(read_telemetry(next(folder.rglob(TELEMETRY_NAME))))
        return driven, None

    def _execute(self, argv: list[str], environment: Mapping[str, str], log: Path) -> Driven | None:
        """None if it ended well. It has a process group of its own, so what it started ends with it."""
        with log.open("wb") as output:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            try:
                child = subprocess.Popen(
                    argv, cwd=self._root, env=environment, start_new_session=True, **streams
                )
            except (OSError, ValueError) as error:
                return unscored(f"The command did not start ({getattr(error, 'strerror', error)}).")
        try:
            status = child.wait(self._timeout_s)
        except subprocess.TimeoutExpired:
            return unscored(f"The command was killed after {self._timeout_s:g} s.")
        finally:
            for number in (signal.SIGTERM, signal.SIGKILL):
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, number)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(_GRACE_S)
        return unscored(f"The command ended with status {status}.") if status else None


def _read_result(folder: Path, route_id: str) -> Driven:
    path = folder / _RESULT_NAME
    if not path.is_file():
        return unscored("The command wrote no result file.")
    file = read_result_file(path)
    if file and file.problems:
        return unscored(file.problems[0][1])
    records = [r for r in (file.records if file else ()) if route_and_trial(r.route_id)[0] == route_id]
    if len(records) != 1:
        return unscored(f"The result file holds {len(records)} records of this route instead of one.")
    count = folder / _COUNT_NAME
    written = count.read_bytes().strip() if count.is_file() else b"0"
    if not re.fullmatch(rb"\d{1,9}", written):
        return unscored(f"{_COUNT_NAME} holds no count.")
    return driven_of(records[0], int(written))


def _routes(project: Project, suite: str | list[str]) -> dict[str, PlannedRoute]:
    """A route in XML is made from its own element, so editing one leaves the others' runs valid."""
    if isinstance(suite, list):
        return {suites.listed_route(route): PlannedRoute() for route in suite}
    definitions = {}
    if suite in suites.SUITE_NAMES:
        listed = suites.packaged_suites()[suites.SUITE_NAMES[suite]]
    else:
        listed = suites.read_suite(project.path(suite))
        definitions = {
            suites.listed_route(route.get("id", "")): fingerprint(
                [(part.tag, part.attrib, (part.text or "").strip()) for part in route.iter()]
            )
            for route in suites.route_elements(project.path(suite)) or ()
        }
    return {
        route_id: PlannedRoute(scenario_type=kind, made_from=definitions.get(route_id, ""))
        for route_id, kind in listed.routes.items()
    }
