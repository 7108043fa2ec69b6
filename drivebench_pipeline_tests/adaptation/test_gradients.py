# ruff: noqa: E402
import pytest

torch = pytest.importorskip("torch")
accelerate = pytest.importorskip("accelerate")

from drivebench_pipeline.adaptation import gradients, training
from drivebench_pipeline.adaptation.backbone import Backbone
from drivebench_pipeline.adaptation.examples import read_examples
from drivebench_pipeline.adaptation.gradients import Objective, count_steps, examples_of_step, make_batch
from drivebench_pipeline.adaptation.mixture import Mixture, Routing
from drivebench_pipeline.config.adaptation import Training
from drivebench_pipeline.config.models import Loading
from drivebench_pipeline_tests.support.tiny_models import PROCESSOR, tiny_folder, tiny_model, write_manifest

pytestmark = pytest.mark.extras


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    folder = str(tiny_folder(tmp_path_factory))
    return Backbone(folder, None, Loading(processor=PROCESSOR), torch.device("cpu"), "auto")


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    return read_examples(write_manifest(tmp_path_factory.mktemp("data"), 5), need_regimes=True)


def objective_of(backbone, **settings):
    backbone.model = tiny_model()
    settings = Training(manifest="m", balance_weight=30, separation_weight=50, **settings)
    mixture = Mixture(backbone.model, settings, "here")
    for parameter in mixture.parameters.values():
        parameter.detach().normal_(std=0.05)
    return Objective(backbone, mixture, settings, accelerate.Accelerator(cpu=True))


def gradient(objective):
    return torch.cat([parameter.grad.flatten() for parameter in objective.mixture.parameters.values()])


def stepped(backbone, examples, size, **settings):
    objective = objective_of(backbone, **settings)
    batches = [make_batch(backbone, examples[n : n + size], "Drive.") for n in range(0, len(examples), size)]
    return objective.backward(batches, 0, 1), gradient(objective)


def test_training_reads_the_system_message_and_learns_only_the_target(backbone, examples):
    batch = make_batch(backbone, examples[:2], "Drive.")
    ids, is_token = batch.inputs["input_ids"][0], batch.inputs["attention_mask"][0].bool()
    text, target = backbone.tokenizer.decode(ids[is_token]), f" {examples[0].target}<end_of_utterance>"
    assert text.startswith("<|im_start|>System: Drive.<end_of_utterance>\nUser:")
    assert text.endswith(f"{examples[0].prompt}<end_of_utterance>\nAssistant:{target}")
    assert backbone.tokenizer.decode(batch.labels[0][batch.labels[0] >= 0]) == target
    assert not is_token[0] and not is_token[-1] and batch.regimes.tolist() == [0, 1]


@pytest.mark.parametrize("level", ["token", "sample"])
def test_a_step_has_the_gradient_of_all_its_examples_without_padding(backbone, examples, level):
    objective, entropy, n_labels, totals = objective_of(backbone, routing_level=level), 0, 0, 0
    for example in examples:
        batch = make_batch(backbone, [example], "Drive.")
        ids = batch.inputs["input_ids"]
        is_prompt = torch.arange(ids.shape[1])[None] < ids.shape[1] - batch.n_labels
        with objective.mixture.routed(Routing(is_prompt, ids >= 0, batch.regimes)):
            entropy += (
                backbone.model(**batch.inputs, labels=ids.where(~is_prompt, -100)).loss * batch.n_labels
            )
            totals += gradients.regime_totals(objective.mixture.gate_sums(), batch.regimes)
        n_labels += batch.n_labels
    loss = 5 * entropy / n_labels + 30 * gradients.balance(totals) - 50 * gradients.separation(totals)
    loss.backward()
    expected = gradient(objective)

    for size in (5, 2):
        terms, found = stepped(backbone, examples, size, routing_level=level)
        assert terms["loss"] == pytest.approx(loss.item(), rel=1e-4) and terms["separation"] > 1e-5
        assert (found - expected).norm() < 1e-3 * expected.norm()


def test_upstreams_statistics_by_batch_miss_the_other_regimes(backbone, examples):
    assert stepped(backbone, examples, 1, gate_statistics="batch")[0]["separation"] == 0


def test_each_epoch_takes_every_example_once_in_a_seeded_order():
    def steps(seed):
        settings = Training(manifest="m", batch_size=2, accumulation=2, epochs=2, seed=seed)
        return [examples_of_step(range(9), settings, step) for step in range(count_steps(9, settings))]

    first, second = (
        [example for step in epoch for example in step] for epoch in (steps(1)[:3], steps(1)[3:])
    )
    assert sorted(first) == sorted(second) == list(range(9)) and first != second
    assert steps(1) == steps(1) != steps(2)


def test_schedules():
    settings = Training(manifest="m", learning_rate=1, warmup=0.2)
    rates = [training.learning_rate(settings, step, 10) for step in (0, 1, 2, 6)]
    assert rates == pytest.approx([0.5, 1, 1, 0.5])
    fading = Training(manifest="m", regime_bias="fading")
    assert [training.bias_scale(fading, step, 4) for step in range(4)] == [0.5, 0, 0, 0]
    assert training.bias_scale(settings, 3, 4) == 1
