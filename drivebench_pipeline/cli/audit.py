"""The commands `audit routes` and `audit questions`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from drivebench_pipeline.cli import options
from drivebench_pipeline.cli.output import ExitStatus, print_results, say
from drivebench_pipeline.errors import InputError

if TYPE_CHECKING:
    from drivebench_pipeline.project import Project


class _RoutesByDefault(TyperGroup):
    """`audit --replay` is `audit routes --replay`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_named = not args or args[0] in (*self.commands, "--help")
        return super().parse_args(ctx, args if is_named else ["routes", *args])


app = typer.Typer(cls=_RoutesByDefault)


@app.callback(invoke_without_command=True)
def audit(context: typer.Context) -> None:
    """Test whether your routes or questions would notice a worse driver or model.

    Without arguments, it runs every audit in drivebench.yaml, or audits the
    built-in driver if there is none. With an audit's name or an option, such as
    --replay, it is short for `drivebench audit routes`.

    Example:
      drivebench audit questions --plan
    """
    if context.invoked_subcommand is None:
        _every_audit()


@app.command()
def questions(
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Audit this model, as well as the free baseline `rule_based`. Repeat it for several. By "
            "default, every model of the audit.",
        ),
    ] = None,
    source: options.Sources = None,
    scene: options.Scenes = None,
    limit: options.Limit = None,
    max_cost: options.MaxCost = None,
    yes: options.Yes = False,
    no_wait: options.NoWait = False,
    retry_failed: options.RetryFailed = False,
    plan: Annotated[
        bool, typer.Option("--plan", help="Only show what the audit would cost. Nothing is sent or changed.")
    ] = False,
) -> None:
    """Find the questions that a model cannot answer without seeing the scene.

    It asks each question again with a fault in the input, such as no pictures or
    the cause hidden, and compares the answers. That takes up to seven more
    requests per question. The audit is saved in drivebench.yaml as
    `question_audit`, so `drivebench run` keeps it up to date.

    Examples:
      drivebench audit questions --plan
      drivebench audit questions --model mine
    """
    from drivebench_pipeline.audits.questions.scope import (
        check_question_audit,
        first_audit,
        save_audit,
        within_audit,
    )
    from drivebench_pipeline.cli.plan import print_plan
    from drivebench_pipeline.cli.stages import check_and_forewarn, run_and_report
    from drivebench_pipeline.config.schema import project_root
    from drivebench_pipeline.pipeline.plan import make_plan
    from drivebench_pipeline.pipeline.stages import QUESTION_AUDIT
    from drivebench_pipeline.pipeline.writing import check_inputs
    from drivebench_pipeline.project import Project, RunOptions

    scope = RunOptions(source or (), model or (), scene or (), limit, max_cost, retry_failed, yes=yes)
    with Project(project_root(), scope) as project:
        check_question_audit(project)
        scope = within_audit(project, new := first_audit(project))
    with Project(project_root(), scope) as project:
        if new:
            project.config = project.config.model_copy(update={"question_audit": new})
        if plan:
            print_plan(make_plan(project, QUESTION_AUDIT))
            return
        if new:
            check_inputs(project)
            save_audit(project, new)
            say(f"Added `question_audit` to {project.config_path.name}, so `run` keeps it up to date.")
        check_and_forewarn(project)
        status = run_and_report(project, QUESTION_AUDIT, _print_question_audits, wait=not no_wait)
    raise typer.Exit(status)


def _option(metavar: str, text: str) -> Any:
    return typer.Option(
        metavar=metavar, help=text, rich_help_panel="Options that are saved under `audits` in drivebench.yaml"
    )


@app.command()
def routes(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME]...",
            help="Entries of `audits` in drivebench.yaml. By default, all. With --replay, you may also give "
            "the folder of a recorded audit.",
        ),
    ] = None,
    *,
    replay: Annotated[
        bool,
        typer.Option("--replay", help="Analyse the runs that are already recorded, and drive no new ones."),
    ] = False,
    retry_failed: options.RetryFailed = False,
    policy: Annotated[
        str | None,
        _option(
            "POLICY",
            "The policy that drives, as file.py:name or package.module:name. By default, the built-in "
            "driver.",
        ),
    ] = None,
    simulator: Annotated[
        options.Simulator | None,
        _option("NAME", "`replay` is the built-in simulator and the default. `highway` is highway-env."),
    ] = None,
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
        ),
    ] = None,
    scenario: Annotated[
        list[str] | None, _option("NAME", "Drive only this scenario. Repeat it for several. By default, all.")
    ] = None,
    faults: Annotated[
        Path | None,
        _option("FILE", "A YAML file of your own faults. By default, ten built-in faults are used."),
    ] = None,
    baselines: Annotated[
        int | None, _option("N", "How many times each route is driven without a fault. By default, 3.")
    ] = None,
    trials: Annotated[
        int | None, _option("N", "How many times each route is driven with each fault. By default, 5.")
    ] = None,
    seed: Annotated[
        int | None, _option("N", "The random seed for synthetic routes and for faults. By default, 0.")
    ] = None,
    policy_hz: Annotated[
        float | None, _option("HZ", "How many times a second the policy is asked. By default, 20.")
    ] = None,
    search: Annotated[
        bool | None,
        _option(
            "",
            "Also find how strong each fault must be for each route to notice it. By default, this is off.",
        ),
    ] = None,
) -> None:
    """Find the routes on which a driving policy fails once it is given a fault.

    It drives each route as it is, and then with faults such as short sight or
    noisy controls. Every run is recorded, and is not driven again.

    Examples:
      drivebench audit routes --policy my.py:Policy --source nusc
      drivebench audit routes --replay path/to/recording
    """
    from drivebench_pipeline.config.schema import CONFIG_NAME, load_config, project_root
    from drivebench_pipeline.pipeline.audit import audit_named, configure

    flags = {
        **{"policy": policy, "simulator": simulator and simulator.value, "source": source, "routes": routes},
        **{"scenarios": scenario, "faults": faults, "baselines": baselines, "trials": trials, "seed": seed},
        **{"policy_hz": policy_hz, "search": search},
    }
    given = {key: value for key, value in flags.items() if value is not None}
    root, names = project_root(), names or []
    if replay and (given or retry_failed):
        raise InputError(
            "--replay",
            "only reads recorded runs, so it cannot be used with other options",
            "Remove the other options.",
        )
    if given and len(names) > 1:
        raise InputError(
            "NAME",
            "several audits are named, but the options can apply to only one",
            "Give one name, or none.",
        )
    is_first = not (names or replay or ((root / CONFIG_NAME).exists() and load_config(root).audits))
    if given or is_first:
        names = [configure(root, next(iter(names), None), given)]
    chosen = [audit_named(root, name, replay=replay) for name in names]
    raise typer.Exit(_update(root, chosen, replay=replay, retry_failed=retry_failed))


def _print_question_audits(project: "Project") -> None:
    from drivebench_pipeline.audits.questions.display import printed_results
    from drivebench_pipeline.pipeline.stages import FAULT_COSTS

    print_results(printed_results(project, FAULT_COSTS))


def _every_audit() -> None:
    """Run the configured audits. A project that audits only questions gets no route audit."""
    from drivebench_pipeline.config.schema import CONFIG_NAME, load_config, project_root

    root = project_root()
    config = load_config(root) if (root / CONFIG_NAME).exists() else None
    if not (config and config.question_audit):
        return routes()
    statuses = [0]
    for command in (questions, routes) if config.audits else (questions,):
        try:
            command()
        except typer.Exit as ended:
            statuses.append(ended.exit_code)
    raise typer.Exit(max(statuses))


def _update(root: Path, names: Sequence[str], *, replay: bool, retry_failed: bool) -> ExitStatus:
    from drivebench_pipeline.cli.stages import run_and_report
    from drivebench_pipeline.pipeline.audit import replaying
    from drivebench_pipeline.pipeline.stages import AUDIT, DRIVE_AUDITS, REPLAY_AUDITS
    from drivebench_pipeline.project import Project, RunOptions

    stages = (() if replay else DRIVE_AUDITS.stages) + REPLAY_AUDITS.stages + AUDIT.stages
    scope = RunOptions(audits=names, retry_failed=retry_failed)
    with replaying(root, names) if replay else Project(root, scope) as project:
        return run_and_report(project, stages, _print_findings)


def _print_findings(project: "Project") -> None:
    from drivebench_pipeline.audits.routes.display import printed_results

    print_results(printed_results(project))
