"""The estimate that comes before a run's requests, and the consent that some runs need.

There are two moments. Before a run writes, `check_sources` looks for a renaming or an upgrade that would cost
a source its answers. Before a phase that may pay, when its questions exist, `check_cost` prices what is left.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from shlex import quote
from typing import Any

import yaml

from drivebench_pipeline.construction.verification.review_files import FOLDER, file_name
from drivebench_pipeline.domain.predictions import PREDICTIONS
from drivebench_pipeline.domain.records import RECORDS
from drivebench_pipeline.domain.text import counted, first_few
from drivebench_pipeline.engine.stage import Stage
from drivebench_pipeline.engine.staleness import why_stale
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.budget import (
    MOST_WITHOUT_CONSENT_USD,
    consent_of,
    is_limited,
    run_started_at,
    spent_usd,
)
from drivebench_pipeline.models.client import is_paid
from drivebench_pipeline.models.estimate import Demand
from drivebench_pipeline.models.journal import open_journal
from drivebench_pipeline.models.selection import tasks_of
from drivebench_pipeline.models.servers import hosted_entries
from drivebench_pipeline.pipeline.plan import Estimate, estimate, rehearsal_of
from drivebench_pipeline.pipeline.scope import partitions_in_scope
from drivebench_pipeline.pipeline.stages import STAGES, Stages
from drivebench_pipeline.pipeline.upgrades import (
    Renaming,
    answered_partitions,
    moved_models,
    record_run,
    renamed_sources,
    upgraded_sources,
    was_upgraded,
)
from drivebench_pipeline.pipeline.writing import retire
from drivebench_pipeline.project import Project, RunOptions
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition

_NAMES_SHOWN = 3
_AGREE = "To agree, run `drivebench run` in a terminal, or with --yes"


@dataclass(frozen=True)
class Proposal:
    """An estimate to show the user before the run goes on."""

    estimate: Estimate
    reasons: Sequence[str]
    """Why it needs consent. There is none if it does not."""


Confirm = Callable[[Proposal], bool]
"""Shows a proposal to the user, and returns whether they agreed."""


def check_sources(project: Project, confirm: Confirm | None = None) -> None:
    """Raise `InputError` unless an upgrade or a renaming costs no answer and no review, or the user agrees.

    With nobody to `confirm`, as in Dagster, it does not rehearse: the sensor would at every tick.
    """
    if not consent_of(project).has_checked_sources:
        _check_sources(project, confirm)
        consent_of(project).has_checked_sources = True


def source_notices(project: Project) -> list[str]:
    """Describe the upgrades and renamings that `check_sources` would look into."""
    upgrades = [
        (f"Another version of drivebench built the questions of {source}. A run asks before replacing them.")
        for source in upgraded_sources(project)
    ]
    return [*upgrades, *map(_renaming, renamed_sources(project))]


def check_cost(
    project: Project,
    stages: Sequence[Stage[Any]],
    partitions: frozenset[Partition],
    selected: Stages,
    confirm: Confirm | None = None,
) -> None:
    """If this work may pay, price the run from here on. Raises `InputError` for want of consent."""
    if not _may_pay(project, stages, partitions):
        return
    has_consent, may_pay_again = project.options.yes or is_limited(project), _may_pay_again(project)
    if not confirm and (project.options.yes or (has_consent and not may_pay_again)):
        return
    with rehearsal_of(project, project.options) as rehearsal:
        found = estimate(rehearsal, selected[selected.index(stages[0]) :], tells_again=may_pay_again)
    if _n_requests(found) <= consent_of(project).shown:
        return
    again = list(_paying_again(project, found.paid))
    reasons = [*again, *([] if has_consent else _too_dear(project, found))]
    remedy = f"{_AGREE}." if again else f"{_AGREE}; or set a limit with --max-cost or `budget_usd`."
    _propose(project, Proposal(found, reasons), confirm, remedy)


def check_step(project: Project, stage: Stage[Any], partitions: Sequence[Partition]) -> None:
    """Make both checks for a step that Dagster launched.

    It answers for all that the project has yet to ask, as the sensor and backfills cut that into runs which
    are each cheap.
    """
    if stage in STAGES and stage.grain in ("block", "model_block", "source"):
        check_sources(project)
        record_run(project, is_up_to_date=False)
        stale = frozenset(partition for partition in partitions if why_stale(project, stage, partition))
        check_cost(project, [stage], stale, STAGES)


def _check_sources(project: Project, confirm: Confirm | None) -> None:
    if project.options.yes and not confirm:
        return
    upgraded, renamed = upgraded_sources(project), renamed_sources(project)
    if not (upgraded or renamed):
        return
    if not confirm:
        problem = "\n".join(["is left as it is until you agree to a change.", *source_notices(project)])
        raise InputError(
            project.root, problem, "Run `drivebench run` to see what it would cost, and to agree."
        )
    whole = RunOptions(sources=project.options.sources, reselect=project.options.reselect)
    with rehearsal_of(project, whole) as rehearsal:
        retire(rehearsal)
        found = estimate(rehearsal, STAGES, tells_again=_may_pay_again(project))
        lost = {source: _n_answers_lost(project, rehearsal, source) for source in upgraded}
    reasons = [_replacing(project, source, n_lost, found) for source, n_lost in lost.items() if n_lost]
    if reasons:
        reasons.append(
            "Until you agree, `sql`, `report` and `export` still show the old questions and results."
        )
    reasons += [_renaming(renaming) for renaming in renamed if _is_costly(renaming, found)]
    if reasons:
        reasons += _paying_again(project, [line for line in found.paid if not lost.get(line.source)])
        _propose(project, Proposal(found, reasons), confirm, f"{_AGREE}.")


def _propose(project: Project, proposal: Proposal, confirm: Confirm | None, remedy: str) -> None:
    consent = consent_of(project)
    is_agreed = confirm is not None and confirm(proposal)
    if proposal.reasons and not is_agreed:
        problem = "\n".join(["the run stops here, as it needs your consent.", *proposal.reasons])
        raise InputError(project.root, problem, remedy)
    consent.is_given |= bool(proposal.reasons)
    consent.shown |= _n_requests(proposal.estimate)


def _n_requests(found: Estimate) -> Counter[tuple[object, ...]]:
    counts: Counter[tuple[object, ...]] = Counter()
    for line in found.paid:
        counts[line.stage, line.name, line.source, line.basis == "again"] += line.requests
    return counts


def _may_pay(project: Project, stages: Sequence[Stage[Any]], partitions: frozenset[Partition]) -> bool:
    return (
        project.options.may_request
        and any(is_paid(project, entry) for _, _, entry in hosted_entries(project))
        and any(
            stage.may_send(stage.inputs(project, partition))
            for stage in stages
            for partition in partitions.intersection(partitions_in_scope(project, stage))
        )
    )


def _may_pay_again(project: Project) -> bool:
    return was_upgraded(project) or bool(moved_models(project))


def _too_dear(project: Project, found: Estimate) -> Iterator[str]:
    if unpriced := sorted({line.name for line in found.paid if line.cost_usd is None}):
        names = first_few(unpriced, _NAMES_SHOWN)
        yield (
            f"No price is known for {names}, so the cost cannot be estimated. You can add `price:` to a "
            "model's entry."
        )
    total_usd = spent_usd(project, run_started_at(project)) + sum(line.cost_usd or 0 for line in found.paid)
    if total_usd > MOST_WITHOUT_CONSENT_USD:
        yield f"It would cost about ${total_usd:,.2f}, which is more than ${MOST_WITHOUT_CONSENT_USD}."


def _paying_again(project: Project, paid: list[Demand]) -> Iterator[str]:
    lines = [line for line in paid if line.basis == "again"]
    paid_before = {total.name for total in open_journal(project).totals()} if lines else set()
    moved = moved_models(project)
    for name in sorted(paid_before & {line.name for line in lines}):
        own = [line for line in lines if line.name == name]
        again = f"{name} would be paid again for {_priced(own, 'answer')}"
        if name in moved:
            keep = f", or add `server: {moved[name]}` to its entry" if moved[name] else ""
            yield f"{again}, because its address changed. To keep its answers, put the address back{keep}."
        elif was_upgraded(project):
            yield (
                f"{again}, as drivebench was upgraded and the requests are no longer the same. If a packaged "
                "prompt changed, a copy of the earlier one in the project's prompts/ keeps the answers."
            )


def _priced(lines: list[Demand], noun: str) -> str:
    costs = [line.cost_usd for line in lines]
    cost = "at an unknown price" if None in costs else f"about ${max(sum(filter(None, costs)), 0.01):,.2f}"
    return f"{counted(sum(line.requests for line in lines), noun)} ({cost})"


def _n_answers_lost(project: Project, rehearsal: Project, source: str) -> int:
    """How many stored answers are to questions that the rehearsal no longer has."""
    n_lost = 0
    for manifest in answered_partitions(project, source):
        if project.lake.is_intact(manifest):
            kept = {(t.answer_key, t.asked_fingerprint) for t in tasks_of(rehearsal, manifest.partition)}
            rows = project.lake.read_file(PREDICTIONS, manifest.files[PREDICTIONS.name])
            n_lost += sum(
                r.status != "error" and (r.answer_key, r.asked_fingerprint) not in kept for r in rows
            )
        else:
            n_lost += manifest.count("done", "pending")
    return n_lost


def _replacing(project: Project, source: str, n_answers: int, found: Estimate) -> str:
    lines = [line for line in found.paid if line.source == source]
    cost = f" The new ones would take {_priced(lines, 'paid request')}." if lines else ""
    folder = f"editions/{file_name(source)}"
    entry = {"kind": "causaldrivebench", "path": f"{folder}/huggingface", **_images_of(project, source)}
    line = yaml.safe_dump(entry, default_flow_style=True, sort_keys=False, width=math.inf)
    places = f"--source {quote(source)} --out {quote(folder)}"
    return (
        f"Another version of drivebench built the questions of {source}. This one would replace them, and "
        f"drop {counted(n_answers, 'answer')}.{cost}\nTo keep the old questions beside the new ones, export "
        f"them first:\n  drivebench export {places} --format huggingface --splits test=1 --allow-leaks\nand "
        "add the export under `sources:`, as below. The old answers are then reused at no cost.\n  "
        f"{source}-old: {line.strip()}"
    )


def _images_of(project: Project, source: str) -> dict[str, object]:
    """The `images` of a release of this source, which ships no frames."""
    for _, file in project.lake.files(RECORDS, Partition(source)):
        for record in project.lake.read_file(RECORDS, file):
            for image in record.images:
                folder = catalog(project).source(source).image_path(image).parents[image.path.count("/")]
                return {"images": {record.dataset: project.shown(folder)}}
    return {}


def _is_costly(renaming: Renaming, found: Estimate) -> bool:
    asked = {line.name for line in found.paid if line.source == renaming.new}
    return renaming.has_orphaned_reviews or not asked.isdisjoint(renaming.models)


def _renaming(renaming: Renaming) -> str:
    old, new = renaming.old, renaming.new
    renamed = f"The source {old} seems to have been renamed {new}"
    if renaming.has_orphaned_reviews:
        return (
            f"{renamed}, so its reviews no longer apply: what they rejected or corrected would be used and "
            f"asked about. To keep them, move {FOLDER}/{file_name(old)} to {FOLDER}/{file_name(new)}."
        )
    return f"{renamed}, and its models may be paid again. To keep their answers, give it its old name back."
