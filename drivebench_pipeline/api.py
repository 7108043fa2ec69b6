"""The Python API: the work of `plan`, `run` and `sql`, and the evaluation of a model held in memory."""

import asyncio
import csv
import json
import logging
import os
import random
import signal
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from pydantic import ValidationError

from drivebench_pipeline.config.editing import add_entry, change_entry
from drivebench_pipeline.config.models import CallableEntry, TagValue
from drivebench_pipeline.config.schema import load_config, project_root
from drivebench_pipeline.construction.questions.experiments import ExperimentResult, Experiments
from drivebench_pipeline.construction.questions.question_types import QuestionType
from drivebench_pipeline.construction.questions.subjects import Subject
from drivebench_pipeline.domain.predictions import PREDICTIONS
from drivebench_pipeline.domain.questions import SimulatedAction
from drivebench_pipeline.domain.tables import Json, Task
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.evaluation.summaries.trial import TrialScore
from drivebench_pipeline.models.local.plug_ins import CallableModel, held_models
from drivebench_pipeline.models.presets import named_preset
from drivebench_pipeline.orchestration.run import RunOutcome, outcome_of, run_stages
from drivebench_pipeline.pipeline.consent import Proposal, source_notices
from drivebench_pipeline.pipeline.formats import check_formats
from drivebench_pipeline.pipeline.plan import Plan, make_plan
from drivebench_pipeline.pipeline.sql import query
from drivebench_pipeline.pipeline.stages import STAGES, Stages, stages_until
from drivebench_pipeline.pipeline.writing import check_inputs, forewarnings, waiting_notice, writing
from drivebench_pipeline.project import Project, RunOptions
from drivebench_pipeline.reporting import progress
from drivebench_pipeline.reporting.display import dollars
from drivebench_pipeline.sources.catalog import catalog

if TYPE_CHECKING:
    import pandas as pd

__all__ = [
    "ExperimentResult",
    "Experiments",
    "InputError",
    "Plan",
    "ProjectHandle",
    "QuestionType",
    "RunOutcome",
    "SimulatedAction",
    "Subject",
    "open_project",
]

Names = str | Sequence[str]
IfExists = Literal["fail", "resume", "replace"]

_LOG = logging.getLogger("drivebench")
_ERRORS_LOGGED = 8


def open_project(folder: str | os.PathLike[str] | None = None) -> "ProjectHandle":
    """Open the project in this folder; by default that in `DRIVEBENCH_PROJECT`, or else the current one."""
    root = project_root() if folder is None else Path(folder).expanduser().resolve()
    load_config(root)
    return ProjectHandle(root)


@dataclass(frozen=True)
class ProjectHandle:
    """A project. Each call reads its files anew, and leaves nothing to close."""

    root: Path

    def evaluate(
        self,
        model: CallableModel,
        name: str,
        *,
        tags: Mapping[str, TagValue] | None = None,
        title: str | None = None,
        preset: str | None = None,
        sources: Names = (),
        tasks: Sequence[Task] = (),
        if_exists: IfExists = "fail",
        questions: int | None = None,
        max_cost: float | None = None,
        yes: bool = False,
    ) -> "pd.DataFrame":
        """Put the benchmark to a callable in this thread, store its results under `name`, and return the
        leaderboard. With `questions` it is a trial, and returns the accuracy on those questions instead.

        If `name` has answers already, `if_exists` must say whether these are the same weights (`resume`) or
        others (`replace`).
        """
        import pandas as pd

        if not callable(model):
            raise InputError("model", "is not callable", "Give a function that takes a request.")
        if if_exists not in get_args(IfExists):
            raise InputError("if_exists", f"is {if_exists!r}", suggest(str(if_exists), get_args(IfExists)))
        given = {"tags": tags, "title": title, "preset": preset, "sources": _listed(sources), "tasks": tasks}
        keys = json.loads(json.dumps({k: v for k, v in given.items() if v}, default=_as_plain))
        # Earlier results under the name may be in any source's leaderboard.
        scope = [] if name in load_config(self.root).models else _listed(sources)
        options = RunOptions(scope, max_cost_usd=max_cost, yes=yes, questions=questions)
        # One lock for the entry and the run, so that training jobs can share a project.
        with self._opened(options) as project, writing(project, lambda: _LOG.info(waiting_notice(project))):
            held_models(project)[_enter(project, name, keys, if_exists)] = model
            project.config, project.options = load_config(self.root), replace(options, models=[name])
            outcome = _run(project, STAGES, wait=False)
        if questions:
            return pd.DataFrame(map(asdict, outcome.trial), columns=[f.name for f in fields(TrialScore)])
        return pd.DataFrame(outcome.leaderboard)

    def plan(
        self,
        *,
        until: str | None = None,
        sources: Names = (),
        models: Names = (),
        scenes: Names = (),
        limit: int | None = None,
        questions: int | None = None,
        retry_failed: bool = False,
    ) -> Plan:
        """Find what `run` would redo, ask and cost. It spends nothing and stores no row."""
        scope = _listed(sources), _listed(models), _listed(scenes), limit
        with self._opened(RunOptions(*scope, retry_failed=retry_failed, questions=questions)) as project:
            for line in (*forewarnings(project), *source_notices(project)):
                _LOG.warning(line)
            return make_plan(project, stages_until(until))

    def run(
        self,
        *,
        until: str | None = None,
        sources: Names = (),
        models: Names = (),
        scenes: Names = (),
        limit: int | None = None,
        questions: int | None = None,
        retry_failed: bool = False,
        max_cost: float | None = None,
        yes: bool = False,
        wait: bool = True,
    ) -> RunOutcome:
        """Bring the tables up to date. A run that needs consent raises `InputError` without it."""
        scope = _listed(sources), _listed(models), _listed(scenes), limit
        with self._opened(
            RunOptions(*scope, max_cost, retry_failed, yes=yes, questions=questions)
        ) as project:
            return _run(project, stages_until(until), wait=wait)

    def sql(self, text: str, parameters: Sequence[object] = ()) -> "pd.DataFrame":
        """Query the tables with DuckDB. `parameters` fill the question marks."""
        import pandas as pd

        with self._opened(RunOptions()) as project:
            result = query(project.lake, text, parameters)
        frame = pd.DataFrame(result.rows, columns=result.columns)
        # Among nulls, truth values would be plain objects, and `~` would turn them into -1 and -2.
        mixed = [name for name in frame if frame[name].dtype == object]
        return frame.astype({n: "boolean" for n in mixed if pd.api.types.infer_dtype(frame[n]) == "boolean"})

    @contextmanager
    def _opened(self, options: RunOptions) -> Iterator[Project]:
        for name, count in {"limit": options.limit, "questions": options.questions}.items():
            if count is not None and count < 1:
                raise InputError(name, f"is {count}", "Give 1 or more, or None for all.")
        if options.max_cost_usd is not None and not options.max_cost_usd >= 0:
            raise InputError(
                "max_cost", f"is {options.max_cost_usd}", "Give 0 or more, or None for no limit."
            )
        with (
            _restoring_the_process(),
            progress.showing("Opening the project and its files", _LOG.info, may_draw=False),
            Project(self.root, options) as project,
        ):
            check_formats(project)
            yield project


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _as_plain(value: object) -> object:
    """A number of NumPy or PyTorch as Python's own, any mapping as a dict, and anything else as text."""
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _enter(project: Project, name: str, keys: Json, if_exists: IfExists) -> str:
    """Write a callable's entry to the configuration, and return its revision.

    Unless it is resumed, the revision is new and the name's rows go first, so that not even an interrupted
    run can show two models' answers as one's.
    """
    known = load_config(project.root).all_models.get(name)
    stored = [manifest for manifest in project.lake.manifests() if manifest.partition.model == name]
    if not isinstance(known, CallableEntry | None):
        raise InputError("name", f"{name!r} is a model of the kind {known.kind}", "Choose another.")
    if known and if_exists == "fail" and any(m.stage == PREDICTIONS.name and m.count("done") for m in stored):
        remedy = (
            'Choose another name. Or pass if_exists="replace" if the weights are new, or '
            'if_exists="resume" if they are the same.'
        )
        raise InputError("name", f"{name!r} has results already", remedy)
    named_preset(project, keys.get("preset", "default"))
    for source in sorted(set(keys.get("sources", ())) - catalog(project).known_names):
        raise InputError(
            "sources", f"unknown source {source!r}", suggest(source, catalog(project).known_names)
        )
    if known and if_exists == "resume":
        change_entry(project.root, "models", name, keys)
        return known.revision
    revision = uuid.uuid4().hex
    entry = {"kind": "callable", **keys, "revision": revision}
    _check_entry(entry)
    for manifest in stored:
        project.lake.drop(manifest)
    if known:
        change_entry(project.root, "models", name, dict.fromkeys(known.model_fields_set) | entry)
    else:
        add_entry(project.root, "models", name, entry)
    return revision


def _check_entry(entry: Json) -> None:
    try:
        CallableEntry.model_validate(entry)
    except ValidationError as failure:
        error = failure.errors()[0]
        raise InputError(error["loc"][0], error["msg"].removeprefix("Value error, "), "Correct it.") from None


def _run(project: Project, stages: Stages, *, wait: bool) -> RunOutcome:
    def confirm(proposal: Proposal) -> bool:
        _LOG.info("Estimated cost: %s.", dollars(proposal.estimate.cost_usd))
        return project.options.yes

    check_inputs(project)
    for line in forewarnings(project):
        _LOG.warning(line)
    run = run_stages(project, stages, confirm=confirm, report=_LOG.info, wait=wait)
    outcome = outcome_of(project, stages, run)
    for error in [problem for problem in outcome.problems if problem.severity == "error"][:_ERRORS_LOGGED]:
        _LOG.error(error)
    return outcome


@contextmanager
def _restoring_the_process() -> Iterator[None]:
    """Undo what Dagster and other libraries set for the whole process, as they are imported or run."""
    with ExitStack() as undo:
        undo.callback(_set_environment, dict(os.environ))
        undo.callback(csv.field_size_limit, csv.field_size_limit())
        undo.callback(random.setstate, random.getstate())
        if (
            threading.current_thread() is threading.main_thread()
            and (own := signal.getsignal(signal.SIGTERM)) is not None
        ):
            undo.callback(signal.signal, signal.SIGTERM, own)  # Dagster leaves it as that of SIGINT.
        # Dagster runs an event loop of its own, which it cannot while it sees a notebook's.
        undo.callback(asyncio._set_running_loop, asyncio._get_running_loop())
        asyncio._set_running_loop(None)
        yield


def _set_environment(variables: Mapping[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)
