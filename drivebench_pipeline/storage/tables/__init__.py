"""Every table of the lake, in the order of the pipeline."""

from typing import Any

from drivebench_pipeline.storage.table import Table
from drivebench_pipeline.storage.tables import (
    answers,
    benchmark,
    bookkeeping,
    judgements,
    logs,
    scores,
    spending,
)

ALL_TABLES: tuple[Table[Any], ...] = tuple(
    declared
    for module in (logs, benchmark, answers, scores, judgements, spending, bookkeeping)
    for declared in vars(module).values()
    if isinstance(declared, Table)
)
