"""SCAFFOLD."""


def report() -> None:
    raise NotImplementedError
