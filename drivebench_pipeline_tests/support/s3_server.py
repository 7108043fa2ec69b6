"""A stand-in for S3 that keeps its documented contract, with a clock and faults that a test controls."""

import hashlib
import time
from email.utils import formatdate
from urllib.parse import quote

from drivebench_pipeline_tests.support.loopback import LoopbackServer, Rejected, require

_PAGE = 3
"""A listing may return fewer keys than it was asked for."""


class S3Server(LoopbackServer):
    honours_conditions = True

    def __init__(self):
        super().__init__()
        self.objects = {}
        """Data and time of writing, by key."""

    def point_boto3(self, monkeypatch):
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", self.origin)

    def pass_time(self, seconds):
        with self._lock:
            self.objects = {key: (data, at - seconds) for key, (data, at) in self.objects.items()}

    def respond(self, request):
        with self._lock:
            response = super().respond(request)
            found = self.objects.get(request.path.removeprefix("/bucket/"))
            if response and found:
                response[1].update(
                    {"ETag": _etag(found[0]), "Last-Modified": formatdate(found[1], usegmt=True)}
                )
            return response

    def route(self, request):
        bucket, _, key = request.path[1:].partition("/")
        require(bucket == "bucket", "NoSuchBucket", 404)
        if not key:
            return self._listing(request.query)
        if request.method == "PUT":
            self._check_conditions(key, request.headers)
            self.objects[key] = request.data, time.time()
        elif request.method == "DELETE":
            self.objects.pop(key, None)
        else:
            require(key in self.objects, "NoSuchKey", 404)
            return self.objects[key][0]
        return b""

    def _check_conditions(self, key, headers):
        if self.honours_conditions and "if-none-match" in headers and key in self.objects:
            raise Rejected(412, "PreconditionFailed")
        if self.honours_conditions and "if-match" in headers:
            require(key in self.objects, "NoSuchKey", 404)
            require(headers["if-match"] == _etag(self.objects[key][0]), "PreconditionFailed", 412)

    def _listing(self, query):
        after = bytes.fromhex(query.get("continuation-token", "")).decode()
        keys = sorted(key for key in self.objects if key.startswith(query["prefix"]) and key > after)
        parts = [
            f"<EncodingType>url</EncodingType><IsTruncated>{str(len(keys) > _PAGE).lower()}</IsTruncated>"
        ]
        if len(keys) > _PAGE:
            parts.append(f"<NextContinuationToken>{keys[_PAGE - 1].encode().hex()}</NextContinuationToken>")
        for key in reversed(keys[:_PAGE]):  # Directory buckets do not sort.
            parts.append(
                f"<Contents><Key>{quote(key)}</Key><ETag>{_etag(self.objects[key][0])}</ETag></Contents>"
            )
        return f"<ListBucketResult>{''.join(parts)}</ListBucketResult>".encode()

    def error(self, fault):
        return {}, f"<Error><Code>{fault.message}</Code><Message>a session token</Message></Error>".encode()


def _etag(data):
    return f'"{hashlib.md5(data).hexdigest()}"'
