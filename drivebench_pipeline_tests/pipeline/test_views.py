"""The `results` view under everything that gives a question several rows or a request several users."""

import contextlib
import shutil
from collections import Counter

import duckdb
import pytest

from drivebench_pipeline_tests.support import tiny_benchmark
from drivebench_pipeline_tests.support.commands import (
    DIMENSIONS,
    drivebench,
    model_or_judge,
    run_pipeline,
    sql,
)
from drivebench_pipeline_tests.support.openai_server import OpenAIServer
from drivebench_pipeline_tests.support.projects import write_project

ONE_DOLLAR_A_TOKEN = {"input": 1e6, "output": 1e6}
EVERYTHING = "FROM results ORDER BY model, source, question_id"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Two sources with the same questions, which therefore share every request."""
    root = tmp_path_factory.mktemp("it's [a] study") / "model=other"
    tiny_benchmark.write_sample(root)
    source = {"kind": "causaldrivebench", "path": "bench", "images": "."}
    with OpenAIServer(model_or_judge) as server:
        entry = {
            "kind": "openai",
            "model": "m",
            "base_url": f"{server.origin}/v1",
            "price": ONE_DOLLAR_A_TOKEN,
        }
        write_project(
            root,
            sources={"bench": source, "again": source},
            models={"m": entry | {"preset": "front"}},
            judges={"one": entry | {"model": "j1"}, "two": entry | {"model": "j2"}},
            scoring={"rotate_options": True, "repeats": 2},
            question_audit={"models": ["m"]},
        )
        run_pipeline(root, yes=True)
    return root


def plain_duckdb(script, folder, query=EVERYTHING):
    with contextlib.chdir(folder), duckdb.connect() as connection:
        connection.execute(script.read_text(encoding="utf-8"))
        return connection.sql(query).fetchall()


def test_each_score_is_one_row_with_its_own_response_and_judgements(root):
    assert len(sql(root, "SELECT DISTINCT variant, repeat FROM predictions WHERE model = 'm'")) > 8
    columns = "SELECT model, source, question_id, predicted, correct FROM"
    assert Counter(sql(root, f"{columns} results")) == Counter(sql(root, f"{columns} scores"))
    (row,) = drivebench(
        root, "sql", "--json", "FROM results WHERE (model, source, question_id) = ('m', 'bench', 'CaI1')"
    ).json
    assert (row["question"], row["options"]) == ("What slows you?", tiny_benchmark.OPTIONS)
    assert row["response"].endswith("Answer: B") and (row["predicted"], row["correct"]) == ("B", True)
    assert row["judge_scores"] == {f"{judge}.{name}": 2 for judge in ("one", "two") for name in DIMENSIONS}
    assert (row["nav_command"], row["ego_speed_mps"]) == ("TURN LEFT", 4)


def test_a_trajectory_error_is_that_of_the_questions_own_path(root):
    chosen = "WHERE model = 'rule_based' AND source = 'bench'"
    [(ade_m,)] = sql(root, f"SELECT ade_m FROM trajectory_scores {chosen} AND task = 'cte' AND repeat = 0")
    errors = dict(sql(root, f"SELECT question_id, cte_ade_m FROM results {chosen}"))
    assert ade_m > 0 and errors == {"CR1": ade_m, "CaI1": None, "DQ1": None, "CI1": None}


def test_every_payment_is_counted_once(root):
    plain = "SELECT request_key FROM predictions WHERE (task, variant, repeat) = ('qa', 'base', 0)"
    [(answers_usd, n_answers)] = sql(
        root, f"SELECT sum(cost_usd), count(*) FROM spending WHERE request_key IN ({plain})"
    )
    [(all_usd,)] = sql(root, "SELECT sum(cost_usd) FROM spending WHERE task IS DISTINCT FROM 'bte'")
    [(cost_usd, n_costs, other_usd)] = sql(
        root, "SELECT sum(cost_usd), count(cost_usd), sum(other_cost_usd) FROM results"
    )
    assert (n_answers, n_costs) == (4, 8) and 0 < answers_usd < all_usd
    assert (cost_usd, cost_usd + other_usd) == pytest.approx((answers_usd, all_usd))


def test_spending_names_each_task(root):
    joined = "SELECT DISTINCT s.task, p.task FROM spending s LEFT JOIN predictions p USING (request_key)"
    assert set(sql(root, joined)) == {("qa", "qa"), ("bte", "bte"), ("cte", "cte"), (None, None)}


def test_an_answer_to_an_earlier_wording_is_not_shown(root, tmp_path):
    copy = shutil.copytree(root, tmp_path / "copy")
    reworded = tiny_benchmark.QUESTIONS | {"dormant": [tiny_benchmark.question("DQ1", "Is it new?")]}
    tiny_benchmark.write_sample(copy, questions=reworded)
    run_pipeline(copy, may_request=False)
    shown = "SELECT DISTINCT question, status, response, judge_scores FROM results"
    assert sql(copy, f"{shown} WHERE model = 'm' AND question_id = 'DQ1'") == [
        ("Is it new?", "missing", None, None)
    ]


def test_plain_duckdb_gives_the_same_rows_from_any_folder(root, tmp_path):
    for folder in (tmp_path, root, root / "lake"):
        assert plain_duckdb(root / "lake/views.sql", folder) == sql(root, EVERYTHING)


def test_the_views_follow_a_moved_project_and_never_take_another_lake(root, tmp_path):
    count = "SELECT count(DISTINCT source) FROM results"
    tiny_benchmark.write_sample(tmp_path / "before")
    run_pipeline(tiny_benchmark.configure(tmp_path / "before"))
    moved = (tmp_path / "before").rename(tmp_path / "after")
    script = moved / "lake/views.sql"
    assert plain_duckdb(script, moved, count) == plain_duckdb(script, moved / "lake", count) == [(1,)]
    with pytest.raises(duckdb.Error, match="has moved"):
        plain_duckdb(script, root, count)
    run_pipeline(moved)
    assert plain_duckdb(script, root, count) == [(1,)]
