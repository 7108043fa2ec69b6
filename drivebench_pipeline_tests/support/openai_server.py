"""A stand-in for OpenAI and compatible servers that enforces their contract. See `loopback` for its use."""

import base64
import json
import re
from dataclasses import replace

from drivebench_pipeline_tests.support.loopback import (
    Answer,
    Call,
    LoopbackServer,
    Rejected,
    check_image,
    require,
)

_FIELDS = {"model", "messages", "max_tokens", "max_completion_tokens", "temperature", "reasoning_effort"}
_FIELDS |= {"response_format", "prompt_cache_key", "seed", "prompt_cache_options"}
_FINISH_REASONS = {"complete": "stop", "refused": "stop", "truncated": "length"}
_ERRORS = {"errored": 500, "invalid": 400}


class OpenAIServer(LoopbackServer):
    kind, model, base_path = "openai", "test-model", "/v1"
    structured_output = True
    reasoning_field = "reasoning_content"
    system_fingerprint = None
    unlisted_tokens = 0
    """Thinking that only `total_tokens` counts, as at Gemini's endpoint."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self._files, self.n_lasting_files = {}, 0
        self.listing = lambda: {"id": self.model, "object": "model"}
        """The model's row in the list of models. A request for it is not logged, and meets no fault."""

    def respond(self, request):
        if (request.method, request.path) == ("GET", "/v1/models"):
            return 200, {}, {"object": "list", "data": [self.listing()]}
        return super().respond(request)

    def route(self, request):
        headers = request.headers
        key = headers.get("api-key") or headers.get("authorization", "").removeprefix("Bearer ")
        require(self.key in (None, key), f"Incorrect API key provided: {key}", 401)
        if request.path.startswith("/openai/"):
            require("api-version" in request.query, "Resource not found", 404)
        match request.method, request.path.split("/")[1:]:
            case "POST", ["v1", "chat", "completions"] | ["openai", "deployments", _, "chat", "completions"]:
                call = self.parse(request.json)
                call.headers = headers
                return self.complete(call)
            case "POST", ["v1" | "openai", "files"]:
                return self._upload(request)
            case "GET", ["v1" | "openai", "files", file_id, "content"]:
                job_id, _, part = file_id.partition(".")
                results = self.job(job_id).results
                return self.result_lines([r for r in results if (r[1] == "ok") == (part == "output")])
            case "POST", ["v1" | "openai", "batches"]:
                return self._describe(self._create(request.json))
            case "GET", ["v1" | "openai", "batches"]:
                jobs, has_more = self.page(request.query.get("after"), int(request.query.get("limit", 20)))
                return {"object": "list", "data": [self._describe(job) for job in jobs], "has_more": has_more}
            case "GET", ["v1" | "openai", "batches", job_id]:
                return self._describe(self.job(job_id))
            case "POST", ["v1" | "openai", "batches", job_id, "cancel"]:
                self.end_job(self.job(job_id), "cancelled")
                return self._describe(self.job(job_id))
        raise Rejected(404, "Not Found")

    def parse(self, body):
        require(body["model"] != "unknown", "The model `unknown` does not exist", 404)
        require(body.keys() <= _FIELDS, f"Unrecognized request argument: {body.keys() - _FIELDS}")
        if body["model"].startswith(("gpt-5", "gpt-6", "o3")):
            require("max_tokens" not in body, "Unsupported parameter: 'max_tokens'")
            is_plain = body.get("reasoning_effort") == "none"
            require(is_plain or "temperature" not in body, "Unsupported parameter: 'temperature'")
        schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
        if schema:
            require(self.structured_output, "response_format json_schema is not supported")
            require(schema.get("additionalProperties") is False, "Invalid schema: objects must be closed")
            require(set(schema["required"]) == set(schema["properties"]), "Invalid schema: optional field")
        *system, user = body["messages"]
        opening, blocks = [block for message in system for block in _blocks(message)], _blocks(user)
        images = []
        for url in (block["image_url"]["url"] for block in blocks if block["type"] == "image_url"):
            head, _, data = url.partition(",")
            form = re.fullmatch(r"data:image/(\w+);base64", head)[1]
            images.append(check_image(base64.b64decode(data, validate=True), form, 50e6, 65_535))
        require(len(images) <= 500, "too many images")
        texts = [block["text"] for block in blocks if block["type"] == "text"]
        cap = body.get("max_completion_tokens", body.get("max_tokens"))
        prefix = _cached_prefix(body, [*opening, *blocks])
        return Call(body, "".join(block["text"] for block in opening), texts, images, schema, cap, prefix)

    def payload(self, answer, n_read, n_written):
        usage = {"prompt_tokens": answer.input_tokens, "completion_tokens": answer.output_tokens}
        usage["total_tokens"] = answer.input_tokens + answer.output_tokens + self.unlisted_tokens
        usage["prompt_tokens_details"] = {"cached_tokens": n_read, "cache_write_tokens": n_written}
        if answer.ending == "malformed":
            return {"choices": [], "usage": usage}
        said = {"content": None, "refusal": answer.text} if answer.ending == "refused" else {}
        message = {"role": "assistant", "content": answer.text} | said
        if answer.reasoning:
            message |= {"content": answer.text or None, self.reasoning_field: answer.reasoning}
        choice = {"index": 0, "message": message, "finish_reason": _FINISH_REASONS[answer.ending]}
        reply = {"id": "chatcmpl-1", "object": "chat.completion", "choices": [choice], "usage": usage}
        return reply | {"system_fingerprint": self.system_fingerprint}

    def turn_away(self, job):
        """OpenAI takes the batch and then fails it. Azure refuses it at once."""
        error = {"code": "token_limit_exceeded", "message": "The queue has no room for this model."}
        require(job.details["endpoint"].startswith("/v1"), json.dumps(error))
        job.state, job.details["errors"] = "failed", {"data": [error]}

    def error(self, fault):
        return {}, {"error": {"message": fault.message, "type": "error", "code": fault.code}}

    def result_line(self, name, fate, payload):
        if fate in {"expired", "cancelled"}:
            return {"custom_id": name, "response": None, "error": {"code": f"batch_{fate}", "message": fate}}
        response = {"status_code": _ERRORS.get(fate, 200), "body": payload or {"error": {"message": fate}}}
        return {"custom_id": name, "response": response, "error": None}

    def _upload(self, request):
        boundary = request.headers["content-type"].partition("boundary=")[2].encode()
        parts = dict(
            part.strip().split(b"\r\n\r\n", 1) for part in request.data.split(b"--" + boundary)[1:-1]
        )
        require(b"batch" in parts.values(), "purpose must be batch")
        fields = {re.search(rb'name="(.*?)"', head)[1]: data for head, data in parts.items()}
        if seconds := fields.get(b"expires_after[seconds]"):
            least = 14 * 86_400 if request.path.startswith("/openai/") else 3600
            require(fields[b"expires_after[anchor]"] == b"created_at", "unknown anchor")
            require(least <= int(seconds) <= 30 * 86_400, "the expiry is out of range")
        else:
            require(self.n_lasting_files < 500, "too many files without an expiry")
            self.n_lasting_files += 1
        file_id = f"file-{len(self._files)}"
        (self._files[file_id],) = (data for head, data in parts.items() if b'.jsonl"' in head)
        return {"id": file_id, "object": "file"}

    def _create(self, body):
        require(body["completion_window"] == "24h", "the window must be 24h")
        data = self._files[body["input_file_id"]]
        lines = [json.loads(line) for line in data.splitlines()]
        require({(line["method"], line["url"]) for line in lines} == {("POST", body["endpoint"])}, "bad url")
        require(len({line["body"]["model"] for line in lines}) == 1, "a batch takes one model")
        items = [(line["custom_id"], line["body"]) for line in lines]
        return self.start_job(f"batch_{len(self.jobs)}", items, len(data), **body)

    def _describe(self, job):
        fates = {fate == "ok" for _, fate, _ in job.results}
        return {
            "id": job.id,
            "object": "batch",
            "created_at": int(job.created_at),
            "status": "in_progress" if job.state == "running" else job.state,
            "output_file_id": f"{job.id}.output" if True in fates else None,
            "error_file_id": f"{job.id}.errors" if False in fates else None,
            "errors": {"data": [{"message": "over quota"}]} if job.state == "failed" else None,
        } | job.details


class OllamaServer(OpenAIServer):
    """Drops parts of a prompt from the front, without an error, until the rest fits its context."""

    system_fingerprint, reasoning_field = "fp_ollama", "reasoning"
    context_tokens, image_tokens = 4096, 768

    def complete(self, call):
        blocks = _blocks(call.body["messages"][-1])
        sizes = [len(b["text"]) // 4 + 1 if "text" in b else self.image_tokens for b in blocks]
        while sum(sizes) > self.context_tokens and len(sizes) > 1:
            sizes.pop(0)
        call.max_tokens = call.body.get("max_tokens")
        self.calls.append(call)
        answer = Answer(answer) if isinstance(answer := self.reply(call), str) else answer
        return self.payload(replace(answer, input_tokens=min(sum(sizes), self.context_tokens)), 0, 0)


def _blocks(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _cached_prefix(body, blocks):
    """From gpt-5.6 on, the cache matches only at breakpoints, and the implicit one ends the prompt."""
    ends = [index + 1 for index, block in enumerate(blocks) if "prompt_cache_breakpoint" in block]
    if not body["model"].startswith(("gpt-5.6", "gpt-6")):
        require(not ends and "prompt_cache_options" not in body, "prompt_cache_options is not supported")
        return None
    if body.get("prompt_cache_options", {}).get("mode") != "explicit":
        ends.append(len(blocks))
    return json.dumps(blocks[: ends[-1]]) if ends else None
