"""How many samples of each source get questions."""

from drivebench_pipeline.config.documents import parse_document
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog


def budget_of(project: Project, source: str) -> int | None:
    """None where all are kept. An imported release always is: its denominator is the published one."""
    budget, sources = project.config.selection.budget, catalog(project)
    if sources.source(source).is_benchmark:
        return None
    if not isinstance(budget, dict):
        return budget
    by_entry = (count for name, count in budget.items() if sources.is_among(source, [name]))
    return budget.get(source) or next(by_entry, None)


def check_budgets(project: Project) -> None:
    """A mistyped name would leave its source without a budget, and every sample would be paid for."""
    budget, sources = project.config.selection.budget, catalog(project)
    for name in budget if isinstance(budget, dict) else ():
        named = [source for source in sources.names if sources.is_among(source, [name])]
        # Under `--source` the other entries are not opened, so what they would expand to is unknown.
        unopened = project.options.sources and any(name.startswith(f"{s}_") for s in project.config.sources)
        if name not in sources.known_names and not unopened:
            problem, remedy = f"unknown source {name!r}", suggest(name, sources.known_names)
        elif any(sources.source(source).is_benchmark for source in named):
            problem, remedy = "is an imported release, which is never thinned", "Try `run --limit` instead."
        else:
            continue
        where = parse_document(project.config_path).place(["selection", "budget", name])
        raise InputError(where, problem, remedy)
