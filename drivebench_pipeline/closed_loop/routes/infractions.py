"""A row for each event of a run, with the points that it cost."""

import math
import re
from collections.abc import Mapping
from typing import Any

from drivebench_pipeline.closed_loop.routes import rules
from drivebench_pipeline.closed_loop.routes.records import Record
from drivebench_pipeline.domain.routes import Infraction

_OBJECT = re.compile(r"type=([^\s,]+)")
_NUMBER = r"(-?\d{1,12}(?:\.\d{1,20})?)"
_PLACE = re.compile(rf"\(x={_NUMBER}, ?y={_NUMBER}[,)]")
_SMALLEST_FACTOR = 1e-9


def infraction_rows(record: Record, labels: Mapping[str, Any]) -> list[Infraction]:
    """Factors multiply, so the loss is shared in proportion to their logarithms: order plays no part."""
    events = [
        (kind, number, message, rules.factor(kind, message))
        for kind, messages in record.infractions.items()
        for number, message in enumerate(messages)
    ]
    harms = [-math.log(max(factor, _SMALLEST_FACTOR)) for *_, factor in events]
    all_harm = math.fsum(harms)
    lost = record.scores.score_route * (1 - rules.penalty(record.infractions))
    rows = []
    for (kind, number, message, factor), harm in zip(events, harms, strict=True):
        hit, place = _OBJECT.search(message), _PLACE.search(message)
        rows.append(
            Infraction(
                **labels,
                kind=kind,
                number=number,
                message=message,
                factor=factor,
                points_lost=lost * harm / all_harm if harm else 0,
                percent=rules.percent_in(message),
                object_type=hit[1] if hit else None,
                x_m=float(place[1]) if place else None,
                y_m=float(place[2]) if place else None,
            )
        )
    return rows
