"""SCAFFOLD."""


def review() -> None:
    raise NotImplementedError
