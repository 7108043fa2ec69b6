"""One copy of a `transformers` model on one device. Importing this module imports PyTorch."""

import base64
import io
import threading
import time
from collections.abc import Sequence
from typing import Any

import torch
import transformers
from PIL import Image

from drivebench_pipeline.config.local import TransformersEntry
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.hosted.pictures import encode
from drivebench_pipeline.models.local.checkpoints import Checkpoint
from drivebench_pipeline.models.requests import Completion, Picture, Request, RequestError, Usage


def _opened(picture: Picture) -> Image.Image:
    """With the very pixels that any other provider would be sent."""
    return Image.open(io.BytesIO(base64.b64decode(encode(picture).base64))).convert("RGB")


class Generator:
    def __init__(
        self, checkpoint: Checkpoint, entry: TransformersEntry, device: str | None, closing: threading.Event
    ) -> None:
        transformers.logging.disable_progress_bar()
        self._entry, self._closing = entry, closing
        self._device = torch.device(
            device or torch.accelerator.current_accelerator(check_available=True) or "cpu"
        )
        torch.empty(0, device=self._device)  # Refuses an absent device before the weights are read.
        # Most CPUs emulate half precision, several times slower.
        dtype = "float32" if entry.dtype == "auto" and self._device.type == "cpu" else entry.dtype
        origin = {"revision": checkpoint.commit, "trust_remote_code": entry.trust_remote_code}

        self._processor = transformers.AutoProcessor.from_pretrained(
            checkpoint.name, **origin, **entry.processor
        )
        self._tokenizer = getattr(self._processor, "tokenizer", self._processor)
        self._tokenizer.padding_side = "left"
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
        self._sees = self._tokenizer is not self._processor
        loader = transformers.AutoModelForImageTextToText if self._sees else transformers.AutoModelForCausalLM
        model, report = loader.from_pretrained(
            checkpoint.name, **origin, dtype=dtype, output_loading_info=True
        )
        if missing := sorted(report["missing_keys"]):  # They would be filled with random numbers.
            raise ValueError(f"the weights lack {len(missing)} tensors, such as {missing[0]}")
        self._model = model.to(self._device).eval()
        configured = self._model.generation_config.eos_token_id
        ends = [*(configured if isinstance(configured, list) else [configured]), self._tokenizer.eos_token_id]
        self._end_ids = sorted({token for token in ends if token is not None})

    def generate(self, requests: Sequence[Request]) -> list[Completion | Exception]:
        inputs = self._inputs(requests)
        deadline = time.monotonic() + self._entry.timeout_s

        def must_stop(tokens: Any, *_: object, **__: object) -> Any:
            stop = self._closing.is_set() or time.monotonic() > deadline
            return torch.full((len(tokens),), stop, device=tokens.device)

        with torch.inference_mode():
            tokens = self._model.generate(
                **inputs,
                max_new_tokens=self._entry.max_tokens,
                do_sample=False,
                num_beams=1,
                eos_token_id=self._end_ids,
                pad_token_id=self._tokenizer.pad_token_id,
                logits_processor=[self._sampler(requests)] if self._entry.temperature else None,
                stopping_criteria=[must_stop],
            )
        written = tokens[:, inputs["input_ids"].shape[1] :].tolist()
        return list(map(self._completion, written, inputs["attention_mask"].sum(dim=1).tolist()))

    def _inputs(self, requests: Sequence[Request]) -> Any:
        pictures = {picture for request in requests for picture in request.pictures}
        if pictures and not self._sees:
            raise InputError(self._entry.model, "takes no images", "Give it the preset `text_only`.")
        images = {picture: _opened(picture) for picture in pictures}

        def content(*parts: str | Picture) -> object:
            if not self._sees:
                return "\n\n".join(map(str, parts))
            return [
                {"type": "text", "text": f"{part}\n"}
                if isinstance(part, str)
                else {"type": "image", "image": images[part]}
                for part in parts
            ]

        conversations = [
            [
                *([{"role": "system", "content": content(request.system)}] if request.system else []),
                {"role": "user", "content": content(*request.shared, request.prompt)},
            ]
            for request in requests
        ]
        padding = {"processor_kwargs": {"padding": True}} if self._sees else {"padding": True}
        inputs = self._processor.apply_chat_template(
            conversations,
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            **padding,
        )
        return inputs.to(self._device, self._model.dtype) if self._sees else inputs.to(self._device)

    def _sampler(self, requests: Sequence[Request]) -> Any:
        """Samples by adding Gumbel noise before the greedy choice. Each request has a random stream of its
        own, so its reply does not depend on which others share its batch.
        """
        streams = [torch.Generator().manual_seed(self._seed(request)) for request in requests]

        def perturbed(_: Any, scores: Any) -> Any:
            uniform = torch.stack([torch.rand(scores.shape[1], generator=stream) for stream in streams])
            return scores / self._entry.temperature - (-uniform.to(scores.device).log()).log()

        return perturbed

    def _seed(self, request: Request) -> int:
        shared = [part if isinstance(part, str) else part.sha256 for part in request.shared]
        return stable_int(self._entry.seed, request.repeat, shared, request.prompt)

    def _completion(self, tokens: list[int], n_input_tokens: int) -> Completion | Exception:
        """Special tokens before the end are kept: they may be what sets thinking apart from the answer."""
        end = next((index for index, token in enumerate(tokens) if token in self._end_ids), None)
        if end is None and len(tokens) != self._entry.max_tokens:
            return RequestError(
                f"the model took over {self._entry.timeout_s:g} s; raise `timeout_s`", transient=False
            )
        usage = Usage(n_input_tokens, len(tokens[:end]))
        return Completion(
            self._tokenizer.decode(tokens[:end]), "truncated" if end is None else "complete", usage
        )
