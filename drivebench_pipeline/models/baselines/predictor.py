"""The baselines' predictions. They need no image, and cost too little to be worth journalling."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.predictions import trajectory_text
from drivebench_pipeline.domain.questions import LETTERS, OPEN_FORMATS, QA, Question
from drivebench_pipeline.domain.tasks import BenchmarkTask, Observation, Query, query_for, start_speed_mps
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Result, Unit, guarded
from drivebench_pipeline.models.asking import BLIND_BASELINES
from drivebench_pipeline.models.baselines import rule_based
from drivebench_pipeline.models.predictor import Predictor, Showing, prediction_rows
from drivebench_pipeline.storage.cache import kept
from drivebench_pipeline.storage.manifests import Partition

_OPEN_GUESSES = {"number": [str(digit) for digit in range(10)], "text": ["I do not know."]}
"""What `random` picks among where a question offers no choices."""

_Answering = tuple[BenchmarkTask, Callable[[], str]]


class BaselinePredictor(Predictor[_Answering]):
    """Answers as one of the built-in baselines."""

    def __init__(self, inputs: Inputs, baseline: str) -> None:
        super().__init__(inputs)
        self._baseline, self._is_blind = baseline, baseline in BLIND_BASELINES
        self._model = [baseline, rule_based.VERSION if baseline == "rule_based" else None]

    def settings(self) -> Mapping[str, object]:
        if self._baseline != "most_frequent":
            return {"model": self._model}
        # No answer depends on the order between formats.
        by_format = sorted(self._ranking(), key=lambda answer: answer in LETTERS)
        return {"model": self._model, "most frequent answer": by_format}

    def units(self, tasks: Sequence[BenchmarkTask]) -> Iterable[Unit[_Answering]]:
        return self._guesses(tasks) if self._is_blind else self._forecasts(self.showing(tasks))

    def units_from(self, shown: Iterable[Showing]) -> Iterable[Unit[_Answering]]:
        return self._guesses(task for task, _ in shown) if self._is_blind else self._forecasts(shown)

    def compute(self, units: Sequence[Unit[_Answering]]) -> Iterable[Result]:
        for unit in self.inputs.with_progress(units):
            task, answer = unit.payload
            response = guarded(unit, answer)
            if isinstance(response, Result):
                rows = prediction_rows(task, status="error", error=response.problems[0].message)
                yield replace(response, rows=rows)
            else:
                rows = prediction_rows(task, status="ok", response=response, ending="complete")
                yield Result(unit.key, rows)

    def _ranking(self) -> list[str]:
        """The source's accepted choices, commonest first, and alphabetical where they tie.

        The commonest number and text follow, each after its format and a colon.
        """
        within = Partition(self.inputs.source)

        def rank() -> list[str]:
            counts = {name: Counter[str]() for name in ("", *OPEN_FORMATS)}
            for row in self.inputs.read_columns(QA, within, "answer_format", "accepted_answers"):
                if (name := row["answer_format"]) in OPEN_FORMATS:
                    counts[name][f"{name}:{row['accepted_answers'][0]}"] += 1
                else:
                    counts[""].update(row["accepted_answers"])
            choices, *others = (
                sorted(sorted(found), key=found.__getitem__, reverse=True) for found in counts.values()
            )
            return choices + [ranked[0] for ranked in others if ranked]

        name = "models", "accepted answers", self.inputs.source
        return kept(self.inputs.cache_dir, name, self.inputs.file_keys([QA], within), rank)

    def _guesses(self, tasks: Iterable[BenchmarkTask]) -> Iterable[Unit[_Answering]]:
        ranking = self._ranking() if self._baseline == "most_frequent" else None
        for task, question in ((task, task.question) for task in tasks if task.question):
            made_from = {"model": self._model, "question": task.asked_fingerprint}
            if ranking is None:
                choices = question.choices or _OPEN_GUESSES[question.answer_format]
                choice = choices[stable_int(task.answer_key, task.asked_fingerprint) % len(choices)]
            else:
                made_from["most frequent answer"] = choice = _most_frequent(ranking, question)
            yield Unit(task.answer_key, made_from, (task, partial("Answer: {}".format, choice)))

    def _forecasts(self, shown: Iterable[Showing]) -> Iterable[Unit[_Answering]]:
        answer = rule_based.answer if self._baseline == "rule_based" else constant_velocity
        for task, sample in shown:
            query = query_for(task, in_words=True)
            made_from = {"model": self._model, "question": query, "scene state": sample.observation}
            yield Unit(task.answer_key, made_from, (task, partial(answer, sample.observation, query)))


def constant_velocity(observation: Observation, query: Query) -> str:
    """Drive straight on, at the speed that the ego had where the path starts."""
    speed_mps = start_speed_mps(observation, query.frame)
    if speed_mps is None:
        raise ValueError("the sample has neither a speed nor a history; check its state")
    return trajectory_text((t_s, speed_mps * t_s, 0.0) for t_s in query.times_s)


def _most_frequent(ranking: Sequence[str], question: Question) -> str:
    """Formats share no answer, so the first one on offer is the commonest of the question's format."""
    if choices := question.choices:
        return next((answer for answer in ranking if answer in choices), choices[0])
    return next(a.partition(":")[2] for a in ranking if a.startswith(f"{question.answer_format}:"))
