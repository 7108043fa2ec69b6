"""The commands that say what a run would do: `plan` and `preview`."""

from collections.abc import Iterable
from enum import StrEnum
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from drivebench_pipeline.cli import options
from drivebench_pipeline.cli.output import complain, print_json, print_table, say
from drivebench_pipeline.domain.text import counted, first_few
from drivebench_pipeline.reporting.display import dollars

if TYPE_CHECKING:
    from drivebench_pipeline.models.estimate import Demand
    from drivebench_pipeline.pipeline.plan import Estimate, Plan


_ERRORS_SHOWN, _NAMES_SHOWN = 5, 2


def plan(
    as_json: options.AsJson = False,
    until: options.Until = None,
    source: options.Sources = None,
    model: options.Models = None,
    scene: options.Scenes = None,
    limit: options.Limit = None,
    questions: options.Questions = None,
    retry_failed: options.RetryFailed = False,
    reselect: options.Reselect = False,
) -> None:
    """Show what `run` would do, why, and what it would cost.

    It lists the stages that have work to do: how many scenes, samples or answers
    each must compute, and how many it must drop because they no longer exist.
    Then it estimates the requests, tokens and cost. It needs no API key, spends
    nothing and changes no table.

    Examples:
      drivebench plan
      drivebench plan --model mine --questions 10
    """
    from drivebench_pipeline.config.schema import project_root
    from drivebench_pipeline.pipeline.consent import source_notices
    from drivebench_pipeline.pipeline.plan import make_plan
    from drivebench_pipeline.pipeline.stages import stages_until
    from drivebench_pipeline.pipeline.writing import forewarnings
    from drivebench_pipeline.project import Project, RunOptions

    scope = RunOptions(
        source or (),
        model or (),
        scene or (),
        limit,
        retry_failed=retry_failed,
        reselect=reselect,
        questions=questions,
    )
    with Project(project_root(), scope) as project:
        for line in (*forewarnings(project), *source_notices(project)):
            complain(line)
        found = make_plan(project, stages_until(until))
    if as_json:
        print_json(found.as_dict())
    else:
        print_plan(found)


def print_plan(found: "Plan") -> None:
    """Print what is stale, what would be asked and the errors that are foreseen."""
    if found.stale:
        _print_stale(found)
    elif found.is_blocked:
        say("Some work remains, but `run` cannot do it until the errors below are fixed.")
    else:
        say("Everything is up to date.")
    if found.demand:
        _print_demand(found)
    elif found.stale:
        say("\nNo request would be sent.")
    if found.errors:
        _print_errors(found)


def print_estimate(found: "Estimate") -> None:
    """Print the paid requests that a run is about to send, and their cost."""
    if found.paid:
        _print_requests(found.paid)
    say(f"\nEstimated cost: {_total(found.cost_usd)}.")
    _print_not_known(found.not_known)


class _Step(StrEnum):
    CLEANUP = "cleanup"
    ALIGNMENT = "alignment"


def preview(
    step: Annotated[
        _Step | None, typer.Argument(help="Show only this step. By default, both are shown.")
    ] = None,
    source: options.Sources = None,
    scene: options.Scenes = None,
    limit: options.Limit = None,
    spend: Annotated[
        bool,
        typer.Option(
            "--spend",
            help="Ask the alignment model, which may cost money. A later run reuses its replies. By "
            "default, rules stand in for the model.",
        ),
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Show what clean-up and alignment would change in the causal graphs.

    Clean-up corrects a graph by fixed rules. Alignment then rewords the
    descriptions that no longer match the graph. This command stores no graph.

    Example:
      drivebench preview cleanup --limit 5
    """
    from drivebench_pipeline.config.schema import project_root
    from drivebench_pipeline.pipeline.plan import make_preview
    from drivebench_pipeline.project import Project, RunOptions

    with Project(project_root(), RunOptions(source or (), (), scene or (), limit)) as project:
        found = make_preview(project, align=step != _Step.CLEANUP, spend=spend)
        cleaned_authors = ", ".join(project.config.cleanup.authors) or "none"
    steps = [step] if step else list(_Step)
    if as_json:
        print_json([change for change in found.changes if change["step"] in steps])
    for shown in [] if as_json else steps:
        columns = ("source", "scene_id", "sample_id", "changed_by", "element", "before", "after")
        changes = [change for change in found.changes if change["step"] == shown]
        if rows := [[change[name] for name in columns] for change in changes]:
            print_table(columns, rows, title=f"{shown.capitalize()}: {len(rows):,} to change")
        else:
            whose = f" (`cleanup.authors`: {cleaned_authors})" if shown == _Step.CLEANUP else ""
            say(f"{shown.capitalize()} would change nothing{whose}.")
    for problem in found.problems:
        complain(problem)
    for line in found.unsent:
        complain(
            f"{line.source}: this preview used rules in place of {line.requests + line.pending:,} replies "
            f"from the alignment model. Add --spend to ask the model (about {dollars(line.cost_usd)})."
        )


def _print_errors(found: "Plan") -> None:
    n_errors = sum(len(error.items) for error in found.errors)
    complain(f"\n`run` would end with {counted(n_errors, 'error')}, whatever the models reply:")
    for error in found.errors[:_ERRORS_SHOWN]:
        items = [item for item in error.items if item != error.source]
        place = "/".join(filter(None, [error.model, error.source, first_few(items, 1)]))
        complain(f"error in {error.stage}, {place}: {error.message}")
    if len(found.errors) > _ERRORS_SHOWN:
        complain("`drivebench plan --json` lists them all.")


def _print_stale(found: "Plan") -> None:
    """A row for each stage. `--json` has one for each source and model too."""
    rows = []
    for stage, group in groupby(found.stale, key=lambda stale: stale.stage):
        parts = list(group)
        counts = sum(part.to_compute for part in parts), sum(part.to_drop for part in parts)
        rows.append(
            (
                stage,
                _distinct(part.source for part in parts),
                _distinct(part.model for part in parts),
                *(f"{count:,}" for count in counts),
                ", ".join(dict.fromkeys(why for part in parts for why in part.reasons or ["removed"])),
            )
        )
    print_table(["stage", "sources", "models", "to compute", "to drop", "why"], rows)


def _distinct(names: Iterable[str | None]) -> str:
    return first_few(list(dict.fromkeys(filter(None, names))), _NAMES_SHOWN)


def _print_requests(lines: list["Demand"]) -> None:
    print_table(
        ["stage", "source", "model", "requests", "in batches", "tokens in", "tokens out", "cost"],
        [
            (
                d.stage if d.basis == "counted" else f"{d.stage} ({d.basis})",
                *(d.source, d.name),
                *(f"{n:,}" for n in (d.requests, d.pending, d.input_tokens, d.output_tokens)),
                dollars(d.cost_usd),
            )
            for d in lines
        ],
        title="Requests (tokens and cost are estimates)",
    )


def _print_not_known(costs: list[str]) -> None:
    if costs:
        say(
            "The estimate leaves out these costs, which depend on what the authoring model replies: "
            f"{'; '.join(costs)}."
        )


def _print_demand(found: "Plan") -> None:
    _print_requests(found.demand)
    budget = "" if found.budget_usd is None else f" of a budget of {dollars(found.budget_usd)}"
    say(f"\nEstimated cost: {_total(found.cost_usd)}. Spent so far: {dollars(found.spent_usd)}{budget}.")
    if found.due != found.demand:
        say(f"Questions that wait for a reviewer would add: {_total(found.after_review_usd)}.")
    if any(line.basis != "counted" for line in found.demand):
        say(
            "For each sample whose graph is not ready yet, the estimate assumes three sets of questions, "
            "which is the most that it can get."
        )
    _print_not_known(found.not_known)
    if found.budget_usd is not None and found.spent_usd + (found.cost_usd or 0) > found.budget_usd:
        say("The budget does not cover this. `run` would finish as many whole samples as it can pay for.")


def _total(cost_usd: float | None) -> str:
    return "unknown, as a model has no price" if cost_usd is None else dollars(cost_usd)
