"""Anthropic's Messages API."""

from collections.abc import Sequence
from typing import Any

from drivebench_pipeline.config.models import AnthropicEntry
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.models.hosted.base import (
    ServiceLimits,
    at,
    count_at,
    next_image,
    text_of,
    with_thinking,
    without_none,
)
from drivebench_pipeline.models.hosted.sdk import KeyedProvider
from drivebench_pipeline.models.images import Encoded
from drivebench_pipeline.models.requests import (
    BilledEnding,
    Completion,
    Request,
    RequestError,
    ThrottledError,
    Usage,
)

_ENDINGS: dict[str, BilledEnding] = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "refusal": "refused",
    "schema_enforcement_failed": "malformed",
}
_MANY_IMAGES = 20
_MANY_IMAGES_PX = 2000


class AnthropicProvider(KeyedProvider[AnthropicEntry]):
    """Sends requests to the Messages API."""

    documented_limits = ServiceLimits(
        images=100, image_mb=7.5, image_px=8000, request_mb=32, batch_requests=100_000, batch_mb=256
    )
    default_key_variable = "ANTHROPIC_API_KEY"
    client_class = "Anthropic"
    reply_fields = ("content", "usage")
    path = "/v1/messages"
    has_prompt_cache = True

    def client_options(self) -> Json:
        base_url = self.entry.base_url
        return super().client_options() | {"base_url": base_url and base_url.removesuffix("/v1")}

    def body(self, request: Request, parts: Sequence[str | Encoded], max_tokens: int) -> Json:
        entry = self.entry
        self._check_many_images([part for part in parts if isinstance(part, Encoded)])
        system = [_block(request.system)] if request.system.strip() else []
        blocks = [_block(part) for part in parts]
        if request.cached_prefix:
            [*system, *blocks][-2 if request.marked else -1]["cache_control"] = {"type": "ephemeral"}
        output = {
            "effort": entry.reasoning_effort,
            "format": {"type": "json_schema", "schema": request.schema} if request.schema else None,
        }
        fields = {
            "model": entry.model,
            "max_tokens": max_tokens,
            "system": system or None,
            "messages": [{"role": "user", "content": [*blocks, _block(request.prompt)]}],
            "temperature": entry.temperature,
            "output_config": without_none(output) or None,
        }
        return without_none(fields) | entry.extra_body

    def _check_many_images(self, images: list[Encoded]) -> None:
        too_large = any(max(image.size_px) > _MANY_IMAGES_PX for image in images)
        if len(images) > _MANY_IMAGES and too_large and self.entry.limits.image_px is None:
            raise RequestError(
                f"beyond {_MANY_IMAGES} images the provider allows {_MANY_IMAGES_PX} px a side. "
                "Choose a preset with fewer or smaller images, or raise `limits.image_px`.",
                transient=False,
            )

    def completion(self, payload: object) -> Completion:
        text, ending = text_of(at(payload, "content")), _ENDINGS.get(str(at(payload, "stop_reason")))
        if text == "":
            text = with_thinking(text, text_of(at(payload, "content"), ["thinking"]), ending)
        counts = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        usage = Usage(*(count_at(payload, "usage", name) for name in counts))
        return Completion(text or "", ending or ("malformed" if text is None else "complete"), usage)

    def _refusal(self, response: Any) -> Exception:
        """A rate limit always names a wait here. A 429 without one is a spend cap, not worth minutes."""
        error = super()._refusal(response)
        if isinstance(error, ThrottledError) and error.retry_after_s is None:
            return RequestError(str(error), transient=error.transient)
        return error


def _block(part: str | Encoded) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": f"image/{part.format}", "data": next_image()}
    return {"type": "image", "source": source}
