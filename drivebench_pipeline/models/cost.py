"""What a request costs: its tokens, its model's prices, and who is billed."""

import math
import re
import time
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import orjson

from drivebench_pipeline.config.documents import Section, parse_document
from drivebench_pipeline.config.models import AskedModel, HostedModel, Price
from drivebench_pipeline.domain.tables import Task
from drivebench_pipeline.files import exists
from drivebench_pipeline.models.images import size_of
from drivebench_pipeline.models.journal import Receipt
from drivebench_pipeline.models.requests import Completion, Request, Usage
from drivebench_pipeline.project import Context, Project, service

PRICES_NAME = "prices.yaml"
PACKAGED_PRICES = Path(__file__).with_name(PRICES_NAME)
FREE = Price.model_construct(input=0.0, output=0.0)
_TOKENS_PRICED = 1_000_000
_GATEWAY_PREFIX = re.compile(r"^(openai|anthropic)/")
_SNAPSHOT_DATE = re.compile(r"-20\d\d-?\d\d-?\d\d$")
CHARACTERS_PER_TOKEN = 4
_PATCH_PX = 28
_LARGE_IMAGE_TOKENS = 4784
"""Claude from Opus 4.7 on counts a token for each patch, up to this. Qwen and newer GPTs are close."""
_FEWEST_PIXELS_PER_TOKEN = 400
_MOST_FOR_A_SMALL_IMAGE = 1600
_FRAMING_TOKENS = 200


class _PriceTable(Section):
    models: dict[str, Price] = {}


def price_of(project: Context, entry: AskedModel) -> Price | None:
    """What a model charges: its entry's `price`, else what `prices.yaml` or the packaged table lists."""
    if not isinstance(entry, HostedModel):
        return FREE
    return entry.price or listed_price(project, entry.model)


def listed_price(project: Context, model: str) -> Price | None:
    """Look a model up in the price tables.

    A name that is not listed itself costs what it does without a gateway's prefix or a snapshot's date.
    """
    plain = _GATEWAY_PREFIX.sub("", model)
    names = model, plain, _SNAPSHOT_DATE.sub("", model), _SNAPSHOT_DATE.sub("", plain)
    return next((table[name] for table in price_tables(project) for name in names if name in table), None)


@service
def price_tables(project: Project) -> list[dict[str, Price]]:
    """The project's table of prices, then the packaged one."""
    path = project.path(PRICES_NAME)
    return [_read(path) if exists(path) else {}, _packaged()]


def cost_usd(price: Price, usage: Usage, *, batch: bool) -> float:
    """What these tokens cost, live or in a batch."""
    live = (
        usage.input_tokens * price.input
        + usage.output_tokens * price.output
        + usage.cache_read_tokens * (price.input if price.cache_read is None else price.cache_read)
        + usage.cache_write_tokens * (price.input if price.cache_write is None else price.cache_write)
    )
    return live * (price.batch_factor if batch else 1) / _TOKENS_PRICED


def most_usd(price: Price, n_input: int, n_output: int, *, batch: bool) -> float:
    """What these tokens cost if all the input is billed at the dearest rate."""
    usages = Usage(n_input, n_output), Usage(0, n_output, cache_write_tokens=n_input)
    return max(cost_usd(price, usage, batch=batch) for usage in usages)


def prefix_tokens(request: Request, price: Price | None = None) -> int:
    """Typical tokens of `system` and `shared`. A price may say how its model counts images."""
    return _tokens_before_prompt(replace(request, marked=None), price)


def input_tokens(request: Request, price: Price | None = None) -> int:
    """Typical tokens of a whole request, for estimates."""
    return _tokens_before_prompt(request, price) + _text_tokens(_own_text(request))


def most_input_tokens(request: Request, price: Price | None) -> int:
    """A ceiling on a request's tokens, for budgets. No tokeniser makes more than one of a byte."""
    sizes = map(size_of, request.pictures)
    images = sum(max(w * h / _FEWEST_PIXELS_PER_TOKEN, _MOST_FOR_A_SMALL_IMAGE) for w, h in sizes)
    text = _prefix_text(request) + _own_text(request)
    return _FRAMING_TOKENS + len(text.encode()) + round(images * (price.image_token_factor if price else 1))


@dataclass(frozen=True)
class Account:
    """Who is asking, and what their replies cost."""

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
        """The most that a request can cost, with a reply of full length."""
        if self.price is None or self.max_tokens is None:
            return 0
        return most_usd(self.price, most_input_tokens(request, self.price), self.max_tokens, batch=batch)

    def in_doubt(self, key: str, request: Request, why: str, sent_at: float) -> Receipt:
        """Make the receipt for a request that got no reply, at the most that it can have cost."""
        usage = Usage(most_input_tokens(request, self.price), self.max_tokens or 0)
        receipt = self.receipt(key, Completion(why, "unanswered", usage), 0, sent_at, None, request.task)
        return replace(receipt, tokens_estimated=True)

    def receipt(
        self,
        key: str,
        completion: Completion,
        typical_input_tokens: int,
        sent_at: float,
        batch: str | None,
        task: Task | None = None,
    ) -> Receipt:
        """Make the receipt for a reply. If the server reported no usage, its tokens are estimated."""
        estimated = completion.usage == Usage() and not completion.is_free
        text = completion.text.encode(errors="replace").decode()  # Half a surrogate pair cannot be stored.
        usage = Usage(typical_input_tokens, _text_tokens(text)) if estimated else completion.usage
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
            task=task,
        )


@cache
def _packaged() -> dict[str, Price]:
    return _read(PACKAGED_PRICES)


def _read(path: Path) -> dict[str, Price]:
    return parse_document(path).validate(_PriceTable).models


def _text_tokens(text: str) -> int:
    return math.ceil(len(text) / CHARACTERS_PER_TOKEN)


def _tokens_before_prompt(request: Request, price: Price | None) -> int:
    images = sum(_image_tokens(size_of(picture), price) for picture in request.pictures)
    return round(len(_prefix_text(request)) / CHARACTERS_PER_TOKEN + images)


def _image_tokens(size_px: tuple[int, int], price: Price | None) -> float:
    factor = price.image_token_factor if price else 1
    most = (price and price.max_image_tokens) or _LARGE_IMAGE_TOKENS * factor
    return min(math.prod(math.ceil(side / _PATCH_PX) for side in size_px) * factor, most)


def _prefix_text(request: Request) -> str:
    return request.system + "".join(part for part in request.shared if isinstance(part, str))


def _own_text(request: Request) -> str:
    return request.prompt + (orjson.dumps(request.schema).decode() if request.schema else "")
