"""Drive the runs that a campaign's recording lacks, in a built-in simulator or by the user's command."""

import json
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from drivebench_pipeline import faults
from drivebench_pipeline.audits.routes import recordings
from drivebench_pipeline.audits.routes.campaigns import (
    Campaign,
    CampaignPlan,
    DrivenRun,
    PlannedRoute,
    PlannedRun,
    driven_of,
    unscored,
)
from drivebench_pipeline.audits.routes.catalogue import FaultError, Faults, faults_of, guarded
from drivebench_pipeline.audits.routes.recordings import Playback, Recording, folder_of
from drivebench_pipeline.audits.routes.stages import names_in_scope, recording_of
from drivebench_pipeline.audits.tables import AUDIT_RECORDINGS, AuditRecording
from drivebench_pipeline.closed_loop.rollouts import driver, rollout
from drivebench_pipeline.closed_loop.rollouts.interface import Policy, PolicyObservation
from drivebench_pipeline.closed_loop.rollouts.routes import routes_in
from drivebench_pipeline.closed_loop.routes import suites
from drivebench_pipeline.closed_loop.routes.result_files import RouteRecord, read_result_file, route_and_trial
from drivebench_pipeline.closed_loop.telemetry import TELEMETRY_NAME, read_telemetry
from drivebench_pipeline.config.audits import (
    BUILT_IN,
    PLUG_IN_CAMERA_HZ,
    REPLY_TIMEOUT_S,
    START_TIMEOUT_S,
    RouteAudit,
    ticks_at,
)
from drivebench_pipeline.config.models import CommandEntry
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.tables import Problem
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.processes import ChildProcess
from drivebench_pipeline.engine.stage import Result, Stage, Unit, per_name
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.faults import Injector
from drivebench_pipeline.models.local.launching import launch_of
from drivebench_pipeline.models.local.policies import policy_launch, serving
from drivebench_pipeline.project import Project, service

Drive = Callable[[PlannedRun, Mapping[str, Any]], tuple[DrivenRun, Playback | None]]
"""Takes a run, and the arguments of its `Injector`."""
MODULE_NAME = "drivebench_faults"
_RESULT_NAME, _COUNT_NAME, _LOG_NAME = "result.json", "changed_ticks.txt", "output.log"
_TIMEOUT_S = 3600
_PLACEHOLDER = re.compile(r"\{(route|result|folder|seed|trial)\}")
MOST_UNSCORED_AT_THE_START = 10


class _BuiltInSimulator:
    """Drives runs in a simulator that comes with drivebench."""

    absent_checks = ("scenario_timeout", "yield_emergency_vehicle_infraction", "stop_infraction")

    def __init__(self, project: Project, audit: RouteAudit) -> None:
        self._project, self._audit = project, audit
        routes, self.problems = routes_in(
            project, audit.simulator, audit.source, audit.routes, audit.seed, audit.scenarios
        )
        self._routes = {route.route_id: route for route in routes}
        self._launch = None
        if audit.policy != BUILT_IN:
            file, _, name = audit.policy.rpartition(":")
            policy = f"{project.path(file)}:{name}" if file.endswith(".py") else audit.policy
            self._launch = policy_launch(project, policy, audit.options, list(map(project.path, audit.files)))
        usual_hz = PLUG_IN_CAMERA_HZ if self._launch else 0
        camera_hz = usual_hz if audit.camera_hz is None else audit.camera_hz
        ticks = (ticks_at(hz) if hz else 0 for hz in (audit.policy_hz, camera_hz))
        self._rules = rollout.RolloutSettings("standard", *ticks)
        self.policy, self.simulator = audit.policy.rpartition("/")[2], routes[0].simulator
        identity = self._launch.identity if self._launch else driver.VERSION
        self.made_from = fingerprint(rollout.VERSION, identity, self._rules)
        self.routes = {
            route.route_id: PlannedRoute(
                scenario_type=None if audit.source else route.scenario_type,
                made_from=fingerprint(route.made_from),
            )
            for route in routes
        }

    @contextmanager
    def driving(self, recording: Recording) -> Iterator[Drive]:
        with ExitStack() as stack:
            timeout_s = self._audit.timeout_s or REPLY_TIMEOUT_S
            log = recording.root / "logs" / "policy.log"
            served = self._launch and stack.enter_context(
                serving(self._launch, self._project.root, log, (START_TIMEOUT_S, timeout_s))
            )

            def drive(planned: PlannedRun, fault: Mapping[str, Any]) -> tuple[DrivenRun, Playback | None]:
                try:
                    return self._drive(planned, guarded(fault, timeout_s), served or driver.BuiltInDriver())
                except FaultError as error:
                    return unscored(str(error)), None
                except InputError:
                    raise
                except Exception as error:  # One run's crash must not end the campaign.
                    return unscored(f"The simulation raised {error!r:.300}."), None

            yield drive

    def _drive(self, planned: PlannedRun, injector: Injector, policy: Policy) -> tuple[DrivenRun, Playback]:
        hidden: dict[int, set[int]] = {}

        def shown(observation: PolicyObservation) -> dict[str, float]:
            hidden[observation["step"]] -= {actor["id"] for actor in observation["actors"]}
            return rollout.control_of(policy(observation))._asdict()

        faulty = injector.wrap(shown)

        def watched(observation: PolicyObservation) -> object:
            hidden[observation["step"]] = {actor["id"] for actor in observation["actors"]}
            return faulty(observation)

        briefing = {"seed": planned.seed, "style": None, "instruction": None, "driver": None}
        run = rollout.roll_out(self._routes[planned.route_id], watched, briefing, self._rules)
        record = RouteRecord.model_validate(run.record())
        driven = driven_of(record, injector.n_changed_ticks, run.referee.infractions, run.error)
        return driven, recordings.of_rollout(run, hidden)


class _ExternalCommand:
    """Drives runs with the user's command, which takes one route and writes a result file."""

    simulator = "an external command"
    absent_checks = ()
    problems: Sequence[Problem] = ()

    def __init__(self, project: Project, audit: RouteAudit) -> None:
        self._root, self._timeout_s = project.root, audit.timeout_s or _TIMEOUT_S
        entry = CommandEntry(kind="command", command=audit.command or [], files=audit.files)
        launch = launch_of(project, entry)
        self._argv, self.made_from = launch.argv, fingerprint(launch.identity)
        self.policy = launch.label if audit.policy == BUILT_IN else audit.policy
        self.routes = _routes(project, audit.suite or [])

    @contextmanager
    def driving(self, recording: Recording) -> Iterator[Drive]:
        """The faults' file is put alone on the command's path, so any interpreter can import it."""
        with tempfile.TemporaryDirectory() as library:
            shutil.copyfile(faults.__file__, Path(library, f"{MODULE_NAME}.py"))
            yield partial(self._drive, recording.root / "runs", library)

    def _drive(
        self, runs: Path, library: str, planned: PlannedRun, fault: Mapping[str, Any]
    ) -> tuple[DrivenRun, Playback | None]:
        # Each attempt has a new folder, so no file of an earlier one can pass for its result.
        runs.mkdir(exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=f"{planned.run_id}-", dir=runs))
        folder.chmod(runs.stat().st_mode)
        values = {"route": planned.route_id, "result": folder / _RESULT_NAME, "folder": folder}
        values |= {"seed": planned.seed, "trial": planned.trial}
        variables = {f"DRIVEBENCH_{name.upper()}": str(v) for name, v in values.items()}
        variables[faults.ORDER_VARIABLE] = json.dumps({**fault, "count_file": str(folder / _COUNT_NAME)})
        argv = [_PLACEHOLDER.sub(lambda found: str(values[found[1]]), word) for word in self._argv]
        failure = self._execute(argv, variables, library, folder / _LOG_NAME)
        driven = unscored(failure) if failure else _read_result(folder, planned.route_id)
        if driven.error:
            return driven.model_copy(update={"error": f"{driven.error} See runs/{folder.name}."}), None
        with suppress(InputError, StopIteration):
            return driven, recordings.of_telemetry(read_telemetry(next(folder.rglob(TELEMETRY_NAME))))
        return driven, None

    def _execute(self, argv: list[str], variables: Mapping[str, str], library: str, log: Path) -> str | None:
        """Run the command, and say how it failed, if it did."""
        with log.open("wb") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            try:
                child = ChildProcess(argv, variables, [library], cwd=self._root, **streams)
            except (OSError, ValueError) as error:
                return f"The command did not start ({getattr(error, 'strerror', error)})."
        try:
            with child:
                status = child.wait(self._timeout_s)
        except subprocess.TimeoutExpired:
            return f"The command was killed after {self._timeout_s:g} s."
        return f"The command ended with status {status}." if status else None


@dataclass(frozen=True)
class CampaignSetup:
    """An audit's plan, with what drives it."""

    plan: CampaignPlan
    faults: Faults
    runner: _BuiltInSimulator | _ExternalCommand


@service
def setup_of(project: Project, name: str) -> CampaignSetup:
    """Prepare an audit without driving. Raises `InputError` for whatever is unusable."""
    audit = project.config.audits[name]
    faults = faults_of(project, audit)
    try:
        runner = _ExternalCommand(project, audit) if audit.command else _BuiltInSimulator(project, audit)
    except InputError as error:
        if not error.where.startswith("--"):  # Those name a flag of `simulate`.
            raise
        raise InputError(f"the audit {name!r}", error.problem, error.remedy) from None
    plan = CampaignPlan(
        policy=runner.policy,
        simulator=runner.simulator,
        made_from=runner.made_from,
        baselines=audit.baselines,
        trials=audit.trials,
        seed=audit.seed,
        absent_checks=list(runner.absent_checks),
        routes=runner.routes,
        faults=faults.planned,
    )
    return CampaignSetup(plan, faults, runner)


class DrivingStage(Stage[CampaignSetup]):
    """Drives whatever a campaign's recording still lacks."""

    name = "audit_recordings"
    version = 1
    partitioning = per_name(
        "route_audit", names_in_scope, lambda project, name: not project.config.audits[name].recording
    )
    writes = (AUDIT_RECORDINGS,)

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        setup = setup_of(inputs, inputs.source)
        return {"campaign": setup.plan, "routes left out": setup.runner.problems}

    def has_its_files(self, inputs: Inputs) -> bool:
        digest = recording_of(inputs, inputs.source).digest()
        return all(row.digest == digest for row in inputs.rows(AUDIT_RECORDINGS))

    def units(self, inputs: Inputs) -> Iterable[Unit[CampaignSetup]]:
        return [Unit((), self.settings(inputs), setup_of(inputs, inputs.source))]

    def compute_one(self, inputs: Inputs, unit: Unit[CampaignSetup]) -> Result:
        setup, folder = unit.payload, folder_of(inputs, inputs.source)
        recording, plan = Recording(inputs.path(folder)), setup.plan
        recording.start(plan)
        driven_now: list[DrivenRun] = []

        def supply(planned: PlannedRun) -> DrivenRun:
            known = recording.runs.get(planned.run_id)
            if known and not (known.outcome == "unscored" and inputs.options.retry_failed):
                return known
            driven_now.append(recording.add(planned, *drive(planned, _injection(setup.faults, planned))))
            _check_progress(inputs.source, recording, driven_now)
            return driven_now[-1]

        campaign = Campaign(plan, supply)
        with setup.runner.driving(recording) as drive:
            for done, route_id in enumerate(plan.routes):
                inputs.on_progress(f"Driving the routes of {inputs.partition}", done, len(plan.routes))
                campaign.conduct(route_id)
        problems = [
            Problem(
                item=f"{run.route_id}/{run.fault or 'clean'}/{run.trial}",
                severity="error",
                message=f"This run could not be scored. --retry-failed drives it again. {run.error}",
            )
            for run in campaign.runs
            if run.outcome == "unscored"
        ]
        row = AuditRecording(folder=folder, digest=recording.digest())
        return Result((), {AUDIT_RECORDINGS: [row]}, [*setup.runner.problems, *problems])


def _read_result(folder: Path, route_id: str) -> DrivenRun:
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


def _injection(faults: Faults, planned: PlannedRun) -> dict[str, Any]:
    if (fault := planned.fault) is None:
        return {}
    kind = faults.code[fault.kind]
    return {"kind": kind, "strength": fault.strength, "seed": planned.seed, "options": fault.options}


def _check_progress(name: str, recording: Recording, driven: list[DrivenRun]) -> None:
    """Stop a setup that has never worked, before it hangs its way through a whole suite."""
    if len(driven) == MOST_UNSCORED_AT_THE_START and all(run.error for run in recording.runs.values()):
        problem = f"The first {len(driven)} runs all failed before they could be scored. {driven[-1].error}"
        raise InputError(f"the audit {name!r}", problem, "Fix that, then use --retry-failed.")
