"""Roll a policy out for `drivebench simulate`, into a folder of runs that is a source of the project."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from drivebench_pipeline.closed_loop.rollouts import campaigns, driver, synthetic_drivers
from drivebench_pipeline.closed_loop.rollouts.campaigns import (
    CampaignResult,
    PlannedRollout,
    open_rollout_folder,
)
from drivebench_pipeline.closed_loop.rollouts.driver import STYLES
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
    """The command's arguments; docs/closed-loop/simulate.md explains them."""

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
    """What was driven, and where it was written."""

    name: str
    folder: Path
    log: Path
    outcome: CampaignResult
    problems: list[Problem]
    n_set_aside: int
    aside: Path
    """Where outdated runs went."""


def simulate(project: Project, options: SimulationOptions) -> SimulationResult:
    """Drive the runs that the folder lacks, and add it to the project's sources."""
    kind = "driver_logs" if options.n_synthetic_drivers else "bench2drive"
    name, path = _destination(project, options, kind)
    log = project.root / LOG_FOLDER / f"policy-{name}.log"
    routes, problems = routes_in(
        project, options.simulator, options.source, options.n_routes, options.seed, options.scenarios
    )
    with ExitStack() as stack:
        identity: object = driver.VERSION
        if options.n_synthetic_drivers:
            people = synthetic_drivers.people(options.n_synthetic_drivers, options.seed)
            identity = [identity, synthetic_drivers.VERSION]
            runs = [campaigns.log_run(route, person, options.seed) for route in routes for person in people]
            beside = {f"user_profiles/{person.name}.json": orjson.dumps(person.profile) for person in people}
        else:
            policy: Callable[[], Policy] = driver.BuiltInDriver
            if options.policy != BUILT_IN:
                launch = policy_launch(project, options.policy, options.options, options.files)
                served = stack.enter_context(serving(launch, project.root, log, options.timeouts_s))
                identity, policy = launch.identity, lambda: served
            runs = _runs(options, routes, policy, _targets(project, options, problems))
            beside = {campaigns.SUITE: campaigns.suite_of(routes)}
        folder = stack.enter_context(open_rollout_folder(path))
        outcome = campaigns.drive_all(
            folder,
            runs,
            beside,
            [identity, _label(options.policy), options.seed],
            options.rules,
            retry_failed=options.retry_failed,
            on_progress=project.on_progress,
        )
    if name not in project.config.all_sources:
        add_entry(project.root, "sources", name, {"kind": kind, "path": as_configured(project.root, path)})
    return SimulationResult(name, path, log, outcome, problems, folder.n_archived, folder.archive)


def _label(policy: str) -> str:
    """Name a policy without its folder, so that a project can move."""
    return Path(policy).name.replace(".py:", ":")


def _destination(project: Project, options: SimulationOptions, kind: str) -> tuple[str, Path]:
    """The source's name and folder. A name that the project has already keeps its folder."""
    who = "drivers" if options.n_synthetic_drivers else _label(options.policy)
    words = [options.source or options.simulator, who]
    words += ["personal"] if options.drivers or options.targets or options.embeddings else []
    name = options.name or as_entry_name("_".join(words))
    if not _NAME.fullmatch(name):
        raise InputError("--name", f"{name!r} is unusable", "Use up to 56 letters, digits, `_`, `-` and `.`.")
    sources = project.config.all_sources
    usual = project.path(sources[name].path if name in sources else f"rollouts/{name}")
    path = absolute(options.out) if options.out else usual
    for known, entry in sources.items():
        is_here = project.path(entry.path).resolve() == path.resolve()
        if is_here and entry.kind == kind:
            return known, path
        if is_here or known.lower() == name.lower():
            problem = f"the project's source {known!r} already holds other data, in {entry.path}"
            raise InputError("--name", problem, "Choose another --name or --out.")
    return name, path


def _targets(
    project: Project, options: SimulationOptions, problems: list[Problem]
) -> Sequence[Target | None]:
    if not (options.drivers or options.targets or options.embeddings):
        return [None]
    known = {name: e.path for name, e in project.config.all_sources.items() if e.kind == "driver_logs"}
    named = options.drivers or (next(iter(known)) if len(known) == 1 else None)
    if named is None and (options.policy == BUILT_IN or not options.embeddings):
        raise InputError("--driver", "needs the drivers' logs", "Name their source or folder with --drivers.")
    if named and named not in known and not Path(named).is_dir():
        raise InputError(
            "--drivers", f"{named!r} is not a folder or a source of driver logs", suggest(named, known)
        )
    drivers = find_drivers(project.path(known[named]) if named in known else Path(named)) if named else {}
    targets, warnings = targets_of(drivers, options.embeddings, options.targets, project.cache_dir)
    problems += warnings
    if options.policy != BUILT_IN:
        return targets
    too_little = "The logs hold too little driving, with its `speed_limit`, to fit the built-in driver."
    if not any(target["habits"] for target in targets):
        raise InputError(
            "--drivers",
            too_little,
            "Check that they are in the layout of the Personalized Driving Dataset (see "
            "docs/closed-loop/driving-styles.md).",
        )
    problems += [
        Problem(item=t["id"], severity="error", message=too_little) for t in targets if not t["habits"]
    ]
    return [target for target in targets if target["habits"]]


def _runs(
    options: SimulationOptions,
    routes: Sequence[Route],
    policy: Callable[[], Policy],
    targets: Sequence[Target | None],
) -> list[PlannedRollout]:
    """Plan the rollouts route by route, since a scene is built once for all its runs."""
    instructions = instructions_of(options.styles)
    if options.policy == BUILT_IN and (unknown := sorted(instructions.keys() - STYLES.keys())):
        raise InputError(
            "--style", f"the built-in driver has no style {unknown[0]!r}", suggest(unknown[0], STYLES)
        )
    styles: Sequence[str | None] = list(instructions) or [None]
    return [
        campaigns.result_run(
            route,
            {
                "seed": campaigns.policy_seed(options.seed, route, trial),
                "style": style,
                "instruction": style and instructions[style],
                "driver": target,
            },
            policy,
            policy=_label(options.policy),
            style=style,
            target_driver=target and target["id"],
            trial=trial,
        )
        for route, style, target, trial in itertools.product(routes, styles, targets, range(options.trials))
    ]
