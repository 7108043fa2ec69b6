"""The last stage: each judge's marks for each response to a question."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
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
from drivebench_pipeline.evaluation.judging.rubric import Case, Rating
from drivebench_pipeline.evaluation.judging.tables import JUDGED_SCORES, JudgedScore
from drivebench_pipeline.models.client import ask, identity
from drivebench_pipeline.models.presets import preset_of
from drivebench_pipeline.models.requests import Reply
from drivebench_pipeline.models.selection import TASK_TABLES, models_for, task_settings, tasks_of
from drivebench_pipeline.project import Context, Project, ProjectReader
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

    @property
    def made_from(self) -> dict[str, object]:
        return {"judge prompt": self.prompt, "judge model": self.identity}


@dataclass(frozen=True)
class _Hearing:
    judge: _Judge
    task: BenchmarkTask
    case: Case


def _judged_models(project: Context, source: str) -> list[str]:
    return models_for(project, source) if benchmark_of(project, source).has_graphs else []


class JudgingStage(Stage[_Hearing]):
    name = "judged_scores"
    version = 1
    partitioning = per_model(_judged_models)
    reads = (*TASK_TABLES, AGENTS, VERIFIED_GRAPHS, PREDICTIONS)
    prompts = ("judge",)
    writes = (JUDGED_SCORES,)
    unit_columns = (*ANSWER_KEY, "judge")
    sends_requests = True

    def may_send(self, inputs: Inputs) -> bool:
        return any(judge.entry for judge in _judges_of(inputs))

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        preset = preset_of(inputs, inputs.config.all_models[inputs.model])
        judges = {judge.name: judge.made_from for judge in _judges_of(inputs)}
        return {**task_settings(inputs), "preset": preset, "judges": judges}

    def units(self, inputs: Inputs) -> Iterator[Unit[_Hearing]]:
        preset = preset_of(inputs, inputs.config.all_models[inputs.model])
        graphs = {graph.sample_key: graph for graph in inputs.rows(VERIFIED_GRAPHS)}
        agents = by_sample(inputs.rows(AGENTS))
        predictions = {row.answer_key: row for row in inputs.rows(PREDICTIONS)}
        judges = _judges_of(inputs)
        asked = [
            (task, task.question)
            for task in tasks_of(inputs, inputs.partition)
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
            case = Case(question, graph, agents[task.sample_key], response, twin, was_told)
            shown = {
                "response": response,
                "question": case.question,
                "graph": case.graph,
                "agents": case.agents,
                **({"twin": [twin.marks, was_told]} if twin else {}),
            }
            for judge in judges if case.response.strip() else ():
                yield Unit(
                    (*task.answer_key, judge.name), shown | judge.made_from, _Hearing(judge, task, case)
                )

    def compute(self, inputs: Inputs, units: Sequence[Unit[_Hearing]]) -> Iterable[Result | Deferral]:
        by_judge = defaultdict(list)
        for unit in units:
            by_judge[unit.payload.judge.name].append(unit)
        for heard in by_judge.values():
            judge = heard[0].payload.judge
            if judge.entry is None:
                yield from super().compute(inputs, heard)
                continue
            requests = [rubric.request_for(judge.prompt, unit.payload.case) for unit in heard]
            replies = ask(
                inputs,
                judge.entry,
                requests,
                name=judge.name,
                stage=self.name,
                source=inputs.source,
                usable=_is_verdict,
            )
            yield from map(_result_of_reply, heard, replies)

    def compute_one(self, inputs: Inputs, unit: Unit[_Hearing]) -> Result:
        return _scored(unit, grounding.ratings_for(unit.payload.case), request_key=None)


def _twins(questions: Sequence[Question]) -> dict[tuple[str, str, str], Question]:
    """Each marked question's twin, by its key."""
    pairs = defaultdict(list)
    for question in questions:
        if question.marks and question.pair_id:
            pairs[question.sample_key, question.pair_id].append(question)
    return {q.question_key: twin for pair in pairs.values() for q, twin in permutations(pair, 2)}


def partly_judged(project: Project, source: str) -> set[str]:
    """The models that have marks, but not those of their present responses, or not all of them."""
    marked = {partition.model for partition, _ in project.lake.files(JUDGED_SCORES, Partition(source))}
    stages = CANDIDATES_STAGE, JudgingStage()  # The first tells whether this is an earlier edition.
    try:
        return marked and marked.intersection(unfinished_models(project, stages, source))
    except InputError:  # A judge cannot be opened to tell.
        return marked


def _judges_of(inputs: Inputs) -> list[_Judge]:
    """Paid judges skip the baselines, and any source that their entry leaves out."""
    is_baseline = inputs.config.all_models[inputs.model].kind == "baseline"
    return [
        judge
        for judge in _judges(inputs)
        if judge.entry is None
        or (not is_baseline and catalog(inputs).is_among(inputs.source, judge.entry.sources))
    ]


def _judges(project: ProjectReader) -> list[_Judge]:
    return [
        _Judge(name, None, f"grounding rules, version {grounding.VERSION}")
        if isinstance(entry, str)
        else _Judge(name, entry, rubric.system_prompt(project.prompt("judge")), identity(project, entry))
        for name, entry in project.config.all_judges.items()
    ]


def _row(hearing: _Hearing, **fields: Any) -> JudgedScore:
    judge = hearing.judge
    hashes = {
        "judge_prompt_hash": fingerprint(judge.prompt)[:16],
        "judge_fingerprint": fingerprint(judge.made_from)[:16],
    }
    return JudgedScore.model_validate({**hearing.task.key_fields(), "judge": judge.name, **hashes, **fields})


def _scored(unit: Unit[_Hearing], marks: Iterable[Rating], request_key: str | None) -> Result:
    rows = [_row(unit.payload, status="ok", request_key=request_key, **vars(mark)) for mark in marks]
    return Result(unit.key, {JUDGED_SCORES: rows})


def _is_verdict(reply: Reply) -> bool:
    return rubric.read_verdict(reply.text or "") is not None


def _result_of_reply(unit: Unit[_Hearing], reply: Reply) -> Result | Deferral:
    def unscored(status: str, reason: str | None) -> Rows:
        fields = {"status": status, "reason": reason, "request_key": reply.key}
        return {JUDGED_SCORES: [_row(unit.payload, dimension=name, **fields) for name in rubric.DIMENSIONS]}

    if reply.status == "deferred":
        return Deferral(unit.key, reply.reason or "not sent", reply.severity)
    if reply.status == "pending":
        return Result(unit.key, unscored("pending", None), state="pending")
    if reply.status == "error":
        problem = unit.problem(
            "error", f"The judge's request failed, and the next run repeats it: {reply.reason}"
        )
        return Result(unit.key, unscored("error", reply.reason), [problem], state="retry")
    if marks := rubric.read_verdict(reply.text or ""):
        return _scored(unit, marks, reply.key)
    reason = f"The judge's reply ({reply.ending}) is no verdict: {(reply.text or '')[:_QUOTED_CHARACTERS]!r}"
    problem = unit.problem("error", f"{reason}. `drivebench run --retry-failed` asks again.")
    return Result(unit.key, unscored("unparsed", reason), [problem])
