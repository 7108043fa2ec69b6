"""The table of billed requests."""

from typing import Literal

from pydantic import Field

from drivebench_pipeline.domain.rows import Row
from drivebench_pipeline.storage.table import Table


class Payment(Row):
    time: str = Field(description="When the request was sent or its batch submitted: ISO 8601, in UTC.")
    stage: str = Field(description="The stage that asked.")
    model: str = Field(description="The name of the model or judge in the configuration at that time.")
    provider: str = Field(description="The entry's kind, such as `openai`.")
    provider_model: str = Field(description="What the provider calls the model.")
    source: str = Field(description="The source for which it was first asked.")
    request_key: str = Field(description="The hash of the request's content, under which it is journalled.")
    ending: Literal["complete", "refused", "truncated", "malformed", "unanswered"] = Field(
        description="How the reply ended. An `unanswered` request counts at the most it can cost."
    )
    input_tokens: int = Field(
        description="Input tokens that were neither read from a cache nor written to one."
    )
    output_tokens: int = Field(description="Output tokens, hidden reasoning included.")
    cache_read_tokens: int = Field(description="Input tokens read from the provider's prompt cache.")
    cache_write_tokens: int = Field(description="Input tokens written to the provider's prompt cache.")
    tokens_estimated: bool = Field(description="Whether the counts are ours, the provider having given none.")
    cost_usd: float | None = Field(
        description="At the price when it was sent, else today's; null without one, 0 for local models."
    )
    batch: bool = Field(description="Whether it went through a batch API.")
    batch_id: str | None = Field(description="The provider's id of that batch.")


SPENDING = Table(
    "spending",
    Payment,
    "One row per billed request, from the journal. Rows stay when their model or source is removed.",
    key=("time", "request_key"),
    partition_by=(),
)
