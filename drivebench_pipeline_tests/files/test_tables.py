"""A table gives the same rows in every format, and text the same characters in every encoding."""

import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from drivebench_pipeline.adaptation.examples import read_examples
from drivebench_pipeline.closed_loop.routes.folders import own_suite
from drivebench_pipeline.closed_loop.routes.suites import read_suite, read_thresholds
from drivebench_pipeline.closed_loop.styles.alignment import read_ratings
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_text
from drivebench_pipeline.files.text import decoded
from drivebench_pipeline.models.outputs.store import read_outputs
from drivebench_pipeline_tests.support.sources import open_sources, read_all

FORMS = {
    "windows.csv": lambda frame, path: frame.to_csv(path, encoding="cp1252", sep=";", lineterminator="\r\n"),
    "a.xlsx": lambda frame, path: frame.to_excel(path, startrow=2),
    "a.parquet": pd.DataFrame.to_parquet,
    "default.json": pd.DataFrame.to_json,
    **{
        f"{orient}.json": lambda frame, path, orient=orient: frame.to_json(path, orient=orient)
        for orient in ("records", "split", "index", "table")
    },
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}
KEY = {"scene_id": "s", "sample_id": [0, 1]}


def questions(path):
    (scene,) = read_all(open_sources(path.parent, "causaldrivebench", path)["it"]).values()
    return [(q.question_id, q.question, q.options, q.correct_answer, q.rung) for q in scene.questions]


TABLES = {
    "outputs": (
        KEY | {"question_id": "Q1", "response": [{"text": "No; the café’s van\nhides it."}, {"text": "B"}]},
        lambda path: [(row.sample_id, row.text) for row in read_outputs([path], path, Path()).rows],
        [("0", "No; the café’s van\nhides it."), ("1", "B")],
    ),
    "suite": (
        {"Route ID": [7, 8, None], "scenario": ["Accident", None, None]},
        lambda path: read_suite(path).routes,
        {"7": "Accident", "8": None},
    ),
    "thresholds": ({"route_id": [7, 8], "threshold": [0.25, None]}, read_thresholds, {"7": 0.25}),
    "ratings": (
        {"rater": ["Zoë", "José"], "driver": 1, "rating": [7.5, 10]},
        lambda path: [(r.rater, r.target_driver, r.rating) for r in read_ratings(path, ["driver_01"])[0]],
        [("Zoë", "driver_01", 7.5), ("José", "driver_01", 10)],
    ),
    "questions": (
        KEY
        | {
            "id": ["CR1", "CI1"],
            "question": "Is it the café?",
            "correct_answer": ["No", "B"],
            "rung": [2, None],
        }
        | {"options": [None, ["A) The van", "B) The sign"]]},
        questions,
        [
            ("CR1", "Is it the café?", None, "No", 2),
            ("CI1", "Is it the café?", ["A) The van", "B) The sign"], "B", None),
        ],
    ),
    "examples": (
        {"image": "été.png", "prompt": "What now?", "target": "Stop.", "regime": [0, 2]},
        lambda path: [(e.image.name, e.regime) for e in read_examples(path, need_regimes=True)],
        [("été.png", 0), ("été.png", 2)],
    ),
}


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("table", TABLES)
def test_every_table_is_read_in_every_format(table, name, tmp_path):
    columns, read, expected = TABLES[table]
    frame = pd.DataFrame(columns).dropna(how="all")
    FORMS[name](frame, tmp_path / name)
    assert read(tmp_path / name) == expected


def test_a_workbook_s_table_may_be_on_any_one_sheet(tmp_path):
    book = Workbook()
    book.active.append(["Read me"])
    for row in (["route_id"], [7], ["Total"]):
        (book["Routes"] if "Routes" in book else book.create_sheet("Routes")).append(row)
    book.save(tmp_path / "Suite.xlsx")
    assert read_suite(own_suite(tmp_path)).routes == {"7": None}
    book.copy_worksheet(book["Routes"])
    book.save(tmp_path / "Suite.xlsx")
    with pytest.raises(InputError, match="on 2 sheets: 'Routes', 'Routes Copy'"):
        read_suite(own_suite(tmp_path))


@pytest.mark.parametrize(
    ("name", "said"), [("a.xlsx", "not a readable Excel"), ("a.xls", "Save it as .xlsx")]
)
def test_a_workbook_that_cannot_be_read_says_so(name, said, tmp_path):
    (tmp_path / name).write_bytes(b"\xd0\xcf\x11\xe0")
    with pytest.raises(InputError, match=said):
        read_suite(tmp_path / name)


@pytest.mark.parametrize("last", ["Total,2", "TOTAL:,", "Grand Total,", "Total (2),", "Average,0.5"])
def test_a_total_is_no_route(last, tmp_path):
    (tmp_path / "a.csv").write_text(f"route_id,threshold\n7,0.25\n8,0.75\n{last}\n")
    assert (
        read_suite(tmp_path / "a.csv").routes.keys()
        == read_thresholds(tmp_path / "a.csv").keys()
        == {"7", "8"}
    )


def test_an_empty_file_is_no_empty_table(tmp_path):
    (tmp_path / "a.csv").touch()
    with pytest.raises(InputError, match="has no column for driver, rating"):
        read_ratings(tmp_path / "a.csv", [])


def test_other_words_under_numbered_routes_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("route_id,scenario\n7,A\n8,B\nGesamt,2\n")
    with pytest.raises(InputError, match=r"line 4: has 'Gesamt'.*Remove the row"):
        read_suite(tmp_path / "a.csv")


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff"), min_size=1))
def test_unicode_is_never_read_as_another_encoding(text):
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert str(decoded(text.encode(encoding))) == text


@given(st.text("éëñßü€’–“”…°", max_size=6), st.sampled_from(["cp1252", "utf-16-le", "utf-16-be"]))
def test_encodings_without_a_mark_are_told_apart(accents, encoding):
    for text in (
        f"rater,rating\nZo{'a'.join(accents)},7\n",
        json.dumps({"note": "a".join(accents)}, ensure_ascii=False),
    ):
        assert str(decoded(text.encode(encoding))) == text


def test_text_in_another_script_s_encoding_is_refused(tmp_path):
    (tmp_path / "a.md").write_text("Что должен делать автомобиль?", "cp1251")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_text(tmp_path / "a.md")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
@pytest.mark.parametrize("text", ["route;µ;€\n1;2;3\n", '{"r":"🚗🚗 ✅"}\n', "[]"])
def test_short_texts_that_the_library_would_rank_wrongly_are_decoded(tmp_path, text, encoding):
    (tmp_path / "file").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "file") == text
