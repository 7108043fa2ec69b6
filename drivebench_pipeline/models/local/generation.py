"""One copy of a `transformers` model on one device. Importing this module imports PyTorch."""

import base64
import io
import threading
import time
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
import transformers
from PIL import Image

from drivebench_pipeline.adaptation.adapters import load_adapter
from drivebench_pipeline.adaptation.backbone import Backbone
from drivebench_pipeline.adaptation.mixture import Routing
from drivebench_pipeline.config.models import TransformersEntry
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.images import encode
from drivebench_pipeline.models.local.weights import Checkpoint
from drivebench_pipeline.models.requests import Completion, Picture, Request, RequestError, Usage
from drivebench_pipeline.project import Project


class Generator:
    """A loaded model, with its adapter if it has one."""

    def __init__(
        self,
        project: Project,
        checkpoint: Checkpoint,
        entry: TransformersEntry,
        device: str | None,
        closing: threading.Event,
    ) -> None:
        self._entry, self._closing = entry, closing
        place = torch.device(device or torch.accelerator.current_accelerator(check_available=True) or "cpu")
        self._backbone = Backbone(checkpoint.name, checkpoint.commit, entry, place, entry.dtype)
        self._mixture = None
        if files := checkpoint.adapter_files:
            model = self._backbone.model
            self._mixture = load_adapter(model, files, lambda: checkpoint.backbone_fingerprint(project))

    def generate(self, requests: Sequence[Request]) -> list[Completion | Exception]:
        """Answer requests as one batch. One that ran out of time gets an error in its place."""
        backbone, inputs = self._backbone, self._inputs(requests)
        is_prompt, deadline = inputs["attention_mask"].bool(), time.monotonic() + self._entry.timeout_s

        def must_stop(tokens: Any, *_: object, **__: object) -> Any:
            stop = self._closing.is_set() or time.monotonic() > deadline
            return torch.full((len(tokens),), stop, device=tokens.device)

        penalty = self._entry.repetition_penalty or backbone.model.generation_config.repetition_penalty or 1
        processors = [_penalising(float(penalty), is_prompt)] if penalty != 1 else []
        processors += [self._sampler(requests)] if self._entry.temperature else []
        with (
            torch.inference_mode(),
            self._mixture.routed(Routing(is_prompt)) if self._mixture else nullcontext(),
        ):
            tokens = backbone.model.generate(
                **inputs,
                max_new_tokens=self._entry.max_tokens,
                do_sample=False,
                num_beams=1,
                repetition_penalty=1.0,
                eos_token_id=backbone.end_ids,
                pad_token_id=backbone.tokenizer.pad_token_id,
                logits_processor=processors or None,
                stopping_criteria=[must_stop],
            )
        written = tokens[:, is_prompt.shape[1] :].tolist()
        return list(map(self._completion, written, is_prompt.sum(dim=1).tolist()))

    def _inputs(self, requests: Sequence[Request]) -> Any:
        backbone = self._backbone
        pictures = {picture for request in requests for picture in request.pictures}
        if pictures and not backbone.sees:
            raise InputError(self._entry.model, "takes no images", "Give it the preset `text_only`.")
        images = {picture: _opened(picture) for picture in pictures}
        conversations = []
        for request in requests:
            parts = [part if isinstance(part, str) else images[part] for part in request.parts]
            conversations.append(backbone.conversation(request.system, [*parts, request.prompt]))
        return backbone.encode(conversations).to(backbone.device)

    def _sampler(self, requests: Sequence[Request]) -> Any:
        """Make a processor that samples by adding Gumbel noise before the greedy choice.

        Each request has a random stream of its own, so its reply does not depend on which others share its
        batch.
        """
        streams = [torch.Generator().manual_seed(self._seed(request)) for request in requests]

        def perturbed(_: Any, scores: Any) -> Any:
            uniform = torch.stack([torch.rand(scores.shape[1], generator=stream) for stream in streams])
            return scores / self._entry.temperature - (-uniform.to(scores.device).log()).log()

        return perturbed

    def _seed(self, request: Request) -> int:
        shared = [part if isinstance(part, str) else part.sha256 for part in request.parts]
        return stable_int(self._entry.seed, request.repeat, shared, request.prompt)

    def _completion(self, tokens: list[int], n_input_tokens: int) -> Completion | Exception:
        """Special tokens before the end are kept: they may be what sets thinking apart from the answer."""
        end = next((index for index, token in enumerate(tokens) if token in self._backbone.end_ids), None)
        if end is None and len(tokens) != self._entry.max_tokens:
            problem = f"the model took over {self._entry.timeout_s:g} s; raise `timeout_s`"
            return RequestError(problem, transient=False)
        text, usage = self._backbone.tokenizer.decode(tokens[:end]), Usage(n_input_tokens, len(tokens[:end]))
        return Completion(text, "truncated" if end is None else "complete", usage)


def _opened(picture: Picture) -> Image.Image:
    """Open a picture with the very pixels that any other provider would be sent."""
    return Image.open(io.BytesIO(base64.b64decode(encode(picture).base64))).convert("RGB")


def _penalising(penalty: float, is_prompt: Any) -> Any:
    """Wrap the library's repetition penalty, which would count padding too, and so depend on the batch."""
    processor, width = transformers.RepetitionPenaltyLogitsProcessor(penalty), is_prompt.shape[1]

    def penalised(tokens: Any, scores: Any) -> Any:
        prompts = tokens[:, :width].where(is_prompt, tokens[:, width - 1 : width])
        return processor(torch.cat([prompts, tokens[:, width:]], dim=1), scores)

    return penalised
