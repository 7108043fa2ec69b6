"""How much to submit to a provider whose queue of batches has been full.

No provider says how much room there is, so it is told from the batches that were taken and refused.
"""

import re
import time
from collections.abc import Sequence
from itertools import takewhile

from drivebench_pipeline.models.batches.records import Batch, all_batches, open_batches
from drivebench_pipeline.models.budget import run_started_at
from drivebench_pipeline.models.hosted.base import ServiceLimits
from drivebench_pipeline.project import Project

FIRST_PAUSE_S, LONGEST_PAUSE_S = 1.0, 600.0
_REMEMBERED_S = 24 * 3600
_FULL = re.compile(r"token_limit_exceeded|enqueued token|ServiceQuotaExceeded", re.IGNORECASE)


def says_full(message: str) -> bool:
    return bool(_FULL.search(message))


def recent_batches(project: Project) -> list[Batch]:
    """Those that are pending, or that were collected or refused within a day."""
    closed = [batch for batch in all_batches(project) if _is_refused(batch) or _is_collected(batch)]
    return open_batches(project) + [b for b in closed if time.time() - _closed_at(b) < _REMEMBERED_S]


def room(project: Project, batches: Sequence[Batch], limits: ServiceLimits) -> int:
    """How many requests one model's next batch may hold, given its recent ones. 0 means to wait.

    After a refusal, each batch that ends lets two more in. A batch that was refused with none of ours in the
    queue may be too large by itself, so the next is half its size, and sizes double again as batches end.
    """
    if not (refused := list(filter(_is_refused, batches))):
        return limits.batch_requests
    last = max((batch.intent for batch in refused), key=lambda intent: intent.created_at)
    pending = [batch for batch in batches if batch.closure is None]
    ended = [b for b in batches if _is_collected(b) and _closed_at(b) > last.created_at]
    since = [batch for batch in (*pending, *ended) if batch.intent.created_at > last.created_at]
    if (pending and len(since) >= 2 * len(ended)) or pause_s(project, batches) > 0:
        return 0
    was_alone, half = len(since) == len(pending) + len(ended), len(last.keys) // 2
    if was_alone and half >= limits.batch_min_requests:
        return min(half << len(ended), limits.batch_requests)
    return limits.batch_requests


def pause_s(project: Project, batches: Sequence[Batch]) -> float:
    """What is left of the pause after a refusal. It grows with each that this run has met in a row."""
    own = [batch for batch in batches if batch.closure and batch.intent.created_at >= run_started_at(project)]
    closed = sorted(own, key=_closed_at, reverse=True)
    if not (in_a_row := list(takewhile(_is_refused, closed))):
        return 0
    whole_s = min(FIRST_PAUSE_S * 1.5 ** min(len(in_a_row) - 1, 50), LONGEST_PAUSE_S)
    return max(_closed_at(in_a_row[0]) + whole_s - time.time(), 0)


def _is_refused(batch: Batch) -> bool:
    return batch.closure is not None and batch.closure.outcome == "queue full"


def _is_collected(batch: Batch) -> bool:
    return batch.closure is not None and batch.closure.outcome == "collected"


def _closed_at(batch: Batch) -> float:
    return batch.closure.closed_at if batch.closure else 0
