"""What the stand-ins for hosted services share: a server on 127.0.0.1, a log, faults and batch jobs.

with OpenAIServer(reply=lambda call: "Answer: Yes") as server:
    entry = server.entry()              # for `models:`; it holds `server.base_url`
    server.faults = [Fault(429, headers={"retry-after": "0"}), Fault(500)]
    ...
    assert len(server.calls) == 8       # the billed requests, live or in a batch
"""

import io
import json
import random
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from PIL import Image


@dataclass
class Call:
    """A request to a model, in the same terms for every provider."""

    body: dict
    system: str
    texts: list
    images: list
    schema: dict | None
    max_tokens: int | None
    cached_prefix: str | None
    headers: dict = field(default_factory=dict)
    batch: str | None = None

    @property
    def text(self):
        return "\n".join(self.texts)


@dataclass
class Answer:
    """What a reply function may return instead of text."""

    text: str = ""
    ending: str = "complete"
    """Or `refused`, `truncated`, `malformed`."""
    input_tokens: int = 100
    output_tokens: int = 10
    reasoning: str = ""


@dataclass
class Fault:
    """Put in `faults` to spoil the next request that `on` matches, or return it from a reply function."""

    status: int | None = 500
    """None closes the connection without a response."""
    message: str = "injected"
    headers: dict = field(default_factory=dict)
    on: str = ""
    """A part of `METHOD /path`."""
    served: bool = False
    """Whether the request takes effect all the same."""
    code: int | None = None
    """The status named in the body, where a gateway reports a failure under HTTP 200."""
    body: Iterator[bytes] | None = None
    """Sent instead of an error, for as long as the client reads."""


class Rejected(Exception):
    def __init__(self, status, message, headers=None):
        self.fault = Fault(status, message, headers or {})


@dataclass
class HttpRequest:
    method: str
    path: str
    query: dict
    headers: dict
    data: bytes

    @property
    def json(self):
        require("json" in self.headers.get("content-type", ""), "the body must be JSON")
        return json.loads(self.data)


@dataclass
class Job:
    id: str
    calls: dict
    details: dict
    created_at: float = field(default_factory=time.time)
    state: str = "running"
    """Then `completed`, `expired`, `cancelled` or `failed`."""
    results: list = field(default_factory=list)
    """Item id, fate and reply."""


def require(condition, message, status=400):
    if not condition:
        raise Rejected(status, message)


def check_image(data, form, max_bytes, max_px):
    with Image.open(io.BytesIO(data)) as image:
        require(image.format.lower() == form, "the image is not of the stated type")
        require(len(data) <= max_bytes and max(image.size) <= max_px, "the image is too large")
    return data


class LoopbackServer:
    kind = model = ""
    base_path = ""

    def __init__(self, reply=lambda call: "Answer: Yes", key=None):
        self.reply, self.key = reply, key
        self.requests, self.calls, self.faults, self.jobs = [], [], [], {}
        self.instant_batches = False
        """Whether a batch ends as soon as it is created; otherwise at `finish`."""
        self.max_batch_requests, self.max_batch_bytes = 50_000, 200_000_000
        self.queue_size, self.n_queued_by_others = 10**9, 0
        """How many requests may be in running batches at once, and how many of those are someone else's."""
        self.fate = lambda call: "ok"
        """What becomes of a batch's item: also `expired`, `errored`, `invalid`, `missing` or `garbled`."""
        self.longest_reply = None
        """The largest cap that the model takes."""
        self._cached, self._lock = set(), threading.RLock()

    def __enter__(self):
        self._http = _HttpServer(("127.0.0.1", 0), _Handler)
        self._http.service = self
        self.origin = f"http://127.0.0.1:{self._http.server_port}"
        self.base_url = self.origin + self.base_path
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def entry(self, **settings):
        return {"kind": self.kind, "model": self.model, "base_url": self.base_url, **settings}

    def respond(self, request):
        """Status, headers and body; or None to drop the connection."""
        with self._lock:
            self.requests.append(request)
            fault = next((f for f in self.faults if f.on in f"{request.method} {request.path}"), None)
            if fault:
                self.faults.remove(fault)
        try:
            if not fault or fault.served:
                body = self.route(request)
        except Rejected as rejected:
            fault = rejected.fault
        if not fault:
            return 200, {}, body
        if fault.status is None:
            return None
        headers, body = self.error(fault)
        return fault.status, headers | fault.headers, fault.body or body

    def complete(self, call):
        """The provider's reply to a call, which is billed. A prefix is cached once its reply is ready."""
        if self.longest_reply:
            require(call.max_tokens <= self.longest_reply, f"max_tokens is too large: {call.max_tokens}")
        was_cached = call.cached_prefix in self._cached
        answer = self.reply(call)
        if isinstance(answer, Fault):
            raise Rejected(answer.status, answer.message, answer.headers)
        self.calls.append(call)
        answer = Answer(answer) if isinstance(answer, str) else answer
        self._cached.add(call.cached_prefix)
        n_read, n_written = (0, 0) if call.cached_prefix is None else (50, 0) if was_cached else (0, 50)
        return self.payload(answer, n_read, n_written)

    def start_job(self, job_id, items, n_bytes, **details):
        require(0 < len(items) <= self.max_batch_requests, "too many requests in the batch")
        require(n_bytes <= self.max_batch_bytes, "the batch is too large", 413)
        require(len(dict(items)) == len(items), "item ids must be unique")
        job = Job(job_id, {name: self.parse(body) for name, body in items}, details)
        n_queued = sum(len(other.calls) for other in self.jobs.values() if other.state == "running")
        if self.n_queued_by_others + n_queued + len(items) > self.queue_size:
            self.turn_away(job)
        self.jobs[job_id] = job
        if self.instant_batches and job.state == "running":
            self.end_job(job)
        return job

    def turn_away(self, job):
        """What the provider does with a batch that its queue has no room for."""
        raise Rejected(429, "too many requests are waiting in batches", {"retry-after": "0"})

    def finish(self, state="completed"):
        for job in list(self.jobs.values()):
            if job.state == "running":
                self.end_job(job, state)

    def end_job(self, job, state="completed"):
        """Results come shuffled. A cancelled or expired batch has done only its first item."""
        for index, (name, call) in enumerate(job.calls.items() if state != "failed" else ()):
            call.batch = job.id
            fate = state if state != "completed" and index else self.fate(call)
            job.results.append((name, fate, self.complete(call) if fate == "ok" else None))
        random.Random(0).shuffle(job.results)
        job.state = state

    def result_lines(self, results):
        lines = []
        for name, fate, payload in results:
            line = json.dumps(self.result_line(name, fate, payload))
            if fate != "missing":
                lines.append(line[:30] if fate == "garbled" else line)
        return "\n".join(lines).encode() + b"\n"

    def job(self, job_id):
        require(job_id in self.jobs, "no such batch", 404)
        return self.jobs[job_id]

    def page(self, after, limit):
        """The newest first, two at a time, so that clients must follow the cursor."""
        ids = list(reversed(self.jobs))
        rest = ids[ids.index(after) + 1 :] if after else ids
        return [self.jobs[name] for name in rest[: min(limit, 2)]], len(rest) > min(limit, 2)


class _HttpServer(ThreadingHTTPServer):
    request_queue_size = 256
    block_on_close = False


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        url, length = urlsplit(self.path), int(self.headers.get("content-length", 0))
        headers = {name.lower(): value for name, value in self.headers.items()}
        data = self.rfile.read(length)
        request = HttpRequest(self.command, unquote(url.path), dict(parse_qsl(url.query)), headers, data)
        response = self.server.service.respond(request) if len(data) == length else None
        if response is None:
            self.close_connection = True
            return
        status, headers, body = response
        if isinstance(body, Iterator):
            self.send_response(status)
            self.send_header("connection", "close")
            self.end_headers()
            self.wfile.writelines(body)
            return
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        kind = "application/octet-stream" if isinstance(body, bytes) else "application/json"
        self.send_response(status)
        for name, value in ({"content-type": kind, "content-length": len(data)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_DELETE = serve

    def handle(self):
        try:
            super().handle()
        except ConnectionError:  # Some tests kill the client.
            self.close_connection = True

    def log_message(self, *_):
        pass
