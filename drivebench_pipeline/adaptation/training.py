"""The training loop of one process. All chance follows from the seed and the step, so it can resume."""

import json
import math
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator

from drivebench_pipeline.adaptation.adapters import save_adapter
from drivebench_pipeline.adaptation.backbone import Backbone
from drivebench_pipeline.adaptation.examples import read_examples
from drivebench_pipeline.adaptation.folders import first_line, replace_file
from drivebench_pipeline.adaptation.gradients import Objective, count_steps, examples_of_step, make_batch
from drivebench_pipeline.adaptation.launching import STATE_NAME, TrainingJob
from drivebench_pipeline.adaptation.mixture import Mixture
from drivebench_pipeline.adaptation.recipes import ADAPTER_NAME, STEPS_NAME
from drivebench_pipeline.config.adaptation import Training
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.errors import InputError


def train(job: TrainingJob, folder: Path) -> None:
    """Train an adapter in this folder, from the state that it holds, if any."""
    settings = job.settings
    has_accelerator = torch.accelerator.is_available()
    accelerator = Accelerator(cpu=settings.device == "cpu" or not has_accelerator, mixed_precision="no")
    if accelerator.num_processes != settings.processes:
        raise InputError(
            job.where, f"cannot share {accelerator.device} among processes", "Set `processes: 1`."
        )
    rank, is_main = accelerator.process_index, accelerator.is_main_process
    examples = read_examples(job.manifest, need_regimes=settings.method == "regmoe")
    backbone = _loaded(job, accelerator.device)
    mixture = Mixture(backbone.model, settings, job.where, settings.seed)
    objective, optimiser = Objective(backbone, mixture, settings, accelerator), _optimiser(mixture, settings)
    steps = _resume(folder / STATE_NAME, mixture, optimiser)

    n_steps = count_steps(len(examples), settings)
    for step in range(len(steps), n_steps):
        chosen, size = examples_of_step(examples, settings, step), settings.batch_size
        starts = range(0, len(chosen), size)[rank :: settings.processes]
        batches = [make_batch(backbone, chosen[start : start + size], job.system) for start in starts]
        terms = objective.backward(
            batches, stable_int(settings.seed, step, rank), bias_scale(settings, step, n_steps)
        )
        norm = torch.nn.utils.clip_grad_norm_(mixture.parameters.values(), settings.max_grad_norm)
        if not math.isfinite(terms["loss"] + float(norm)):
            raise InputError(
                job.where, f"the loss is not finite at step {step + 1}", "Lower `learning_rate`."
            )
        rate = learning_rate(settings, step, n_steps)
        for group in optimiser.param_groups:
            group["lr"] = rate
        optimiser.step()
        optimiser.zero_grad()
        steps.append({"step": step + 1, "learning_rate": rate, "n_examples": len(chosen), **terms})
        if is_main:
            if len(steps) % settings.save_every_steps == 0:
                _save(folder / STATE_NAME, mixture, optimiser, steps)
            print(f"step {step + 1} of {n_steps}: loss {terms['loss']:.4f}", flush=True)
    if is_main:
        save_adapter(folder / ADAPTER_NAME, mixture, job.backbone_fingerprint)
        (folder / STEPS_NAME).write_text(json.dumps(steps, indent=1), encoding="utf-8")
    accelerator.end_training()


def learning_rate(settings: Training, step: int, n_steps: int) -> float:
    """Return a step's rate: a linear rise, then half a cosine. None is zero."""
    n_rising = math.ceil(settings.warmup * n_steps)
    if step < n_rising:
        return settings.learning_rate * (step + 1) / n_rising
    return settings.learning_rate * (1 + math.cos(math.pi * (step - n_rising) / (n_steps - n_rising))) / 2


def bias_scale(settings: Training, step: int, n_steps: int) -> float:
    """Return a step's weight of the regime bias.

    A fading regime bias is gone by half-way, so the second half trains the network that is evaluated.
    """
    return 1.0 if settings.regime_bias == "constant" else max(0.0, 1 - 2 * (step + 1) / n_steps)


def _loaded(job: TrainingJob, device: torch.device) -> Backbone:
    try:
        backbone = Backbone(str(job.backbone), None, job.adaptation, device, job.settings.dtype)
    except Exception as error:  # Loading runs the model's own code, and fails in every way.
        problem = f"cannot be loaded on {device} ({first_line(error)})"
        raise InputError(
            job.backbone, problem, "Check its files, `processor`, `processes` and `dtype`."
        ) from None
    if not backbone.sees:
        raise InputError(job.backbone, "takes no images", "Adapt a vision-language model.")
    decoder = backbone.model.get_decoder().train()
    if job.settings.gradient_checkpointing:
        enable = (
            getattr(decoder, "activation_checkpointing_enable", None) or decoder.gradient_checkpointing_enable
        )
        enable({"use_reentrant": False})
        decoder.disable_input_require_grads()  # Else the frozen layers below would be differentiated too.
    return backbone


def _optimiser(mixture: Mixture, settings: Training) -> Any:
    named = mixture.parameters.items()
    weights = {"params": [p for name, p in named if not name.endswith(".E")]}
    biases = {"params": [p for name, p in named if name.endswith(".E")], "weight_decay": 0}
    return torch.optim.AdamW([weights, biases], weight_decay=settings.weight_decay)


def _save(path: Path, mixture: Mixture, optimiser: Any, steps: list[dict[str, float]]) -> None:
    state = {"parameters": mixture.parameters, "optimiser": optimiser.state_dict(), "steps": steps}
    replace_file(path, lambda draft: torch.save(state, draft))


def _resume(path: Path, mixture: Mixture, optimiser: Any) -> list[dict[str, float]]:
    """The steps taken before."""
    if not path.exists():
        return []
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        mixture.assign(state["parameters"])
        optimiser.load_state_dict(state["optimiser"])
    except Exception:  # Unpickling fails in every way.
        raise InputError(path, "is damaged", "Delete it, and training starts again.") from None
    return list(state["steps"])
