"""SCAFFOLD."""


def preview() -> None:
    raise NotImplementedError
