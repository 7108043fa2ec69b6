"""The editor's server and its routes. No route takes a path."""

import threading
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import uvicorn
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from drivebench_pipeline.construction.verification.checks import vocabulary
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.tables import Json, Row
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.pictures.files import small_frame
from drivebench_pipeline.web.assets import bundle, viewer_script, viewer_style
from drivebench_pipeline.web.editor import drafts, samples
from drivebench_pipeline.web.editor.drafts import as_last_word, impact
from drivebench_pipeline.web.editor.guard import Access, Guard
from drivebench_pipeline.web.editor.messages import (
    Asked,
    Draft,
    RefusedError,
    Shot,
    Sketch,
    Visit,
    Who,
    Withdrawal,
)
from drivebench_pipeline.web.editor.project_view import Desk, progress, queue

# MERGED The editor's routes. There is no route that takes a path.
M = TypeVar("M", bound=Row)

MAX_BODY_BYTES = 2**20
_STATIC = Path(__file__).with_name("static")
_SCRIPTS = (
    *("shell", "forms", "edits", "draft", "inspector", "claims", "questions", "reviews", "bar", "saving"),
    *("placing", "keys", "layout", "sample", "queue", "team", "main"),
)


def editor_app(desk: Desk, access: Access, reviewer: str | None = None) -> ASGIApp:
    """`reviewer` is the name that the page starts with."""
    rehearsing, latest = threading.Lock(), dict[str, Draft]()
    launch = uuid.uuid4().hex

    def project(_: Row) -> Json:
        team = desk.use(lambda: desk.project.config.review.reviewers)
        about = {"name": desk.root.name, "id": fingerprint(str(desk.root))[:12], "vocabulary": vocabulary()}
        return about | {"reviewers": team, "reviewer": reviewer, "launch": launch}

    def rehearse(draft: Draft) -> Json:
        """Drafts that their reviewer has left behind are skipped, so that quick work builds no backlog."""
        latest[draft.reviewer] = draft
        word = desk.use(lambda: as_last_word(desk, draft))
        with rehearsing:
            if latest[draft.reviewer] != draft:
                return {"message": "You have opened another draft since."}
            return impact(desk.root, draft, word)

    def frame(shot: Shot) -> Response:
        try:
            data = small_frame(desk.use(lambda: samples.frame_path(desk, shot)))
        except OSError:
            raise RefusedError(404, "The frame is missing, or is not a whole image.") from None
        return Response(data, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=600"})

    def marked(asked: Asked) -> Response:
        try:
            return Response(desk.use(lambda: samples.picture_of(desk, asked)), media_type="image/jpeg")
        except OSError:
            raise RefusedError(404, "The question's frame is missing, or is not a whole image.") from None

    def at_desk(work: Callable[[Desk, M], object]) -> Callable[[M], object]:
        return lambda message: desk.use(lambda: work(desk, message))

    routes = [
        _fixed("/", "text/html", bundle(_STATIC, ["index.html"])),
        _fixed("/icon.svg", "image/svg+xml", bundle(_STATIC, ["icon.svg"])),
        _fixed("/editor.css", "text/css", viewer_style() + bundle(_STATIC, ["editor.css"])),
        _fixed(
            "/editor.js", "text/javascript", viewer_script() + bundle(_STATIC, [f"{s}.js" for s in _SCRIPTS])
        ),
        _api("GET", "project", Row, project),
        _api("GET", "queue", Who, at_desk(lambda desk, who: queue(desk, who.reviewer))),
        _api("GET", "progress", Who, at_desk(lambda desk, who: progress(desk, who.reviewer))),
        _api("GET", "sample", Visit, at_desk(samples.open_sample)),
        _api("GET", "frame", Shot, frame),
        _api("GET", "marked", Asked, marked),
        _api("POST", "check", Sketch, at_desk(samples.check_sketch)),
        _api("POST", "impact", Draft, rehearse),
        _api("POST", "save", Draft, at_desk(drafts.save)),
        _api("POST", "withdraw", Withdrawal, at_desk(drafts.withdraw)),
    ]
    return Guard(Starlette(routes=routes), access)


def _fixed(path: str, media_type: str, text: str) -> Route:
    async def endpoint(_: Request) -> Response:
        return Response(text, media_type=media_type)

    return Route(path, endpoint)


def _api(method: str, name: str, shape: type[M], work: Callable[[M], object]) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            result = await run_in_threadpool(work, await _message(request, shape))
        except RefusedError as refusal:
            return JSONResponse({"message": str(refusal)}, refusal.status)
        except InputError as error:
            return JSONResponse({"message": str(error)}, 503)
        return result if isinstance(result, Response) else JSONResponse(result)

    return Route(f"/api/{name}", endpoint, methods=[method])


async def _message(request: Request, shape: type[M]) -> M:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > MAX_BODY_BYTES:
            raise RefusedError(413, "That is larger than the limit of 1 MiB. Shorten the texts.")
    try:
        if request.method == "POST":
            return shape.model_validate_json(body)
        return shape.model_validate(dict(request.query_params))
    except ValidationError as failure:
        error = failure.errors()[0]
        where = ".".join(map(str, error["loc"])) or "The request"
        raise RefusedError(422, f"{where}: {error['msg'].removeprefix('Value error, ')}.") from None


# MERGED Serve the editor until interrupted.
USUAL_PORTS = range(8765, 8785)
"""The first that is free is taken: a browser keeps unsaved drafts by port."""


def server_of(app: ASGIApp) -> uvicorn.Server:
    """It keeps no access log, where a token would stand."""
    settings = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="none",
        server_header=False,
        proxy_headers=False,
    )
    return uvicorn.Server(settings)
