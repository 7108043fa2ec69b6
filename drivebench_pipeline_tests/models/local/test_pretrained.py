import importlib.util
import json
import os
import re
import shutil
from dataclasses import replace

import pytest

from drivebench_pipeline.adaptation.folders import is_downloaded
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.client import identity
from drivebench_pipeline.models.requests import Picture, Request
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.cache import file_digest
from drivebench_pipeline_tests.support.asking import asked, configure, picture, questions, texts
from drivebench_pipeline_tests.support.commands import run_pipeline, sql
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.tiny_models import PROCESSOR, SMOLVLM, tiny_folder


def identity_of(root, model, **entry):
    with Project(configure(root, {"kind": "transformers", "model": model, **entry})) as project:
        return json.dumps(identity(project, project.config.models["m"]))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "vlm").mkdir()
    (tmp_path / "vlm" / "config.json").write_text("{}")
    (tmp_path / "vlm" / "model.safetensors").write_text("old")
    return tmp_path / "vlm"


def test_a_folder_is_identified_by_its_content(tmp_path, folder):
    first = identity_of(tmp_path, "vlm")
    os.utime(folder / "model.safetensors", (1, 1))
    (folder / "README.md").write_text("Notes")
    shutil.copytree(folder, tmp_path / "copy")
    assert (
        identity_of(tmp_path, "vlm") == identity_of(tmp_path, "copy", devices=[0, 1], batch_size=9) == first
    )

    changes = [{"max_tokens": 9}, {"temperature": 1}, {"temperature": 1, "seed": 1}, {"processor": {"a": 1}}]
    changes += [{"repetition_penalty": 1.1}, {"min_pixels": 9}, {"max_pixels": 9}, {"dtype": "bfloat16"}]
    others = {identity_of(tmp_path, "vlm", **change) for change in changes}
    (folder / "model.safetensors").write_text("new")
    os.utime(folder / "model.safetensors", (1, 1))
    assert len({first, *others, identity_of(tmp_path, "vlm")}) == 10


@pytest.mark.parametrize("name", ["adapter.safetensors", "moe_weights.pt"])
def test_an_adapter_is_identified_by_its_content(tmp_path, folder, name):
    (tmp_path / "moe").mkdir()
    with pytest.raises(InputError, match="holds no adapter"):
        identity_of(tmp_path, "vlm", adapter="moe")
    (tmp_path / "moe" / "moe_config.json").write_text("{}")
    found = [identity_of(tmp_path, "vlm")]
    for content in ("old", "new"):
        (tmp_path / "moe" / name).write_text(content)
        found.append(identity_of(tmp_path, "vlm", adapter="moe"))
    assert len(set(found)) == 3 and identity_of(tmp_path, "vlm", adapter=f"moe/{name}") == found[-1]


def test_a_hub_name_is_identified_by_its_cached_commit_without_a_request(tmp_path, monkeypatch):
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="the model hub did not supply it"):
        identity_of(tmp_path, "owner/vlm")
    repository = tmp_path / "hub" / "models--owner--vlm"
    (repository / "refs").mkdir(parents=True, exist_ok=True)
    for commit in ("a" * 40, "b" * 40):
        (repository / "snapshots" / commit).mkdir(parents=True)
        (repository / "snapshots" / commit / "config.json").write_text("{}")
        (repository / "refs" / "main").write_text(commit)
        assert commit in identity_of(tmp_path, "owner/vlm")
    assert "a" * 40 in identity_of(tmp_path, "owner/vlm", revision="a" * 40)
    assert not is_downloaded("owner/vlm", "a" * 40)
    for name in ("model.safetensors", "tokenizer_config.json"):
        (repository / "snapshots" / ("a" * 40) / name).touch()
    assert is_downloaded("owner/vlm", "a" * 40)


@pytest.mark.parametrize(
    ("model", "message"),
    [("./absent", "does not exist"), ("vlm/typo", "does not exist"), (".", "holds no config")],
)
def test_a_wrong_folder_is_not_taken_for_a_hub_name(tmp_path, folder, model, message):
    with pytest.raises(InputError, match=message):
        identity_of(tmp_path, model)


def test_the_missing_extra_is_named(tmp_path, folder, monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name: None if name == "torch" else find_spec(name)
    )
    with pytest.raises(InputError, match=r'pip install ".\[local\]"'):
        asked(configure(tmp_path, {"kind": "transformers", "model": "vlm"}), questions(1))


@pytest.fixture(scope="module")
def tiny_vlm(tmp_path_factory):
    folder = str(tiny_folder(tmp_path_factory))
    return {"kind": "transformers", "model": folder, "max_tokens": 5, "processor": PROCESSOR}


@pytest.fixture
def batches(tiny_vlm, monkeypatch):
    """The copy of the model that ran each batch, and the batch's size."""
    from drivebench_pipeline.models.local.generation import Generator

    seen, generate = [], Generator.generate
    monkeypatch.setattr(
        Generator, "generate", lambda self, r: seen.append((self, len(r))) or generate(self, r)
    )
    return seen


@pytest.mark.extras
@pytest.mark.parametrize("temperature", [0, 2])
def test_replies_do_not_depend_on_batches_or_devices(tmp_path, tiny_vlm, batches, temperature):
    images = [picture(tmp_path / f"{colour}.png", colour) for colour in ("red", "blue")]
    requests = [Request("Drive.", tuple(images[: 1 + n % 2]), "Why? " * (n + 1), "g") for n in range(4)]
    requests.append(replace(requests[0], repeat=1))
    entry = tiny_vlm | {"temperature": temperature}

    alone = asked(configure(tmp_path / "alone", entry | {"batch_size": 1}), requests)
    assert ({reply.ending for reply in alone}, len(set(batches)), len(batches)) == ({"truncated"}, 1, 5)
    assert len(set(texts(alone))) == (5 if temperature else 4)

    batches.clear()
    together = asked(configure(tmp_path / "together", entry | {"devices": ["cpu", "cpu"]}), requests)
    assert texts(together) == texts(alone)
    assert len({copy for copy, _ in batches}) == 2 and max(size for _, size in batches) > 1

    batches.clear()
    assert (texts(asked(tmp_path / "together", requests)), batches) == (texts(alone), [])


@pytest.mark.extras
def test_the_repetition_penalty_is_the_librarys_without_the_padding(tmp_path, tiny_vlm):
    import torch

    from drivebench_pipeline.models.local import generation

    penalised = generation._penalising(2.0, torch.tensor([[False, True]]))
    assert penalised(torch.tensor([[0, 1, 2]]), torch.tensor([[4.0, 4, -4, 4]])).tolist() == [[4, 2, -8, 4]]
    plain, favoured = (
        texts(asked(configure(tmp_path, tiny_vlm | {"repetition_penalty": penalty}), questions(1)))
        for penalty in (1, 0.01)
    )
    assert plain != favoured


@pytest.mark.extras
def test_images_are_scaled_into_the_pixel_limits(tmp_path, tiny_vlm):
    from PIL import Image
    from transformers import Qwen2VLImageProcessorPil

    from drivebench_pipeline.adaptation.backbone import with_own_limits, within_limits

    published = {"min_pixels": 200_704, "max_pixels": 1_003_520}
    images = [Image.new("RGB", size) for size in ((1376, 768), (800, 450), (160, 90))]
    assert [within_limits(image, **published).size for image in images] == [
        (1340, 748),
        (800, 450),
        (598, 336),
    ]
    qwen = with_own_limits(
        Qwen2VLImageProcessorPil(patch_size=16, size={"shortest_edge": 1, "longest_edge": 2**24}), published
    )
    assert qwen(images=images[::2])["image_grid_thw"].tolist() == [[1, 46, 82], [1, 22, 38]]

    Image.effect_mandelbrot((64, 48), (-2, -1, 1, 1), 9).save(tmp_path / "shape.png")
    shown = Picture(tmp_path / "shape.png", file_digest(tmp_path / "shape.png"))
    whole, coarse = (
        texts(asked(configure(tmp_path, tiny_vlm | limit), questions(1, shared=(shown,))))
        for limit in ({}, {"max_pixels": 1})
    )
    assert whole != coarse


@pytest.mark.extras
def test_one_bad_request_does_not_fail_its_batch(tmp_path, tiny_vlm):
    image = picture(tmp_path / "red.png")
    requests = [Request("", (shown,), "Why?", "g") for shown in (image, replace(image, sha256="other"))]
    assert [reply.status for reply in asked(configure(tmp_path, tiny_vlm), requests)] == ["ok", "error"]


@pytest.mark.extras
def test_an_absent_device_stops_the_run(tmp_path, tiny_vlm):
    with pytest.raises(InputError, match="cannot be loaded on cuda:99"):
        asked(configure(tmp_path, tiny_vlm | {"devices": [99]}), questions(1))


@pytest.mark.extras
def test_smolvlm_describes_the_real_frames_that_it_is_sent(tmp_path, shared_data):
    pytest.importorskip("torch")
    source = {"kind": "nuscenes", "path": str(shared_data / "raw" / "nuscenes"), "step": 100}
    entry = {"kind": "transformers", "model": SMOLVLM, "preset": "front", "tasks": ["bte"], "max_tokens": 24}
    entry["processor"] = {"do_image_splitting": False}
    root = write_project(tmp_path, sources={"nusc": source}, models={"smol": entry})
    (root / "prompts").mkdir()
    (root / "prompts" / "trajectory.md").write_text("Describe the image.")

    run_pipeline(root)

    said = sql(root, "SELECT status, response FROM predictions WHERE model = 'smol'")
    assert [status for status, _ in said] == ["ok", "ok"] and said[0] != said[1]
    assert all(re.search("street|road|parking|car", response) for _, response in said)
