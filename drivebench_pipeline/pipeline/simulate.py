"""`simulate`: from what was asked for to a folder of runs that is a source of the project."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from drivebench_pipeline.closed_loop.rollouts import campaigns, driver, synthetic_drivers
from drivebench_pipeline.closed_loop.rollouts.campaigns import CampaignResult, PlannedRollout
from drivebench_pipeline.closed_loop.rollouts.driver import STYLES
from drivebench_pipeline.closed_loop.rollouts.folder import open_rollout_folder
from drivebench_pipeline.closed_loop.rollouts.interface import Policy, Route
from drivebench_pipeline.closed_loop.rollouts.rollout import RolloutSettings
from drivebench_pipeline.closed_loop.rollouts.routes import routes_in
from drivebench_pipeline.closed_loop.rollouts.targets import Target, instructions_of, targets_of
from drivebench_pipeline.closed_loop.styles.logs import find_drivers
from drivebench_pipeline.config.audits import BUILT_IN, REPLY_TIMEOUT_S, START_TIMEOUT_S
from drivebench_pipeline.config.editing import absolute, add_entry, as_configured
from drivebench_pipeline.domain.tables import Problem
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files.names import as_entry_name
from drivebench_pipeline.models.local.policies import policy_launch, serving
from drivebench_pipeline.project import LOG_FOLDER, Project

_NAME = re.compile(r"(?!null$)[a-z0-9][a-z0-9_.-]{0,55}", re.IGNORECASE)


@dataclass(frozen=True)
class SimulationOptions:
    """The command's arguments; docs/simulate.md explains them."""

    policy: str = BUILT_IN
    name: str | None = None
    out: Path | None = None
    simulator: str = "replay"
    source: str | None = None
    n_routes: int | None = None
    scenarios: Sequence[str] = ()
    styles: Sequence[str] = ()
    drivers: str | None = None
    targets: Sequence[str] = ()
    embeddings: Path | None = None
    n_synthetic_drivers: int = 0
    options: Mapping[str, Any] = field(default_factory=dict)
    files: Sequence[Path] = ()
    rules: RolloutSettings = field(default_factory=RolloutSettings)
    trials: int = 1
    seed: int = 0
    timeouts_s: tuple[float, float] = (START_TIMEOUT_S, REPLY_TIMEOUT_S)
    retry_failed: bool = False


@dataclass(frozen=True)
class SimulationResult:
    name: str
    folder: Path
    log: Path
    outcome: CampaignResult
    problems: list[Problem]
    n_set_aside: int
    aside: Path
    """Where outdated runs went."""


def simulate(project: Project, order: SimulationOptions) -> SimulationResult:
    kind = "driver_logs" if order.n_synthetic_drivers else "bench2drive"
    name, path = _destination(project, order, kind)
    log = project.root / LOG_FOLDER / f"policy-{name}.log"
    routes, problems = routes_in(
        project, order.simulator, order.source, order.n_routes, order.seed, order.scenarios
    )
    with ExitStack() as stack:
        identity: object = driver.VERSION
        if order.n_synthetic_drivers:
            people = synthetic_drivers.people(order.n_synthetic_drivers, order.seed)
            identity = [identity, synthetic_drivers.VERSION]
            runs = [campaigns.log_run(route, person, order.seed) for route in routes for person in people]
            beside = {f"user_profiles/{person.name}.json": orjson.dumps(person.profile) for person in people}
        else:
            policy: Callable[[], Policy] = driver.BuiltInDriver
            if order.policy != BUILT_IN:
                launch = policy_launch(project, order.policy, order.options, order.files)
                served = stack.enter_context(serving(launch, project.root, log, order.timeouts_s))
                identity, policy = launch.identity, lambda: served
            runs = _runs(order, routes, policy, _targets(project, order, problems))
            beside = {campaigns.SUITE: campaigns.suite_of(routes)}
        folder = stack.enter_context(open_rollout_folder(path))
        outcome = campaigns.drive_all(
            folder,
            runs,
            beside,
            [identity, _label(order.policy), order.seed],
            order.rules,
            retry_failed=order.retry_failed,
            on_progress=project.on_progress,
        )
    if name not in project.config.all_sources:
        add_entry(project.root, "sources", name, {"kind": kind, "path": as_configured(project.root, path)})
    return SimulationResult(name, path, log, outcome, problems, folder.n_archived, folder.archive)


def _label(policy: str) -> str:
    """Without the folder, so that a project can move."""
    return Path(policy).name.replace(".py:", ":")


def _destination(project: Project, order: SimulationOptions, kind: str) -> tuple[str, Path]:
    """The source's name and folder. A name that the project has already keeps its folder."""
    words = [
        order.source or order.simulator,
        "drivers" if order.n_synthetic_drivers else _label(order.policy),
    ]
    words += ["personal"] if order.drivers or order.targets or order.embeddings else []
    name = order.name or as_entry_name("_".join(words))
    if not _NAME.fullmatch(name):
        raise InputError("--name", f"{name!r} is unusable", "Use up to 56 letters, digits, `_`, `-` and `.`.")
    sources = project.config.all_sources
    usual = project.path(sources[name].path if name in sources else f"rollouts/{name}")
    path = absolute(order.out) if order.out else usual
    for known, entry in sources.items():
        is_here = project.path(entry.path).resolve() == path.resolve()
        if is_here and entry.kind == kind:
            return known, path
        if is_here or known.lower() == name.lower():
            problem = f"the project's source {known!r} is something else, in {entry.path}"
            raise InputError("--name", problem, "Choose another --name or --out.")
    return name, path


def _targets(project: Project, order: SimulationOptions, problems: list[Problem]) -> Sequence[Target | None]:
    if not (order.drivers or order.targets or order.embeddings):
        return [None]
    known = {name: e.path for name, e in project.config.all_sources.items() if e.kind == "driver_logs"}
    named = order.drivers or (next(iter(known)) if len(known) == 1 else None)
    if named is None and (order.policy == BUILT_IN or not order.embeddings):
        raise InputError("--driver", "needs the drivers' logs", "Name their source or folder with --drivers.")
    if named and named not in known and not Path(named).is_dir():
        raise InputError(
            "--drivers", f"{named!r} is no folder or source of driver logs", suggest(named, known)
        )
    drivers = find_drivers(project.path(known[named]) if named in known else Path(named)) if named else {}
    targets, warnings = targets_of(drivers, order.embeddings, order.targets, project.cache_dir)
    problems += warnings
    if order.policy != BUILT_IN:
        return targets
    too_little = "The logs hold too little driving, with its `speed_limit`, to fit the built-in driver."
    if not any(target["habits"] for target in targets):
        raise InputError("--drivers", too_little, "Check that they are in the layout of PDD.")
    problems += [
        Problem(item=t["id"], severity="error", message=too_little) for t in targets if not t["habits"]
    ]
    return [target for target in targets if target["habits"]]


def _runs(
    order: SimulationOptions,
    routes: Sequence[Route],
    policy: Callable[[], Policy],
    targets: Sequence[Target | None],
) -> list[PlannedRollout]:
    """Route by route, since a scene is built once for all its runs."""
    instructions = instructions_of(order.styles)
    if order.policy == BUILT_IN and (unknown := sorted(instructions.keys() - STYLES.keys())):
        raise InputError(
            "--style", f"the built-in driver has no style {unknown[0]!r}", suggest(unknown[0], STYLES)
        )
    styles: Sequence[str | None] = list(instructions) or [None]
    return [
        campaigns.result_run(
            route,
            {
                "seed": campaigns.policy_seed(order.seed, route, trial),
                "style": style,
                "instruction": style and instructions[style],
                "driver": target,
            },
            policy,
            policy=_label(order.policy),
            style=style,
            target_driver=target and target["id"],
            trial=trial,
        )
        for route, style, target, trial in itertools.product(routes, styles, targets, range(order.trials))
    ]
