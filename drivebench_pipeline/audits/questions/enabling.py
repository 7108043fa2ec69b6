"""Asking for an audit from the command line. It is written down, or the next run would drop its rows."""

from dataclasses import replace

from drivebench_pipeline.audits.questions.scope import FREE_MODEL, audit_of, named_models, why_not_auditable
from drivebench_pipeline.config.editing import add_section
from drivebench_pipeline.config.local import BaselineEntry
from drivebench_pipeline.config.question_audit import KEY, QuestionAudit
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.roster import models_for
from drivebench_pipeline.project import Project, RunOptions
from drivebench_pipeline.sources.catalog import catalog


def first_audit(project: Project) -> QuestionAudit | None:
    """None if there is one already. It names its models, so that one added later costs nothing unasked."""
    wanted, configured = project.options.models, project.config.question_audit
    for model in wanted:
        if found := why_not_auditable(project, model):
            raise InputError("--model", *found)
        if configured and model not in named_models(project):
            raise InputError("--model", f"{model!r} is not audited", f"Add it to `{KEY}.models`.")
    if configured:
        return None
    models = [m for m in named_models(project) if not why_not_auditable(project, m)]
    models = list(dict.fromkeys([*(m for m in models if not wanted or m == FREE_MODEL), *wanted]))
    if not any(set(models).intersection(models_for(project, source)) for source in catalog(project).names):
        remedy = "Add a source of questions, and a model that can be asked them."
        raise InputError(project.config_path, "has nothing to audit", remedy)
    return QuestionAudit(models=models, sources=list(project.options.sources) or None)


def within_audit(project: Project, audit: QuestionAudit | None) -> RunOptions:
    """This run's options, narrowed so that no model or source outside the audit is paid for."""
    options, audit = project.options, audit or audit_of(project)
    audited, everyone = audit.models or named_models(project), project.config.all_models
    models = [name for name, entry in everyone.items() if name in audited or isinstance(entry, BaselineEntry)]
    return replace(
        options,
        models=options.models or (models if len(models) < len(everyone) else ()),
        sources=options.sources or audit.sources or (),
    )


def save_audit(project: Project, audit: QuestionAudit) -> None:
    add_section(project.root, KEY, audit.model_dump(exclude_defaults=True))
