"""`audit questions`."""

from typing import TYPE_CHECKING, Annotated

import typer

from drivebench_pipeline.cli import options
from drivebench_pipeline.cli.output import print_sheet, say

if TYPE_CHECKING:
    from drivebench_pipeline.project import Project


def questions(
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Audit this model, beside the free baseline. Repeatable."),
    ] = None,
    source: options.Sources = None,
    scene: options.Scenes = None,
    limit: options.Limit = None,
    max_cost: options.MaxCost = None,
    yes: options.Yes = False,
    no_wait: options.NoWait = False,
    retry_failed: options.RetryFailed = False,
    plan: Annotated[bool, typer.Option("--plan", help="Price the audit; send and change nothing.")] = False,
) -> None:
    """Degrade what models see, and find the questions that notice. Up to seven more requests a question."""
    from drivebench_pipeline.audits.questions.enabling import first_audit, save_audit, within_audit
    from drivebench_pipeline.audits.questions.scope import check_question_audit
    from drivebench_pipeline.cli.plan import print_plan
    from drivebench_pipeline.cli.progress import showing_progress
    from drivebench_pipeline.cli.running import check_and_forewarn, run_stages
    from drivebench_pipeline.config.loading import project_root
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
            with showing_progress(project):
                found = make_plan(project, QUESTION_AUDIT)
            print_plan(found)
            return
        if new:
            check_inputs(project)
            save_audit(project, new)
            say(f"Added `question_audit` to {project.config_path.name}, so `run` keeps it up to date.")
        check_and_forewarn(project)
        status = run_stages(project, QUESTION_AUDIT, print_question_audits, wait=not no_wait)
    raise typer.Exit(status)


def run_question_audits() -> int:
    """The configured audit's exit status."""
    try:
        questions()
    except typer.Exit as ended:
        return ended.exit_code
    return 0


def print_question_audits(project: "Project") -> None:
    from drivebench_pipeline.audits.questions.scope import audited_sources
    from drivebench_pipeline.audits.questions.sheets import audit_sheets, audit_tables, subset_verdict
    from drivebench_pipeline.pipeline.stages import FAULT_COSTS

    for source in audited_sources(project):
        tables = audit_tables(project, source, FAULT_COSTS.unfinished(project, source))
        for sheet in audit_sheets(source, tables, by_category=False):
            print_sheet(sheet)
        if tables["audited_questions"]:
            say(subset_verdict(tables))
