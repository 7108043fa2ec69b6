import json
import tracemalloc

import numpy as np
import pytest

from drivebench_pipeline.adaptation.stages import MERGING
from drivebench_pipeline.adaptation.tables import MERGED_CHECKPOINTS
from drivebench_pipeline.adaptation.weights import weights_fingerprint
from drivebench_pipeline.domain.tables import PROBLEMS
from drivebench_pipeline.engine.refresh import refresh
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline_tests.support.projects import stored, write_project
from drivebench_pipeline_tests.support.tiny_models import tiny_model, write_lora

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.torch")
pytestmark = pytest.mark.extras


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def write_model(folder, tensors, n_shards=1):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text('{"dtype": "bfloat16", "text_config": {"dtype": "bfloat16"}}')
    shards = [f"part{n}.safetensors" for n in range(n_shards)] if n_shards > 1 else ["model.safetensors"]
    shard_of = {name: shards[number % n_shards] for number, name in enumerate(tensors)}
    for shard in shards:
        safetensors.save_file(
            {n: t.clone() for n, t in tensors.items() if shard_of[n] == shard}, folder / shard
        )
    if n_shards > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    return folder


def merge(root, **settings):
    write_project(
        root, sources={}, adaptations={"a": {"base": "base", "merge": {"expert": "expert"} | settings}}
    )
    with Project(root) as project:
        return refresh(project, MERGING, Partition("a"))


def merged(root, **settings):
    """The one row, and its tensors as the library reads them."""
    merge(root, **settings)
    (row,) = stored(root, MERGED_CHECKPOINTS)
    files = (root / row.folder).glob("*.safetensors")
    return row, {name: tensor for file in files for name, tensor in safetensors.load_file(file).items()}


def between(root, base, expert, **settings):
    write_model(root / "base", base), write_model(root / "expert", expert)
    return merged(root, **settings)


def slerp(base, expert, t):
    a, b = base.double().numpy(), expert.double().numpy()
    angle = np.arccos(np.sum(a * b) / np.linalg.norm(a) / np.linalg.norm(b))
    return (np.sin((1 - t) * angle) * a + np.sin(t * angle) * b) / np.sin(angle)


@pytest.mark.parametrize("alpha", [0, 0.08, 0.5, 1])
def test_slerp_matches_the_formula_across_differently_sharded_models(tmp_path, alpha):
    base = {"long": normal(2**20 + 7), "w": normal(5, 3).bfloat16(), "half": normal(3).half()}
    expert = {
        "w": 3 * normal(5, 3, seed=1),
        "half": normal(3, seed=2).half(),
        "long": normal(2**20 + 7, seed=3),
    }
    write_model(tmp_path / "base", base, 2), write_model(tmp_path / "expert", expert, 3)
    row, tensors = merged(tmp_path, alphas=alpha)
    for name in base:
        np.testing.assert_allclose(
            tensors[name], slerp(base[name], expert[name], alpha), rtol=1e-7, atol=1e-12
        )
    assert (row.n_spherical, row.n_linear, row.expert_kind) == (3, 0, "model")


def test_linear_merging(tmp_path):
    base, expert = {"w": torch.tensor([4.0, 0])}, {"w": torch.tensor([0, 8.0])}
    assert between(tmp_path, base, expert, method="linear", alphas=[0.25])[1]["w"].tolist() == [3, 2]


def test_tensors_that_span_no_plane_go_along_the_line(tmp_path):
    a, zero = normal(1000), torch.zeros(1000)
    experts = {"parallel": 2 * a, "opposite": -a, "longer": (-3 * a).bfloat16().float(), "to zero": zero}
    base = dict.fromkeys(experts, a) | {"from zero": zero, "both zero": zero, "equal": a, "empty": a[:0]}
    expert = base | experts | {"from zero": a}
    base["scalar"], expert["scalar"] = torch.tensor(1.0), torch.tensor(-2.0)
    row, tensors = between(tmp_path, base, expert)
    for name in base:
        torch.testing.assert_close(tensors[name], 0.92 * base[name] + 0.08 * expert[name])
    assert (row.n_spherical, row.n_linear, row.n_equal) == (0, 6, 3)


@pytest.mark.parametrize(("alpha", "taken"), [(0.5, 1), (0.51, 2)])
def test_other_types_come_from_the_nearer_model(tmp_path, alpha, taken):
    def model(value):
        return {str(t): torch.full((3,), value, dtype=t) for t in (torch.int8, torch.int64, torch.float64)}

    row, tensors = between(tmp_path, model(1) | {"w": normal(1)}, model(2) | {"w": normal(1)}, alphas=[alpha])
    assert row.n_copied == 3 and all(torch.equal(tensors[n], t) for n, t in model(taken).items())


def test_small_steps_are_kept_unless_the_base_type_is_asked_for(tmp_path):
    base = {"w": normal(1000).bfloat16()}
    row, tensors = between(tmp_path, base, {"w": base["w"] * (1 + 0.01 * normal(1000, seed=1).sign())})
    assert row.rounded_away == 0 and (tensors["w"] != base["w"]).all() and not stored(tmp_path, PROBLEMS)
    config = json.loads((tmp_path / row.folder / "config.json").read_text())
    assert config["dtype"] == config["text_config"]["dtype"] == "float32"

    row, tensors = merged(tmp_path, dtype="base")
    assert (
        row.rounded_away == 1
        and tensors["w"].dtype == torch.bfloat16
        and torch.equal(tensors["w"], base["w"])
    )
    assert "100% of the merged weights were rounded back" in stored(tmp_path, PROBLEMS)[0].message


def test_each_alpha_has_its_own_folder_and_is_made_once(tmp_path):
    (
        write_model(tmp_path / "base", {"w": normal(9)}),
        write_model(tmp_path / "expert", {"w": normal(9, seed=1)}),
    )
    assert merge(tmp_path, alphas=[0.08, 0.081, 0.08000001]).computed == 3
    folders = [tmp_path / row.folder for row in stored(tmp_path, MERGED_CHECKPOINTS)]
    assert [f.name.rpartition("_")[0] for f in folders] == ["slerp_alpha008"] * 2 + ["slerp_alpha0081"]
    report = json.loads((folders[0] / "merge_config.json").read_text())
    assert report.items() >= {"base": "base", "finetuned": "expert", "method": "slerp", "alpha": 0.08}.items()
    written = {path: path.stat().st_mtime_ns for folder in folders for path in folder.iterdir()}

    assert merge(tmp_path, alphas=[0.08, 0.081, 0.08000001]).computed == 0
    assert merge(tmp_path, alphas=[0.08, 0.5]).computed == 1
    merge(tmp_path, alphas=[0.081])
    assert written == {path: path.stat().st_mtime_ns for path in written}

    folders[2].rename(tmp_path / "gone")
    assert [merge(tmp_path, alphas=[0.081]).computed for _ in range(2)] == [1, 0] and folders[2].is_dir()
    write_model(tmp_path / "expert", {"w": normal(9, seed=2)})
    assert merge(tmp_path, alphas=[0.081]).computed == 1


def test_memory_follows_the_largest_tensor_not_the_model(tmp_path):
    def model(seed):
        return {f"w{n}": normal(2**15, seed=seed + n) for n in range(64)}

    between(tmp_path, model(0), model(64))
    tracemalloc.start()
    merge(tmp_path, alphas=[0.3])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 2**17 < peak_bytes < 2**20  # A tensor has 128 KiB, and a model 8 MiB.


@pytest.mark.parametrize(
    ("expert", "message"),
    [
        ({"other": normal(2)}, "lacks tensors"),
        ({"w": normal(2), "more": normal(2)}, "unknown tensors"),
        ({"w": normal(3)}, "shape or type differs"),
        ({"w": torch.tensor([1, 2])}, "shape or type differs"),
        ({"w": torch.tensor([1, torch.nan])}, "not finite"),
    ],
)
def test_an_unfit_expert_is_refused_and_leaves_no_checkpoint(tmp_path, expert, message):
    with pytest.raises(InputError, match=message):
        between(tmp_path, {"w": normal(2)}, expert)
    assert not list(tmp_path.glob("checkpoints/slerp*"))


def test_the_fingerprint_follows_values_not_shards(tmp_path):
    tensors = {"a": normal(3), "b": normal(4)}
    models = [(tensors, 1), (tensors, 2), (tensors | {"b": normal(4, seed=1)}, 1)]
    found = [weights_fingerprint(write_model(tmp_path / str(n), *m), tmp_path) for n, m in enumerate(models)]
    assert found[0] == found[1] != found[2]


W, A, B, M = normal(4, 4), normal(2, 4, seed=1), normal(4, 2, seed=2), normal(4, seed=3)
PAIR = {"model.up.lora_A.weight": A, "model.up.lora_B.weight": B}


@pytest.mark.parametrize(
    ("tensors", "config", "expected"),
    [
        (PAIR, {}, W + 2 * B @ A),
        (PAIR, {"use_rslora": True}, W + 4 / 2**0.5 * B @ A),
        (PAIR, {"alpha_pattern": {"p": 1, "u.": 10}}, W + 5 * B @ A),
        (PAIR, {"fan_in_fan_out": True}, W + 2 * (B @ A).T),
        ({k.replace("model", "model.language_model"): t for k, t in PAIR.items()}, {}, W + 2 * B @ A),
        ({"model.up.lora_embedding_A": A, "model.up.lora_embedding_B": B}, {}, W + 2 * (B @ A).T),
        ({"model.up.weight": -W}, {"modules_to_save": ["up"]}, -W),
        (PAIR | {"model.up.base_layer.weight": -W}, {}, -W + 2 * B @ A),
        (
            PAIR | {"model.up.lora_magnitude_vector": M},
            {"use_dora": True},
            M[:, None] * torch.nn.functional.normalize(W + 2 * B @ A),
        ),
    ],
)
def test_a_lora_is_folded_into_the_base_first(tmp_path, tensors, config, expected):
    write_model(tmp_path / "base", {"model.up.weight": W, "model.down.weight": W})
    write_lora(tmp_path / "expert", tensors, **config)
    row, result = merged(tmp_path, alphas=[1])
    torch.testing.assert_close(result["model.up.weight"], expected)
    assert torch.equal(result["model.down.weight"], W) and row.expert_kind == "lora"


@pytest.mark.parametrize(
    ("tensors", "config", "message"),
    [
        (PAIR, {"peft_type": "IA3"}, "does not describe a LoRA"),
        (PAIR, {"init_lora_weights": "pissa_niter_4"}, "changed the base too"),
        (PAIR, {"layer_replication": [[0, 1]]}, "layer_replication"),
        (PAIR, {"alpha_pattern": {"(": 1}}, "unusable"),
        ({"model.up.lora_A.weight": A}, {}, "cannot merge"),
        ({k.replace("up", "side"): t for k, t in PAIR.items()}, {}, "the base does not have"),
        (PAIR | {"model.up.lora_B.weight": B[:1].clone()}, {}, "does not fit the shape"),
    ],
)
def test_a_lora_that_would_fold_wrongly_is_refused(tmp_path, tensors, config, message):
    write_model(tmp_path / "base", {"model.up.weight": W})
    write_lora(tmp_path / "expert", tensors, **config)
    with pytest.raises(InputError, match=message):
        merge(tmp_path)


def test_transformers_loads_a_merge_of_its_own_shards(tmp_path):
    base, expert = tiny_model(0).bfloat16(), tiny_model(1).bfloat16()
    base.save_pretrained(tmp_path / "base", max_shard_size="1MB")
    expert.save_pretrained(tmp_path / "expert")
    row, _ = merged(tmp_path)
    loaded = type(base).from_pretrained(tmp_path / row.folder)
    expected = slerp(base.lm_head.weight.detach(), expert.lm_head.weight.detach(), 0.08)
    np.testing.assert_allclose(loaded.lm_head.weight.detach(), expected, rtol=1e-7)
