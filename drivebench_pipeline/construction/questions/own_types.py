"""The user's own question types, which `questions.types` names."""

from string import Formatter

from drivebench_pipeline.construction.categories import BY_NAME
from drivebench_pipeline.construction.questions.question_types import QUESTION_TYPES, QuestionType
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.models.local.launching import code_fingerprint, explained, imported
from drivebench_pipeline.project import Project, service


@service
def own_types_settings(project: Project) -> dict[str, object]:
    """What the plug-ins add to the things that questions are made from. Without any, nothing."""
    hashes = [code_fingerprint(project, target) for target in project.config.questions.types]
    return {"question types": hashes} if hashes else {}


@service
def own_types(project: Project) -> list[QuestionType]:
    """Load and check the plug-ins."""
    found: list[QuestionType] = []
    for target in project.config.questions.types:
        try:
            with imported(project, target, QuestionType, "QuestionType") as kind:
                _check(target, kind, {known.wording for known in (*QUESTION_TYPES, *found)})
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            remedy = "Correct it, or take it out of `questions.types`."
            raise InputError(target, f"cannot be loaded: {explained(error)}", remedy) from None
        found.append(kind)
    return found


def _check(target: str, kind: QuestionType, taken: set[str]) -> None:
    for name in filter(None, (kind.category, kind.none_category)):
        if name not in BY_NAME:
            raise InputError(target, f"unknown category {name!r}", suggest(name, BY_NAME))
    if "{red}" not in kind.wording:
        raise InputError(target, "has no {red} in its wording", "Write it where the marked subject is meant.")
    if kind.wording in taken:
        raise InputError(target, "has the wording of another question type", "Give it its own.")
    subjects = {"red", "blue"} if kind.n_subjects == 2 and not kind.none_category else {"red"}
    for field in ("wording", "premise", "if_yes", "if_no"):
        known = subjects | {"m"} if field.startswith("if_") else subjects
        for _, slot, _, _ in Formatter().parse(getattr(kind, field) or ""):
            if slot is not None and slot not in known:
                raise InputError(target, f"has {{{slot}}} in its `{field}`", suggest(slot, known))
