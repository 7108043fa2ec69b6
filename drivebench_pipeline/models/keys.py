"""A request's key: a hash of what the model is shown, and of nothing that could differ between machines."""

from collections.abc import Sequence

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.models.requests import Request


def request_keys(identity: object, requests: Sequence[Request], *, with_data: bool) -> list[tuple[str, str]]:
    """Each request's key, and a hash of its prefix. Changing how they are made would orphan every journal.

    `with_data` is for plug-ins, which are also shown the observation and the query.
    """
    model = fingerprint(identity)
    observations = {id(request.observation): request.observation for request in requests if with_data}
    observed = {address: fingerprint(observation) for address, observation in observations.items()}
    keys = []
    for request in requests:
        shared = [part if isinstance(part, str) else [part.sha256, part.size_px] for part in request.shared]
        prefix = fingerprint(model, request.system, shared, request.schema)
        data = [observed[id(request.observation)], request.query] if with_data else None
        marked = [request.marked.sha256, request.marked.size_px] if request.marked else []
        keys.append((fingerprint(prefix, request.prompt, request.repeat, data, *marked), prefix))
    return keys
