"""A source's samples, questions, trajectories and problems, as lists that a page can filter.

A model's outcomes are one string, with a letter for each question in the list's order, so that many models
cost little more than one.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import partial

from drivebench_pipeline.audits.questions.answers import case_id
from drivebench_pipeline.audits.questions.tables import AUDITED_QUESTIONS
from drivebench_pipeline.audits.tables import AUDIT_VERDICTS
from drivebench_pipeline.construction.balancing.tables import QA_DROPPED
from drivebench_pipeline.construction.selection.profiles import RECORD_COLUMNS, profile_of
from drivebench_pipeline.construction.selection.tables import COVERAGE, SELECTION
from drivebench_pipeline.construction.verification.tables import REVIEWED_GRAPHS
from drivebench_pipeline.domain.questions import QA, QA_CANDIDATES
from drivebench_pipeline.domain.records import PLAIN_PICTURE, RECORDS
from drivebench_pipeline.domain.tables import PROBLEMS, QUESTION_KEY, SAMPLE_KEY, Json, SampleKey
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation.benchmark import Groups, all_benchmarks, benchmark_of
from drivebench_pipeline.evaluation.judging.tables import JUDGED_SCORES
from drivebench_pipeline.evaluation.tables import GROUP_DIMENSIONS, QUESTION_GROUPS, SCORES, TRAJECTORY_SCORES
from drivebench_pipeline.pictures.files import FRONT_CAMERA
from drivebench_pipeline.pictures.scene import NOW_SLOT
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.web.report.data import (
    base_rows,
    graphs_of,
    packed,
    question_key,
    rows_of,
    sample_key,
)

_VERDICT_LETTERS = {"caught": "c", "missed": "m", "not_delivered": "n", "undecided": "u", "set_aside": "s"}
_AUDIT_COLUMNS = (*QUESTION_KEY, "category", "answerable_blind", "blind_chance", "in_subset")
_DIMENSIONS = dict.fromkeys(d for b in all_benchmarks() for d in b.dimensions if d not in GROUP_DIMENSIONS)
_SCORED_AS = (*_DIMENSIONS, "correct_answer", "accepted_answers", "pair_id")
_STATUS_LETTERS = {"ok": "o", "unparsed": "u", "error": "e", "missing": "m", "pending": "p", "unscored": "n"}
_ABSENT, _NO_SCORE = " ", "x"
_ON_THE_COVER = (FRONT_CAMERA, f"{PLAIN_PICTURE}1")
_MOST_PROBLEMS = 200
_CLUSTER = ("cluster", "family", "family_label", "selected", "map_x", "map_y")


def scene_list(
    project: Project, source: str, urls: Mapping[str, str], pages: Mapping[SampleKey, str]
) -> Json:
    """The samples, for the gallery and the cluster map. `urls` has the frames' URLs, `pages` the samples'."""
    within = Partition(source)
    graphs = graphs_of(project, within, *SAMPLE_KEY, "ego_edges", "distractors", "verified_by", "explanation")
    clusters = {sample_key(row): row for row in rows_of(project, SELECTION, within)}
    n_questions = Counter(map(sample_key, rows_of(project, QA, within, *SAMPLE_KEY)))
    facets, samples = _facets(project, within, clusters), []
    records = rows_of(project, RECORDS, within, *SAMPLE_KEY, "nav_command", "ego_speed_mps", "images")
    for record in sorted(records, key=sample_key):
        key, images = sample_key(record), record.pop("images")
        graph = graphs.get(key, {})
        fronts = [i["path"] for i in images if i["slot"] == NOW_SLOT and i["camera"] in _ON_THE_COVER]
        edges = graph.get("ego_edges", [])
        active = {edge["source"] for edge in edges if edge["active"]}
        samples.append(
            record
            | {name: clusters.get(key, {}).get(name) for name in _CLUSTER}
            | {
                "file": pages[key],
                "image": urls.get(fronts[0]) if fronts else None,
                "facets": facets.get(key, []),
                "n_questions": n_questions[key],
                "n_active": len(active),
                "n_dormant": len({edge["source"] for edge in edges} - active),
                "n_distractors": len(graph.get("distractors", [])),
                "in_use": graph.get("in_use", False),
                "verified": bool(graph.get("verified_by")),
            }
        )
    return {"samples": packed(samples), "coverage": packed(rows_of(project, COVERAGE, within))}


def filterable_lists(source: str) -> dict[str, Callable[[Project], Json]]:
    """For each list that pages load on demand, by name: the function that makes it."""
    return {
        "questions": partial(_questions, within=Partition(source)),
        "trajectories": partial(_trajectories, within=Partition(source)),
        "left_out": partial(_left_out, within=Partition(source)),
        "question_audit": partial(_question_audit, within=Partition(source)),
    }


def dimension_key(name: str) -> str:
    """A breakdown's name in pages and their URLs, where a user's column must not pass for one of ours."""
    return name if name in (*_DIMENSIONS, *GROUP_DIMENSIONS) else f"by:{name}"


def _further_groups(project: Project, source: str) -> Groups:
    try:
        return benchmark_of(project, source).groups()
    except (InputError, KeyError):  # The source is unreadable, or no longer configured.
        return {}


def _questions(project: Project, within: Partition) -> Json:
    """The questions, with every model's answers and every judge's scores.

    A question is grouped as its scores are, which under `upstream` differs from its own category. A marked
    question is listed in words, because a list has no pictures to tell twins apart.
    """
    rows = rows_of(project, QA, within, *QUESTION_KEY, "question", "question_in_words", *_SCORED_AS)
    asked = {question_key(q): q | {"question": q["question_in_words"] or q["question"]} for q in rows}
    scored: dict[tuple[str, str, str], Json] = {}
    outcomes: dict[str, dict[tuple[str, str, str], tuple[str, list[str]]]] = defaultdict(dict)
    for partition, _ in reversed(project.lake.files(SCORES, within)):
        own = {
            question_key(row): (_STATUS_LETTERS[row["status"]], [a or "-" for a in row["counted_answers"]])
            for row in base_rows(project, SCORES, partition, "status", "counted_answers")
        }
        if own:
            outcomes[partition.model] |= own
        if unseen := own.keys() - scored.keys():  # One model's scores tell how a block's are grouped.
            wide = base_rows(project, SCORES, partition, *_SCORED_AS)
            scored |= {key: row for row in wide if (key := question_key(row)) in unseen}
    for key, score in scored.items():
        asked[key] = asked.get(key, {"question": "(No longer in the benchmark.)"}) | score
    for groups in rows_of(project, QUESTION_GROUPS, within):
        asked.get(question_key(groups), {}).update(groups)
    further = {dimension_key(name): found for name, found in _further_groups(project, within.source).items()}
    for key, question in asked.items():
        question.update({name: found.get(key) for name, found in further.items()})
    places = {key: place for place, key in enumerate(sorted(asked))}
    models = []
    for model, own in sorted(outcomes.items()):
        letters, answers = zip(*(own.get(key, (_ABSENT, [])) for key in places), strict=True)
        models.append({"model": model, "statuses": "".join(letters), "answers": answers})
    columns = [*dict.fromkeys((*QUESTION_KEY, "question", *_SCORED_AS, *GROUP_DIMENSIONS, *further))]
    return {
        "questions": packed((asked[key] for key in places), columns),
        "models": models,
        "judged": _judged(project, within, places),
    }


def _judged(project: Project, within: Partition, places: dict[tuple[str, str, str], int]) -> list[Json]:
    """The scores by judge, model and dimension. Each version of a judge stands apart."""
    group = ("judge", "judge_fingerprint", "model", "dimension")
    marks: dict[tuple[str, ...], list[str]] = defaultdict(lambda: [_ABSENT] * len(places))
    for row in base_rows(project, JUDGED_SCORES, within, "judge", "judge_fingerprint", "dimension", "score"):
        if row["task"] == "qa" and (place := places.get(question_key(row))) is not None:
            key = row["judge"], row["judge_fingerprint"], row["model"], row["dimension"]
            marks[key][place] = _NO_SCORE if row["score"] is None else str(row["score"])
    return [dict(zip(group, key, strict=True)) | {"scores": "".join(marks[key])} for key in sorted(marks)]


def _trajectories(project: Project, within: Partition) -> Json:
    names = ("rung", "frame", "status", "ade_m", "fde_m", "penalised_ade_m")
    rows = base_rows(project, TRAJECTORY_SCORES, within, *names)
    for row in rows:
        row |= {name: row[name] and round(row[name], 4) for name in names[-3:]}
    return {"scores": packed(rows, ("model", *QUESTION_KEY, "task", *names))}


def _left_out(project: Project, within: Partition) -> Json:
    """Dropped candidates, and the problems, errors first."""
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


def _question_audit(project: Project, within: Partition) -> Json:
    """The matrix of questions and faults, for each audited model."""
    if not (questions := rows_of(project, AUDITED_QUESTIONS, within, *_AUDIT_COLUMNS)):
        return {}
    texts = {question_key(q): q["question"] for q in rows_of(project, QA, within, *QUESTION_KEY, "question")}
    places = {case_id(question_key(row)): place for place, row in enumerate(questions)}
    letters = defaultdict[tuple[str, str], list[str]](lambda: [_VERDICT_LETTERS["undecided"]] * len(places))
    for row in rows_of(project, AUDIT_VERDICTS, within, "subject", "case_id", "fault", "verdict"):
        if row["case_id"] in places:
            letters[row["subject"], row["fault"]][places[row["case_id"]]] = _VERDICT_LETTERS[row["verdict"]]
    return {
        "questions": packed(row | {"question": texts.get(question_key(row), "")} for row in questions),
        "verdicts": [
            {"model": model, "fault": fault, "letters": "".join(found)}
            for (model, fault), found in sorted(letters.items())
        ],
        "letters": [(letter, verdict) for verdict, letter in _VERDICT_LETTERS.items()],
    }


def _facets(
    project: Project, within: Partition, clusters: Mapping[SampleKey, Json]
) -> dict[SampleKey, list[str]]:
    """The rows of the coverage table that each sample counts in. It is not shown if all are selected."""
    if all(row["selected"] for row in clusters.values()):
        return {}
    graphs = {graph.sample_key: graph for graph in project.lake.read(REVIEWED_GRAPHS, within)}
    facets = {}
    for record in rows_of(project, RECORDS, within, *RECORD_COLUMNS):
        if (key := sample_key(record)) in clusters:
            own = [*profile_of(record, graphs.get(key)).facets, ("family", clusters[key]["family"])]
            facets[key] = sorted(f"{dimension}: {value}" for dimension, value in own)
    return facets
