"""A stand-in for Anthropic's API that enforces its contract. See `loopback` for its use."""

import base64
import json
import re
from datetime import UTC, datetime

from drivebench_pipeline_tests.support.loopback import Call, LoopbackServer, Rejected, check_image, require

_FIELDS = {"model", "messages", "system", "max_tokens", "temperature", "output_config", "thinking"}
_STOP_REASONS = {"complete": "end_turn", "refused": "refusal", "truncated": "max_tokens"}
_ERRORS = {"errored": "api_error", "invalid": "invalid_request_error"}


class AnthropicServer(LoopbackServer):
    kind, model = "anthropic", "claude-test"

    def route(self, request):
        key = request.headers.get("x-api-key") or request.headers["authorization"].removeprefix("Bearer ")
        require(self.key in (None, key), "invalid key", 401)
        require("anthropic-version" in request.headers, "anthropic-version is required")
        match request.method, request.path.split("/")[1:]:
            case "POST", ["v1", "messages"]:
                require(len(request.data) <= 32e6, "request too large", 413)
                call = self.parse(request.json)
                call.headers = request.headers
                return self.complete(call)
            case "POST", ["v1", "messages", "batches"]:
                items = [(item["custom_id"], item["params"]) for item in request.json["requests"]]
                require(all(re.fullmatch(r"[\w-]{1,64}", name) for name, _ in items), "bad custom_id")
                return self._describe(self.start_job(f"msgbatch_{len(self.jobs)}", items, len(request.data)))
            case "GET", ["v1", "messages", "batches"]:
                jobs, has_more = self.page(request.query.get("after_id"), int(request.query.get("limit", 20)))
                ends = {"first_id": jobs[0].id, "last_id": jobs[-1].id} if jobs else {}
                return {"data": [self._describe(job) for job in jobs], "has_more": has_more, **ends}
            case "GET", ["v1", "messages", "batches", job_id]:
                return self._describe(self.job(job_id))
            case "GET", ["v1", "messages", "batches", job_id, "results"]:
                require(self.job(job_id).state != "running", "the batch has not ended")
                return self.result_lines(self.job(job_id).results)
            case "POST", ["v1", "messages", "batches", job_id, "cancel"]:
                self.end_job(self.job(job_id), "cancelled")
                return self._describe(self.job(job_id))
        raise Rejected(404, "Not Found")

    def parse(self, body):
        require(body["model"] != "unknown", "model: unknown", 404)
        require(body.keys() <= _FIELDS, f"{body.keys() - _FIELDS}: Extra inputs are not permitted")
        require("max_tokens" in body, "max_tokens: Field required")
        is_recent = body["model"].startswith("claude-opus-4-7")
        require(not (is_recent and "temperature" in body), "`temperature` is deprecated for this model")
        (user,) = body["messages"]
        system, content = body.get("system", []), user["content"]
        blocks = [*system, *content]
        require(
            all(b["text"].strip() for b in blocks if b["type"] == "text"), "text blocks must be non-empty"
        )
        sources = [block["source"] for block in content if block["type"] == "image"]
        require(len(sources) <= 100, "too many images")
        max_px = 8000 if len(sources) <= 20 else 2000
        images = [
            check_image(base64.b64decode(s["data"]), s["media_type"].removeprefix("image/"), 7.5e6, max_px)
            for s in sources
        ]
        marks = [index for index, block in enumerate(blocks) if "cache_control" in block]
        return Call(
            body,
            "".join(block["text"] for block in system),
            [block["text"] for block in content if block["type"] == "text"],
            images,
            body.get("output_config", {}).get("format", {}).get("schema"),
            body["max_tokens"],
            json.dumps(blocks[: marks[-1] + 1]) if marks else None,
        )

    def payload(self, answer, n_read, n_written):
        usage = {"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens}
        usage |= {"cache_read_input_tokens": n_read, "cache_creation_input_tokens": n_written}
        if answer.ending == "malformed":
            return {"content": 7, "usage": usage}
        content = [
            {"type": "thinking", "thinking": answer.reasoning or "Hmm."},
            {"type": "text", "text": answer.text},
        ]
        if not (answer.text or answer.reasoning):
            content = []
        return {
            "type": "message",
            "content": content,
            "stop_reason": _STOP_REASONS[answer.ending],
            "usage": usage,
        }

    def error(self, fault):
        return {}, {"type": "error", "error": {"type": "error", "message": fault.message}}

    def result_line(self, name, fate, payload):
        if fate in _ERRORS:
            result = {
                "type": "errored",
                "error": {"type": "error", "error": {"type": _ERRORS[fate], "message": fate}},
            }
        else:
            outcome = {"expired": "expired", "cancelled": "canceled"}.get(fate, "succeeded")
            result = {"type": outcome, "message": payload}
        return {"custom_id": name, "result": result}

    def _describe(self, job):
        running = job.state == "running"
        counts = dict.fromkeys(["processing", "succeeded", "errored", "canceled", "expired"], 0)
        return {
            "id": job.id,
            "type": "message_batch",
            "created_at": datetime.fromtimestamp(job.created_at, UTC).isoformat(),
            "processing_status": "in_progress" if running else "ended",
            "request_counts": counts | {"processing" if running else "succeeded": len(job.calls)},
            "results_url": None if running else f"{self.origin}/v1/messages/batches/{job.id}/results",
        }
