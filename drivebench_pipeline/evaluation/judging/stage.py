"""The last stage: each judge's marks for each response to a question."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import permutations
from typing import Any

from drivebench_pipeline.config.models import AskedModel
from drivebench_pipeline.construction.questions.stages import CANDIDATES_STAGE
from drivebench_pipeline.construction.verification.tables import VERIFIED_GRAPHS
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.predictions import PREDICTIONS
from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.domain.records import AGENTS
from drivebench_pipeline.domain.tables import ANSWER_KEY, BASE_VARIANT, by_sample
from drivebench_pipeline.domain.tasks import BenchmarkTask
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Deferral, Result, Rows, Stage, Unit, per_model
from drivebench_pipeline.engine.staleness import unfinished_models
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation.benchmark import benchmark_of
from drivebench_pipeline.evaluation.judging import grounding, rubric
from drivebench_pipeline.evaluation.judging.rubric import JudgedResponse, Rating
from drivebench_pipeline.evaluation.judging.tables import JUDGED_SCORES, TOP_SCORE, JudgedScore
from drivebench_pipeline.models.client import ask, identity
from drivebench_pipeline.models.presets import preset_of
from drivebench_pipeline.models.requests import Reply
from drivebench_pipeline.models.selection import TASK_TABLES, models_for, task_settings, tasks_to_list
from drivebench_pipeline.project import Context, Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition

_QUOTED_CHARACTERS = 200


@dataclass(frozen=True)
class _Judge:
    name: str
    entry: AskedModel | None
    """None for the grounding rules."""
    prompt: str
    identity: object = None
    dimensions: Sequence[str] = rubric.DIMENSIONS

    @property
    def made_from(self) -> dict[str, object]:
        return {"judge prompt": self.prompt, "judge model": self.identity}

    @cached_property
    def hashes(self) -> dict[str, str]:
        """The columns that say which judge gave a mark."""
        return {
            "judge_prompt_hash": fingerprint(self.prompt)[:16],
            "judge_fingerprint": fingerprint(self.made_from)[:16],
        }


@dataclass(frozen=True)
class _Judging:
    judge: _Judge
    task: BenchmarkTask
    case: JudgedResponse


def _judged_models(project: Context, source: str) -> list[str]:
    is_judged = any(_applies(project, entry, source) for entry in project.config.all_judges.values())
    return models_for(project, source) if is_judged or benchmark_of(project, source).has_graphs else []


class JudgingStage(Stage[_Judging]):
    """Has each judge score the reasoning in each response."""

    name = "judged_scores"
    version = 1
    partitioning = per_model(_judged_models)
    reads = (*TASK_TABLES, AGENTS, VERIFIED_GRAPHS, PREDICTIONS)
    prompts = ("judge",)
    writes = (JUDGED_SCORES,)
    unit_columns = (*ANSWER_KEY, "judge")
    by_sample = True
    sends_requests = True

    def may_send(self, inputs: Inputs) -> bool:
        return any(judge.entry for judge in _judges_of(inputs))

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        preset = preset_of(inputs, inputs.config.all_models[inputs.model])
        judges = {judge.name: judge.made_from for judge in _judges_of(inputs)}
        return {**task_settings(inputs), "preset": preset, "judges": judges}

    def units(self, inputs: Inputs) -> Iterator[Unit[_Judging]]:
        preset = preset_of(inputs, inputs.config.all_models[inputs.model])
        graphs = {graph.sample_key: graph for graph in inputs.rows(VERIFIED_GRAPHS)}
        agents = by_sample(inputs.rows(AGENTS))
        predictions = {row.answer_key: row for row in inputs.rows(PREDICTIONS)}
        judges = _judges_of(inputs)
        asked = [
            (task, task.question)
            for task in tasks_to_list(inputs)
            if task.question and (task.task, task.variant, task.repeat) == ("qa", BASE_VARIANT, 0)
        ]
        twins = _twins([question for _, question in asked])
        was_told = bool(preset and preset.refers_in_words)
        for task, question in asked:
            prediction = predictions.get(task.answer_key)
            if prediction is None or prediction.asked_fingerprint != task.asked_fingerprint:
                continue
            response = prediction.response or ""
            response = preset.clean(response) if preset else response
            graph, twin = graphs.get(task.sample_key), twins.get(question.question_key)
            case = JudgedResponse(question, graph, agents[task.sample_key], response, twin, was_told)
            shown = {
                "response": response,
                "question": case.question,
                "graph": case.graph,
                "agents": case.agents,
                **({"twin": [twin.marks, was_told]} if twin else {}),
            }
            for judge in judges if case.response.strip() else ():
                yield Unit(
                    (*task.answer_key, judge.name), shown | judge.made_from, _Judging(judge, task, case)
                )

    def compute(self, inputs: Inputs, units: Sequence[Unit[_Judging]]) -> Iterable[Result | Deferral]:
        by_judge = defaultdict(list)
        for unit in units:
            by_judge[unit.payload.judge.name].append(unit)
        for own in by_judge.values():
            judge = own[0].payload.judge
            if judge.entry is None:
                yield from super().compute(inputs, own)
                continue
            requests = [rubric.request_for(judge.prompt, unit.payload.case, judge.dimensions) for unit in own]
            replies = ask(
                inputs,
                judge.entry,
                requests,
                name=judge.name,
                stage=self.name,
                source=inputs.source,
                usable=partial(_is_verdict, judge),
            )
            yield from map(_result_of_reply, own, replies)

    def compute_one(self, inputs: Inputs, unit: Unit[_Judging]) -> Result:
        return _scored(unit, grounding.ratings_for(unit.payload.case), request_key=None)


def partly_judged(project: Project, source: str) -> set[str]:
    """The models that have marks, but not those of their present responses, or not all of them."""
    marked = {partition.model for partition, _ in project.lake.files(JUDGED_SCORES, Partition(source))}
    stages = CANDIDATES_STAGE, JudgingStage()  # The first tells whether this is an earlier edition.
    try:
        return marked and marked.intersection(unfinished_models(project, stages, source))
    except InputError:  # A judge cannot be opened to tell.
        return marked


def _twins(questions: Sequence[Question]) -> dict[tuple[str, str, str], Question]:
    """Each marked question's twin, by its key."""
    pairs = defaultdict(list)
    for question in questions:
        if question.marks and question.pair_id:
            pairs[question.sample_key, question.pair_id].append(question)
    return {q.question_key: twin for pair in pairs.values() for q, twin in permutations(pair, 2)}


def _applies(project: Context, entry: AskedModel | str, source: str) -> bool:
    """The grounding rules and the packaged rubric need a graph. A judge with its own dimensions may not."""
    has_graphs = benchmark_of(project, source).has_graphs
    if isinstance(entry, str):
        return has_graphs
    return (has_graphs or bool(entry.dimensions)) and catalog(project).is_among(source, entry.sources)


def _judges_of(inputs: Inputs) -> list[_Judge]:
    """A partition's judges. Those that are sent requests skip the baselines."""
    is_baseline, judges = inputs.config.all_models[inputs.model].kind == "baseline", []
    for name, entry in inputs.config.all_judges.items():
        if not _applies(inputs, entry, inputs.source):
            continue
        if isinstance(entry, str):
            judges.append(_Judge(name, None, f"grounding rules, version {grounding.VERSION}"))
        elif not is_baseline:
            dimensions = tuple(dict.fromkeys(entry.dimensions)) or rubric.DIMENSIONS
            prompt = rubric.system_prompt(inputs.prompt("judge"), dimensions)
            judges.append(_Judge(name, entry, prompt, identity(inputs, entry), dimensions))
    return judges


def _row(judging: _Judging, **fields: Any) -> JudgedScore:
    judge = judging.judge
    return JudgedScore.model_validate(
        {**judging.task.key_fields(), "judge": judge.name, **judge.hashes, **fields}
    )


def _scored(unit: Unit[_Judging], marks: Iterable[Rating], request_key: str | None) -> Result:
    rows = [_row(unit.payload, status="ok", request_key=request_key, **vars(mark)) for mark in marks]
    return Result(unit.key, {JUDGED_SCORES: rows})


def _is_verdict(judge: _Judge, reply: Reply) -> bool:
    return rubric.read_verdict(reply.text or "", judge.dimensions) is not None


def _result_of_reply(unit: Unit[_Judging], reply: Reply) -> Result | Deferral:
    judge = unit.payload.judge

    def unscored(status: str, reason: str | None) -> Rows:
        fields = {"status": status, "reason": reason, "request_key": reply.key}
        return {JUDGED_SCORES: [_row(unit.payload, dimension=name, **fields) for name in judge.dimensions]}

    if reply.status == "deferred":
        return Deferral(unit.key, reply.reason or "not sent", reply.severity)
    if reply.status == "pending":
        return Result(unit.key, unscored("pending", None), state="pending")
    if reply.status == "error":
        problem = unit.problem(
            "error", f"The judge's request failed, and the next run repeats it: {reply.reason}"
        )
        return Result(unit.key, unscored("error", reply.reason), [problem], state="retry")
    if marks := rubric.read_verdict(reply.text or "", judge.dimensions):
        return _scored(unit, marks, reply.key)
    reason = (
        f"The judge's reply ({reply.ending}) holds no usable scores: "
        f"{(reply.text or '')[:_QUOTED_CHARACTERS]!r}"
    )
    wanted = (
        f"It needs a score from 0 to {TOP_SCORE} for each of the judge's `dimensions`: "
        f"{', '.join(judge.dimensions)}"
    )
    problem = unit.problem("error", f"{reason}. {wanted}. `drivebench run --retry-failed` asks again.")
    return Result(unit.key, unscored("unparsed", reason), [problem])
