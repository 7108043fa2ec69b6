"""SCAFFOLD."""


def simulate() -> None:
    raise NotImplementedError
