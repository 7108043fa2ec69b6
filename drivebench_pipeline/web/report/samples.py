"""One sample's page: its scene, graph and questions, and every model's answers with their lineage."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from operator import itemgetter

from drivebench_pipeline.construction.records import SAMPLE_TABLES, read_samples
from drivebench_pipeline.construction.verification.tables import REVIEW_QUEUE
from drivebench_pipeline.domain.predictions import PREDICTIONS
from drivebench_pipeline.domain.questions import CF_TRAJECTORIES, QA, CfTrajectory, Question, Waypoint
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.domain.tables import QUESTION_KEY, SAMPLE_KEY, Json, SampleKey, by_sample
from drivebench_pipeline.evaluation.judging.tables import JUDGED_SCORES
from drivebench_pipeline.evaluation.privacy import Scrub, scrubber
from drivebench_pipeline.evaluation.tables import SCORES, TRAJECTORY_SCORES
from drivebench_pipeline.models.spending import SPENDING
from drivebench_pipeline.pictures.scene import path_from, targets_of
from drivebench_pipeline.project import Project, service
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.web.report.data import (
    GRAPH_TABLES,
    base_rows,
    graphs_of,
    lake_state,
    packed,
    rows_of,
    sample_key,
)
from drivebench_pipeline.web.report.pictures import from_above, picture_id
from drivebench_pipeline.web.scenes import scene_data

PAGE_TABLES = (
    *(*SAMPLE_TABLES, *GRAPH_TABLES, REVIEW_QUEUE, QA, CF_TRAJECTORIES),
    *(PREDICTIONS, SCORES, TRAJECTORY_SCORES, JUDGED_SCORES, SPENDING),
)
"""What a page is made from."""
_SCORE = ("status", "predicted", "correct", "protocol")
_TRAJECTORY = ("frame", "waypoints", "ade_m", "fde_m")
_PREDICTION = ("response", "ending", "superseded_responses", "error", "preset", "prompt", "request_key")
_JUDGEMENT = ("judge", "judge_fingerprint", "dimension", "status", "score", "reason")
_BILL = ("time", "provider", "provider_model", "input_tokens", "output_tokens", "cost_usd")
_ANSWER = ("model", "question_id", "task", *_SCORE, *_PREDICTION, "ade_m", "fde_m", "path", "bill", "judges")
_answer_key = itemgetter("model", *QUESTION_KEY, "task")
_RECORD = {"dataset", "synthetic", "log_id", "location", "frame_index", "nav_command", "ego_speed_mps"}


def sample_pages(
    project: Project, block: Partition, urls: Mapping[str, str], marked: Mapping[str, str]
) -> Iterator[tuple[SampleKey, Json]]:
    """The data of each sample's page. `urls` has the frames' URLs by path, `marked` the marked pictures'."""
    graphs, answers = graphs_of(project, block), _answers(project, block)
    questions = by_sample(project.lake.read(QA, block))
    truths = by_sample(project.lake.read(CF_TRAJECTORIES, block))
    queue = rows_of(project, REVIEW_QUEUE, block, *SAMPLE_KEY, "status", "reasons")
    reviews = {sample_key(row): row for row in queue}
    for sample in read_samples(project, block):
        key = sample.record.sample_key
        page = _page(scrubber(project), sample, urls, marked, questions[key], truths[key], answers[key])
        yield key, page | {"graph": graphs.get(key), "review": reviews.get(key)}


def _page(
    scrub: Scrub,
    sample: Sample,
    urls: Mapping[str, str],
    marked: Mapping[str, str],
    questions: list[Question],
    truths: list[CfTrajectory],
    answers: list[Json],
) -> Json:
    record = sample.record
    paths = {f"truth/{t.question_id}": path_from(record, t.frame, t.waypoints) for t in truths}
    prompts: dict[str | None, int] = {}  # Most models are sent the same one.
    for number, answer in enumerate(answers):
        answer["prompt"] = prompts.setdefault(answer.get("prompt"), len(prompts))
        if waypoints := [Waypoint(**point) for point in answer.get("waypoints") or ()]:
            answer["path"] = f"answer/{number}"
            paths[answer["path"]] = path_from(record, answer["frame"], waypoints)
    raw_files = [*record.raw_files, *(image.path for image in record.images)]

    def shown(row: Question | CfTrajectory) -> Json:
        return row.model_dump() | {"author": scrub(row.author), "targets": targets_of(row.intervention)}

    def asked(question: Question) -> Json:
        return shown(question) | {
            "marks": [mark.model_dump(include={"element", "tag", "in_words"}) for mark in question.marks],
            "picture": marked.get(picture_id(record.sample_key, question.marks)),
            "picture_from_above": marked.get(picture_id(record.sample_key, from_above(question.marks))),
        }

    return {
        "scene": scene_data(sample, lambda image: urls.get(image.path), paths),
        "record": record.model_dump(include=_RECORD) | {"raw_files": list(map(scrub, raw_files))},
        "questions": list(map(asked, questions)),
        "truths": list(map(shown, truths)),
        "answers": packed(answers, _ANSWER),
        "prompts": list(prompts),
    }


def _answers(project: Project, block: Partition) -> dict[SampleKey, list[Json]]:
    """Each score, with its prediction, bill and judgements."""
    scores = base_rows(project, SCORES, block, *_SCORE)
    scores += base_rows(project, TRAJECTORY_SCORES, block, *_SCORE, *_TRAJECTORY)
    predictions = {_answer_key(row): row for row in base_rows(project, PREDICTIONS, block, *_PREDICTION)}
    judges = _judges(base_rows(project, JUDGED_SCORES, block, *_JUDGEMENT), scrubber(project))
    bills = _bills(project, lake_state(project, block, [SPENDING]))
    answers = defaultdict(list)
    for score in scores:
        key = _answer_key(score)
        answer = predictions.get(key, {})
        answer |= score
        answer["bill"] = bills.get(answer.get("request_key", ""))
        answer["judges"] = list(judges[key].values()) if key in judges else []
        answers[sample_key(score)].append(answer)
    return answers


def _judges(rows: Iterable[Json], scrub: Scrub) -> dict[tuple[str, ...], dict[str, Json]]:
    """By answer and judge: each dimension's score, and its place among the distinct reasons."""
    found: dict[tuple[str, ...], dict[str, Json]] = defaultdict(dict)
    for row in rows:
        verdict = found[_answer_key(row)].setdefault(
            row["judge"] + row["judge_fingerprint"], {"judge": row["judge"], "marks": [], "reasons": []}
        )
        reason = row["reason"] if row["status"] == "ok" else scrub(row["reason"])
        if reason not in verdict["reasons"]:
            verdict["reasons"].append(reason)
        mark = row["status"] if row["score"] is None else row["score"]
        verdict["marks"].append((row["dimension"], mark, verdict["reasons"].index(reason)))
    return found


@service
def _bills(project: Project, spending_state: str) -> dict[str, Json]:
    """The bills by request. `spending_state` is only the key under which they are kept."""
    rows = rows_of(project, SPENDING, Partition(), "request_key", *_BILL)
    return {row.pop("request_key"): row for row in sorted(rows, key=lambda row: row["time"])}
