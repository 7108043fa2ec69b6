"""What a later release wrote is refused, never guessed at."""

from drivebench_pipeline.errors import InputError


class NewerFormatError(InputError):
    """Not damage: nothing may heal, skip or overwrite it."""


def refuse_newer(where: object, what: str, found: object, known: int) -> None:
    if isinstance(found, int | float) and found > known:
        problem = f"{what} has format {found}, and this drivebench reads up to {known}"
        raise NewerFormatError(where, problem, "Upgrade drivebench.")
