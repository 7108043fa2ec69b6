"""What a model charges: its entry's `price`, else the project's `prices.yaml`, else the packaged table."""

import re
from functools import cache
from pathlib import Path

from drivebench_pipeline.config.documents import parse_document
from drivebench_pipeline.config.hosted import HostedModel, Price
from drivebench_pipeline.config.kinds import AskedModel
from drivebench_pipeline.config.section import Section
from drivebench_pipeline.files import exists
from drivebench_pipeline.models.requests import Usage
from drivebench_pipeline.project import Project

PRICES_NAME = "prices.yaml"
PACKAGED_PRICES = Path(__file__).with_name(PRICES_NAME)
FREE = Price.model_construct(input=0.0, output=0.0)
_TOKENS_PRICED = 1_000_000
_GATEWAY_PREFIX = re.compile(r"^(openai|anthropic)/")
_SNAPSHOT_DATE = re.compile(r"-20\d\d-?\d\d-?\d\d$")


class PriceTable(Section):
    models: dict[str, Price] = {}


def price_of(project: Project, entry: AskedModel) -> Price | None:
    if not isinstance(entry, HostedModel):
        return FREE
    return entry.price or listed_price(project, entry.model)


def listed_price(project: Project, model: str) -> Price | None:
    """A name that is not listed itself costs what it does without a gateway's prefix or a snapshot's date."""
    plain = _GATEWAY_PREFIX.sub("", model)
    names = model, plain, _SNAPSHOT_DATE.sub("", model), _SNAPSHOT_DATE.sub("", plain)
    return next((table[name] for table in price_tables(project) for name in names if name in table), None)


def price_tables(project: Project) -> list[dict[str, Price]]:
    """The project's, then the packaged one."""

    def own() -> dict[str, Price]:
        path = project.path(PRICES_NAME)
        return _read(path) if exists(path) else {}

    return [project.once("prices", own), _packaged()]


@cache
def _packaged() -> dict[str, Price]:
    return _read(PACKAGED_PRICES)


def _read(path: Path) -> dict[str, Price]:
    return parse_document(path).validate(PriceTable).models


def cost_usd(price: Price, usage: Usage, *, batch: bool) -> float:
    live = (
        usage.input_tokens * price.input
        + usage.output_tokens * price.output
        + usage.cache_read_tokens * (price.input if price.cache_read is None else price.cache_read)
        + usage.cache_write_tokens * (price.input if price.cache_write is None else price.cache_write)
    )
    return live * (price.batch_factor if batch else 1) / _TOKENS_PRICED
