"""Who is asking, and what their replies cost."""

import time
from dataclasses import dataclass, replace

from drivebench_pipeline.config.hosted import Price
from drivebench_pipeline.models import tokens
from drivebench_pipeline.models.journal import Receipt
from drivebench_pipeline.models.prices import cost_usd
from drivebench_pipeline.models.requests import Completion, Request, Usage


@dataclass(frozen=True)
class Account:
    stage: str
    name: str
    source: str
    kind: str
    model: str
    price: Price | None
    max_tokens: int | None
    """The cap on a reply. None for a local model whose entry sets none."""
    is_paid: bool = True
    """False for a model that is free, and for a user's own server that has no price."""

    @property
    def label(self) -> str:
        return f"{self.stage} {self.name}/{self.source}"

    def ceiling_usd(self, request: Request, *, batch: bool) -> float:
        """The most that a request can cost: every input token at the dearest rate, and a full reply."""
        if self.price is None or self.max_tokens is None:
            return 0
        n_input = tokens.most_input_tokens(request, self.price)
        usages = Usage(n_input, self.max_tokens), Usage(0, self.max_tokens, cache_write_tokens=n_input)
        return max(cost_usd(self.price, usage, batch=batch) for usage in usages)

    def in_doubt(self, key: str, request: Request, why: str, sent_at: float) -> Receipt:
        """For a request that went out and got no reply: the most that it can have cost."""
        usage = Usage(tokens.most_input_tokens(request, self.price), self.max_tokens or 0)
        receipt = self.receipt(key, Completion(why, "unanswered", usage), 0, sent_at, batch=None)
        return replace(receipt, tokens_estimated=True)

    def receipt(
        self, key: str, completion: Completion, typical_input_tokens: int, sent_at: float, batch: str | None
    ) -> Receipt:
        """A server that reports no usage is not free for that: its tokens are estimated."""
        estimated = completion.usage == Usage() and not completion.is_free
        text = completion.text.encode(errors="replace").decode()  # Half a surrogate pair cannot be stored.
        usage = Usage(typical_input_tokens, tokens.text_tokens(text)) if estimated else completion.usage
        return Receipt(
            key=key,
            text=text,
            ending=completion.ending,
            **vars(usage),
            tokens_estimated=estimated,
            cost_usd=cost_usd(self.price, usage, batch=batch is not None) if self.price else None,
            stage=self.stage,
            name=self.name,
            source=self.source,
            kind=self.kind,
            model=self.model,
            batch=batch,
            sent_at=sent_at,
            received_at=time.time(),
        )
