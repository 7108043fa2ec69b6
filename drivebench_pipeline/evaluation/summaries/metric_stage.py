"""The stage that works out the metrics without a column of their own, users' plug-ins among them."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Result, Stage, Unit, per_name, source_names
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation.metrics import INTERVAL_COLUMNS, Metric, declared_metrics
from drivebench_pipeline.evaluation.summaries.notes import EVERY_MODEL
from drivebench_pipeline.evaluation.summaries.results import ModelScores, load_scores
from drivebench_pipeline.evaluation.tables import (
    METRICS,
    QUESTION_GROUPS,
    SCORES,
    TRAJECTORY_SCORES,
    VARIANT_SCORES,
    MetricRow,
)
from drivebench_pipeline.models.local.launching import code_fingerprint, explained, imported
from drivebench_pipeline.models.selection import models_for
from drivebench_pipeline.project import Context, Project, service
from drivebench_pipeline.storage.manifests import Partition


@service
def metric_fingerprints(project: Project) -> dict[str, str]:
    """A hash of the code of each metric that belongs in the table `metrics`, by name. No plug-in is run."""

    def of_plug_in(target: str) -> str:
        try:
            return code_fingerprint(project, target)
        except InputError:  # The stage reports that it cannot be found.
            return fingerprint(target)

    declared = {name: m for name, m in declared_metrics().items() if name not in INTERVAL_COLUMNS}
    codes = {name: fingerprint(inspect.getsource(m.function)) for name, m in declared.items()}
    return codes | {name: of_plug_in(target) for name, target in project.config.metrics.items()}


class MetricsStage(Stage[None]):
    """Works out each such metric for each model. Without any, it has no partitions."""

    name = "metrics"
    version = 1
    partitioning = per_name("source", source_names, lambda project, source: metric_fingerprints(project))
    reads = (SCORES, QUESTION_GROUPS)
    consults = (VARIANT_SCORES, TRAJECTORY_SCORES)
    """`load_scores` reads them too, but no metric is given their rows."""
    writes = (METRICS,)
    unit_columns = ("model", "metric")
    is_aside = True

    def __init__(self, upstream: Sequence[Stage[Any]]) -> None:
        """`upstream` are the stages whose unfinished work makes a result partial."""
        self.upstream = upstream

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        return {
            "metrics": metric_fingerprints(inputs),
            "models": sorted(models_for(inputs, inputs.source)),
            "unfinished work": inputs.unfinished_models(inputs.source),
        }

    def units(self, inputs: Inputs) -> Iterable[Unit[None]]:
        unfinished = inputs.unfinished_models(inputs.source)
        for model in models_for(inputs, inputs.source):
            within = Partition(inputs.source, model=model)
            files = {t.name: inputs.file_keys([t], within) for t in self.reads}
            made_from = files | {"unfinished work": model in unfinished or EVERY_MODEL in unfinished}
            for name, code in metric_fingerprints(inputs).items() if files[SCORES.name] else ():
                yield Unit((model, name), made_from | {"metric": code}, None)

    def compute(self, inputs: Inputs, units: Sequence[Unit[None]]) -> Iterable[Result]:
        unfinished = inputs.unfinished_models(inputs.source)
        scores = {found.model: found for found in load_scores(inputs, inputs.source, unfinished)}
        for unit in inputs.with_progress(units):
            model, name = map(str, unit.key)
            try:
                with _opened(inputs, name) as metric:
                    rows = _metric_rows(metric, name, str(unit.made_from["metric"]), scores[model])
                yield Result(unit.key, {METRICS: rows})
            except (Exception, SystemExit) as error:  # A plug-in's failure must sink nothing else.
                message = f"The metric {name} failed: {explained(error)}"
                yield Result(unit.key, problems=[unit.problem("error", message)])


def current_metrics(project: Project, source: str) -> list[Json]:
    """A source's rows of `metrics`, without those whose metric was edited or removed since the last run."""
    rows, today = project.lake.read(METRICS, Partition(source)), metric_fingerprints(project)
    return [row.model_dump() for row in rows if row.metric_fingerprint == today.get(row.metric)]


def _metric_rows(metric: Metric, name: str, code: str, scores: ModelScores) -> list[MetricRow]:
    """A metric gets plain columns, since categoricals cannot be compared with each other or summed."""
    if not len(answers := scores.answers()):
        return []
    plain = answers.astype(dict.fromkeys(answers.select_dtypes("category"), object))
    plain = plain.astype({"rung": float, "n_choices": int, "repeat": int})
    value, (ci_low, ci_high) = metric.estimate(plain, scores.scenes(answers))
    figures: Json = {"value": value, "ci_low": ci_low, "ci_high": ci_high}
    shown: Json = {"title": metric.title, "description": metric.description, "format": metric.format}
    return [MetricRow(**scores.question_labels, **figures, **shown, metric=name, metric_fingerprint=code)]


@contextmanager
def _opened(project: Context, name: str) -> Iterator[Metric]:
    """A metric by name."""
    if name not in project.config.metrics:
        yield declared_metrics()[name]
        return
    with imported(project, project.config.metrics[name], Callable, "function") as found:
        yield found if isinstance(found, Metric) else Metric(found, name)
