"""Which models and sources a question audit covers, and saving that to the configuration."""

from dataclasses import replace

from drivebench_pipeline.config.audits import KEY, QuestionAudit
from drivebench_pipeline.config.documents import parse_document
from drivebench_pipeline.config.editing import add_section
from drivebench_pipeline.config.models import BaselineEntry, CallableEntry, StoredEntry
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.models.selection import models_for, tasks_for
from drivebench_pipeline.project import Context, Project, RunOptions
from drivebench_pipeline.sources.catalog import catalog

FREE_MODEL = "rule_based"
_NOT_BY_DEFAULT = (StoredEntry, BaselineEntry, CallableEntry)


def audit_of(project: Context) -> QuestionAudit:
    """Return the configured question audit, or one with the defaults."""
    return project.config.question_audit or QuestionAudit()


def audited_models(project: Context, source: str) -> list[str]:
    """List the models that are audited on a source."""
    audit = project.config.question_audit
    if audit is None or not catalog(project).is_among(source, audit.sources):
        return []
    answering = models_for(project, source)
    return [m for m in _named_models(project) if m in answering and "qa" in tasks_for(project, m, source)]


def audited_sources(project: Context) -> list[str]:
    """List the sources on which some model is audited."""
    if project.config.question_audit is None:
        return []
    return [source for source in catalog(project).names if audited_models(project, source)]


def held_out_model(project: Context, source: str) -> str | None:
    """The model that has no part in choosing the exported subset. A lone model has to choose."""
    models, wanted = audited_models(project, source), audit_of(project).held_out
    if len(models) < 2:
        return None
    return wanted if wanted in models else models[-1]


def check_question_audit(project: Project) -> None:
    """Raise `InputError` if `question_audit` names a model or source that cannot be audited."""
    if (audit := project.config.question_audit) is None:
        return

    def refuse(key: str, problem: str, remedy: str) -> InputError:
        return InputError(parse_document(project.config_path).place([KEY, key]), problem, remedy)

    for model in audit.models or []:
        if found := _why_not_auditable(project, model):
            raise refuse("models", *found)
    if audit.held_out is not None and audit.held_out not in (models := _named_models(project)):
        raise refuse("held_out", f"{audit.held_out!r} is not audited", suggest(audit.held_out, models))
    known = catalog(project).known_names
    for source in audit.sources or []:
        if source not in known and not project.options.sources:  # Narrowing opens no other source.
            raise refuse("sources", f"unknown source {source!r}", suggest(source, known))


def first_audit(project: Project) -> QuestionAudit | None:
    """Make the audit that the command line asks for. None if one is configured already.

    It names its models, so that one added later costs nothing unasked.
    """
    wanted, configured = project.options.models, project.config.question_audit
    for model in wanted:
        if found := _why_not_auditable(project, model):
            raise InputError("--model", *found)
        if configured and model not in _named_models(project):
            raise InputError("--model", f"{model!r} is not audited", f"Add it to `{KEY}.models`.")
    if configured:
        return None
    models = [m for m in _named_models(project) if not _why_not_auditable(project, m)]
    models = list(dict.fromkeys([*(m for m in models if not wanted or m == FREE_MODEL), *wanted]))
    if not any(set(models).intersection(models_for(project, source)) for source in catalog(project).names):
        remedy = "Add a source of questions, and a model that can be asked them."
        raise InputError(project.config_path, "has nothing to audit", remedy)
    return QuestionAudit(models=models, sources=list(project.options.sources) or None)


def within_audit(project: Project, audit: QuestionAudit | None) -> RunOptions:
    """This run's options, narrowed so that no model or source outside the audit is paid for."""
    options, audit = project.options, audit or audit_of(project)
    audited, everyone = audit.models or _named_models(project), project.config.all_models
    models = [name for name, entry in everyone.items() if name in audited or isinstance(entry, BaselineEntry)]
    return replace(
        options,
        models=options.models or (models if len(models) < len(everyone) else ()),
        sources=options.sources or audit.sources or (),
    )


def save_audit(project: Project, audit: QuestionAudit) -> None:
    """Add an audit to the configuration. Otherwise the next run would drop its rows."""
    add_section(project.root, KEY, audit.model_dump(exclude_defaults=True))


def _named_models(project: Context) -> list[str]:
    """By default the rule-based baseline, then every configured model that can be asked."""
    models = project.config.models
    asked = [name for name, entry in models.items() if not isinstance(entry, _NOT_BY_DEFAULT)]
    free = [FREE_MODEL] if isinstance(project.config.all_models[FREE_MODEL], BaselineEntry) else []
    return list(dict.fromkeys(audit_of(project).models or [*free, *asked]))


def _why_not_auditable(project: Project, model: str) -> tuple[str, str] | None:
    """The problem and its remedy."""
    entry = project.config.all_models.get(model)
    if entry is None:
        return f"unknown model {model!r}", suggest(model, project.config.all_models)
    if isinstance(entry, StoredEntry):
        return f"{model!r} is stored outputs, which cannot be asked again", "Name a model that can be run."
    if "qa" not in (entry.supported_tasks if isinstance(entry, BaselineEntry) else entry.tasks):
        return f"{model!r} answers no questions", "Name one that takes the task `qa`."
    return None
