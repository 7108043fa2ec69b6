"""Chat Completions, as OpenAI, Azure, vLLM and other compatible servers speak it."""

import re
from collections.abc import Sequence
from urllib.parse import quote, urlsplit

from drivebench_pipeline.config.hosted import OpenAIEntry
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.models.hosted.base import ServiceLimits, at, count_at, quoted, text_of, without_none
from drivebench_pipeline.models.hosted.keyed import KeyedProvider
from drivebench_pipeline.models.hosted.pictures import Encoded
from drivebench_pipeline.models.hosted.servers import custom_url
from drivebench_pipeline.models.requests import BilledEnding, Completion, Request, Usage

_ENDINGS: dict[str, BilledEnding] = {
    "length": "truncated",
    "reasoning_deadline_exceeded": "truncated",
    "content_filter": "refused",
    "error": "malformed",
    "abort": "malformed",
}
_REFUSE_MAX_TOKENS = re.compile(r"gpt-[5-9]|o\d")
"""OpenAI's models that take only `max_completion_tokens`, which Ollama and others ignore."""


class OpenAIProvider(KeyedProvider[OpenAIEntry]):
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
        return self.is_azure or custom_url(self.entry) is None

    def client_options(self) -> Json:
        options = super().client_options()
        if self.entry.api_version:
            resource = re.sub(r"(/openai(/.*)?|/v1)$", "", options["base_url"])
            options |= {"base_url": f"{resource}/openai", "api_version": self.entry.api_version}
        return options

    def body(self, request: Request, parts: Sequence[str | Encoded], max_tokens: int) -> Json:
        entry = self.entry
        content = [_block(part) for part in (*parts, request.prompt)]
        if all(isinstance(part, str) for part in parts):  # Servers of text-only models may take no list.
            user: object = "\n".join(block["text"] for block in content)
        else:
            user = content
        system = [{"role": "system", "content": request.system}] if request.system else []
        schema = {"name": "reply", "strict": True, "schema": request.schema}
        takes_new_field = self.has_prompt_cache or _REFUSE_MAX_TOKENS.match(entry.model)
        cap_field = entry.max_tokens_field or ("max_completion_tokens" if takes_new_field else "max_tokens")
        fields = {
            "model": entry.model,
            "messages": [*system, {"role": "user", "content": user}],
            cap_field: max_tokens,
            "temperature": entry.temperature,
            "reasoning_effort": entry.reasoning_effort,
            "response_format": {"type": "json_schema", "json_schema": schema} if request.schema else None,
            "prompt_cache_key": None if custom_url(entry) else request.cached_prefix,
        }
        return without_none(fields) | entry.extra_body

    def completion(self, payload: object) -> Completion:
        message = at(payload, "choices", 0, "message")
        text, refusal = text_of(at(message, "content")), text_of(at(message, "refusal"))
        ending = _ENDINGS.get(str(at(payload, "choices", 0, "finish_reason")))
        n_read = count_at(payload, "usage", "prompt_tokens_details", "cached_tokens")
        n_written = count_at(payload, "usage", "prompt_tokens_details", "cache_write_tokens")
        n_input = max(count_at(payload, "usage", "prompt_tokens") - n_read - n_written, 0)
        usage = Usage(n_input, count_at(payload, "usage", "completion_tokens"), n_read, n_written)
        if refusal:
            return Completion(refusal, "refused", usage)
        return Completion(
            text or "", ending or ("complete" if isinstance(message, dict) else "malformed"), usage
        )


def _block(part: str | Encoded) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": quoted(part, f"data:image/{part.format};base64,")}}
