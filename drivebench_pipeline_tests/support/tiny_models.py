"""SmolVLM's processor and architecture, shrunk, with seeded random weights. These need PyTorch."""

import json

import pytest
from PIL import Image

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
PROCESSOR = {"do_image_splitting": False}
TARGETS = (
    "Lateral: keep lane\nLongitudinal: keep speed",
    "Lateral: turn left\nLongitudinal: slow down, then creep on",
    "Lateral: keep lane\nLongitudinal: stop",
)
_made = {}


def tiny_model(seed=0):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    config = transformers.AutoConfig.from_pretrained(SMOLVLM)
    small = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
    config.text_config.update(small | {"num_key_value_heads": 2, "head_dim": 16, "initializer_range": 0.5})
    config.vision_config.update(small | {"image_size": 64})
    config.initializer_range = 0.5
    torch.manual_seed(seed)
    return transformers.AutoModelForImageTextToText.from_config(config).float().eval()


def tiny_folder(tmp_path_factory):
    """Saved once a session: copy it to change it."""
    if not _made:
        folder = tmp_path_factory.mktemp("vlm")
        tiny_model().save_pretrained(folder)
        sizes = {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 64}, "image_seq_len": 1}
        processor = pytest.importorskip("transformers").AutoProcessor.from_pretrained(SMOLVLM, **sizes)
        processor.save_pretrained(folder)
        _made["folder"] = folder
    return _made["folder"]


def write_lora(folder, tensors, **config):
    from safetensors.torch import save_file

    folder.mkdir(parents=True, exist_ok=True)
    save_file({f"base_model.model.{n}": t for n, t in tensors.items()}, folder / "adapter_model.safetensors")
    (folder / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "lora_alpha": 4} | config))
    return folder


def write_manifest(folder, count):
    """Prompts and targets of several lengths, so that batches are padded on both sides."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = []
    for number in range(count):
        Image.new("RGB", (64, 48), ("red", "green", "blue")[number % 3]).save(folder / f"{number}.png")
        prompt = "What now? " * (1 + number % 4)
        lines.append(json.dumps({"image": f"{number}.png", "prompt": prompt, "target": TARGETS[number % 3]}))
    (folder / "train.jsonl").write_text("\n".join(lines) + "\n")
    return folder / "train.jsonl"
