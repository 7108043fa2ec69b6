"""Serve the editor until interrupted."""

import uvicorn
from starlette.types import ASGIApp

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
