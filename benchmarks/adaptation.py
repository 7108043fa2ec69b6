"""Merge, train, save, load and evaluate SmolVLM-256M through the command line, on synthetic drives.

OMP_NUM_THREADS=1 nice python -m benchmarks.adaptation /tmp/kpa-run

It shows that the parts work together on real weights. It says nothing about driving: the expert is a
random LoRA, since no driving expert of this model is public.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch
import yaml
from safetensors.torch import save_file

from drivebench_pipeline.adaptation.adapters import load_adapter
from drivebench_pipeline.adaptation.backbone import Backbone
from drivebench_pipeline.adaptation.examples import read_examples
from drivebench_pipeline.adaptation.gradients import TrainingBatch, make_batch
from drivebench_pipeline.adaptation.stages import by_path
from drivebench_pipeline.models.local.weights import checkpoint_of
from drivebench_pipeline.project import Project
from drivebench_pipeline.simulation.synthetic.drives import generate
from drivebench_pipeline.simulation.synthetic.nuscenes import write_nuscenes

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
N_LAYERS, WIDTH, EXPERT_RANK = 30, 576, 8
SMALL_IMAGES = {"do_image_splitting": False, "max_image_size": {"longest_edge": 256}, "image_seq_len": 16}
SEEDS = {"train": range(100, 111), "held_out": range(200, 202)}


def write_project(root: Path, n_steps: int) -> None:
    for name, seeds in SEEDS.items():
        write_nuscenes(map(generate, seeds), root / name)
    write_expert(root / "expert")
    train = {"manifest": "exports/training/train.jsonl", "batch_size": 4, "accumulation": 1, "epochs": 4}
    train |= {"max_steps": n_steps, "learning_rate": 1e-3, "gradient_checkpointing": False}
    asked = {"kind": "transformers", "adaptation": "kpa", "sources": ["held_out"], "preset": "front"}
    asked |= {"tasks": ["qa"], "max_tokens": 8}
    config = {
        "sources": {name: {"kind": "nuscenes", "path": name} for name in SEEDS},
        "adaptations": {
            "kpa": {"base": MODEL, "processor": SMALL_IMAGES, "merge": {"expert": "expert"}, "train": train}
        },
        "models": {"adapted": asked},
    }
    (root / "drivebench.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")


def write_expert(folder: Path) -> None:
    torch.manual_seed(0)
    tensors = {
        f"base_model.model.model.text_model.layers.{layer}.self_attn.{module}.lora_{part}.weight": (
            0.05 * torch.randn(shape)
        )
        for layer in range(N_LAYERS)
        for module in ("q_proj", "o_proj")
        for part, shape in (("A", (EXPERT_RANK, WIDTH)), ("B", (WIDTH, EXPERT_RANK)))
    }
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "adapter_model.safetensors")
    (folder / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "lora_alpha": 16}))


def drivebench(root: Path, *arguments: str) -> None:
    print(f"\n$ drivebench {' '.join(arguments)}", flush=True)
    child = subprocess.Popen([sys.executable, "-m", "drivebench_pipeline", *arguments], cwd=root)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"It ended with status {os.waitstatus_to_exitcode(status)}.")
    print(
        f"({usage.ru_utime + usage.ru_stime:.0f} s of CPU, at most {usage.ru_maxrss / 1024:.0f} MiB)",
        flush=True,
    )


def held_out_loss(root: Path) -> None:
    """On decisions from other drives, with the saved adapter loaded and no regime given."""
    project = Project(root)
    entry = by_path(project, project.config.models["adapted"])
    checkpoint = checkpoint_of(project, entry)
    backbone = Backbone(checkpoint.name, None, entry, torch.device("cpu"), "auto")
    examples = read_examples(root / "unseen" / "training" / "train.jsonl", need_regimes=False)
    batch = make_batch(backbone, examples, project.prompt("driver"))
    before = cross_entropy(backbone.model, batch)
    load_adapter(backbone.model, checkpoint.adapter_files, lambda: checkpoint.backbone_fingerprint(project))
    after = cross_entropy(backbone.model, batch)
    print(f"\nCross-entropy on {len(examples)} held-out decisions: {before:.3f} merged, {after:.3f} adapted")


@torch.no_grad()
def cross_entropy(model: Any, batch: TrainingBatch) -> float:
    logits = model(**batch.inputs, logits_to_keep=batch.labels.shape[1] + 1).logits[:, :-1]
    return float(torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch.labels.flatten()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=16)
    arguments = parser.parse_args()
    root = arguments.folder.resolve()
    write_project(root, arguments.steps)
    manifest = ("export", "--format", "training", "--splits", "train=1", "--source")
    drivebench(root, "run", "--until", "records")
    drivebench(root, *manifest, "train")
    drivebench(root, *manifest, "held_out", "--out", "unseen")
    drivebench(root, "adapt", "--merge-only")
    drivebench(root, "adapt")
    drivebench(root, "adapt")
    drivebench(root, "sql", "SELECT * EXCLUDE adaptation FROM training_steps")
    drivebench(root, "run", "--source", "held_out")
    held_out_loss(root)


if __name__ == "__main__":
    main()
