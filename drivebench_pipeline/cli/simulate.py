"""The command `simulate`."""

import json
import math
from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from drivebench_pipeline.cli import options
from drivebench_pipeline.cli.output import ExitStatus, complain, print_table, say
from drivebench_pipeline.config.audits import (
    BUILT_IN,
    PLUG_IN_CAMERA_HZ,
    REPLY_TIMEOUT_S,
    SIMULATION_HZ,
    START_TIMEOUT_S,
    ticks_at,
)
from drivebench_pipeline.domain.text import counted
from drivebench_pipeline.errors import InputError

if TYPE_CHECKING:
    from drivebench_pipeline.pipeline.simulate import SimulationOptions, SimulationResult

_SHOWN_ERRORS = 10


class _Protocol(StrEnum):
    STANDARD = "standard"
    FIRST_COLLISION = "first_collision"


def _option(metavar: str, text: str, **limits: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, **limits)


def simulate(
    policy: Annotated[
        str,
        typer.Argument(
            help="The policy that drives: builtin, file.py:name, package.module:name or the name of an "
            "entry point."
        ),
    ] = BUILT_IN,
    *,
    simulator: Annotated[
        options.Simulator,
        _option("NAME", "`replay` is the built-in simulator, and `highway` is highway-env."),
    ] = options.Simulator.REPLAY,
    source: Annotated[
        str | None,
        _option("NAME", "Drive the routes of this source's logs. By default, the routes are synthetic."),
    ] = None,
    routes: Annotated[
        int | None,
        _option(
            "N",
            "The number of routes. By default, one for each log or synthetic scenario, or two for each "
            "highway-env scenario.",
            min=1,
            max=10_000,
        ),
    ] = None,
    scenario: Annotated[
        list[str] | None, _option("NAME", "Drive only this scenario. Repeat it for several. By default, all.")
    ] = None,
    style: Annotated[
        list[str] | None,
        _option(
            "NAME[=TEXT]",
            "Drive in this style: aggressive, neutral, conservative, or your own as NAME=INSTRUCTION. "
            "Repeat it for several. By default, no style is asked for.",
        ),
    ] = None,
    drivers: Annotated[
        str | None, _option("SOURCE", "Imitate each driver in this source or folder of driver logs.")
    ] = None,
    driver: Annotated[
        list[str] | None, _option("ID", "Imitate only this driver. Repeat it for several.")
    ] = None,
    embeddings: Annotated[
        Path | None,
        _option(
            "FILE",
            "A JSON file with a list of numbers for each driver, which your policy gets as that driver's "
            "`embedding`.",
        ),
    ] = None,
    synthetic_drivers: Annotated[
        int,
        _option("N", "Write the logs of N synthetic drivers, instead of testing a policy.", min=0, max=99),
    ] = 0,
    protocol: Annotated[
        _Protocol,
        _option(
            "NAME", "With `first_collision`, a collision ends the route. With `standard`, the drive goes on."
        ),
    ] = _Protocol.STANDARD,
    trials: Annotated[int, _option("N", "How many times each route is driven.", min=1, max=100)] = 1,
    seed: Annotated[
        int, _option("N", "The random seed for synthetic routes and for the policy.", min=0, max=10**6)
    ] = 0,
    option: Annotated[
        list[str] | None, _option("KEY=VALUE", "An argument for your policy. Repeat it for several.")
    ] = None,
    file: Annotated[
        list[Path] | None,
        _option(
            "PATH",
            "A file that your policy depends on, such as its weights. When it changes, the routes are "
            "driven again. Repeat it for several.",
        ),
    ] = None,
    policy_hz: Annotated[
        float, _option("HZ", "How many times a second the policy is asked.")
    ] = SIMULATION_HZ,
    camera_hz: Annotated[
        float | None,
        _option(
            "HZ",
            "How many times a second your policy gets new camera frames. By default, 2. With 0 it gets none.",
        ),
    ] = None,
    timeout: Annotated[
        float, _option("SECONDS", "How long your policy may take for each reply.", min=0.01)
    ] = REPLY_TIMEOUT_S,
    start_timeout: Annotated[
        float, _option("SECONDS", "How long your policy may take to load.", min=0.01)
    ] = START_TIMEOUT_S,
    name: Annotated[
        str | None,
        typer.Option(
            help="The name of the source that the results become. By default, it is made from the "
            "simulator's and the policy's names."
        ),
    ] = None,
    out: Annotated[
        Path | None, _option("DIR", "The folder for the results. By default, rollouts/NAME in the project.")
    ] = None,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Also drive again the runs in which the policy crashed.")
    ] = False,
) -> None:
    """Let a policy drive in a simulator, and add the results to the project.

    `drivebench run` then scores them. If you repeat the command, it drives only
    the runs that are missing or out of date. These simulators are not CARLA, so
    their scores cannot be compared with published ones.

    Examples:
      drivebench simulate --style aggressive --style conservative
      drivebench simulate my_policy.py:Policy --source nusc
    """
    from drivebench_pipeline.closed_loop.rollouts.rollout import RolloutSettings
    from drivebench_pipeline.config.schema import CONFIG_NAME, project_root
    from drivebench_pipeline.pipeline import simulate as simulating
    from drivebench_pipeline.pipeline.add import init_project
    from drivebench_pipeline.project import Project

    if camera_hz is None:
        camera_hz = 0 if policy == BUILT_IN else PLUG_IN_CAMERA_HZ
    if math.isnan(timeout + start_timeout):
        raise InputError("--timeout", "is not a number", "Give a number of seconds.")
    wanted = simulating.SimulationOptions(
        policy=policy,
        name=name,
        out=out,
        simulator=simulator.value,
        source=source,
        n_routes=routes,
        scenarios=scenario or (),
        styles=style or (),
        drivers=drivers,
        targets=driver or (),
        embeddings=embeddings,
        n_synthetic_drivers=synthetic_drivers,
        options=dict(map(_keyword, option or ())),
        files=file or (),
        rules=RolloutSettings(
            protocol.value,
            _ticks("--policy-hz", policy_hz),
            _ticks("--camera-hz", camera_hz) if camera_hz else 0,
        ),
        trials=trials,
        seed=seed,
        timeouts_s=(start_timeout, timeout),
        retry_failed=retry_failed,
    )
    _check(wanted, is_plug_in=policy != BUILT_IN)
    if not (project_root() / CONFIG_NAME).exists():
        init_project(project_root())
    with Project(project_root()) as project:
        done = simulating.simulate(project, wanted)
    _report(done)
    has_failed = any(run["error"] for run in done.outcome.records) or any(
        problem.severity == "error" for problem in done.problems
    )
    raise typer.Exit(ExitStatus.ITEMS_FAILED if has_failed else ExitStatus.DONE)


def _ticks(flag: str, hz: float) -> int:
    try:
        return ticks_at(hz)
    except ValueError as error:
        raise InputError(flag, str(error), f"Replace {hz:g} with such a rate.") from None


def _keyword(written: str) -> tuple[str, Any]:
    """Split KEY=VALUE. The value is JSON where it can be read as that, and else text."""
    key, equals, value = written.partition("=")
    if not (key.isidentifier() and equals):
        raise InputError(
            "--option", f"{written!r} is not an argument's name with a value", "Write it as KEY=VALUE."
        )
    try:
        return key, json.loads(value, parse_constant=str)
    except (ValueError, RecursionError):
        return key, value


def _check(wanted: "SimulationOptions", *, is_plug_in: bool) -> None:
    """Refuse a flag that could have no effect."""
    is_briefed = wanted.styles or wanted.drivers or wanted.targets or wanted.embeddings or wanted.trials > 1
    clashes = (
        ("--source", wanted.source and wanted.simulator != "replay", "--simulator highway"),
        ("--source", wanted.source and wanted.scenarios, "--scenario"),
        ("--synthetic-drivers", wanted.n_synthetic_drivers and is_plug_in, "a plug-in"),
        ("--synthetic-drivers", wanted.n_synthetic_drivers and is_briefed, "a style, a driver or trials"),
        ("--option", wanted.options and not is_plug_in, "the built-in driver"),
        ("--file", wanted.files and not is_plug_in, "the built-in driver"),
        ("--embeddings", wanted.embeddings and not is_plug_in, "the built-in driver"),
    )
    for flag, does_clash, other in clashes:
        if does_clash:
            raise InputError(flag, f"cannot be used with {other}", "Leave one of them out.")
    if not wanted.policy.strip():
        raise InputError("POLICY", "is empty", "Write it as `file.py:name`, or leave it out.")


def _report(done: "SimulationResult") -> None:
    outcome = done.outcome
    counts = Counter(
        (run["style"] or "", run["target_driver"] or "", run["status"]) for run in outcome.records
    )
    print_table(("style", "driver", "status", "runs"), [(*key, n) for key, n in sorted(counts.items())])
    for problem in done.problems:
        complain(f"{problem.severity.title()}: {problem.item}: {problem.message}")
    if crashed := [run for run in outcome.records if run["error"]]:
        for run in crashed[:_SHOWN_ERRORS]:
            complain(f"Error: {run['route']}: {run['error']}")
        log = f" The policy's output is in {done.log}." if done.log.exists() else ""
        complain(f"{counted(len(crashed), 'run')} crashed; --retry-failed redoes them.{log}")
    if done.n_set_aside:
        moved = counted(done.n_set_aside, "run")
        say(f"Moved {moved} to {done.aside}, because the policy, settings or routes have changed.")
    n_kept = len(outcome.records) - outcome.n_driven
    driven = counted(outcome.n_driven, "run")
    say(
        f"Drove {driven} and kept {n_kept} from before. The results are in {done.folder} "
        f"(sources.{done.name})."
    )
    say(
        "This simulator is not CARLA: its scores cannot be compared with published ones. Next: drivebench run"
    )
