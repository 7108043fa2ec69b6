"""Predictions from the baselines. They need no image, and cost too little to be worth journalling."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from drivebench_pipeline.domain.observations import query_for
from drivebench_pipeline.domain.tasks import BenchmarkTask
from drivebench_pipeline.engine.stage import Result, Unit
from drivebench_pipeline.models.answerer import Sight, Viewer, prediction_rows
from drivebench_pipeline.models.baselines import blind, rule_based
from drivebench_pipeline.models.roster import BLIND_BASELINES
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition

Job = tuple[BenchmarkTask, Callable[[], str]]


class BaselineAnswerer(Viewer[Job]):
    def __init__(self, project: Project, partition: Partition, baseline: str) -> None:
        super().__init__(project, partition)
        self._baseline = baseline

    def _identity(self) -> object:
        return [self._baseline, rule_based.VERSION if self._baseline == "rule_based" else None]

    def _ranking(self) -> list[str]:
        return blind.answers_by_frequency(self.project, self.partition.source)

    def settings(self) -> Mapping[str, object]:
        if self._baseline == "most_frequent":
            return {"model": self._identity(), "most frequent answer": blind.by_format(self._ranking())}
        return {"model": self._identity()}

    @property
    def _reads_state(self) -> bool:
        return self._baseline not in BLIND_BASELINES

    def units(self, tasks: Sequence[BenchmarkTask]) -> Iterable[Unit[Job]]:
        return super().units(tasks) if self._reads_state else self._guesses(tasks)

    def units_from(self, shown: Iterable[tuple[BenchmarkTask, Sight]]) -> Iterable[Unit[Job]]:
        return self._readings(shown) if self._reads_state else self._guesses(task for task, _ in shown)

    def _guesses(self, tasks: Iterable[BenchmarkTask]) -> Iterable[Unit[Job]]:
        model, ranking = self._identity(), self._ranking() if self._baseline == "most_frequent" else None
        for task in tasks:
            choices = task.question.choices if task.question else []
            made_from = {"model": model, "question": task.asked_fingerprint}
            if ranking is None:
                choice = blind.random_choice(task, choices)
            else:
                made_from["most frequent answer"] = choice = blind.most_frequent_choice(ranking, choices)
            yield Unit(task.answer_key, made_from, (task, partial("Answer: {}".format, choice)))

    def _readings(self, shown: Iterable[tuple[BenchmarkTask, Sight]]) -> Iterable[Unit[Job]]:
        answer = rule_based.answer if self._baseline == "rule_based" else blind.constant_velocity
        model = self._identity()
        for task, sight in shown:
            observation, query = sight.observation, query_for(task, in_words=True)
            made_from = {"model": model, "question": query, "scene state": observation}
            yield Unit(task.answer_key, made_from, (task, partial(answer, observation, query)))

    def compute(self, units: Sequence[Unit[Job]]) -> Iterable[Result]:
        for done, unit in enumerate(units, start=1):
            task, answer = unit.payload
            try:
                yield Result(
                    unit.key, prediction_rows(task, status="ok", response=answer(), ending="complete")
                )
            except MemoryError:
                raise
            except Exception as error:  # One bad item must not sink the run.
                reason = f"{type(error).__name__}: {error}"
                rows = prediction_rows(task, status="error", error=reason)
                yield Result(unit.key, rows, [unit.problem("error", reason)])
            self.project.on_progress(f"{self.stage} {self.partition}", done, len(units))
