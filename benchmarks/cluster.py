"""Two Celery workers that ask one provider, beside one worker, on the cluster that `deploy/` describes."""

import asyncio
import hashlib
import shutil
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import orjson
import pytest

import drivebench_pipeline as db
from benchmarks.built_project import compile_package
from benchmarks.large_release import Release, large_release
from benchmarks.measuring import CHECKOUT, Bench, Ratio, drivebench, main
from drivebench_pipeline_tests.support import services

SCENES, N_MODELS, CONCURRENCY = 400, 3, 64
QUICK_SCENES = 100
"""Two blocks, so that each worker has one."""
_LATENCY_S = 0.02
"""Long enough for requests to be seen in flight together. It allows 3,200 a second."""
_BODY = orjson.dumps(
    {
        "choices": [
            {"index": 0, "message": {"role": "assistant", "content": "Answer: No"}, "finish_reason": "stop"}
        ],
        "usage": {"prompt_tokens": 500, "completion_tokens": 4},
    }
)
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(_BODY)


class _Provider:
    """A Chat Completions endpoint that notes when requests come, and parses none."""

    def __init__(self) -> None:
        self.url = ""
        self.arrivals_s: list[float] = []
        self.bodies: set[bytes] = set()
        self.n_in_flight = self.most_in_flight = 0

    @property
    def rate(self) -> float:
        """Requests a second, from the first to the last."""
        return (len(self.arrivals_s) - 1) / (self.arrivals_s[-1] - self.arrivals_s[0])


class _Connection(asyncio.Protocol):
    """One client's connection. It does little, since on a small machine the workers share its core."""

    def __init__(self, provider: _Provider, loop: asyncio.AbstractEventLoop) -> None:
        self._provider, self._loop, self._received = provider, loop, b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.WriteTransport)
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._received += data
        provider, (head, is_whole, body) = self._provider, self._received.partition(b"\r\n\r\n")
        if is_whole and head.startswith(b"GET"):  # The list of models.
            self._received = b""
            self._transport.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
        elif is_whole and len(body) == int(head.lower().partition(b"content-length:")[2].split()[0]):
            self._received = b""
            provider.arrivals_s.append(time.perf_counter())
            provider.bodies.add(hashlib.sha256(body).digest())
            provider.n_in_flight += 1
            provider.most_in_flight = max(provider.most_in_flight, provider.n_in_flight)
            self._loop.call_later(_LATENCY_S, self._reply)

    def _reply(self) -> None:
        self._provider.n_in_flight -= 1
        self._transport.write(_HEAD + _BODY)


@contextmanager
def _provider() -> Iterator[_Provider]:
    provider, loop = _Provider(), asyncio.new_event_loop()
    listening = loop.create_server(lambda: _Connection(provider, loop), services.HOST, 0, backlog=1024)
    server = loop.run_until_complete(listening)
    provider.url = f"http://{services.HOST}:{server.sockets[0].getsockname()[1]}/v1"
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield provider
    finally:
        loop.call_soon_threadsafe(server.close)


def _evaluate(folder: Path, root: Path, n_workers: int) -> None:
    """Have the sensor give each worker one run. The daemon is then ended, to leave them the cores."""
    # Dagster is imported here, since every benchmark's peak memory starts at what `targets` has imported.
    from drivebench_pipeline_tests.support import deployment

    with (
        pytest.MonkeyPatch.context() as environment,
        deployment.cluster(folder, root, environment, most_runs=n_workers) as (deployed, instance),
    ):
        environment.setenv("PYTHONPATH", str(CHECKOUT))
        workers, daemon = [deployed.start("worker") for _ in range(n_workers)], deployed.start("daemon")

        def are_handed_out() -> bool:
            return sum("dagster-celery/task_id" in run.tags for run in instance.get_runs()) == n_workers

        services.wait_until(are_handed_out, daemon, *workers, every_s=0.5)
        daemon.kill()
        services.wait_until(lambda: all(run.is_finished for run in instance.get_runs()), *workers, every_s=2)
        if [(run.job_name, run.is_success) for run in instance.get_runs()] != [
            ("evaluate", True)
        ] * n_workers:
            raise RuntimeError("\n".join(["a run failed", *(worker.last_words() for worker in workers)]))


def _count(root: Path, rows: str) -> int:
    return int(db.open_project(root).sql(f"SELECT count(*) FROM {rows}").iloc[0, 0])


def _asked(release: Release, imported: Path, n_models: int, n_workers: int) -> _Provider:
    """The provider, once a copy of the project has asked it everything and has been checked."""
    root = shutil.copytree(imported, imported.with_name(f"workers-{n_workers}") / "project")
    with _provider() as provider:
        entry = {"kind": "openai", "base_url": provider.url, "concurrency": CONCURRENCY}
        entry |= {
            "preset": "text_only",
            "tasks": ["qa"],
            "price": {"input": 1, "output": 4},
            "max_tokens": 512,
        }
        models = {f"instant-{number}": entry | {"model": f"instant-{number}"} for number in range(n_models)}
        release.configure(root, models, budget_usd=100, automation={"spend": True})
        _evaluate(root.parent, root, n_workers)
    scored = "scores WHERE model LIKE 'instant-%' AND ending = 'complete'"
    counts = [_count(root, scored), _count(root, "spending"), len(provider.arrivals_s), len(provider.bodies)]
    if set(counts) != {n_models * release.n_questions}:
        raise RuntimeError(
            f"{counts} were scored, paid, sent and distinct, of {n_models * release.n_questions}"
        )
    if provider.most_in_flight > CONCURRENCY:
        raise RuntimeError(f"{provider.most_in_flight} requests were in flight at once")
    return provider


def cluster(bench: Bench) -> Iterable[Ratio]:
    """Questions without pictures keep a worker on one core. The rate is the server's, from first to last
    request, so it counts the work between blocks but not a worker's start.
    """
    try:
        pytest.importorskip("dagster_celery")
        services.program("redis-server")
        services.program("docker-compose")
        services.initdb_program()
    except pytest.skip.Exception as missing:
        print(f"`cluster` is not measured: {missing}", file=sys.stderr)
        return
    compile_package()
    n_scenes, n_models = (QUICK_SCENES, 1) if bench.quick else (SCENES, N_MODELS)
    release = large_release(bench, n_scenes)
    with bench.scratch() as scratch:
        drivebench(imported := release.configure(scratch / "imported"), "run", "--until", "scores")
        one, two = (_asked(release, imported, n_models, n_workers) for n_workers in (1, 2))
    yield Ratio(
        f"{len(two.bodies):,} requests to one provider under one budget: two cluster workers beside one",
        two.rate / one.rate,
        f"{two.rate:.0f} and {one.rate:.0f} a second; at most {two.most_in_flight} and {one.most_in_flight} "
        f"in flight, of {CONCURRENCY}",
        at_least=1.7,
    )


if __name__ == "__main__":
    main(cluster=cluster)
