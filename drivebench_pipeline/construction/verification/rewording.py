"""A model rewords the stale texts. It is given no way to change anything else."""

import json

from drivebench_pipeline.construction.model_author.replies import Shape, parse, schema_of
from drivebench_pipeline.construction.model_author.shown import graph_text
from drivebench_pipeline.construction.model_author.structured import Errand, Reading
from drivebench_pipeline.construction.verification.alignment import StaleText, mention_of_removed
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.domain.verification import changes_between
from drivebench_pipeline.models.requests import Request

PROMPT = "align"
_TOKENS_PER_TEXT = 70
_MAX_CHARACTERS = 1500


class _Text(Shape):
    place: str
    text: str


class _Texts(Shape):
    texts: list[_Text]


def errand(system: str, authored: Graph, final: Graph, stale: list[StaleText]) -> Errand[dict[str, str]]:
    places, gone = [text.place for text in stale], mention_of_removed(authored, final)

    def read(data: Json) -> Reading[dict[str, str]]:
        reply, faults = parse(_Texts, data)
        if reply is None:
            return Reading(None, faults)
        texts = {item.place: item.text for item in reply.texts if item.place in places}
        faults = [f"{place} is missing" for place in places if place not in texts]
        for place, text in texts.items():
            if gone and (named := gone.search(text)):
                faults.append(f"{place} names {named[0]}, which is no node any more")
            if len(text) > _MAX_CHARACTERS:
                faults.append(f"{place} is longer than {_MAX_CHARACTERS} characters")
        return Reading(None if faults else texts, faults)

    asked = {
        "graph": json.loads(graph_text(final)),
        "changes": [
            c.model_dump(include={"element", "before", "after"}) for c in changes_between(authored, final, "")
        ],
        "stale_texts": [{"place": text.place, "text": text.text} for text in stale],
    }
    request = Request(
        system=system,
        shared=(),
        prompt=json.dumps(asked, ensure_ascii=False),
        group="/".join(final.sample_key),
        schema=schema_of(_Texts),
        expected_output_tokens=_TOKENS_PER_TEXT * len(stale),
    )
    return Errand(request, read)
