"""Chat Completions, as OpenAI, Azure, vLLM and other compatible servers speak it."""

import re
from collections.abc import Sequence
from functools import cached_property
from urllib.parse import quote, urlsplit

from drivebench_pipeline.config.models import OpenAIEntry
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
from drivebench_pipeline.models.requests import BilledEnding, Completion, Request, Usage
from drivebench_pipeline.models.servers import custom_url

_ENDINGS: dict[str, BilledEnding] = {
    "length": "truncated",
    "reasoning_deadline_exceeded": "truncated",
    "content_filter": "refused",
    "error": "malformed",
    "abort": "malformed",
}
_WITH_BREAKPOINTS = re.compile(r"gpt-(5\.[6-9]|[6-9])")
_EXPLICIT = {"mode": "explicit"}
_REFUSE_MAX_TOKENS = re.compile(r"gpt-[5-9]|o\d")
"""OpenAI's models that take only `max_completion_tokens`, which Ollama and others ignore."""


class OpenAIProvider(KeyedProvider[OpenAIEntry]):
    """Sends requests to a Chat Completions API."""

    documented_limits = ServiceLimits(
        images=500, image_mb=50, image_px=65_535, request_mb=50, batch_requests=50_000, batch_mb=200
    )
    default_key_variable = "OPENAI_API_KEY"
    reply_fields = ("choices", "usage")

    @property
    def client_class(self) -> str:
        return "AzureOpenAI" if self.entry.api_version else "OpenAI"

    @property
    def path(self) -> str:
        deployment = f"/deployments/{quote(self.entry.model, safe='')}" if self.entry.api_version else ""
        return f"{deployment}/chat/completions"

    @property
    def is_azure(self) -> bool:
        host = urlsplit(custom_url(self.entry) or "").hostname or ""
        return bool(self.entry.api_version) or host.endswith(".azure.com")

    @property
    def has_prompt_cache(self) -> bool:
        return self.is_azure or custom_url(self.entry) is None or self._caches_at_breakpoints

    @cached_property
    def _caches_at_breakpoints(self) -> bool:
        """From gpt-5.6 on. These charge for cache writes, which is how a deployment on Azure shows it."""
        price = self.entry.price
        return bool(
            _WITH_BREAKPOINTS.match(self.entry.model) or (self.is_azure and price and price.cache_write)
        )

    def client_options(self) -> Json:
        options = super().client_options()
        if self.entry.api_version:
            resource = re.sub(r"(/openai(/.*)?|/v1)$", "", options["base_url"])
            options |= {"base_url": f"{resource}/openai", "api_version": self.entry.api_version}
        return options

    def body(self, request: Request, parts: Sequence[str | Encoded], max_tokens: int) -> Json:
        entry = self.entry
        system = [_block(request.system)] if request.system else []
        user = [_block(part) for part in (*parts, request.prompt)]
        has_breakpoints = self._caches_at_breakpoints and entry.prompt_cache is not False
        if has_breakpoints and request.cached_prefix:
            [*system, *user][-3 if request.marked else -2]["prompt_cache_breakpoint"] = _EXPLICIT
        messages = [_message(role, blocks) for role, blocks in (("system", system), ("user", user)) if blocks]
        schema = {"name": "reply", "strict": True, "schema": request.schema}
        takes_new_field = self.has_prompt_cache or _REFUSE_MAX_TOKENS.match(entry.model)
        cap_field = entry.max_tokens_field or ("max_completion_tokens" if takes_new_field else "max_tokens")
        fields = {
            "model": entry.model,
            "messages": messages,
            cap_field: max_tokens,
            "temperature": entry.temperature,
            "reasoning_effort": entry.reasoning_effort,
            "response_format": {"type": "json_schema", "json_schema": schema} if request.schema else None,
            "prompt_cache_key": None if custom_url(entry) else request.cached_prefix,
            "prompt_cache_options": _EXPLICIT if has_breakpoints else None,
        }
        return without_none(fields) | entry.extra_body

    def completion(self, payload: object) -> Completion:
        message = at(payload, "choices", 0, "message")
        text, refusal = text_of(at(message, "content")), text_of(at(message, "refusal"))
        ending = _ENDINGS.get(str(at(payload, "choices", 0, "finish_reason")))
        n_read = count_at(payload, "usage", "prompt_tokens_details", "cached_tokens")
        n_written = count_at(payload, "usage", "prompt_tokens_details", "cache_write_tokens")
        n_prompt = count_at(payload, "usage", "prompt_tokens")
        n_output = count_at(payload, "usage", "completion_tokens")
        if n_prompt:  # Gemini's thinking is billed, but counted only in the total.
            n_output = max(n_output, count_at(payload, "usage", "total_tokens") - n_prompt)
        usage = Usage(max(n_prompt - n_read - n_written, 0), n_output, n_read, n_written)
        if refusal:
            return Completion(refusal, "refused", usage)
        if not isinstance(message, dict) or at(payload, "error") or at(payload, "choices", 0, "error"):
            ending = ending or "malformed"
        thinking = text_of(at(message, "reasoning_content")) or text_of(at(message, "reasoning"))
        return Completion(with_thinking(text or "", thinking, ending), ending or "complete", usage)


def _message(role: str, blocks: list[Json]) -> Json:
    """Make a message, as plain text where it can be: servers of text-only models may take no list."""
    is_plain = all(block.keys() == {"type", "text"} for block in blocks)
    return {"role": role, "content": "\n".join(block["text"] for block in blocks) if is_plain else blocks}


def _block(part: str | Encoded) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": next_image(f"data:image/{part.format};base64,")}}
