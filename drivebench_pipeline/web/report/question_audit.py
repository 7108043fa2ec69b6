"""The question × fault matrix. A model's verdicts on a fault are one string, a letter for each question."""

from collections import defaultdict

from drivebench_pipeline.audits.questions.answers import case_id
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import QUESTION_KEY
from drivebench_pipeline.storage.tables.audits import AUDIT_VERDICTS
from drivebench_pipeline.storage.tables.benchmark import QA
from drivebench_pipeline.storage.tables.question_audits import AUDITED_QUESTIONS
from drivebench_pipeline.web.report.tables import packed, question_key, rows_of

_LETTERS = {"caught": "c", "missed": "m", "not_delivered": "n", "undecided": "u", "set_aside": "s"}
_COLUMNS = (*QUESTION_KEY, "category", "answerable_blind", "blind_chance", "in_subset")


def question_audit(project: Project, source: str) -> Json:
    within = Partition(source)
    if not (questions := rows_of(project, AUDITED_QUESTIONS, within, *_COLUMNS)):
        return {}
    texts = {question_key(q): q["question"] for q in rows_of(project, QA, within, *QUESTION_KEY, "question")}
    places = {case_id(question_key(row)): place for place, row in enumerate(questions)}
    letters: dict[tuple[str, str], list[str]] = defaultdict(lambda: [_LETTERS["undecided"]] * len(places))
    for row in rows_of(project, AUDIT_VERDICTS, within, "subject", "case_id", "fault", "verdict"):
        if row["case_id"] in places:
            letters[row["subject"], row["fault"]][places[row["case_id"]]] = _LETTERS[row["verdict"]]
    return {
        "questions": packed(row | {"question": texts.get(question_key(row), "")} for row in questions),
        "verdicts": [
            {"model": model, "fault": fault, "letters": "".join(found)}
            for (model, fault), found in sorted(letters.items())
        ],
        "letters": [(letter, verdict) for verdict, letter in _LETTERS.items()],
    }
