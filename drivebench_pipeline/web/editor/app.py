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
from drivebench_pipeline.web.editor.drafts import as_settlement, impact
from drivebench_pipeline.web.editor.guard import Access, Guard
from drivebench_pipeline.web.editor.messages import (
    FrameRef,
    FromReviewer,
    GraphDraft,
    QuestionRef,
    RefusedError,
    ReviewDraft,
    ReviewerAtSample,
    Withdrawal,
)
from drivebench_pipeline.web.editor.project_view import ProjectView, progress, queue

M = TypeVar("M", bound=Row)

_MAX_BODY_BYTES = 2**20
_STATIC = Path(__file__).with_name("static")
_SCRIPTS = (
    *("shell", "forms", "edits", "draft", "inspector", "claims", "questions", "reviews", "bar", "saving"),
    *("placing", "keys", "layout", "sample", "queue", "team", "main"),
)
USUAL_PORTS = range(8765, 8785)
"""The first that is free is taken, since a browser keeps unsaved drafts by port."""


def editor_app(view: ProjectView, access: Access, reviewer: str | None = None) -> ASGIApp:
    """Build the editor's application. `reviewer` is the name that the page starts with."""
    rehearsing, latest = threading.Lock(), dict[str, ReviewDraft]()
    launch = uuid.uuid4().hex

    def project(_: Row) -> Json:
        team = view.use(lambda: view.project.config.review.reviewers)
        about = {"name": view.root.name, "id": fingerprint(str(view.root))[:12], "vocabulary": vocabulary()}
        return about | {"reviewers": team, "reviewer": reviewer, "launch": launch}

    def rehearse(draft: ReviewDraft) -> Json:
        """Foresee a draft's impact, unless its reviewer has moved on: quick work builds no backlog."""
        latest[draft.reviewer] = draft
        settlement = view.use(lambda: as_settlement(view, draft))
        with rehearsing:
            if latest[draft.reviewer] != draft:
                return {"message": "You have opened another draft since."}
            return impact(view.root, draft, settlement)

    def frame(shot: FrameRef) -> Response:
        try:
            data = small_frame(view.use(lambda: samples.frame_path(view, shot)))
        except OSError:
            raise RefusedError(404, "The frame is missing, or is not a whole image.") from None
        return Response(data, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=600"})

    def marked(asked: QuestionRef) -> Response:
        try:
            return Response(view.use(lambda: samples.picture_of(view, asked)), media_type="image/jpeg")
        except OSError:
            raise RefusedError(404, "The question's frame is missing, or is not a whole image.") from None

    def with_view(work: Callable[[ProjectView, M], object]) -> Callable[[M], object]:
        return lambda message: view.use(lambda: work(view, message))

    script = viewer_script() + bundle(_STATIC, [f"{name}.js" for name in _SCRIPTS])
    routes = [
        _fixed("/", "text/html", bundle(_STATIC, ["index.html"])),
        _fixed("/icon.svg", "image/svg+xml", bundle(_STATIC, ["icon.svg"])),
        _fixed("/editor.css", "text/css", viewer_style() + bundle(_STATIC, ["editor.css"])),
        _fixed("/editor.js", "text/javascript", script),
        _api("GET", "project", Row, project),
        _api("GET", "queue", FromReviewer, with_view(lambda view, who: queue(view, who.reviewer))),
        _api("GET", "progress", FromReviewer, with_view(lambda view, who: progress(view, who.reviewer))),
        _api("GET", "sample", ReviewerAtSample, with_view(samples.open_sample)),
        _api("GET", "frame", FrameRef, frame),
        _api("GET", "marked", QuestionRef, marked),
        _api("POST", "check", GraphDraft, with_view(samples.check_draft)),
        _api("POST", "impact", ReviewDraft, rehearse),
        _api("POST", "save", ReviewDraft, with_view(drafts.save)),
        _api("POST", "withdraw", Withdrawal, with_view(drafts.withdraw)),
    ]
    return Guard(Starlette(routes=routes), access)


def server_of(app: ASGIApp) -> uvicorn.Server:
    """Build a server for the application. It keeps no access log, where a token would stand."""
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
        if len(body := body + chunk) > _MAX_BODY_BYTES:
            raise RefusedError(413, "That is larger than the limit of 1 MiB. Shorten the texts.")
    try:
        if request.method == "POST":
            return shape.model_validate_json(body)
        return shape.model_validate(dict(request.query_params))
    except ValidationError as failure:
        error = failure.errors()[0]
        where = ".".join(map(str, error["loc"])) or "The request"
        raise RefusedError(422, f"{where}: {error['msg'].removeprefix('Value error, ')}.") from None
