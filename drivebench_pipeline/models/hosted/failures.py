"""What a provider's refusal means: try again, give up on this request, or stop the run."""

import math
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.requests import RequestError, ThrottledError

BROKEN_OFF = "the connection broke before the reply was whole"
_MESSAGE_CHARACTERS = 400
_NEVER_FITS = "Request too large"
"""OpenAI's 429 for a request that exceeds a minute's tokens by itself."""
_QUOTA_REACHED = "ServiceQuotaExceededException"
"""Bedrock's HTTP 400 for a quota that frees itself."""
_TOO_LONG = re.compile(r"max\w*?tokens|maximum tokens|max_model_len|context.(length|limit|size|window)", re.I)
_TOO_MUCH = re.compile(r"too (large|long|big)|exceed|greater|less than|at most|maximum|range|[<>]", re.I)
_OUT_OF_CREDIT = re.compile(
    r"insufficient_quota|billing_hard_limit|billing_error|credit balance"
    r"|spend(ing)?[ _-](limit|cap)|usage limits",
    re.IGNORECASE,
)
_UNKNOWN_MODEL = re.compile(
    r"model_not_found|model identifier is invalid|invalid model|unknown model|not a valid model"
    r"|on-demand throughput isn.t supported",
    re.IGNORECASE,
)
_MODERATED = re.compile(
    r"flagged|moderation|content_filter|content_policy_violation|ResponsibleAIPolicy", re.I
)
_NO_IMAGES = re.compile(r"image input is not supported|not a multimodal model|not support image", re.I)
_REJECTED = re.compile(
    r"unsupported|not supported|n.t support|not support|deprecated|not permitted|unrecogni[sz]ed|unavailable",
    re.IGNORECASE,
)
_SETTING_REMEDIES = {
    r"response_format|json_schema|output_config\.format|outputConfig": "Set `structured_output: false`.",
    r"max_(completion_)?tokens": "Change `max_tokens`, or set `max_tokens_field` to the other name.",
    r"temperature": "Remove `temperature`.",
    r"effort": "Remove or change `reasoning_effort`.",
    r"prompt.cach|cachePoint|cache_control": "Set `prompt_cache: false`.",
}


class NotFoundError(InputError):
    """The server knows no such model, path or batch."""


class TooLongError(RequestError):
    """The prompt and the cap on its reply are more than the model or the account allows."""


class ModeratedError(RequestError):
    """The provider's moderation refuses this one input, and always will."""


def brief(text: str) -> str:
    """Shorten a provider's message to one line."""
    return " ".join(text.split())[:_MESSAGE_CHARACTERS]


def is_transient(status: int) -> bool:
    """Whether an HTTP status is worth another attempt."""
    passing = {HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS}
    return status in passing or status >= HTTPStatus.INTERNAL_SERVER_ERROR


def retry_after_s(headers: Mapping[str, str]) -> float | None:
    """The wait that a response asks for. Header names are in lower case."""
    for name, unit_s in (("retry-after-ms", 0.001), ("x-amz-retry-after", 0.001), ("retry-after", 1)):
        try:
            if math.isfinite(seconds := float(headers.get(name, "")) * unit_s):
                return max(seconds, 0)
        except ValueError:
            continue
    try:
        date = parsedate_tz(headers.get("retry-after", ""))
        return max(mktime_tz(date) - time.time(), 0) if date else None
    except (ValueError, OverflowError):
        return None


def failure(where: str, status: int, headers: Mapping[str, str], text: str, key_remedy: str) -> Exception:
    """The exception for an error response, whose `text` has been cleared of the key."""
    said, wait_s = f"HTTP {status}: {brief(text)}", retry_after_s(headers)
    if status == HTTPStatus.UNAUTHORIZED:  # Such replies quote part of the key.
        return InputError(where, "the provider rejected the key (HTTP 401)", key_remedy)
    if status in {HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN} and _MODERATED.search(text):
        return ModeratedError(said, transient=False)
    if _NO_IMAGES.search(text):
        remedy = "Serve a model that sees, with its vision files, or use the preset `text_only`."
        return InputError(where, f"the model takes no images ({said})", remedy)
    if status == HTTPStatus.FORBIDDEN:
        return InputError(where, f"the provider denied access ({said})", key_remedy)
    if status == HTTPStatus.PAYMENT_REQUIRED or (wait_s is None and _OUT_OF_CREDIT.search(text)):
        remedy = "Raise the limit or add credit with the provider. The replies so far are kept."
        return InputError(where, f"the account may spend no more ({said})", remedy)
    if status == HTTPStatus.TOO_MANY_REQUESTS and _NEVER_FITS in text:
        return TooLongError(said, transient=False)
    if is_transient(status) or _QUOTA_REACHED in text:
        is_throttled = status == HTTPStatus.TOO_MANY_REQUESTS or _QUOTA_REACHED in text
        kind = ThrottledError if is_throttled else RequestError
        return kind(said, transient=headers.get("x-should-retry") != "false", retry_after_s=wait_s)
    if status in {HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED} or _UNKNOWN_MODEL.search(text):
        remedy = "Check `model`, and `base_url`, which ends in /v1 for most OpenAI-compatible servers."
        return NotFoundError(where, f"the server knows no such model or path ({said})", remedy)
    if _TOO_LONG.search(text) and _TOO_MUCH.search(text):
        return TooLongError(said, transient=False)
    for setting, remedy in _SETTING_REMEDIES.items():
        if re.search(setting, text) and _REJECTED.search(text):
            return InputError(where, f"the model rejects a setting ({said})", remedy)
    return RequestError(said, transient=headers.get("x-should-retry") == "true", retry_after_s=wait_s)
