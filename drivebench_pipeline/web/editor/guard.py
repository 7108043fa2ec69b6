"""Decide who may talk to the editor. Any web page that a reviewer visits can aim requests at a local port."""

import ipaddress
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from drivebench_pipeline.errors import InputError

TOKEN_VARIABLE = "DRIVEBENCH_REVIEW_TOKEN"
_LEAST_TOKEN_CHARACTERS = 16
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Access:
    """The host names that the editor answers to, and the token that it asks for."""

    names: frozenset[str] = frozenset()
    """The host names, besides the loopback ones, under which the editor may be reached."""
    token: str | None = None

    @classmethod
    def for_address(cls, host: str, names: Sequence[str] = (), token: str | None = None) -> "Access":
        """The access for a server at this host. If others can reach it, even by proxy, it gets a token."""
        if token and not (len(token) >= _LEAST_TOKEN_CHARACTERS and token.isascii() and token.isprintable()):
            remedy = f"Use {_LEAST_TOKEN_CHARACTERS} or more ASCII characters, or unset it to have one made."
            raise InputError(TOKEN_VARIABLE, "is not a usable token", remedy)
        is_private = all(map(_is_loopback, (host, *names)))
        known = frozenset(name.lower() for name in (host, *names))
        return cls(known, token or (None if is_private else secrets.token_urlsafe(24)))

    def refusal(self, request: Request) -> Response | None:
        """What to send instead of what was asked for, if anything."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not self._is_known(host):
            return _refused(403, "Unknown host name. Start `drivebench review` with --allow-host for it.")
        is_own = origin in (f"http://{host}", f"https://{host}")
        is_foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if (not is_own and (origin or request.method != "GET")) or (
            is_foreign and request.scope["path"] != "/"
        ):
            return _refused(403, "This request is accepted only from the editor's own page.")
        if self.token is None:
            return None
        cookie = f"drivebench_review_{urlsplit(f'//{host}').port or 0}"
        if self._is_token(request.query_params.get("token")):
            welcome = RedirectResponse("/", 303)
            welcome.set_cookie(cookie, self.token, httponly=True, samesite="lax")
            return welcome
        if self._is_token(request.cookies.get(cookie)):
            return None
        return _refused(401, "Open the address that `drivebench review` printed, with its token.")

    def _is_known(self, host: str) -> bool:
        """Whether a Host header is ours. A foreign page reaches a local port only through its own name."""
        try:
            parts = urlsplit(f"//{host}")
            name, _ = parts.hostname or "", parts.port
        except ValueError:
            return False
        is_plain = parts.netloc == host and "@" not in host
        return is_plain and (_is_loopback(name) or name in self.names or bool(self.token and _address(name)))

    def _is_token(self, given: str | None) -> bool:
        return bool(given and self.token and secrets.compare_digest(given.encode(), self.token.encode()))


class Guard:
    """ASGI middleware that applies an `Access`, and adds the security headers to every response."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        if scope["type"] == "http":
            await (self._access.refusal(Request(scope)) or self._app)(scope, receive, send_with_headers)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def _refused(status: int, message: str) -> Response:
    return JSONResponse({"message": message}, status)
