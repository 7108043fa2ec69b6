"""A source's questions, trajectories and problems as lists that a page can filter. Outcomes stand in the
order of their list, so 13 models cost little more than one.
"""

from collections import defaultdict
from collections.abc import Callable

from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.evaluation.summaries.accuracy import DIMENSIONS, GROUP_DIMENSIONS
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import QUESTION_KEY
from drivebench_pipeline.storage.tables.balance import QA_DROPPED
from drivebench_pipeline.storage.tables.benchmark import QA, QA_CANDIDATES
from drivebench_pipeline.storage.tables.bookkeeping import PROBLEMS
from drivebench_pipeline.storage.tables.judgements import JUDGED_SCORES
from drivebench_pipeline.storage.tables.scores import QUESTION_GROUPS, SCORES, TRAJECTORY_SCORES
from drivebench_pipeline.web.report.question_audit import question_audit
from drivebench_pipeline.web.report.tables import base_rows, packed, question_key, rows_of

_SCORED_AS = (*DIMENSIONS, "correct_answer", "accepted_answers", "pair_id")
_STATUS_LETTERS = {"ok": "o", "unparsed": "u", "error": "e", "missing": "m", "pending": "p"}
_ABSENT, _NO_SCORE = " ", "x"
_MOST_PROBLEMS = 200


def questions(project: Project, source: str) -> Json:
    """A question is grouped as its scores are, which under `upstream` differs from its own category.

    A marked question is listed in words, because a list has no pictures to tell twins apart.
    """
    within = Partition(source)
    rows = rows_of(project, QA, within, *QUESTION_KEY, "question", "question_in_words", *_SCORED_AS)
    asked = {question_key(q): q | {"question": q["question_in_words"] or q["question"]} for q in rows}
    scores = base_rows(project, SCORES, within, "status", "counted_answers", *_SCORED_AS)
    for key, score in {question_key(score): score for score in scores}.items():
        asked[key] = asked.get(key, {"question": "(No longer in the benchmark.)"}) | score
    for groups in rows_of(project, QUESTION_GROUPS, within):
        asked.get(question_key(groups), {}).update(groups)
    places = {key: place for place, key in enumerate(sorted(asked))}
    statuses: dict[str, list[str]] = defaultdict(lambda: [_ABSENT] * len(places))
    answers: dict[str, list[list[str]]] = defaultdict(lambda: [[]] * len(places))
    for score in scores:
        place = places[question_key(score)]
        statuses[score["model"]][place] = _STATUS_LETTERS[score["status"]]
        answers[score["model"]][place] = [answer or "-" for answer in score["counted_answers"]]
    columns = (*QUESTION_KEY, "question", *_SCORED_AS, *GROUP_DIMENSIONS)
    return {
        "questions": packed((asked[key] for key in places), columns),
        "models": [
            {"model": model, "statuses": "".join(statuses[model]), "answers": answers[model]}
            for model in sorted(statuses)
        ],
        "judged": _judged(project, within, places),
    }


def _judged(project: Project, within: Partition, places: dict[tuple[str, str, str], int]) -> list[Json]:
    """Each version of each judge stands apart."""
    group = ("judge", "judge_fingerprint", "model", "dimension")
    marks: dict[tuple[str, ...], list[str]] = defaultdict(lambda: [_ABSENT] * len(places))
    for row in base_rows(project, JUDGED_SCORES, within, "judge", "judge_fingerprint", "dimension", "score"):
        if row["task"] == "qa" and (place := places.get(question_key(row))) is not None:
            key = row["judge"], row["judge_fingerprint"], row["model"], row["dimension"]
            marks[key][place] = _NO_SCORE if row["score"] is None else str(row["score"])
    return [dict(zip(group, key, strict=True)) | {"scores": "".join(marks[key])} for key in sorted(marks)]


def trajectories(project: Project, source: str) -> Json:
    names = ("rung", "frame", "status", "ade_m", "fde_m", "penalised_ade_m")
    rows = base_rows(project, TRAJECTORY_SCORES, Partition(source), *names)
    for row in rows:
        row |= {name: row[name] and round(row[name], 4) for name in names[-3:]}
    return {"scores": packed(rows, ("model", *QUESTION_KEY, "task", *names))}


def left_out(project: Project, source: str) -> Json:
    """Dropped candidates, and the problems, errors first."""
    within = Partition(source)
    texts = {
        question_key(q): q["question_in_words"] or q["question"]
        for q in rows_of(project, QA_CANDIDATES, within, *QUESTION_KEY, "question", "question_in_words")
    }
    dropped = [
        row | {"question": texts.get(question_key(row))} for row in rows_of(project, QA_DROPPED, within)
    ]
    problems = sorted(rows_of(project, PROBLEMS, within), key=lambda problem: problem["severity"])
    return {
        "dropped": packed(dropped),
        "problems": packed(problems[:_MOST_PROBLEMS]),
        "n_problems": len(problems),
    }


LISTS: dict[str, Callable[[Project, str], Json]] = {
    "questions": questions,
    "trajectories": trajectories,
    "left_out": left_out,
    "question_audit": question_audit,
}
"""What pages load on demand, by name."""
