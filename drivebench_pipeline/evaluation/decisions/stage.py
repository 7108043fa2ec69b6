"""The stage that reads a decision from each response. It has no access to the accepted pairs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from drivebench_pipeline.config.colt import READER
from drivebench_pipeline.domain.answers import Prediction
from drivebench_pipeline.domain.decision_scores import Decision, response_fingerprint
from drivebench_pipeline.domain.decisions import ACTIONS, CARRYING_ON, PromptVariant
from drivebench_pipeline.domain.rows import AnswerRow
from drivebench_pipeline.engine.stage import Deferral, Result, Unit
from drivebench_pipeline.evaluation.decisions import asking, rules, upstream
from drivebench_pipeline.evaluation.decisions.rules import Reading
from drivebench_pipeline.evaluation.decisions.setups import reader_for, setup_of
from drivebench_pipeline.evaluation.judging.rubric import shortened
from drivebench_pipeline.evaluation.reading.text import spoken_and_thought
from drivebench_pipeline.models.asking import ask, identity
from drivebench_pipeline.models.demand import is_placeholder
from drivebench_pipeline.models.presets import preset_of
from drivebench_pipeline.models.requests import Reply
from drivebench_pipeline.models.roster import ModelStage
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import colt_split
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import ANSWER_KEY
from drivebench_pipeline.storage.tables.answers import PREDICTIONS
from drivebench_pipeline.storage.tables.decisions import DECISIONS
from drivebench_pipeline.storage.tables.logs import RECORDS
from drivebench_pipeline.storage.tables.question_audits import FAULT_DELIVERIES

_EXCERPT_CHARACTERS = 300
_REASON_CHARACTERS = 1000
_NOTHING = dict.fromkeys(ACTIONS)

Job = tuple[Prediction, str | None]
"""A response, and the navigation command that it was given under."""


@dataclass(frozen=True)
class _Attempt:
    """A response after the rules or upstream's extraction."""

    unit: Unit[Job]
    reading: Reading
    for_model: str
    """What a model is to read; empty if there is no need."""


class DecisionsStage(ModelStage[Job]):
    name = "decisions"
    version = 1
    reads = (RECORDS, PREDICTIONS, FAULT_DELIVERIES)
    writes = (DECISIONS,)
    unit_columns = ANSWER_KEY
    sends_requests = True

    def partitions(self, project: Project, source: str) -> list[Partition]:
        return super().partitions(project, source) if colt_split(project, source) else []

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        reader = reader_for(project, partition.model, partition.source)
        return {
            "protocol": [project.config.scoring.protocol, rules.VERSION, _extraction(project, partition)],
            "preset": preset_of(project, project.config.all_models[partition.model]),
            "reader": reader and [identity(project, reader), _system_prompt(project)],
        }

    def units(self, project: Project, partition: Partition) -> Iterator[Unit[Job]]:
        settings = self.settings(project, partition)
        commands = {record.sample_key: record.nav_command for record in project.lake.read(RECORDS, partition)}
        for row in project.lake.read(PREDICTIONS, partition):
            if row.response is not None:
                command = commands.get(row.sample_key)
                made_from = {"response": [response_fingerprint(row), command], **settings}
                yield Unit(row.answer_key, made_from, (row, command))

    def compute(
        self, project: Project, partition: Partition, units: Sequence[Unit[Job]]
    ) -> Iterable[Result | Deferral]:
        reader = reader_for(project, partition.model, partition.source)
        attempts = list(_attempts(project, partition, units))
        unread = [attempt for attempt in attempts if attempt.for_model]
        yield from (_result(project, a.unit, a.reading) for a in attempts if not (reader and a.for_model))
        if reader and unread:
            system = _system_prompt(project)
            replies = ask(
                project,
                reader,
                [
                    asking.request_for(reader, system, attempt.for_model, attempt.unit.item)
                    for attempt in unread
                ],
                name=READER,
                stage=self.name,
                source=partition.source,
                usable=lambda reply: asking.read_reply(reply.text or "") is not None,
            )
            yield from (_outcome(project, *both) for both in zip(unread, replies, strict=True))


def _system_prompt(project: Project) -> str:
    return asking.system_prompt(project.prompt("colt_reader"))


def _extraction(project: Project, partition: Partition) -> PromptVariant | None:
    """The variant by which upstream would cut this model's responses; None where the rules read them."""
    split = colt_split(project, partition.source)
    if split is None or project.config.scoring.protocol == "strict":
        return None
    return setup_of(project, partition.model, partition.source, split).prompt


def _attempts(project: Project, partition: Partition, units: Sequence[Unit[Job]]) -> Iterator[_Attempt]:
    """Under `plan`, a response that is still to come is priced as one that the reader has to read."""
    preset = preset_of(project, project.config.all_models[partition.model])
    variant, by_rules = _extraction(project, partition), cache(rules.read_decision)
    for done, unit in enumerate(units, start=1):
        prediction, command = unit.payload
        text = preset.clean(prediction.response or "") if preset else prediction.response or ""
        if project.options.rehearsal and is_placeholder(Reply("ok", prediction.request_key or "", text)):
            yield _Attempt(unit, Reading(_NOTHING, ""), text)
        elif variant:
            decision = upstream.extract(text, variant)
            yield _Attempt(
                unit,
                Reading(_NOTHING, "No decision was found.", decision),
                decision[: upstream.JUDGED_CHARACTERS],
            )
        else:
            reading = by_rules(text, command, prediction.ending)
            yield _Attempt(
                unit,
                reading,
                "" if reading.is_settled else shortened(max(spoken_and_thought(text), key=bool)),
            )
        project.on_progress(f"decisions {partition}", done, len(units))


def _outcome(project: Project, attempt: _Attempt, reply: Reply) -> Result | Deferral:
    unit, is_upstream = attempt.unit, project.config.scoring.protocol == "upstream"
    if reply.status == "deferred":
        return Deferral(unit.key, reply.reason or "not sent", reply.severity)
    asked = {"read_by": "model", "request_key": reply.key, "latency_s": reply.latency_s}

    def unread(reason: str, **fields: object) -> Result:
        return _result(project, unit, Reading(_NOTHING, reason, attempt.for_model), **asked, **fields)

    if reply.status == "pending":
        return replace(unread("It waits in a batch.", status="pending"), state="pending")
    if reply.status == "error":
        reason = f"The reader's request failed, and the next run repeats it: {reply.reason}"
        failed = unread(reason, status="error", reader_failed=True)
        return replace(failed, problems=[unit.problem("error", reason)], state="retry")
    if (found := asking.read_reply(reply.text or "")) is None:
        reason = f"The reader's reply ({reply.ending}) names no actions: {(reply.text or '')[:200]!r}."
        problem = unit.problem("error", f"{reason} `drivebench run --retry-failed` asks again.")
        return replace(unread(reason, reader_failed=True), problems=[problem])
    words, reason = found
    actions = {axis: word if word in ACTIONS[axis] else None for axis, word in words.items()}
    filled = [
        axis
        for axis, word in words.items()
        if actions[axis] is None and any(actions.values())
        if (
            upstream.leaves_out(attempt.reading.excerpt, axis)
            if is_upstream
            else word == asking.NOT_MENTIONED and unit.payload[0].ending != "truncated"
        )
    ]
    actions |= {axis: CARRYING_ON[axis] for axis in filled}
    return _result(project, unit, Reading(actions, reason, attempt.for_model, filled), **asked)


def _result(project: Project, unit: Unit[Job], reading: Reading, **fields: object) -> Result:
    prediction = unit.payload[0]
    values = prediction.model_dump(include=set(AnswerRow.model_fields)) | {
        "status": "ok" if all(reading.actions.values()) else "unparsed",
        **{f"{axis}_action": action for axis, action in reading.actions.items()},
        "filled": reading.filled,
        "read_by": "rules",
        "reason": reading.reason[:_REASON_CHARACTERS],
        "excerpt": reading.excerpt[:_EXCERPT_CHARACTERS],
        "protocol": project.config.scoring.protocol,
        "response_fingerprint": response_fingerprint(prediction),
    }
    return Result(unit.key, {DECISIONS: [Decision.model_validate(values | fields)]})
