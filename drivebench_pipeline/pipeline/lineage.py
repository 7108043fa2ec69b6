"""One score traced back to the raw files."""

import contextlib
from typing import Any, TypeVar

from drivebench_pipeline.adaptation.stages import checkpoint_lineage
from drivebench_pipeline.construction.verification.tables import REVIEWS, VERIFIED_GRAPHS
from drivebench_pipeline.domain.predictions import PREDICTIONS
from drivebench_pipeline.domain.questions import CF_TRAJECTORIES, QA
from drivebench_pipeline.domain.records import RECORDS, ImageRef
from drivebench_pipeline.domain.tables import ANSWER_KEY, AnswerRow, Row, Table
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation.benchmark import all_reading_tables
from drivebench_pipeline.evaluation.judging.tables import JUDGED_SCORES
from drivebench_pipeline.evaluation.tables import SCORES, TRAJECTORY_SCORES, VARIANT_SCORES
from drivebench_pipeline.models.spending import latest_payments
from drivebench_pipeline.pipeline.request_preview import ID_FORMAT, AnswerId, sent_request
from drivebench_pipeline.pipeline.stages import STAGES
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition

R = TypeVar("R", bound=Row)

_SCORE_TABLES: tuple[Table[Any], ...] = (SCORES, TRAJECTORY_SCORES, VARIANT_SCORES)
_SUGGESTIONS = 10


def find_score(project: Project, wanted: str) -> AnswerId:
    """The id of a score, of which parts may be left out as long as one score remains."""
    ids = [
        AnswerId(partition, tuple(row.values()))
        for table in _SCORE_TABLES
        for partition, file in project.lake.files(table)
        for row in project.lake.read_file_columns(file, ANSWER_KEY)
    ]
    if not ids:
        raise InputError(wanted, "there are no scores yet", "Run `drivebench run` first.")
    matches = [id for id in ids if id.matches(wanted)]
    # A question's id also starts those of its trajectory and its rotations.
    ending = "/" + wanted.rstrip("/").rpartition("/")[2]
    matches = [id for id in matches if str(id).endswith(ending)] or matches
    if len(matches) == 1:
        return matches[0]
    listed = "".join(f"\n  {id}" for id in (matches or ids)[: _SUGGESTIONS if matches else 1])
    problem = f"matches {len(matches):,} scores" if matches else "matches no score"
    raise InputError(wanted, problem, f"An id is {ID_FORMAT}, such as:{listed}")


def lineage(project: Project, id: AnswerId) -> dict[str, Any]:
    """The rows behind a score, with what was sent and the fingerprints that each was made from."""
    key = dict(zip(AnswerRow.model_fields, id.key, strict=True))

    def matching(table: Table[R]) -> list[R]:
        shared = key.keys() & table.row.model_fields.keys()
        found = project.lake.read(table, id.partition)
        return [row for row in found if all(getattr(row, name) == key[name] for name in shared)]

    def rows(table: Table[R]) -> list[dict[str, Any]]:
        return [row.model_dump() for row in matching(table)]

    def row(table: Table[R]) -> dict[str, Any] | None:
        return next(iter(rows(table)), None)

    readings = {t.name.removesuffix("s"): next(iter(matching(t)), None) for t in all_reading_tables()}
    prediction, record = row(PREDICTIONS), row(RECORDS)
    request_key = prediction and prediction["request_key"]
    question, path, graph = row(QA), row(CF_TRAJECTORIES), row(VERIFIED_GRAPHS)
    authoring = [key for part in (graph, question, path) if part for key in part["request_keys"]]
    bills = latest_payments(project, {request_key, *authoring})
    fingerprints = _fingerprints(project, id.partition, key)
    sent = request_key and sent_request(project, id, fingerprints.get(PREDICTIONS.name, {}))
    return {
        "id": str(id),
        "model": id.partition.model,
        "source": id.partition.source,
        "score": next(filter(None, map(row, _SCORE_TABLES)), None),
        **{name: reading and reading.model_dump() for name, reading in readings.items()},
        "read_as": [line for reading in readings.values() if reading for line in _read_as(reading)],
        "judgements": rows(JUDGED_SCORES),
        "prediction": prediction,
        "request": bills[request_key].model_dump() if request_key in bills else None,
        "sent": sent.as_dict() if sent else None,
        "checkpoint": checkpoint_lineage(project, id.partition.model),
        "question": question,
        "cf_trajectory": path,
        "graph": graph,
        "author_requests": [bills[key].model_dump() for key in authoring if key in bills],
        "reviews": rows(REVIEWS),
        "record": record,
        "raw_files": _raw_files(project, id.partition.source, record) if record else [],
        "fingerprints": fingerprints,
    }


def _read_as(reading: Any) -> list[str]:
    return [*reading.in_words(), *([f"journal key {reading.request_key}"] if reading.request_key else [])]


def _raw_files(project: Project, source: str, record: dict[str, Any]) -> list[str]:
    """A record's files and then its frames: where they are now, or as stored if the source is gone."""
    images = [image["path"] for image in record["images"]]
    with contextlib.suppress(InputError, KeyError):
        opened = catalog(project).source(source)
        images = [str(opened.image_path(ImageRef(**image))) for image in record["images"]]
    return [*record["raw_files"], *images]


def _fingerprints(project: Project, partition: Partition, key: dict[str, Any]) -> dict[str, dict[str, str]]:
    found = {}
    for stage in STAGES:
        own = partition if stage.grain == "model_block" else Partition(partition.source, partition.block)
        manifest = project.lake.manifest(stage.name, own)
        unit = tuple(key.get(column, "") for column in stage.unit_columns)
        if manifest and (entry := project.lake.ledger(manifest).get(unit)):
            found[stage.name] = entry.made_from
    return found
