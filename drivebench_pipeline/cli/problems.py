"""What a run prints of its problems."""

from collections import Counter, defaultdict

from drivebench_pipeline.cli.output import complain
from drivebench_pipeline.domain.wording import counted, first_few
from drivebench_pipeline.pipeline.scope import manifests_in_scope
from drivebench_pipeline.pipeline.stages import Stages
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.tables.bookkeeping import PROBLEMS

PROBLEMS_SHOWN = 8


def print_problems(project: Project, stages: Stages) -> None:
    problems = [
        (manifest, problem)
        for manifest in manifests_in_scope(project, stages)
        if PROBLEMS.name in manifest.files
        for problem in project.lake.read_file(PROBLEMS, manifest.files[PROBLEMS.name])
    ]
    if not problems:
        return
    alike = defaultdict(list)
    for manifest, problem in sorted(problems, key=lambda pair: pair[1].severity):
        place = "/".join(filter(None, [manifest.partition.model, manifest.partition.source]))
        alike[problem.severity, manifest.stage, place, problem.message].append(problem.item)
    complain("")
    for (severity, stage, place, message), items in list(alike.items())[:PROBLEMS_SHOWN]:
        is_named = len(items) == 1 and message.startswith(f"{items[0]}: ")
        where = place if is_named else f"{place}/{first_few(items, 1)}"
        complain(f"{severity} in {stage}, {where}: {message}")
    counts = Counter(problem.severity for _, problem in problems)
    totals = " and ".join(counted(count, severity) for severity, count in sorted(counts.items()))
    complain(f"{totals} in all: drivebench sql 'SELECT * FROM problems'")
