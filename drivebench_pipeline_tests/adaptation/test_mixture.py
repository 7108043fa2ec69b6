# ruff: noqa: E402
import json
from fractions import Fraction

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from drivebench_pipeline.adaptation import adapters, gradients
from drivebench_pipeline.adaptation.mixture import ExpertLayer, Mixture, Routing
from drivebench_pipeline.config.adaptation import Architecture
from drivebench_pipeline.errors import InputError
from drivebench_pipeline_tests.support.tiny_models import tiny_model

pytestmark = pytest.mark.extras

TOKENS = torch.tensor([[0, 1, 1, 1, 0], [1, 1, 1, 1, 1], [0, 0, 1, 1, 1]]).bool()
PROMPT = TOKENS & (torch.arange(5) < 3)
REGIMES = torch.tensor([2, 0, 2])
IDS = torch.arange(100, 112).reshape(2, 6)


def randomised(parameters):
    for parameter in parameters:
        parameter.detach().normal_(std=0.3)


def layer_and_input(**shape):
    torch.manual_seed(0)
    layer = ExpertLayer(
        torch.nn.Linear(7, 5), Architecture(num_experts=4, rank=2, **shape), torch.Generator()
    )
    randomised(layer.parameters())
    return layer.eval().requires_grad_(False), torch.randn(3, 5, 7)


def direct(layer, x, regimes):
    """The output and gates, token by token and expert by expert, in float64."""
    p = {name: tensor.double().numpy() for name, tensor in layer.named_parameters()}
    shape, x = layer.shape, x.double().numpy()
    y, gates = np.zeros((3, 5, 5)), np.zeros((3, 5, 4))
    for sample, position in np.ndindex(3, 5):
        token, prompt = x[sample, position], x[sample][PROMPT[sample].numpy()]
        pooled = {"mean": prompt.mean(0), "max": prompt.max(0), "last": prompt[-1]}[shape.aggregation]
        logits = p["G"] @ (token if shape.routing_level == "token" else pooled)
        logits += p["E"][regimes[sample]] if regimes is not None and "E" in p else 0
        w = np.exp(logits / shape.gate_temperature)
        gates[sample, position] = w = w / w.sum()
        update = sum(w[i] * p["B"][i] @ p["A"][i] @ token for i in range(4))
        y[sample, position] = p["base.weight"] @ token + p["base.bias"] + 16 / 2 * update
    return y, gates


@pytest.mark.parametrize("regimes", [REGIMES, None])
@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"method": "loramoe", "gate_temperature": 0.5},
        *({"routing_level": "sample", "aggregation": how} for how in ("mean", "max", "last")),
    ],
)
def test_the_layer_matches_the_formula(shape, regimes):
    layer, x = layer_and_input(**shape)
    layer.start(Routing(PROMPT, TOKENS, regimes))
    np.testing.assert_allclose(layer(x), direct(layer, x, regimes)[0], atol=5e-6)


def test_the_gate_losses_match_the_formulas_and_ignore_padding():
    layer, x = layer_and_input()
    layer.start(Routing(PROMPT, TOKENS, REGIMES))
    sums, gates = [], []
    for inputs in (x, 2 * x):
        layer(inputs.where(TOKENS[..., None], 99))
        sums.append(layer.gate_sums), gates.append(direct(layer, inputs, REGIMES)[1])
    totals = gradients.regime_totals(torch.stack(sums), REGIMES)

    balance = sum(np.mean((g[TOKENS].mean(0) - 1 / 4) ** 2) for g in gates)
    by_regime = [[g[TOKENS & (regime == REGIMES)[:, None]].mean(0) for regime in (0, 2)] for g in gates]
    assert float(gradients.balance(totals)) == pytest.approx(balance, rel=1e-5)
    assert float(gradients.separation(totals)) == pytest.approx(
        np.var(by_regime, axis=1, ddof=1).mean(), rel=1e-5
    )
    assert gradients.separation(gradients.regime_totals(torch.stack(sums), torch.tensor([1, 1, 1]))) == 0


def test_a_sample_keeps_its_prefill_gate_while_decoding():
    layer, x = layer_and_input(routing_level="sample")
    layer.start(Routing(PROMPT[:, :3]))
    decoded = torch.cat([layer(x[:, :3]), layer(x[:, 3:4]), layer(x[:, 4:])], dim=1)
    np.testing.assert_allclose(decoded, direct(layer, x, None)[0], atol=5e-6)


def test_dropout_removes_one_expert_and_only_in_training():
    layer, x = layer_and_input(method="loramoe", expert_dropout=1)
    whole = layer._gates(x)
    gates = layer.train()._gates(x)
    kept = gates.sum(dim=(0, 1)) > 0
    assert whole.all() and kept.sum() == 3
    torch.testing.assert_close(gates[..., kept], whole[..., kept] / whole[..., kept].sum(-1, keepdim=True))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("level", ["token", "sample"])
def test_a_fresh_adapter_changes_no_output(dtype, level):
    model = tiny_model().to(dtype)
    before = model(IDS).logits
    mixture = Mixture(model, Architecture(routing_level=level), "here")
    assert torch.equal(model(IDS).logits, before)
    assert len(mixture.layers) == 2 * 7 and not any("vision" in name for name in mixture.layers)
    assert {n for n, p in model.named_parameters() if p.requires_grad} == mixture.parameters.keys()


def test_initial_weights_follow_the_seed_alone():
    def initial(seed, ambient_seed):
        mixture = Mixture(tiny_model(ambient_seed), Architecture(), "here", seed)
        return next(iter(mixture.layers.values())).A

    assert torch.equal(initial(42, 0), initial(42, 1)) and not torch.equal(initial(42, 0), initial(43, 0))
    assert 0.99 < initial(42, 0).abs().max() * 32**0.5 <= 1


@pytest.mark.parametrize(
    ("shape", "message"),
    [({"layers": [1, 18]}, "no layer 18"), ({"target_modules": ["qproj"]}, "mean 'q_proj'")],
)
def test_layers_that_the_model_lacks_are_refused(shape, message):
    with pytest.raises(InputError, match=message):
        Mixture(tiny_model(), Architecture(**shape), "here")


@pytest.fixture
def trained():
    model = tiny_model()
    mixture = Mixture(model, Architecture(layers=[1], target_modules=["up_proj"], num_experts=2), "here")
    randomised(mixture.parameters.values())
    return mixture, model(IDS).logits


def loaded(*files, backbone="same"):
    model = tiny_model()
    adapters.load_adapter(model, list(files), lambda: backbone)
    return model(IDS).logits


def test_an_adapter_loads_only_on_its_backbone_and_in_a_known_format(tmp_path, trained, monkeypatch):
    path = tmp_path / "adapter.safetensors"
    adapters.save_adapter(path, trained[0], "same")
    assert torch.equal(loaded(path), trained[1]) and not torch.equal(tiny_model()(IDS).logits, trained[1])
    with pytest.raises(InputError, match="trained on another backbone"):
        loaded(path, backbone="other")
    monkeypatch.setattr("drivebench_pipeline.adaptation.folders.FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="has format 1"):
        loaded(path)


def test_upstreams_adapter_loads_weights_only(tmp_path, trained):
    name = "model.text_model.layers.1.mlp.up_proj"
    layer = trained[0].layers[name]
    tensors = {f"{name}.experts.{i}.{part}.weight": getattr(layer, part)[i] for i in (0, 1) for part in "AB"}
    tensors |= {f"{name}.gate.weight": layer.G, f"{name}.task_gate_bias.weight": layer.E}
    config = {
        "method": "tcloramoe",
        "target_modules": ["up_proj"],
        "layers_to_transform": [1],
        "num_experts": 2,
    }
    config |= {"num_task_types": 3, "rank": 8, "alpha": 16, "routing_level": "token", "lb_loss_weight": 0.1}
    (tmp_path / "moe_config.json").write_text(json.dumps(config))

    def from_upstream(state):
        torch.save(state, tmp_path / "moe_weights.pt")
        return loaded(tmp_path / "moe_weights.pt", tmp_path / "moe_config.json")

    assert torch.equal(from_upstream(tensors), trained[1])
    for state, message in [
        (dict(list(tensors.items())[1:]), "lacks tensors"),
        (tensors | {"more": layer.G}, "unknown tensors"),
        (tensors | {f"{name}.gate.weight": layer.G[:1]}, r"shape \[1, 32\], but the model needs \[2, 32\]"),
        (tensors | {"an object": Fraction(1, 3)}, "not a plain state dict"),
    ]:
        with pytest.raises(InputError, match=message):
            from_upstream(state)
