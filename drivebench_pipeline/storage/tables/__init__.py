"""Every table of the lake, in the order of the pipeline."""

from typing import Any

from drivebench_pipeline.storage.table import Table
from drivebench_pipeline.storage.tables import (
    adaptation,
    answers,
    audits,
    balance,
    benchmark,
    bookkeeping,
    decisions,
    graphs,
    judgements,
    logs,
    question_audits,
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
        *(
            adaptation,
            answers,
            question_audits,
            decisions,
            scores,
            judgements,
            routes,
            styles,
            audits,
            spending,
            bookkeeping,
        ),
    )
    for declared in vars(module).values()
    if isinstance(declared, Table)
)
