"""Runs in the built-in simulators."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from drivebench_pipeline.audits.routes import playback
from drivebench_pipeline.audits.routes.checks import driven_of
from drivebench_pipeline.audits.routes.guarding import FaultError, guarded
from drivebench_pipeline.audits.routes.plans import Driven, Order, PlannedRoute, unscored
from drivebench_pipeline.audits.routes.playback import Playback
from drivebench_pipeline.audits.routes.recordings import Recording
from drivebench_pipeline.closed_loop.rollouts import driver, rollout
from drivebench_pipeline.closed_loop.rollouts.interface import Observation, Policy
from drivebench_pipeline.closed_loop.rollouts.places import routes_in
from drivebench_pipeline.closed_loop.routes.records import Record
from drivebench_pipeline.config.audits import RouteAudit
from drivebench_pipeline.config.simulation import (
    BUILT_IN,
    PLUG_IN_CAMERA_HZ,
    REPLY_TIMEOUT_S,
    START_TIMEOUT_S,
    ticks_at,
)
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.faults import Injector
from drivebench_pipeline.models.local.policies import policy_launch, serving
from drivebench_pipeline.project import Project

Drive = Callable[[Order, Mapping[str, Any]], tuple[Driven, Playback | None]]
"""Takes a run, and the arguments of its `Injector`."""


class BuiltInSimulator:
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
        camera_hz = PLUG_IN_CAMERA_HZ * bool(self._launch) if audit.camera_hz is None else audit.camera_hz
        ticks = (ticks_at(hz) if hz else 0 for hz in (audit.policy_hz, camera_hz))
        self._rules = rollout.Rules("standard", *ticks)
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

            def drive(order: Order, fault: Mapping[str, Any]) -> tuple[Driven, Playback | None]:
                try:
                    return self._drive(order, guarded(fault, timeout_s), served or driver.Driver())
                except FaultError as error:
                    return unscored(str(error)), None
                except InputError:
                    raise
                except Exception as error:  # One run's crash must not end the campaign.
                    return unscored(f"The simulation raised {error!r:.300}."), None

            yield drive

    def _drive(self, order: Order, injector: Injector, policy: Policy) -> tuple[Driven, Playback]:
        hidden: dict[int, set[int]] = {}

        def shown(observation: Observation) -> dict[str, float]:
            hidden[observation["step"]] -= {actor["id"] for actor in observation["actors"]}
            return rollout.control_of(policy(observation))._asdict()

        faulty = injector.wrap(shown)

        def watched(observation: Observation) -> object:
            hidden[observation["step"]] = {actor["id"] for actor in observation["actors"]}
            return faulty(observation)

        briefing = {"seed": order.seed, "style": None, "instruction": None, "driver": None}
        run = rollout.roll_out(self._routes[order.route_id], watched, briefing, self._rules)
        record = Record.model_validate(run.record())
        driven = driven_of(record, injector.n_changed_ticks, run.referee.infractions, run.error)
        return driven, playback.of_rollout(run, hidden)
