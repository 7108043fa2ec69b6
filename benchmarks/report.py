"""Time a report of 13 models × 7,285 questions made from copies of one source's rows.

python -m benchmarks.report PROJECT SOURCE [--keep DIR]

The project must have been run. The models, their answers and the judgements are synthetic.
"""

import argparse
import itertools
import random
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from playwright.sync_api import sync_playwright

from drivebench_pipeline.config.models import BASELINES
from drivebench_pipeline.construction.records import SAMPLE_TABLES
from drivebench_pipeline.construction.verification.tables import VERIFIED_GRAPHS
from drivebench_pipeline.domain.predictions import PREDICTIONS
from drivebench_pipeline.domain.questions import QA
from drivebench_pipeline.domain.tables import AnswerRow, by_sample
from drivebench_pipeline.evaluation.judging.tables import JUDGED_SCORES, JudgedScore
from drivebench_pipeline.evaluation.summaries.leaderboard import summarise
from drivebench_pipeline.evaluation.summaries.results import FrameReader, ModelScores
from drivebench_pipeline.evaluation.tables import QUESTION_GROUPS, SCORES, TRAJECTORY_SCORES, VARIANT_SCORES
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Manifest, Partition
from drivebench_pipeline.web.report.writing import write_report

N_MODELS, N_QUESTIONS, N_SAMPLES, N_BLOCKS, SAMPLES_A_SCENE = 13, 7285, 815, 4, 5
DIMENSIONS = (
    "spatial_grounding",
    "mechanism_identification",
    "conditionality_awareness",
    "answer_consistency",
)
WORDS = "the ego car ahead slows because a pedestrian crosses my lane so I would keep pace and yield"
PAGES = ("leaderboard", "breakdowns", "questions", "sample?scene=scene-000&sample=SAMPLED_0")


def timed(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def store(lake, partition, tables):
    files = {table.name: lake.write_file(table, rows, "copied", partition) for table, rows in tables.items()}
    lake.commit(Manifest("copied", partition, {}, files, lake.write_ledger({}), {}))


def answers(number, questions, paths, templates):
    """One model's rows. Later models are right more often."""
    rows, chance = defaultdict(list), random.Random(f"{number} {questions[0].scene_id}")
    for question in questions:
        score, prediction = templates[question.original_id]
        key = dict(zip(AnswerRow.model_fields, (*question.question_key, "qa"), strict=False))
        answer = question.correct_answer if chance.random() < number / 20 else chance.choice(question.choices)
        read = {
            "predicted": answer,
            "correct": answer == question.correct_answer,
            "counted_answers": [answer],
        }
        rows[SCORES].append(score.model_copy(update=key | read | {"benchmark_fingerprint": str(key)}))
        text = " ".join(chance.choices(WORDS.split(), k=70))
        rows[PREDICTIONS].append(
            prediction.model_copy(update=key | {"response": f"{text}.\nAnswer: {answer}"})
        )
        verdict = {"judge": "judge", "judge_prompt_hash": "0", "judge_fingerprint": "0", "reason": text[:200]}
        rows[JUDGED_SCORES] += [
            JudgedScore(**key, **verdict, dimension=d, status="ok", score=chance.randrange(3))
            for d in DIMENSIONS
        ]
    for path in paths:
        error_m = chance.uniform(0.2, 3) + chance.random() * (N_MODELS - number) / 6
        rows[TRAJECTORY_SCORES].append(path.model_copy(update={"ade_m": error_m, "penalised_ade_m": error_m}))
    return rows


def fill(project, small, name):
    lake, own = project.lake, Partition(name, model="rule_based")
    logged = {table: by_sample(small.read(table, own)) for table in (*SAMPLE_TABLES, VERIFIED_GRAPHS)}
    logged[TRAJECTORY_SCORES] = by_sample(r for r in small.read(TRAJECTORY_SCORES, own) if r.task == "bte")
    predictions = {row.answer_key: row for row in small.read(PREDICTIONS, own)}
    templates = {str(row.question_key): (row, predictions[row.answer_key]) for row in small.read(SCORES, own)}
    originals, asked = itertools.cycle(list(logged[VERIFIED_GRAPHS])), itertools.cycle(small.read(QA, own))
    for block in range(N_BLOCKS):
        tables = defaultdict(list)
        for index in range(block * N_SAMPLES // N_BLOCKS, (block + 1) * N_SAMPLES // N_BLOCKS):
            scene, sample = divmod(index, SAMPLES_A_SCENE)
            key, original = (
                {"scene_id": f"scene-{scene:03d}", "sample_id": f"SAMPLED_{sample}"},
                next(originals),
            )
            for table, rows in logged.items():
                tables[table] += [row.model_copy(update=key) for row in rows[original]]
            for n, question in zip(range(index, N_QUESTIONS, N_SAMPLES), asked, strict=False):
                ids = {"question_id": f"q{n}", "original_id": str(question.question_key)}
                tables[QA].append(question.model_copy(update=key | ids))
        paths = tables.pop(TRAJECTORY_SCORES)
        store(lake, Partition("large", f"b{block}"), tables)
        for number in range(N_MODELS):
            model, rows = f"model-{number:02d}", answers(number, tables[QA], paths, templates)
            store(lake, Partition("large", f"b{block}", model), rows)
    store(
        lake, Partition("large"), summarise([scores_of(project, f"model-{n:02d}") for n in range(N_MODELS)])
    )


def scores_of(project, model):
    def frame(table):
        return FrameReader(project, table).read(
            f for _, f in project.files(table, Partition("large", model=model))
        )

    questions, *others, groups = map(frame, (SCORES, VARIANT_SCORES, TRAJECTORY_SCORES, QUESTION_GROUPS))
    questions = questions.join(groups[groups.columns.difference(questions.columns)])
    scenes = {f"scene-{number:03d}": number for number in range(N_SAMPLES)}
    return ModelScores(model, BASELINES["rule_based"], False, questions, *others, scenes)


def time_pages(index):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path="/usr/bin/chromium")
        for name in PAGES:
            page, urls = browser.new_page(), []
            page.on("request", lambda request, urls=urls: urls.append(request.url))
            session = page.context.new_cdp_session(page)
            session.send("Performance.enable")
            page.goto(f"{index.as_uri()}#/{name}")
            page.wait_for_selector("main[aria-busy=false]")
            n_bytes = sum(Path(url.removeprefix("file://").partition("#")[0]).stat().st_size for url in urls)
            metrics = {m["name"]: m["value"] for m in session.send("Performance.getMetrics")["metrics"]}
            print(f"{name}: {n_bytes / 1e6:.2f} MB, {metrics['ThreadTime']:.2f} s of the page's CPU")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("source")
    parser.add_argument("--keep", type=Path, help="A new folder for the large project and its report.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Project(arguments.project) as small:
        root = (arguments.keep or Path(scratch, "large")).absolute()
        root.mkdir()
        (root / "drivebench.yaml").write_text("sources: {}\n")
        fill(Project(root), small.lake, arguments.source)
        for turn in ("first report", "unchanged"):
            print(f"{turn}: {timed(lambda: write_report(Project(root), images=False)):.1f} s of CPU")
        n_bytes = sum(path.stat().st_size for path in (root / "report").rglob("*") if path.is_file())
        print(f"the folder: {n_bytes / 1e6:.0f} MB")
        time_pages(root / "report" / "index.html")


if __name__ == "__main__":
    main()
