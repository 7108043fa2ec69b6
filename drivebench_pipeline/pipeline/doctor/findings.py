"""What a check may find."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from drivebench_pipeline.errors import InputError

Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Finding:
    severity: Severity
    """An error stops a command or has lost something. A warning needs no haste."""
    where: str
    problem: str
    remedy: str

    @classmethod
    def of(cls, error: InputError, severity: Severity = "error") -> "Finding":
        return cls(severity, error.where, error.problem, error.remedy)

    def __str__(self) -> str:
        return str(InputError(self.where, self.problem, self.remedy))


def refusal_of(attempt: Callable[[], object]) -> Iterator[Finding]:
    """What a command would stop at, if anything."""
    try:
        attempt()
    except InputError as error:
        yield Finding.of(error)
    except OSError as error:
        remedy = "Check the path and its permissions."
        yield Finding("error", str(error.filename or "a file"), str(error.strerror or error), remedy)
