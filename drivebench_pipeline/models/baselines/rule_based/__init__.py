"""A baseline that reasons from past state and the question's text, and says why. It never sees an image."""

from drivebench_pipeline.domain.answers import trajectory_text
from drivebench_pipeline.domain.observations import Observation, Query
from drivebench_pipeline.models.baselines.rule_based.forecast import Forecast, Supposition
from drivebench_pipeline.models.baselines.rule_based.reasoner import reason

VERSION = 3
"""Raise it when the same observation and query would get another answer."""


def answer(observation: Observation, query: Query) -> str:
    forecast = Forecast(observation)
    if query.task == "bte":
        return trajectory_text(forecast.path(Supposition(), query.frame, query.times_s))
    conclusion = reason(forecast, query)
    if query.task == "cte":
        return trajectory_text(
            forecast.path(conclusion.supposed, query.frame, query.times_s), conclusion.answer
        )
    return f"{conclusion.explanation}\nAnswer: {conclusion.answer}"
