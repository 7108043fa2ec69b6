"""Every table of the lake, in the order of the pipeline."""

from typing import Any

from drivebench_pipeline.storage.table import Table
from drivebench_pipeline.storage.tables import (
    adaptation,
    answers,
    balance,
    benchmark,
    bookkeeping,
    decisions,
    graphs,
    judgements,
    logs,
    routes,
    scores,
    selection,
    spending,
    styles,
    subgraphs,
    verification,
)

ALL_TABLES: tuple[Table[Any], ...] = tuple(
    declared
    for module in (
        *(logs, graphs, verification, subgraphs, selection, benchmark, balance),
        *(adaptation, answers, decisions, scores, judgements, routes, styles, spending, bookkeeping),
    )
    for declared in vars(module).values()
    if isinstance(declared, Table)
)
