"""A stand-in for Bedrock's runtime, its batch jobs and their S3 bucket. See `loopback` for its use."""

import base64
import json
import re

from drivebench_pipeline_tests.support.loopback import Call, LoopbackServer, Rejected, check_image, require

_FIELDS = {"messages", "system", "inferenceConfig", "outputConfig", "additionalModelRequestFields"}
_STOP_REASONS = {
    "complete": "end_turn",
    "refused": "guardrail_intervened",
    "truncated": "max_tokens",
    "malformed": "malformed_model_output",
}
_ERROR_TYPES = {
    400: "ValidationException",
    403: "UnrecognizedClientException",
    404: "ResourceNotFoundException",
    429: "ThrottlingException",
}
_STATES = {
    "running": "InProgress",
    "completed": "Completed",
    "expired": "Expired",
    "cancelled": "Stopped",
    "failed": "Failed",
}
_ARN = "arn:aws:bedrock:us-east-1:000000000000:model-invocation-job/"


class BedrockServer(LoopbackServer):
    kind, model = "bedrock", "us.anthropic.claude-test-v1:0"
    min_batch_requests = 1

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.objects = {}

    def entry(self, **settings):
        account = {
            "region": "us-east-1",
            "s3_uri": "s3://bucket/jobs",
            "role_arn": "arn:aws:iam::000000000000:role/r",
        }
        limits = {"batch_min_requests": self.min_batch_requests} | settings.pop("limits", {})
        return super().entry(**account, limits=limits, **settings)

    def route(self, request):
        signed = re.match(r"AWS4-HMAC-SHA256 Credential=([^/]+)/", request.headers.get("authorization", ""))
        require(signed and self.key in (None, signed[1]), "The security token is invalid.", 403)
        match request.method, request.path.split("/")[1:]:
            case "POST", ["model", model, "converse"]:
                require(model != "unknown", "The provided model identifier is invalid.")
                call = self.parse(request.json)
                call.headers = request.headers
                return self.complete(call)
            case "POST", ["model-invocation-job"]:
                return {"jobArn": self._create(request.json).id}
            case "GET", ["model-invocation-jobs"]:
                jobs, has_more = self.page(request.query.get("nextToken"), 1000)
                named = [
                    job for job in jobs if request.query.get("nameContains", "") in job.details["jobName"]
                ]
                more = {"nextToken": jobs[-1].id} if has_more else {}
                return {"invocationJobSummaries": [self._describe(job) for job in named], **more}
            case "POST", ["model-invocation-job", *arn, "stop"]:
                self.end_job(self.job("/".join(arn)), "cancelled")
                return {}
            case "GET", ["model-invocation-job", *arn]:
                return self._describe(self.job("/".join(arn)))
            case "PUT", ["bucket", *key]:
                self.objects["/".join(key)] = request.data
                return b""
            case "GET", ["bucket"]:
                keys = sorted(key for key in self.objects if key.startswith(request.query["prefix"]))
                listed = "".join(f"<Contents><Key>{key}</Key></Contents>" for key in keys)
                return (
                    f"<ListBucketResult><IsTruncated>false</IsTruncated>{listed}</ListBucketResult>".encode()
                )
            case "GET", ["bucket", *key]:
                return self.objects["/".join(key)]
        raise Rejected(404, "Not Found")

    def parse(self, body):
        require(body.keys() <= _FIELDS, f"extraneous key {body.keys() - _FIELDS} is not permitted")
        (user,) = body["messages"]
        system, content = body.get("system", []), user["content"]
        blocks = [*system, *content]
        require(all(block["text"].strip() for block in blocks if "text" in block), "a text field is blank")
        pictures = [block["image"] for block in content if "image" in block]
        require(len(pictures) <= 20, "too many images")
        images = [
            check_image(base64.b64decode(p["source"]["bytes"]), p["format"], 3.75e6, 8000) for p in pictures
        ]
        marks = [index for index, block in enumerate(blocks) if "cachePoint" in block]
        text_format = body.get("outputConfig", {}).get("textFormat")
        return Call(
            body,
            "".join(block.get("text", "") for block in system),
            [block["text"] for block in content if "text" in block],
            images,
            json.loads(text_format["structure"]["jsonSchema"]["schema"]) if text_format else None,
            body["inferenceConfig"]["maxTokens"],
            json.dumps(blocks[: marks[-1]]) if marks else None,
        )

    def payload(self, answer, n_read, n_written):
        usage = {"inputTokens": answer.input_tokens, "outputTokens": answer.output_tokens}
        content = [{"reasoningContent": {"reasoningText": {"text": answer.reasoning}}}, {"text": answer.text}]
        return {
            "output": {"message": {"role": "assistant", "content": content[0 if answer.reasoning else 1 :]}},
            "stopReason": _STOP_REASONS[answer.ending],
            "usage": usage | {"cacheReadInputTokens": n_read, "cacheWriteInputTokens": n_written},
        }

    def turn_away(self, job):
        raise Rejected(400, "too many jobs", {"x-amzn-errortype": "ServiceQuotaExceededException"})

    def error(self, fault):
        kind = _ERROR_TYPES.get(fault.status, "InternalServerException")
        return {"x-amzn-errortype": kind}, {"message": fault.message}

    def result_line(self, name, fate, payload):
        error = {"errorCode": 400 if fate == "invalid" else 500, "errorMessage": fate}
        return {"recordId": name} | ({"modelOutput": payload} if payload else {"error": error})

    def end_job(self, job, state="completed"):
        super().end_job(job, state)
        folder = job.details["outputDataConfig"]["s3OutputDataConfig"]["s3Uri"].removeprefix("s3://bucket/")
        folder += job.id.removeprefix(_ARN)
        processed = [result for result in job.results if result[1] not in {"expired", "cancelled"}]
        self.objects[f"{folder}/requests.jsonl.out"] = self.result_lines(processed)
        self.objects[f"{folder}/manifest.json.out"] = json.dumps(
            {"totalRecordCount": len(job.calls)}
        ).encode()

    def _create(self, body):
        for job in self.jobs.values():
            if job.details["clientRequestToken"] == body["clientRequestToken"]:
                return job
        require(body["modelInvocationType"] == "Converse", "the bodies are Converse bodies")
        data = self.objects[
            body["inputDataConfig"]["s3InputDataConfig"]["s3Uri"].removeprefix("s3://bucket/")
        ]
        require(b"cachePoint" not in data, "batches have no prompt cache")
        items = [(line["recordId"], line["modelInput"]) for line in map(json.loads, data.splitlines())]
        require(all(re.fullmatch(r"[A-Za-z0-9]{11}", name) for name, _ in items), "bad recordId")
        require(len(items) >= self.min_batch_requests, "too few records")
        return self.start_job(f"{_ARN}{len(self.jobs):012d}", items, len(data), **body)

    def _describe(self, job):
        return job.details | {"jobArn": job.id, "status": _STATES[job.state], "message": "over quota"}
