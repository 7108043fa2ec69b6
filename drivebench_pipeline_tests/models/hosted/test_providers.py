"""Each provider, live, through its SDK."""

import hashlib
import io
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models import images
from drivebench_pipeline.models.journal import open_journal
from drivebench_pipeline.models.providers import make_hosted
from drivebench_pipeline.models.requests import Picture, Request, Usage
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.support.asking import asked, configure, picture, questions, statuses, texts
from drivebench_pipeline_tests.support.loopback import Answer, Fault

SCHEMA = {"type": "object", "properties": {"a": {}}, "required": ["a"], "additionalProperties": False}
LONG_TEXT = "context " * 1000


def test_the_model_is_shown_the_request_as_it_is(tmp_path, server):
    front, back = picture(tmp_path / "front.jpg"), picture(tmp_path / "bäck.png", "blue")
    request = Request("Dri\0ve.", ("Front:", front, "", back), 'Is it "safe"?\n', "g", SCHEMA)
    (reply,) = asked(configure(tmp_path, server.entry(max_tokens=77)), [request])

    (call,) = server.calls
    assert (reply.status, reply.text, reply.ending) == ("ok", 're Is it "safe"?\n', "complete")
    assert (call.system, call.texts) == (request.system, ["Front:", request.prompt])
    assert call.images == [front.path.read_bytes(), back.path.read_bytes()]
    assert (call.schema, call.max_tokens) == (SCHEMA, 77)


def test_a_body_in_pieces_states_its_length_and_is_sent_again_after_a_redirect(tmp_path, openai, anthropic):
    shared = picture(tmp_path / "front.jpg"), picture(tmp_path / "back.jpg", "blue")
    for server, path in ((openai, "/v1/chat/completions"), (anthropic, "/v1/messages")):
        server.faults = [Fault(307, headers={"location": server.origin + path}, on="POST")]
        assert texts(asked(configure(tmp_path, server.entry()), questions(1, shared=shared))) == ["re q0"]
        first, second = (request for request in server.requests if request.method == "POST")
        assert first.data == second.data and "transfer-encoding" not in first.headers | second.headers


def test_every_billed_reply_is_kept_however_it_ended(tmp_path, server):
    endings = {"q0": "refused", "q1": "truncated", "q2": "malformed", "q3": "complete"}
    server.reply = lambda call: Answer("" if call.text == "q3" else "No \ud83d", endings[call.text])
    root = configure(tmp_path, server.entry())
    first = asked(root, questions(4))

    assert statuses(first) == ["ok", "ok", "error", "ok"]
    assert [reply.ending for reply in first] == ["refused", "truncated", None, "complete"]
    assert texts(first) == ["No ?", "No ?", None, ""]
    assert asked(root, questions(4)) == first
    assert len(server.calls) == 4


def test_throttling_and_server_errors_are_retried(tmp_path, server):
    server.faults = [
        Fault(429, headers={"retry-after": "0"}),
        Fault(500),
        Fault(529),
        Fault(None),
        Fault(503),
    ]
    replies = asked(configure(tmp_path, server.entry(concurrency=1)), questions(2))
    assert texts(replies) == ["re q0", "re q1"]
    assert len(server.requests) == 7


def test_a_rejected_request_fails_alone_and_is_sent_again_by_the_next_run(tmp_path, server):
    server.faults = [Fault(400, "prompt is too long")]
    root = configure(tmp_path, server.entry(concurrency=1))
    first = asked(root, questions(2))
    assert statuses(first) == ["error", "ok"] and "prompt is too long" in first[0].reason
    assert texts(asked(root, questions(2))) == ["re q0", "re q1"]
    assert len(server.requests) == 3


def test_a_bad_key_stops_the_run_and_is_never_shown(tmp_path, server, monkeypatch):
    server.key, secret = "right", "sk-wrong-123456"
    monkeypatch.setenv("MY_KEY", secret)
    keyed = {} if server.kind == "bedrock" else {"api_key_env": "MY_KEY"}
    with pytest.raises(InputError, match=r"drivebench\.yaml, line \d+ \(models\.m\)") as raised:
        asked(configure(tmp_path, server.entry(concurrency=2, **keyed)), questions(50))
    assert secret not in str(raised.value)
    assert len(server.requests) <= 2


def test_an_unknown_model_stops_the_run(tmp_path, server):
    with pytest.raises(InputError, match="no such model"):
        asked(configure(tmp_path, server.entry(model="unknown", concurrency=1)), questions(50))
    assert len(server.requests) == 1


def test_a_dead_endpoint_stops_the_run(tmp_path, server):
    with type(server)() as gone:
        root = configure(tmp_path, gone.entry())
    with pytest.raises(InputError, match="connect"):
        asked(root, questions(50))


def test_a_request_that_timed_out_is_not_sent_again_and_a_silent_server_is_left_alone(tmp_path, server):
    released = threading.Event()
    server.reply = lambda call: released.wait() and "late"
    replies = asked(configure(tmp_path, server.entry(timeout_s=0.15, concurrency=3)), questions(30))
    released.set()
    assert set(statuses(replies)) == {"error"} and "timeout_s" in replies[-1].reason
    assert len({request.data for request in server.requests}) == len(server.requests) <= 5


def test_a_dropped_connection_may_have_been_billed_so_it_is_retried_only_once(tmp_path, server):
    server.reply = lambda call: Fault(None)
    (reply,) = asked(configure(tmp_path, server.entry()), questions(1))
    assert "connection broke" in reply.reason
    assert len(server.requests) == 2


@pytest.mark.parametrize("reason", ["error", "abort"])
def test_a_reply_that_the_server_gave_up_on_is_no_answer(tmp_path, openai, reason):
    openai.payload = lambda *_: {"choices": [{"message": {"content": "No"}, "finish_reason": reason}]}
    assert statuses(asked(configure(tmp_path, openai.entry()), questions(1))) == ["error"]


def test_a_page_that_is_no_reply_is_not_journalled(tmp_path, server):
    server.payload = lambda *_: b"<html>Sign in</html>"
    root = configure(tmp_path, server.entry())
    assert statuses(asked(root, questions(1))) == ["error"]
    assert not list(open_journal(Project(root)).receipts)


@pytest.mark.parametrize("kind", ["anthropic", "bedrock"])
def test_a_samples_first_request_warms_the_cache_for_the_others(tmp_path, kind, request):
    server = request.getfixturevalue(kind)
    sample = questions(4, per_group=4, shared=(LONG_TEXT, picture(tmp_path / "a.jpg")))
    alone = Request("Drive.", (LONG_TEXT,), "alone", "other")
    root = configure(tmp_path, server.entry())
    replies = asked(root, [*sample, alone])

    usages = [open_journal(Project(root)).get(reply.key).usage for reply in replies]
    assert usages == [Usage(100, 10, 0, 50), *[Usage(100, 10, 50, 0)] * 3, Usage(100, 10)]


def test_keys_stay_with_their_provider_and_out_of_the_lake(tmp_path, openai, anthropic, monkeypatch):
    for variable in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(variable, "sk-real-secret")
    monkeypatch.setenv("MY_KEY", " sk-named-secret\n")
    for server in (openai, anthropic):
        asked(configure(tmp_path, server.entry()), questions(1))
        assert "secret" not in str(server.requests[0].headers)

        server.key, server.faults = "sk-named-secret", [Fault(400, "cannot serve sk-named-secret")]
        root = configure(tmp_path, server.entry(api_key_env="MY_KEY", concurrency=1))
        replies = asked(root, questions(3))
        assert statuses(replies) == ["ok", "error", "ok"] and "secret" not in replies[1].reason
        asked(configure(tmp_path, server.entry(api_key_env="MY_KEY", batch=True)), questions(4))
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"secret" in path.read_bytes()]


def test_a_key_is_needed_only_to_send(tmp_path, openai, monkeypatch):
    root = configure(tmp_path, openai.entry(api_key_env="MY_KEY"))
    monkeypatch.setenv("MY_KEY", "sk-1")
    asked(root, questions(1))
    monkeypatch.delenv("MY_KEY")
    assert texts(asked(root, questions(1))) == ["re q0"]
    with pytest.raises(InputError, match=r"has no API key.*MY_KEY"):
        asked(root, questions(2))


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"api_key_env": "sk-secret"}, "not the key itself"),
        ({"base_url": "http://me:secret@127.0.0.1/v1"}, "no password"),
        ({"base_url": "127.0.0.1:8000"}, "should be a URL"),
        ({"extra_body": {"max_tokens": 9}}, "sets itself"),
        ({"price": {"input": -1, "output": 1}}, "greater than or equal to 0"),
        ({"kind": "bedrock", "batch": True}, "s3_uri"),
    ],
)
def test_unusable_entries_are_refused_without_repeating_secrets(tmp_path, settings, said):
    with pytest.raises(InputError, match=said) as raised:
        Project(configure(tmp_path, {"kind": "openai", "model": "x"} | settings))
    assert "secret" not in raised.value.problem


@pytest.mark.parametrize(
    ("settings", "field", "cap"),
    [
        ({}, "max_tokens", 16_384),
        ({"reasoning_effort": "low"}, "max_tokens", 16_384),
        ({"model": "gpt-5.2"}, "max_completion_tokens", 16_384),
        ({"max_tokens_field": "max_completion_tokens", "max_tokens": 9}, "max_completion_tokens", 9),
        ({"api_version": "2025-04-01-preview"}, "max_completion_tokens", 16_384),
    ],
)
def test_the_cap_goes_by_the_name_that_the_server_takes(tmp_path, openai, settings, field, cap):
    asked(configure(tmp_path, openai.entry(**settings)), questions(1))
    assert {name: value for name, value in openai.calls[0].body.items() if "tokens" in name} == {field: cap}


def test_azure_is_asked_by_deployment_with_its_own_header(tmp_path, openai, monkeypatch):
    monkeypatch.setenv("AZURE_KEY", "az-1")
    monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN", "another")
    monkeypatch.setenv("OPENAI_ADMIN_KEY", "another")
    entry = openai.entry(base_url=openai.origin, api_version="2025", api_key_env="AZURE_KEY")
    asked(configure(tmp_path, entry), questions(1))
    asked(configure(tmp_path, entry | {"batch": True}), questions(2))

    paths = ["/openai/deployments/test-model/chat/completions", "/openai/files", "/openai/batches"]
    assert [request.path for request in openai.requests] == paths
    assert all(r.headers["api-key"] == "az-1" and "authorization" not in r.headers for r in openai.requests)


def test_a_server_without_structured_output_is_told_the_schema_in_words(tmp_path, openai):
    openai.structured_output = False
    with pytest.raises(InputError, match="structured_output: false"):
        asked(configure(tmp_path, openai.entry()), questions(1, schema=SCHEMA))
    asked(configure(tmp_path, openai.entry(structured_output=False)), questions(1, schema=SCHEMA))
    assert '"required":["a"]' in openai.calls[0].text


def test_a_setting_that_the_model_rejects_stops_the_run(tmp_path, openai, anthropic):
    for server, model in ((openai, "gpt-5.2"), (anthropic, "claude-opus-4-7")):
        with pytest.raises(InputError, match="Remove `temperature`"):
            asked(configure(tmp_path, server.entry(model=model, temperature=0)), questions(1))


def test_images_are_scaled_and_converted_once(tmp_path, openai, monkeypatch):
    encoded, encode = [], images.encode
    monkeypatch.setattr(images, "encode", lambda image: encoded.append(image) or encode(image))
    shared = picture(tmp_path / "a.jpg", size_px=(32, 20)), picture(tmp_path / "b.bmp")
    asked(configure(tmp_path, openai.entry()), questions(12, per_group=3, shared=shared))

    sent = [Image.open(io.BytesIO(data)) for data in openai.calls[-1].images]
    assert [(image.format, image.size) for image in sent] == [("JPEG", (32, 20)), ("PNG", (64, 48))]
    assert encoded == list(shared)


@pytest.mark.parametrize("batch", [False, True])
def test_an_image_that_cannot_be_sent_fails_its_own_request(tmp_path, openai, batch):
    changed, missing = picture(tmp_path / "changed.png", "blue"), picture(tmp_path / "missing.png", "green")
    picture(changed.path, "black")
    missing.path.unlink()
    good = picture(tmp_path / "good.jpg")
    cut = good.path.read_bytes()[:-20]
    (tmp_path / "cut.jpg").write_bytes(cut)
    faults = {
        "has changed": (changed,),
        "cannot be read": (missing,),
        "not a whole image": (Picture(tmp_path / "cut.jpg", hashlib.sha256(cut).hexdigest()),),
        "limits.images": (good,) * 3,
        "limits.image_px": (picture(tmp_path / "wide.png", size=(101, 5)),),
    }
    root = configure(tmp_path, openai.entry(batch=batch, limits={"images": 2, "image_px": 100}))
    *failed, last = asked(root, [Request("", shared, "q", "g") for shared in (*faults.values(), (good,))])

    assert all(r.status == "error" and said in r.reason for said, r in zip(faults, failed, strict=True))
    assert last.status == ("pending" if batch else "ok")


_FIELDS = [
    "choices",
    "message",
    "content",
    "text",
    "usage",
    "output",
    "refusal",
    "finish_reason",
    "prompt_tokens",
    "inputTokens",
]
_JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(_FIELDS), inner, max_size=3),
    max_leaves=8,
)


def test_any_payload_can_be_read(tmp_path):
    kinds = ("openai", "anthropic", "bedrock")
    projects = [Project(configure(tmp_path / kind, {"kind": kind, "model": "x"})) for kind in kinds]
    providers = [make_hosted(project, project.config.models["m"]) for project in projects]

    @given(_JSON)
    def check(payload):
        for completion in (provider.completion(payload) for provider in providers):
            assert isinstance(completion.text, str)
            assert all(isinstance(count, int) and count >= 0 for count in vars(completion.usage).values())

    check()
