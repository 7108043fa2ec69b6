"""The few S3 calls that a lake needs, with their failures in the user's terms."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.storage.store import ConflictError

CONNECTIONS = 16
_ATTEMPTS = 5
_RACE_PAUSE_S = 0.05
_CREDENTIALS = (
    "Check the AWS credentials, and that they allow s3:GetObject, s3:PutObject, s3:DeleteObject and "
    "s3:ListBucket."
)
_CONNECTION = "Check the network and AWS_ENDPOINT_URL_S3, then run again."
_NEEDS_CONDITIONS = "Use a store that honours If-Match and If-None-Match on PUT, or a folder."


@dataclass(frozen=True)
class Object:
    data: bytes
    version: str
    age_s: float
    """By the server's clock, to the second, so that machines need not agree on the time."""


class Bucket:
    def __init__(self, url: str) -> None:
        self._name, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = "".join(f"{part}/" for part in prefix.split("/") if part)
        self._honours_conditions = False
        config = Config(
            retries={"mode": "standard", "total_max_attempts": _ATTEMPTS},
            connect_timeout=10,
            max_pool_connections=CONNECTIONS,
        )
        with self._explaining(""):
            try:
                self._client = boto3.Session().client("s3", config=config)
            except ValueError:
                raise InputError(url, "the endpoint is no URL", "Check AWS_ENDPOINT_URL_S3.") from None

    def where(self, key: str) -> str:
        return f"s3://{self._name}/{self._prefix}{key}"

    def _naming(self, key: str) -> dict[str, str]:
        return {"Bucket": self._name, "Key": self._prefix + key}

    def get(self, key: str) -> Object | None:
        with self._explaining(key):
            for attempts_left in reversed(range(_ATTEMPTS)):
                try:
                    response = self._client.get_object(**self._naming(key))
                    return Object(response["Body"].read(), _version(response), _age_s(response))
                except self._client.exceptions.NoSuchKey:
                    break
                except (exceptions.IncompleteReadError, exceptions.ResponseStreamingError):
                    if not attempts_left:  # boto3 repeats a request, but not a body that broke off.
                        raise
        return None

    def list(self, folder: str) -> dict[str, str]:
        pages = self._client.get_paginator("list_objects_v2")
        with self._explaining(folder):
            return {
                entry["Key"].removeprefix(self._prefix): _version(entry)
                for page in pages.paginate(Bucket=self._name, Prefix=f"{self._prefix}{folder.rstrip('/')}/")
                for entry in page.get("Contents", ())
            }

    def put(self, key: str, data: bytes) -> None:
        with self._explaining(key):
            self._client.put_object(**self._naming(key), Body=data)

    def put_if(self, key: str, data: bytes, version: str | None) -> str:
        if new_version := self._try_put(key, data, version):
            return new_version
        found = self.get(key)
        if found and found.data == data:  # Our own write, repeated by boto3 after its response was lost.
            return found.version
        raise ConflictError(key)

    def _try_put(self, key: str, data: bytes, version: str | None) -> str | None:
        """The new version, or None if the server found the condition false."""
        condition = {"IfNoneMatch": "*"} if version is None else {"IfMatch": f'"{version}"'}
        with self._explaining(key):
            for attempt in range(1, _ATTEMPTS + 1):
                try:
                    return _version(self._client.put_object(**self._naming(key), Body=data, **condition))
                except exceptions.ClientError as error:
                    if _status(error) == 412 or _code(error) == "NoSuchKey":
                        break
                    if _status(error) != 409 or attempt == _ATTEMPTS:  # 409: it crossed another write.
                        raise
                    time.sleep(_RACE_PAUSE_S * attempt)
        return None

    def check_conditions(self, key: str) -> None:
        """Try false ones on a key that exists. Where a server ignores them, two writers would both pay."""
        for false_version in () if self._honours_conditions else (None, "0" * 32):
            if self._try_put(key, b"{}", false_version):
                raise InputError(self.where(""), "the server ignores conditional writes", _NEEDS_CONDITIONS)
        self._honours_conditions = True

    def delete(self, key: str) -> None:
        with self._explaining(key):
            self._client.delete_object(**self._naming(key))

    @contextmanager
    def _explaining(self, key: str) -> Iterator[None]:
        """A server's own message is left out: one about a signature repeats the session token."""
        where = self.where(key)
        try:
            yield
        except exceptions.ClientError as error:
            if _code(error) == "NoSuchBucket":
                raise InputError(
                    self.where(""), "the bucket does not exist", "Create it, or mend `lake`."
                ) from None
            status = _status(error)
            remedy = (
                _NEEDS_CONDITIONS if status == 501 else _CREDENTIALS if status < 409 else "Run again later."
            )
            raise InputError(where, f"the server answered {status} {_code(error)}", remedy) from None
        except (
            exceptions.ConnectionError,
            exceptions.HTTPClientError,
            exceptions.IncompleteReadError,
        ) as error:
            raise InputError(where, f"cannot be reached ({type(error).__name__})", _CONNECTION) from None
        except exceptions.BotoCoreError as error:
            raise InputError(where, " ".join(str(error).split()), _CREDENTIALS) from None


def _version(described: dict[str, Any]) -> str:
    return str(described["ETag"]).strip('"')


def _age_s(response: dict[str, Any]) -> float:
    date = response["ResponseMetadata"]["HTTPHeaders"].get("date")
    now = parsedate_to_datetime(date).timestamp() if date else time.time()
    return float(now - response["LastModified"].timestamp())


def _status(error: Any) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])


def _code(error: Any) -> str:
    return str(error.response.get("Error", {}).get("Code", ""))
