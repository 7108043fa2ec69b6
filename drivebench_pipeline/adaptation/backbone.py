"""A `transformers` model with its processor. Training and evaluation share it, and so their tokens."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import transformers
from PIL import Image

from drivebench_pipeline.config.models import Loading

_TextOrImage = str | Image.Image
_Conversation = list[dict[str, Any]]


class Backbone:
    """A loaded model, and how prompts and replies become its tokens."""

    def __init__(
        self, name: str, commit: str | None, loading: Loading, device: torch.device, dtype: str
    ) -> None:
        transformers.logging.disable_progress_bar()
        torch.empty(0, device=device)  # Refuses an absent device before the weights are read.
        self.device = device
        origin = {"revision": commit, "trust_remote_code": loading.trust_remote_code}
        self.processor = transformers.AutoProcessor.from_pretrained(name, **origin, **loading.processor)
        self.tokenizer = getattr(self.processor, "tokenizer", self.processor)
        self.tokenizer.padding_side = "left"
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self.sees = self.tokenizer is not self.processor
        self._limits = loading.model_dump(include={"min_pixels", "max_pixels"}, exclude_none=True)
        if self.sees and (limited := with_own_limits(self.processor.image_processor, self._limits)):
            self.processor.image_processor, self._limits = limited, {}

        # Most CPUs emulate half precision, several times slower.
        dtype = "float32" if dtype == "auto" and device.type == "cpu" else dtype
        loader = transformers.AutoModelForImageTextToText if self.sees else transformers.AutoModelForCausalLM
        model, report = loader.from_pretrained(name, **origin, dtype=dtype, output_loading_info=True)
        if missing := sorted(report["missing_keys"]):  # They would be filled with random numbers.
            raise ValueError(f"the weights lack {len(missing)} tensors, such as {missing[0]}")
        self.model = model.to(device).eval()
        configured = self.model.generation_config.eos_token_id
        ends = [*(configured if isinstance(configured, list) else [configured]), self.tokenizer.eos_token_id]
        self.end_ids = sorted({token for token in ends if token is not None})

    def conversation(self, system: str | None, parts: Sequence[_TextOrImage]) -> _Conversation:
        """Make a prompt's turns, for the chat template."""
        return [*([self._turn("system", [system])] if system else []), self._turn("user", parts)]

    def _turn(self, role: str, parts: Sequence[_TextOrImage]) -> dict[str, Any]:
        """A line end follows each text but the last, whose bytes stay as given."""
        if not self.sees:
            return {"role": role, "content": "\n\n".join(map(str, parts))}
        content = [
            {"type": "text", "text": f"{part}\n" if number < len(parts) else part}
            if isinstance(part, str)
            else {"type": "image", "image": within_limits(part, **self._limits)}
            for number, part in enumerate(parts, start=1)
        ]
        return {"role": role, "content": content}

    def encode(self, conversations: Sequence[_Conversation]) -> Any:
        """Prompts that await their replies, padded on the left, on the CPU."""
        padding = {"processor_kwargs": {"padding": True}} if self.sees else {"padding": True}
        inputs = self.processor.apply_chat_template(
            conversations,
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            **padding,
        )
        return inputs.to(self.model.dtype) if self.sees else inputs

    def reply_tokens(self, conversation: _Conversation, reply: str) -> list[int]:
        """What the model should write after the prompt, as its chat template spells it, to the end token."""
        prompt = self.processor.apply_chat_template(conversation, add_generation_prompt=True, tokenize=False)
        whole = self.processor.apply_chat_template(
            [*conversation, self._turn("assistant", [reply])], tokenize=False
        )
        text = whole.removeprefix(prompt) if whole.startswith(prompt) else reply
        tokens = [*self.tokenizer.encode(text, add_special_tokens=False), self.tokenizer.eos_token_id]
        return tokens[: next(index for index, token in enumerate(tokens) if token in self.end_ids) + 1]


def with_own_limits(image_processor: Any, limits: dict[str, int]) -> Any:
    """A copy that applies the limits itself, as Qwen's do, in one step with its own rounding; else None."""
    accepted = getattr(getattr(image_processor, "valid_kwargs", None), "__annotations__", {})
    if not limits or not limits.keys() <= accepted.keys():
        return None
    return type(image_processor).from_dict(image_processor.to_dict() | limits)


def within_limits(image: Image.Image, min_pixels: int = 0, max_pixels: float = math.inf) -> Image.Image:
    """Resize an image, if need be, so that its number of pixels is within the limits."""
    pixels = image.width * image.height
    scale = math.sqrt(min(max(pixels, min_pixels), max_pixels) / pixels)
    width, height = (max(1, (math.ceil if scale > 1 else math.floor)(side * scale)) for side in image.size)
    return image if scale == 1 else image.resize((width, height), Image.Resampling.BICUBIC)
