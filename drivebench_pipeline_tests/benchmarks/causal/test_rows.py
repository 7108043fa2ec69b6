import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from drivebench_pipeline.errors import InputError
from drivebench_pipeline_tests.support.releases import SCENE, open_release, question
from drivebench_pipeline_tests.support.sources import messages, open_sources, read_all

DOCUMENTED = [
    {
        "question": "Is the van why you brake?",
        "options": None,
        "correct_answer": "No",
        "reasoning": "It is parked.",
        "rung": 1,
        "category": "CI",
        "difficulty": "medium",
    },
    {
        "question": "What holds you back?",
        "options": ["A) Rain", "B) A van"],
        "correct_answer": "B",
        "reasoning": "",
        "rung": 0,
        "category": "CaI",
        "difficulty": "easy",
    },
]


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    else:
        path.write_text("\r\n\r\n".join(map(json.dumps, rows)), encoding="utf-8-sig")
    return path


def read(tmp_path, name, rows):
    return read_all(open_release(tmp_path, write(tmp_path / name, rows)))


def test_the_documented_columns_alone(tmp_path):
    (scene,) = read(tmp_path, "qa.parquet", DOCUMENTED).values()
    assert {(q.qa_type, q.answer_format, q.rung) for q in scene.questions} == {
        ("distractor", "binary", 1),
        ("ladder", "mcq", 0),
    }
    assert [sample.record.sample_key for sample in scene.samples] == [q.sample_key for q in scene.questions]
    warnings = " ".join(messages(scene, "warning"))
    assert all(phrase in warnings for phrase in ("no images", "2 rows name no scene", "intervals"))
    assert not messages(scene, "error")


def test_derived_ids_depend_on_content_alone(tmp_path):
    original = read(tmp_path, "qa.parquet", DOCUMENTED)["unknown"].questions
    reordered = [DOCUMENTED[0] | {"question": "Another?"}, *reversed(DOCUMENTED)]
    assert all(q in read(tmp_path, "qa.jsonl", reordered)["unknown"].questions for q in original)
    repeated = read(tmp_path, "qa.jsonl", DOCUMENTED * 2)["unknown"].questions
    assert len({q.question_key for q in repeated}) == 4


@pytest.mark.parametrize(
    "keys",
    [
        {"Scene ID": SCENE, "sample_id": "SAMPLED_1", "question_id": "CR1"},
        {"scene": SCENE, "sample": "SAMPLED_1"},
        {"sample_id": f"{SCENE}_SAMPLED_1"},
        {"id": f"{SCENE}/SAMPLED_1/CR1"},
    ],
)
def test_key_columns(tmp_path, keys):
    path = json.dumps({"frame": "T=0", "waypoints": [{"t": 1, "x": 2, "y": 0}]})
    scene = read(tmp_path, "qa.parquet", [question(alternate_trajectory=path, qa_type="active") | keys])[
        SCENE
    ]
    assert [row.question_key for row in scene.questions + scene.trajectories] == [
        (SCENE, "SAMPLED_1", "CR1")
    ] * 2
    assert scene.samples[0].record.dataset == "nuscenes"
    assert len(scene.problems) == 1


def test_a_hugging_face_folder(tmp_path):
    def counts():
        sources = open_sources(tmp_path, "causaldrivebench", "hub")
        return {name: len(read_all(source)["unknown"].questions) for name, source in sources.items()}

    write(tmp_path / "hub/qa/test-00000-of-00002.parquet", DOCUMENTED[:1])
    scene = read_all(open_release(tmp_path, tmp_path / "hub"))["unknown"]
    assert "1 of its set's files are absent" in messages(scene, "warning")[-1]
    write(tmp_path / "hub/qa/test-00001-of-00002.parquet", DOCUMENTED[1:])
    write(tmp_path / "hub/qa/test.jsonl", DOCUMENTED)
    write(tmp_path / "hub/graphs/test-00000-of-00001.parquet", [{"nodes": 3}])
    assert counts() == {"it": 2}
    write(tmp_path / "hub/qa/train.jsonl", DOCUMENTED[:1])
    assert counts() == {"it_test": 2, "it_train": 1}
    write(tmp_path / "hub/qa/train.jsonl", [])
    with pytest.raises(InputError, match="holds no row"):
        counts()


def test_bad_rows_and_bad_files(tmp_path):
    path = write(
        tmp_path / "qa.jsonl", [DOCUMENTED[0], DOCUMENTED[1] | {"correct_answer": "E"}, DOCUMENTED[1]]
    )
    path.write_bytes(path.read_bytes()[:-9])
    scene = read_all(open_release(tmp_path, path))["unknown"]
    assert (len(scene.questions), len(scene.samples)) == (1, 1)
    assert [message[:16] for message in messages(scene, "error")] == ["qa.jsonl, line 3", "qa.jsonl, line 5"]
    with pytest.raises(InputError, match="no column 'correct_answer'"):
        read(tmp_path, "qa.jsonl", [{"question": "Why?", "answer": "No"}])
    path = write(tmp_path / "qa.parquet", DOCUMENTED)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="not a readable Parquet file"):
        open_release(tmp_path, path).scan()
