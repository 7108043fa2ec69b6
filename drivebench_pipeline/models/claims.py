"""How cluster workers ask one provider at once: each sends only what it has claimed.

A claim holds requests, part of the budget, and some of the provider's slots. The claims of all workers are in
one file, and each counts for as long as its worker holds its step's lock. A claim takes at most half of
the unclaimed budget. A step that cannot claim waits for the others' claims to end, and then asks alone.
"""

import contextlib
import math
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import orjson

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project, service
from drivebench_pipeline.storage.locks import LockWait
from drivebench_pipeline.storage.store import ConflictError, Store

CLAIMS = "_meta/locks/claims"
_FILE = f"{CLAIMS}/claims.json"


@dataclass(frozen=True)
class Claim:
    """What one worker holds. Between two calls it holds nothing, but its share of the slots is left free."""

    provider: str
    requests: list[str] = field(default_factory=list)
    """Hashes of the requests that no other worker may send."""
    allowance_usd: float = 0
    concurrency: int = 0
    """That of its entry."""
    slots: int = 0
    """The most requests that it has in flight."""


class Claims:
    """The workers' claims, as one worker reads and changes them."""

    def __init__(self, store: Store) -> None:
        self._store, self._pause_s = store, store.lock(_FILE).longest_pause_s
        self._step = store.writers.step
        self._own: Claim | None = None
        self._ended: set[str] = set()
        self._next_look = 0.0

    def others(self) -> list[Claim]:
        """The claims of the other workers that are alive."""
        return [claim for step, claim in self._read().items() if step != self._step]

    def wait_for(self, is_in_the_way: Callable[[Claim], bool]) -> None:
        """Wait until no such claim holds any request."""
        LockWait().until(
            lambda: not any(c.requests and is_in_the_way(c) for c in self.others()), self._pause_s
        )

    def move_to(self, provider: str) -> None:
        """Give up whatever this worker still holds, unless it is only its share of this provider."""
        if self._own and self._own != Claim(provider):
            self._change(lambda _: None)

    @contextlib.contextmanager
    def holding(self, claim: Claim) -> Iterator[int]:
        """Hold a claim for the block, and yield its slots.

        The caller has had the provider's turn, and the budget's, since it saw that the claim was free.
        """
        self._change(lambda others: replace(claim, slots=_fair_slots(claim, others)))
        assert self._own
        try:
            yield self._own.slots
        finally:
            with contextlib.suppress(InputError):  # The next `move_to` does it, or the step's end.
                self._change(lambda _: Claim(claim.provider))

    def share_slots(self, n_held: int) -> int | None:
        """Return how many slots this worker should have now. None if it has only just looked.

        It goes on claiming the `n_held` that it has, until a later call says that it has given some up.
        """
        if (own := self._own) is None or time.monotonic() < self._next_look:
            return None
        fair = 0

        def resized(others: list[Claim]) -> Claim:
            nonlocal fair
            fair = _fair_slots(own, others)
            return replace(own, slots=max(fair, n_held))

        self._change(resized)
        self._next_look = time.monotonic() + self._pause_s
        return fair

    def _read(self) -> dict[str, Claim]:
        """The live claims, by their steps' locks."""
        data = self._store.get(_FILE)
        claims = orjson.loads(data)["claims"] if data else {}
        self._ended.update(filter(self._store.writers.has_ended, claims.keys() - self._ended - {self._step}))
        return {step: Claim(**claim) for step, claim in claims.items() if step not in self._ended}

    def _change(self, make: Callable[[list[Claim]], Claim | None]) -> None:
        """Make this worker's claim from the others', and again if one of those changes meanwhile."""
        while True:
            version = self._store.list(CLAIMS).get(_FILE)
            claims = self._read()
            stored, own = claims.pop(self._step, None), make(list(claims.values()))
            with contextlib.suppress(ConflictError):
                if own != stored:
                    claims |= {self._step: own} if own else {}
                    token = uuid.uuid4().hex  # On S3 the same content would have the same version.
                    self._store.put_if(_FILE, orjson.dumps({"claims": claims, "token": token}), version)
                self._own = own
                return


def claims_of(project: Project) -> Claims:
    """The claims, for the step that is sharing the lake now."""
    return _claims(project, project.lake.store.writers.step)


@service
def _claims(project: Project, step: str) -> Claims:
    return Claims(project.lake.store)


def _fair_slots(own: Claim, others: list[Claim]) -> int:
    """An equal share of the lowest `concurrency` in use, or as much of that as the others have given up."""
    rivals = [claim for claim in others if claim.provider == own.provider]
    concurrency = min(claim.concurrency for claim in (own, *rivals) if claim.requests)
    free = concurrency - sum(claim.slots for claim in rivals)
    return max(min(math.ceil(concurrency / (len(rivals) + 1)), free), 0)
