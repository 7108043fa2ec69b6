"""Which models and sources a question audit covers."""

from drivebench_pipeline.config.documents import parse_document
from drivebench_pipeline.config.local import BaselineEntry, OutputsEntry
from drivebench_pipeline.config.question_audit import KEY, QuestionAudit
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.models.roster import models_for, tasks_for
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog

FREE_MODEL = "rule_based"


def audit_of(project: Project) -> QuestionAudit:
    return project.config.question_audit or QuestionAudit()


def named_models(project: Project) -> list[str]:
    """By default the rule-based baseline, then every configured model that can be asked."""
    models = project.config.models
    asked = [name for name, entry in models.items() if not isinstance(entry, OutputsEntry | BaselineEntry)]
    free = [FREE_MODEL] if isinstance(project.config.all_models[FREE_MODEL], BaselineEntry) else []
    return list(dict.fromkeys(audit_of(project).models or [*free, *asked]))


def audited_models(project: Project, source: str) -> list[str]:
    audit = project.config.question_audit
    if audit is None or not catalog(project).is_among(source, audit.sources):
        return []
    answering = models_for(project, source)
    return [m for m in named_models(project) if m in answering and "qa" in tasks_for(project, m, source)]


def audited_sources(project: Project) -> list[str]:
    if project.config.question_audit is None:
        return []
    return [source for source in catalog(project).names if audited_models(project, source)]


def held_out_model(project: Project, source: str) -> str | None:
    """The model that has no part in choosing the exported subset. A lone model has to choose."""
    models, wanted = audited_models(project, source), audit_of(project).held_out
    return None if len(models) < 2 else wanted if wanted in models else models[-1]


def why_not_auditable(project: Project, model: str) -> tuple[str, str] | None:
    """The problem and its remedy."""
    entry = project.config.all_models.get(model)
    if entry is None:
        return f"unknown model {model!r}", suggest(model, project.config.all_models)
    if isinstance(entry, OutputsEntry):
        return f"{model!r} is stored outputs, which cannot be asked again", "Name a model that can be run."
    if "qa" not in (entry.supported_tasks if isinstance(entry, BaselineEntry) else entry.tasks):
        return f"{model!r} answers no questions", "Name one that takes the task `qa`."
    return None


def check_question_audit(project: Project) -> None:
    if (audit := project.config.question_audit) is None:
        return

    def refuse(key: str, problem: str, remedy: str) -> InputError:
        return InputError(parse_document(project.config_path).place([KEY, key]), problem, remedy)

    for model in audit.models or []:
        if found := why_not_auditable(project, model):
            raise refuse("models", *found)
    if audit.held_out is not None and audit.held_out not in (models := named_models(project)):
        raise refuse("held_out", f"{audit.held_out!r} is not audited", suggest(audit.held_out, models))
    known = catalog(project).known_names
    for source in audit.sources or []:
        if source not in known and not project.options.sources:  # Narrowing opens no other source.
            raise refuse("sources", f"unknown source {source!r}", suggest(source, known))
