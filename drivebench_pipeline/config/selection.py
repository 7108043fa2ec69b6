"""The `selection:` section."""

from typing import Annotated

from pydantic import PlainValidator

from drivebench_pipeline.config.section import Section


def _as_budget(value: object) -> int | dict[str, int] | None:
    """Checked by hand: a union of types would give one complaint for each."""
    if isinstance(value, dict):
        return {str(name): _as_count(count) for name, count in value.items()}
    return None if value is None else _as_count(value)


def _as_count(value: object) -> int:
    if not str(value).isdecimal() or not int(str(value)):
        raise ValueError("should be a whole number of samples from 1, or one for each source by name")
    return int(str(value))


class Selection(Section):
    budget: Annotated[int | dict[str, int] | None, PlainValidator(_as_budget)] = None
