"""Training processes take seconds to start, so the tests share one project, trained in this process."""

import json
import shutil
from unittest import mock

import pytest

from drivebench_pipeline.adaptation import stages
from drivebench_pipeline.adaptation.stages import checkpoint_lineage
from drivebench_pipeline.adaptation.tables import ADAPTERS, MERGED_CHECKPOINTS, TRAINING_STEPS
from drivebench_pipeline.domain.records import RECORDS
from drivebench_pipeline.engine.refresh import refresh
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.client import identity
from drivebench_pipeline.models.requests import Request
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline_tests.support.asking import asked, picture, texts
from drivebench_pipeline_tests.support.commands import drivebench, run_pipeline, sql, synthetic_project
from drivebench_pipeline_tests.support.projects import stored, write_project
from drivebench_pipeline_tests.support.tiny_models import PROCESSOR, tiny_folder, write_lora, write_manifest

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.torch")
psutil = pytest.importorskip("psutil")
pytestmark = pytest.mark.extras

TRAIN = {"manifest": "data/train.jsonl", "merged_alpha": 0.08, "routing_level": "sample", "epochs": 4}
TRAIN |= {"batch_size": 2, "accumulation": 2, "learning_rate": 0.01, "save_every_steps": 3, "device": "cpu"}
MODEL = {"kind": "transformers", "adaptation": "kpa", "max_tokens": 4, "preset": "blind", "tasks": ["bte"]}


def adaptations(**train):
    merge = {"expert": "expert", "alphas": [0.08, 0.5]}
    return {"kpa": {"base": "base", "processor": PROCESSOR, "merge": merge, "train": TRAIN | train}}


def configure(root, models=None, **train):
    return write_project(root, sources={}, adaptations=adaptations(**train), models=models or {})


def adapt(root, on_progress=lambda *_: None):
    with Project(root) as project:
        project.on_progress = on_progress
        return [refresh(project, stage, Partition("kpa")).computed for stage in stages.ADAPTATION]


def in_this_process():
    from drivebench_pipeline.adaptation.training import train

    return mock.patch.object(stages, "run_job", lambda job, folder, _: train(job, folder))


def adapter_of(root):
    (row,) = stored(root, ADAPTERS)
    return safetensors.load_file(root / row.folder / "adapter.safetensors")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Five examples in steps of four, so that every other step has one."""
    root = tmp_path_factory.mktemp("trained")
    shutil.copytree(tiny_folder(tmp_path_factory), root / "base")
    layer = "model.text_model.layers.0.self_attn.q_proj"
    write_lora(
        root / "expert",
        {f"{layer}.lora_A.weight": torch.ones(2, 32), f"{layer}.lora_B.weight": torch.eye(32, 2)},
    )
    write_manifest(root / "data", 5)
    with in_this_process():
        ran = drivebench(configure(root), "adapt")
    assert ran.status == 0, ran.err
    return root, ran


@pytest.fixture
def trained(original, tmp_path):
    return shutil.copytree(original[0], tmp_path / "project", ignore=shutil.ignore_patterns(".dagster"))


@pytest.fixture
def untrained(trained):
    shutil.rmtree(trained / stored(trained, ADAPTERS)[0].folder)
    return trained


def test_adapt_merges_and_trains_and_the_loss_falls(original):
    root, ran = original
    (adapter,), (chosen, _), steps = (stored(root, t) for t in (ADAPTERS, MERGED_CHECKPOINTS, TRAINING_STEPS))
    assert [step.n_examples for step in steps] == [4, 1] * 4
    assert steps[-2].cross_entropy < 0.85 * steps[0].cross_entropy
    assert (adapter.backbone, adapter.backbone_fingerprint) == (chosen.folder, chosen.fingerprint)
    assert adapter.folder in ran.out and chosen.folder in ran.out
    assert drivebench(root, "adapt").out.startswith("Everything is up to date")


def test_only_what_decides_the_weights_trains_again(trained, monkeypatch):
    def stop(*_):
        raise stages.TrainingError("Out of memory.")

    monkeypatch.setattr(stages, "run_job", stop)
    assert adapt(trained) == adapt(configure(trained, batch_size=1, processes=2)) == [0, 0]
    for change in ({"seed": 1}, {"merged_alpha": 0.5}, {"system_prompt": None}):
        assert adapt(configure(trained, **change)) == [0, 1] and not stored(trained, ADAPTERS)
    ran = drivebench(trained, "adapt", "kpa")
    assert ran.status == 1 and "Out of memory" in ran.err
    assert adapt(configure(trained)) == [0, 1] and stored(trained, ADAPTERS)
    picture(trained / "data" / "0.png", "white")
    assert adapt(trained) == [0, 1] and not stored(trained, ADAPTERS)


def test_two_processes_train_in_step_with_one(original, untrained):
    listening = set()

    def look(label, step, _):
        if label.startswith("Training") and step == 1:
            children = psutil.Process().children(recursive=True)
            ours = (
                c
                for child in children
                if "adaptation" in str(child.cmdline())
                for c in child.net_connections()
            )
            listening.update(c.laddr.ip for c in ours if c.status == "LISTEN")

    adapt(configure(untrained, processes=2, accumulation=1, gradient_checkpointing=False), look)
    assert listening == {"127.0.0.1"}
    alone, together = (stored(root, TRAINING_STEPS) for root in (original[0], untrained))
    assert [step.loss for step in together] == pytest.approx([step.loss for step in alone], rel=1e-3)
    left = {path.name for path in (untrained / stored(untrained, ADAPTERS)[0].folder).iterdir()}
    assert left == {"adapter.safetensors", "steps.json", "training.log"}
    one, two = (
        torch.cat([t.flatten() for t in adapter_of(root).values()]) for root in (original[0], untrained)
    )
    assert (one - two).norm() < 0.01 * one.norm()


def test_an_interrupted_training_resumes_to_the_same_bytes(original, untrained, capsys):
    def interrupt(label, step, _):
        if label.startswith("Training") and step == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        adapt(untrained, interrupt)
    assert not list(untrained.glob("checkpoints/regmoe*"))
    with in_this_process():
        adapt(untrained)
    printed = capsys.readouterr().out
    assert "step 8 of 8" in printed and "step 3 of 8" not in printed
    for table in (ADAPTERS, TRAINING_STEPS):
        assert stored(untrained, table) == stored(original[0], table)


def test_an_entry_takes_an_adaptation_by_name_or_by_path(trained):
    (adapter,), (_, other) = stored(trained, ADAPTERS), stored(trained, MERGED_CHECKPOINTS)
    path = {"kind": "transformers", "model": adapter.backbone, "adapter": adapter.folder, "max_tokens": 4}
    path["processor"] = PROCESSOR
    models = {"named": MODEL, "path": path, "merged": MODEL | {"merged_alpha": 0.08}}
    configure(trained, models | {"wrong": path | {"model": other.folder}, "alone": MODEL | {"batch_size": 1}})
    with Project(trained) as project:
        found = {name: json.dumps(identity(project, entry)) for name, entry in project.config.models.items()}
        assert checkpoint_lineage(project, "named")["adapter"]["folder"] == adapter.folder
        assert checkpoint_lineage(project, "merged")["adapter"] is None
    assert found["named"] == found["path"] and len(set(found.values())) == 3

    requests = [Request("Drive.", (picture(trained / "red.png"),), "Why? " * n, "g") for n in (1, 5)]
    replies = texts(asked(trained, requests, "named"))
    assert all(replies) and replies != texts(asked(trained, requests, "merged"))
    shutil.rmtree(trained / "lake" / "_journal")
    assert texts(asked(trained, requests, "alone")) == replies
    with pytest.raises(InputError, match="trained on another backbone"):
        asked(trained, requests, "wrong")


def test_a_run_scores_only_current_checkpoints_and_warns_of_training_logs(trained):
    def run(**train):
        synthetic_project(trained, adaptations=adaptations(**train), models={"m": MODEL})
        n_asked = run_pipeline(trained)["predictions", "m"]
        return n_asked, sql(trained, "SELECT severity, item, message FROM problems WHERE model = 'm'")

    n_asked, [(severity, _, message)] = run(seed=1)
    assert (n_asked, severity) == (
        0,
        "error",
    ) and "training settings changed). Run `drivebench adapt`" in message
    planned = drivebench(trained, "plan")
    assert planned.out.startswith("Some work remains") and "Run `drivebench adapt`" in planned.err
    assert not drivebench(trained, "plan", "--json").json["up_to_date"]
    assert run()[0] == len(stored(trained, RECORDS)) and run() == (0, [])

    (adapter,), record = stored(trained, ADAPTERS), stored(trained, RECORDS)[0]
    told = drivebench(trained, "why", "/".join(["m", "toy", *record.sample_key, "traj_BTE"])).out
    assert told.partition("\nCheckpoint\n")[2].splitlines()[:3] == [
        "  adaptation kpa",
        f"  {adapter.backbone}: slerp of base and expert at 0.08",
        f"  {adapter.folder}: regmoe on {adapter.backbone}, 8 steps on 5 examples of data/train.jsonl",
    ]

    manifest, log = trained / "data" / "train.jsonl", stored(trained, RECORDS)[0].recording
    manifest.write_text(manifest.read_text().replace("{", f'{{"log": "{log}", '))
    assert adapt(trained) == [0, 1]
    assert [problem[:2] for problem in run()[1]] == [("warning", log)]
