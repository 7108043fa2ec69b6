"""What users give to an adaptation. None of this needs PyTorch."""

import contextlib
import json
import struct
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivebench_pipeline.adaptation import launching
from drivebench_pipeline.adaptation.examples import REGIMES, read_examples, regime_of, summarise
from drivebench_pipeline.adaptation.launching import TrainingJob
from drivebench_pipeline.adaptation.weights import read_header, tensors_of
from drivebench_pipeline.config.adaptation import Training
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.orchestration.assets import all_assets
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.support.commands import drivebench
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.tiny_models import write_manifest

JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 9) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2),
)
GOOD = {"image": "0.png", "prompt": "Go?", "target": "Yes", "regime": 1}


@pytest.mark.parametrize(
    ("lateral", "longitudinal", "regime"),
    [
        ("keep_lane", "keep_speed", "cruiser"),
        ("keep lane", "speed_up", "cruiser"),
        ("return to lane", "keep speed", "cruiser"),
        ("no turn", "do not stop, keep speed", "cruiser"),
        ("change lanes left", "keep speed", "maneuverer"),
        ("Lane-change right", "stop", "maneuverer"),
        ("U-turn", "creep", "maneuverer"),
        ("turning left", "keep speed", "maneuverer"),
        ("nudge_left", "keep speed", "reactor"),
        *(
            ("keep lane", words, "reactor")
            for words in ("SLOW_DOWN", "braking", "reduce your speed", "yield")
        ),
    ],
)
def test_regimes(lateral, longitudinal, regime):
    for form in (
        "Longitudinal: {1}\nLateral: {0}",
        "Lateral: turn\n1. **Lateral action**: {0}\n- longitudinal: {1}",
    ):
        assert REGIMES[regime_of(form.format(lateral, longitudinal))] == regime


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_reads_the_same_however_it_is_saved(tmp_path, encoding):
    path = write_manifest(tmp_path / "data", 3)
    clean = summarise(path, tmp_path / "cache", need_regimes=True)
    text = path.read_text().replace('"image": "', '"image": "data\\\\').replace("\n", "\r\n\r\n")
    (tmp_path / "other.jsonl").write_bytes(text.encode(encoding))
    assert (
        summarise(tmp_path / "other.jsonl", tmp_path / "cache", need_regimes=True).fingerprint
        == clean.fingerprint
    )
    assert [example.regime for example in read_examples(path, need_regimes=True)] == [0, 1, 2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ([GOOD], "is not a JSON object"),
        (GOOD | {"target": " "}, "has no text under `target`"),
        (GOOD | {"regime": None}, "has no regime"),
        (GOOD | {"regime": 3}, "has an unknown regime"),
        (GOOD | {"image": "absent.png"}, ".*absent.png does not exist"),
        (GOOD | {"image": "train.jsonl"}, ".* is not a whole image"),
    ],
)
def test_a_bad_example_is_named_by_its_line(tmp_path, line, message):
    path = write_manifest(tmp_path, 1)
    path.write_text(f"{json.dumps(GOOD)}\n\n{json.dumps(line)}")
    with pytest.raises(InputError, match=f"line 3: {message}"):
        summarise(path, tmp_path / "cache", need_regimes=True)


@given(st.dictionaries(st.sampled_from([*GOOD, "system", "log"]), JSON, max_size=2))
def test_any_example_is_read_or_refused(tmp_path, changes):
    (tmp_path / "train.jsonl").write_text(json.dumps(GOOD | changes))
    with contextlib.suppress(InputError):
        (example,) = read_examples(tmp_path / "train.jsonl", need_regimes=True)
        assert example.regime in (0, 1, 2) and isinstance(example.prompt, str) and example.target


def safetensors_bytes(**changes):
    header = json.dumps({"w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]} | changes}).encode()
    return struct.pack("<Q", len(header)) + header + b"12345678"


@given(st.dictionaries(st.sampled_from(["dtype", "shape", "data_offsets"]), JSON))
def test_any_header_is_read_or_refused(tmp_path, changes):
    (tmp_path / "model.safetensors").write_bytes(safetensors_bytes(**changes))
    with contextlib.suppress(InputError):
        assert read_header(tmp_path / "model.safetensors")[0].read() == b"12345678"


@pytest.mark.parametrize(
    "data", [b"", safetensors_bytes()[:-1], b"version https://git-lfs.github.com/spec/v1"]
)
def test_a_cut_or_unfetched_file_is_refused(tmp_path, data):
    (tmp_path / "model.safetensors").write_bytes(data)
    with pytest.raises(InputError, match="is not a whole safetensors file"):
        tensors_of(tmp_path)


def test_an_index_names_only_files_beside_it(tmp_path):
    (tmp_path / "model.safetensors.index.json").write_text('{"weight_map": {"w": "../other.safetensors"}}')
    with pytest.raises(InputError, match="files beside it"):
        tensors_of(tmp_path)


@pytest.mark.parametrize(
    ("adaptation", "model", "message"),
    [
        ({}, {}, "should have `merge`, `train` or both"),
        ({"merge": {"expert": "e", "alphas": 8}}, {}, "less than or equal to 1"),
        ({"merge": {"expert": "e", "alpha": 0.1}}, {}, "Did you mean 'alphas'"),
        (
            {"merge": {"expert": "e", "alphas": [0, 1]}, "train": {"manifest": "m"}},
            {},
            "which of `merge.alphas`",
        ),
        ({"train": {"manifest": "m"}}, {"adapter": "x"}, "either `adaptation`, or"),
        ({"train": {"manifest": "m"}}, {"min_pixels": 2, "max_pixels": 1}, "at most `max_pixels`"),
    ],
)
def test_unusable_settings_are_refused(tmp_path, adaptation, model, message):
    models = {"m": {"kind": "transformers", "adaptation": "a"} | model}
    write_project(tmp_path, sources={}, adaptations={"a": {"base": "b"} | adaptation}, models=models)
    with pytest.raises(InputError, match=message):
        Project(tmp_path)


def test_adapt_says_what_it_lacks(tmp_path, monkeypatch):
    def complaint(*arguments):
        ran = drivebench(tmp_path, "adapt", *arguments)
        assert ran.status == 2
        return ran.err

    write_project(tmp_path, sources={})
    assert "has no `adaptations`" in complaint()
    write_project(tmp_path, sources={}, adaptations={"kpa": {"base": "./b", "merge": {"expert": "./e"}}})
    assert "Did you mean 'kpa'" in complaint("kap") and "b: does not exist" in complaint()
    monkeypatch.setenv("LOCAL_RANK", "0")
    assert "it starts torchrun itself" in complaint()


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("raise MemoryError('no room')", launching.TrainingError, r"stopped \(MemoryError: no room\); see "),
        ("open(sys.argv[1] + '/refusal.json', 'w').write('[\"a\", \"b\", \"C.\"]')", InputError, "a: b. C."),
    ],
)
def test_a_training_process_that_stops_says_why(tmp_path, monkeypatch, code, error, message):
    (tmp_path / "stopping.py").write_text(f"import sys\n{code}")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(launching, "WORKER", "stopping")
    with pytest.raises(error, match=message):
        launching.run_job(TrainingJob.model_construct(settings=Training(manifest="m")), tmp_path, print)


def test_dagsters_lineage_runs_from_checkpoint_to_score():
    specs = [spec for asset in all_assets() for spec in getattr(asset, "specs", [asset])]
    parents = {spec.key.path[0]: {dep.asset_key.path[0] for dep in spec.deps} for spec in specs}
    assert all(
        a in parents[b] for a, b in pairwise(["merged_checkpoints", "adapters", "predictions", "scores"])
    )
