"""SCAFFOLD."""


def adapt() -> None:
    raise NotImplementedError
