"""Keep the leaderboard and every question's outcome after each run that changed them.

They cannot be rebuilt, so they lie in the journal's folder, in two copies, and the tables are made from
there. Files are gzipped JSON, named after their content. Outcomes have a file for each model and block, which
runs share for as long as it stays the same.
"""

import contextlib
import gzip
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import orjson

from drivebench_pipeline.domain.fingerprints import content_digest, fingerprint
from drivebench_pipeline.domain.predictions import PREDICTIONS
from drivebench_pipeline.domain.tables import QUESTION_KEY, Json
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.refresh import refresh
from drivebench_pipeline.engine.stage import Result, Stage, Unit, per_name
from drivebench_pipeline.engine.staleness import why_stale
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation.tables import (
    LEADERBOARD,
    LEADERBOARD_HISTORY,
    MODELS,
    RUNS,
    SCORES,
    ModelRow,
    PastLeaderboardRow,
    RunRecord,
)
from drivebench_pipeline.models.journal_files import JOURNAL
from drivebench_pipeline.pipeline.stages import SUMMARISE
from drivebench_pipeline.pipeline.upgrades import release_fingerprint
from drivebench_pipeline.project import Project, service
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.lake import matches
from drivebench_pipeline.storage.manifests import DataFile, Partition
from drivebench_pipeline.storage.versions import JOURNAL_FORMAT, write_format

FOLDERS = (f"{JOURNAL}/history", f"{JOURNAL}/history-spare")
_NAME = re.compile(r"(?:run-(\d+)|questions|outcomes)-[0-9a-f]+\.json\.gz")
_QUESTION_COLUMNS = (*QUESTION_KEY, "benchmark_fingerprint", "correct_answer")
_OUTCOME_COLUMNS = ("status", "predicted", "correct")
_MAY_HOLD_SECRETS = {"options", "extra_body", "processor", "command", "api_key_env", "role_arn"}
_SETTINGS_FILES = ("prompts/*.md", "presets.yaml", "rules/*.yaml")
_LEADERBOARD_STAGE = next(stage for stage in SUMMARISE.stages if LEADERBOARD in stage.writes)


class RunHistory:
    """The history's files.

    A run has the fields of a `RunRecord`, and `results` by source and model. Each result has its `row` of the
    leaderboard, the model's `entry`, `title` and `tags`, a hash of its `answers`, and `blocks`: the file of
    outcomes for each file of scores.
    """

    def __init__(self, project: Project) -> None:
        self._project = project

    def runs(self) -> dict[int, str]:
        """The name of each run's file, by its number and in that order."""
        found = filter(None, map(_NAME.fullmatch, self._names()))
        return dict(sorted((int(name[1]), name[0]) for name in found if name[1]))

    def read(self, name: str) -> Any:
        """What a file holds, from whichever copy is whole."""
        store = self._project.lake.store
        for folder in FOLDERS:
            if (data := store.get(f"{folder}/{name}")) and matches(name, data):
                return orjson.loads(gzip.decompress(data))
        remedy = "Restore it from a backup. Only the history of runs needs it."
        raise InputError(store.where(f"{FOLDERS[0]}/{name}"), "is missing or damaged in both copies", remedy)

    def write(self, kind: str, value: object) -> str:
        """Store a value, and return its file's name."""
        data = gzip.compress(orjson.dumps(value), compresslevel=4, mtime=0)
        name = f"{kind}-{content_digest(data)}.json.gz"
        for folder in FOLDERS:
            self._project.lake.put(f"{folder}/{name}", data)
        return name

    def outcomes(self, result: Json) -> dict[str, Json]:
        """A result's questions with their outcomes, by a hash of each one's key, wording and truth."""
        rows: list[Json] = []
        for name in result["blocks"].values():
            columns = self.read(name)
            columns |= self.read(columns.pop("questions"))
            rows += (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        return {row["benchmark_fingerprint"]: row for row in rows}

    def restore_copies(self) -> list[str]:
        """Make each missing or damaged copy from the other, and return the keys of all."""
        lake = self._project.lake
        pairs = [[f"{folder}/{name}" for folder in FOLDERS] for name in self._names()]
        for pair in pairs:
            for bad, other in (pair, pair[::-1]):
                if not lake.is_sound(bad) and (data := lake.store.get(other)) and matches(bad, data):
                    lake.store.put(bad, data)
        return [key for pair in pairs for key in pair]

    def _names(self) -> set[str]:
        keys = (key for folder in FOLDERS for key in self._project.lake.store.list(folder))
        return set(filter(_NAME.fullmatch, (key.rpartition("/")[2] for key in keys)))


@service
def run_history(project: Project) -> RunHistory:
    """The project's history."""
    return RunHistory(project)


class HistoryStage(Stage[str]):
    """Lists the history's runs and their leaderboards."""

    name = "history"
    version = 1
    partitioning = per_name("project", lambda project: [""])
    writes = (RUNS, LEADERBOARD_HISTORY)
    unit_columns = ("run",)

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        return {"runs": run_history(inputs).runs()}

    def units(self, inputs: Inputs) -> Iterable[Unit[str]]:
        return [Unit((number,), {"run": name}, name) for number, name in run_history(inputs).runs().items()]

    def compute_one(self, inputs: Inputs, unit: Unit[str]) -> Result:
        try:
            run = run_history(inputs).read(unit.payload)
        except InputError as error:
            message = f"{FOLDERS[0]}/{unit.payload} {error.problem}. {error.remedy}"
            return Result(unit.key, problems=[unit.problem("warning", message)], state="retry")
        rows = [
            PastLeaderboardRow(
                **{
                    name: value
                    for name, value in result["row"].items()
                    if name in PastLeaderboardRow.model_fields
                },
                run=run["run"],
                time=run["time"],
                source=source,
                title=result["title"],
                tags=_json(result["tags"]),
                entry=_json(result["entry"]),
            )
            for source, results in run.pop("results").items()
            for result in results.values()
        ]
        record = RunRecord(**run | {"configuration": _json(run["configuration"])})
        return Result(unit.key, {RUNS: [record], LEADERBOARD_HISTORY: rows})


class ModelsStage(Stage[None]):
    """Lists the models' titles and tags. No other stage reads them, so they make nothing stale."""

    name = "models"
    version = 1
    partitioning = HistoryStage.partitioning
    writes = (MODELS,)

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        return {"models": self._rows(inputs)}

    def compute_one(self, inputs: Inputs, unit: Unit[None]) -> Result:
        return Result(unit.key, {MODELS: self._rows(inputs)})

    def _rows(self, inputs: Inputs) -> list[ModelRow]:
        titles = inputs.config.titles
        return [
            ModelRow(model=name, kind=entry.kind, title=titles[name], tags=_json(entry.tags))
            for name, entry in inputs.config.all_models.items()
        ]


def keep_history(project: Project) -> list[str]:
    """Record a run if any result has changed, refresh the tables, and return the keys of the history's files.

    Whoever is last to let go of the lake calls this, so commands and Dagster's steps are treated alike.
    """
    history, last = run_history(project), dict[str, Json]()
    keys, runs = history.restore_copies(), history.runs()
    with contextlib.suppress(InputError):  # Without the last run, every result is new.
        last = history.read(runs[max(runs)])["results"] if runs else {}
    if changed := dict(_changed_results(project, last)):
        for source, results in changed.items():
            for model, result in results.items():
                known = last.get(source, {}).get(model, {}).get("blocks", {})
                result["blocks"] = {
                    _digest(file): known.get(_digest(file)) or _write_outcomes(project, file)
                    for _, file in project.lake.files(SCORES, Partition(source, model=model))
                }
        kept = {source: results for source, results in last.items() if catalog(project).may_have(source)}
        _write_run(project, max(runs, default=0) + 1, kept | changed)
    for stage in (HistoryStage(), ModelsStage()):
        refresh(project, stage, Partition())
    return keys


def _changed_results(project: Project, last: Json) -> Iterator[tuple[str, Json]]:
    """The sources whose results differ from the last run's. A stale leaderboard is left for a later run,
    since neither the scores nor the configuration are those behind it.
    """
    for manifest in project.lake.manifests():
        if (
            LEADERBOARD.name in manifest.files
            and (source := manifest.partition.source) in catalog(project).names
        ):
            with contextlib.suppress(InputError):  # The run itself reports what cannot be read.
                results = _results(project, source)
                is_new = _essence(results) != _essence(last.get(source, {}))
                if is_new and not why_stale(project, _LEADERBOARD_STAGE, manifest.partition):
                    yield source, results


def _results(project: Project, source: str) -> Json:
    entries, titles = project.config.all_models, project.config.titles
    return {
        row.model: {
            "row": row.model_dump(),
            "title": titles[row.model],
            "tags": entries[row.model].tags,
            "entry": _without_secrets(
                project, entries[row.model].model_dump(mode="json", exclude_defaults=True)
            ),
            "answers": fingerprint(
                project.file_keys((PREDICTIONS, SCORES), Partition(source, model=row.model))
            ),
        }
        for row in project.lake.read(LEADERBOARD, Partition(source))
        if row.model in entries
    }


def _essence(results: Json) -> Json:
    """What makes a run worth keeping. Another path or concurrency, with the same answers, does not."""
    return {model: [r[name] for name in ("row", "title", "tags", "answers")] for model, r in results.items()}


def _write_outcomes(project: Project, scores: DataFile) -> str:
    rows = project.lake.read_file_columns(scores, (*_QUESTION_COLUMNS, *_OUTCOME_COLUMNS, "counted_answers"))
    questions = {name: [row[name] for row in rows] for name in _QUESTION_COLUMNS}
    outcomes: Json = {name: [row[name] for row in rows] for name in _OUTCOME_COLUMNS}
    outcomes["counted"] = [bool(row["counted_answers"]) for row in rows]
    outcomes["questions"] = run_history(project).write("questions", questions)
    return run_history(project).write("outcomes", outcomes)


def _write_run(project: Project, number: int, results: Json) -> None:
    settings = project.config.model_dump(
        mode="json", by_alias=True, exclude_defaults=True, exclude={"audits", "automation"}
    )
    files = sorted(
        path for pattern in _SETTINGS_FILES for path in project.root.glob(pattern) if path.is_file()
    )
    settings["files"] = {
        p.relative_to(project.root).as_posix(): content_digest(p.read_bytes())[:8] for p in files
    }
    run = {
        "run": number,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "version": f"{version('drivebench-pipeline')}+{release_fingerprint()[:8]}",
        "configuration": _without_secrets(project, settings),
        "results": dict(sorted(results.items())),
    }
    write_format(project.lake.store, JOURNAL_FORMAT)
    run_history(project).write(f"run-{number:06d}", run)


def _without_secrets(project: Project, value: object, is_free_form: bool = False) -> object:
    """Settings with a short hash in place of each URL's path, and each free-form text that names no file."""
    if isinstance(value, dict):
        return {
            key: _without_secrets(project, inner, is_free_form or key in _MAY_HOLD_SECRETS)
            for key, inner in value.items()
        }
    if isinstance(value, list):
        return [_without_secrets(project, inner, is_free_form) for inner in value]
    if not isinstance(value, str):
        return value
    hidden = f"(hidden {fingerprint(value)[:4]})"
    if is_free_form:  # Unlike `Path.exists`, this takes any text.
        return value if os.path.exists(project.root / value) else hidden  # noqa: PTH110
    return re.sub(r"(https?://[^/]+/)(?!v1$).+", rf"\1{hidden}", value)


def _digest(file: DataFile) -> str:
    return fingerprint(file.key)[:16]


def _json(value: object) -> str:
    return orjson.dumps(value).decode()
