"""SCAFFOLD."""


def draw() -> None:
    raise NotImplementedError
