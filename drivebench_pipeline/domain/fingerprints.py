"""Content hashes that are the same on every machine."""

import hashlib

import orjson
from pydantic import BaseModel

DIGEST_LENGTH = 24


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        return orjson.Fragment(value.model_dump_json(exclude_defaults=True))
    if isinstance(value, set | frozenset):
        return sorted(value)
    raise TypeError(f"cannot fingerprint a {type(value).__name__}")


def fingerprint(*parts: object) -> str:
    """Hash JSON-like values, dataclasses and rows. Fields at their default are left out, so a new optional
    column makes nothing stale.
    """
    options = orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS
    return hashlib.sha256(orjson.dumps(parts, default=_plain, option=options)).hexdigest()[:32]


def content_digest(data: bytes) -> str:
    """Hash a file's content, for its name or for a ledger."""
    return hashlib.sha256(data).hexdigest()[:DIGEST_LENGTH]


def stable_int(*parts: object) -> int:
    """A seed that depends on these values alone."""
    return int(fingerprint(*parts)[:15], 16)
