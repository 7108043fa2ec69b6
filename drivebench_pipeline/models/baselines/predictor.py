"""The baselines' predictions. They need no image, and cost too little to be worth journalling."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.predictions import trajectory_text
from drivebench_pipeline.domain.questions import LETTERS, QA
from drivebench_pipeline.domain.tasks import BenchmarkTask, Observation, Query, query_for, start_speed_mps
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Result, Unit, guarded
from drivebench_pipeline.models.asking import BLIND_BASELINES
from drivebench_pipeline.models.baselines import rule_based
from drivebench_pipeline.models.predictor import Predictor, Showing, prediction_rows
from drivebench_pipeline.project import ProjectReader
from drivebench_pipeline.storage.cache import kept
from drivebench_pipeline.storage.manifests import Partition


# MERGED Baselines that look at neither the scene's images nor its agents.
def random_choice(task: BenchmarkTask, choices: Sequence[str]) -> str:
    return choices[stable_int(task.answer_key, task.asked_fingerprint) % len(choices)]


def answers_by_frequency(project: ProjectReader, source: str) -> list[str]:
    """A source's accepted answers, commonest first, and alphabetical where they tie."""
    files = project.file_keys([QA], Partition(source))

    def rank() -> list[str]:
        rows = project.read_columns(QA, Partition(source), "accepted_answers")
        counts = Counter(answer for row in rows for answer in row["accepted_answers"])
        return sorted(counts, key=lambda answer: (-counts[answer], answer))

    return kept(project.cache_dir, ("models", "accepted answers", source), files, rank)


def by_format(ranking: Sequence[str]) -> list[str]:
    """A ranking without the order between formats, on which no answer depends."""
    return sorted(ranking, key=lambda answer: answer in LETTERS)


def most_frequent_choice(ranking: Sequence[str], choices: Sequence[str]) -> str:
    """Formats share no answer, so the first one on offer is the commonest of the question's format."""
    return next((answer for answer in ranking if answer in choices), choices[0])


def constant_velocity(observation: Observation, query: Query) -> str:
    """Straight on, at the speed that the ego had where the path starts."""
    speed_mps = start_speed_mps(observation, query.frame)
    if speed_mps is None:
        raise ValueError("the sample has neither a speed nor a history; check its state")
    return trajectory_text((t_s, speed_mps * t_s, 0.0) for t_s in query.times_s)


# MERGED Predictions from the baselines. They need no image, and cost too little to be worth journalling.
Job = tuple[BenchmarkTask, Callable[[], str]]


class BaselinePredictor(Predictor[Job]):
    def __init__(self, inputs: Inputs, baseline: str) -> None:
        super().__init__(inputs)
        self._baseline = baseline

    def _identity(self) -> object:
        return [self._baseline, rule_based.VERSION if self._baseline == "rule_based" else None]

    def _ranking(self) -> list[str]:
        return answers_by_frequency(self.inputs, self.inputs.source)

    def settings(self) -> Mapping[str, object]:
        if self._baseline == "most_frequent":
            return {"model": self._identity(), "most frequent answer": by_format(self._ranking())}
        return {"model": self._identity()}

    @property
    def _reads_state(self) -> bool:
        return self._baseline not in BLIND_BASELINES

    def units(self, tasks: Sequence[BenchmarkTask]) -> Iterable[Unit[Job]]:
        return self.units_from(self.showing(tasks)) if self._reads_state else self._guesses(tasks)

    def units_from(self, shown: Iterable[Showing]) -> Iterable[Unit[Job]]:
        return self._readings(shown) if self._reads_state else self._guesses(task for task, _ in shown)

    def _guesses(self, tasks: Iterable[BenchmarkTask]) -> Iterable[Unit[Job]]:
        model, ranking = self._identity(), self._ranking() if self._baseline == "most_frequent" else None
        for task in tasks:
            choices = task.question.choices if task.question else []
            made_from = {"model": model, "question": task.asked_fingerprint}
            if ranking is None:
                choice = random_choice(task, choices)
            else:
                made_from["most frequent answer"] = choice = most_frequent_choice(ranking, choices)
            yield Unit(task.answer_key, made_from, (task, partial("Answer: {}".format, choice)))

    def _readings(self, shown: Iterable[Showing]) -> Iterable[Unit[Job]]:
        answer = rule_based.answer if self._baseline == "rule_based" else constant_velocity
        model = self._identity()
        for task, sight in shown:
            observation, query = sight.observation, query_for(task, in_words=True)
            made_from = {"model": model, "question": query, "scene state": observation}
            yield Unit(task.answer_key, made_from, (task, partial(answer, observation, query)))

    def compute(self, units: Sequence[Unit[Job]]) -> Iterable[Result]:
        for unit in self.inputs.with_progress(units):
            task, answer = unit.payload
            response = guarded(unit, answer)
            if isinstance(response, Result):
                yield replace(
                    response, rows=prediction_rows(task, status="error", error=response.problems[0].message)
                )
            else:
                yield Result(
                    unit.key, prediction_rows(task, status="ok", response=response, ending="complete")
                )
