"""Who gets in. Requests are made up as data here, so nothing listens on any address."""

import pytest
from starlette.requests import Request

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.web.editor.guard import Access

LOCAL, SHARED, TOKEN = "127.0.0.1:8765", "192.0.2.7:8765", "a-token-of-some-length"


def status(access, host, method="GET", path="/api/queue", query="", **headers):
    named = {"host": host, **{name.replace("_", "-"): value for name, value in headers.items()}}
    scope = {"type": "http", "method": method, "path": path, "query_string": query.encode()}
    refusal = access.refusal(
        Request(scope | {"headers": [(k.encode(), v.encode()) for k, v in named.items()]})
    )
    return refusal.status_code if refusal else 200


@pytest.mark.parametrize("host", [LOCAL, "localhost:9000", "LOCALHOST", "[::1]:8765"])
def test_loopback_needs_no_token(host):
    assert status(Access.for_address("127.0.0.1"), host) == 200


@pytest.mark.parametrize(
    "host",
    [
        "",
        "site.example:8765",
        "localhost.site.example",
        "a@localhost",
        "localhost/x",
        "[",
        "localhost:x",
        SHARED,
    ],
)
def test_any_other_host_name_is_refused(host):
    assert status(Access.for_address("127.0.0.1"), host) == 403


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({"method": "POST", "origin": f"http://{LOCAL}"}, 200),
        ({"method": "POST"}, 403),
        ({"method": "POST", "origin": "null"}, 403),
        ({"method": "POST", "origin": "http://127.0.0.1:3000"}, 403),
        ({"origin": "http://site.example"}, 403),
        ({"sec_fetch_site": "cross-site"}, 403),
        ({"sec_fetch_site": "cross-site", "path": "/"}, 200),
    ],
)
def test_only_its_own_page_may_read_or_write(asked, expected):
    assert status(Access(), LOCAL, **asked) == expected


@pytest.mark.parametrize(
    ("host", "names"), [("0.0.0.0", []), ("::", []), ("192.0.2.7", []), ("localhost", ["lab"])]
)
def test_whatever_others_can_reach_gets_a_token(host, names):
    access = Access.for_address(host, names)
    assert len(access.token) >= 32
    assert access.token != Access.for_address(host, names).token
    assert status(access, SHARED) == status(access, LOCAL, path="/") == 401


def test_the_token_is_exchanged_for_a_cookie():
    access = Access.for_address("0.0.0.0", ["Lab"], TOKEN)
    assert status(access, SHARED, query=f"token={TOKEN}") == 303
    assert status(access, SHARED, query="token=%C3%A9") == 401
    assert status(access, "lab:8765", cookie=f"drivebench_review_8765={TOKEN}") == 200
    assert status(access, "lab:8765", cookie="drivebench_review_8765=wrong") == 401
    assert status(access, "other:8765", cookie=f"drivebench_review_8765={TOKEN}") == 403


def test_a_short_token_is_refused():
    with pytest.raises(InputError, match="DRIVEBENCH_REVIEW_TOKEN"):
        Access.for_address("0.0.0.0", token="1234")
