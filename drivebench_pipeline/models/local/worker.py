"""Serves a `python` plug-in over the `command` protocol, so that both kinds can be stopped and restarted.

It runs as a script, and imports nothing of drivebench.
"""

import base64
import functools
import importlib
import importlib.util
import inspect
import json
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

PROTOCOL = 1


def _load(module: str, attribute: str, folders: list[str], options: dict[str, Any]) -> Callable[[Any], Any]:
    sys.path[:0] = folders
    if module.endswith(".py"):
        spec = importlib.util.spec_from_file_location(Path(module).stem, module)
        assert spec and spec.loader
        loaded = importlib.util.module_from_spec(spec)
        sys.modules.setdefault(spec.name, loaded)
        spec.loader.exec_module(loaded)
    else:
        loaded = importlib.import_module(module)
    target: Any = functools.reduce(getattr, attribute.split("."), loaded)
    model = target(**options) if inspect.isclass(target) else functools.partial(target, **options)
    if not callable(model):
        raise TypeError(f"{attribute} needs a method __call__(self, request)")
    return model


def reply_line(model: Callable[[Any], Any], request: dict[str, Any]) -> str:
    """Put a request to a model, and return its reply or its error as JSON."""
    number = request.pop("id")
    for image in request["images"]:
        image["data"] = base64.b64decode(image["data"])
    try:
        result = model(request)
        if not isinstance(result, str | dict):
            raise TypeError(f"a plug-in returns a string or a dict, not {type(result).__name__}")
        fields = {"text": result} if isinstance(result, str) else result
        # Arrays and scalars of NumPy and PyTorch have `tolist`.
        return json.dumps(fields | {"id": number}, default=lambda value: value.tolist())
    except Exception as error:  # One bad item must not cost a reload of the model.
        traceback.print_exc()
        return json.dumps({"id": number, "error": f"{type(error).__name__}: {error}"})


def main() -> None:
    """Load the plug-in, greet, and answer requests until the input ends."""
    # The plug-in gets other standard streams, so that nothing it prints or reads disturbs the protocol.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    model = _load(**json.loads(sys.argv.pop()))
    print(json.dumps({"protocol": PROTOCOL}), file=replies, flush=True)
    for line in requests:
        print(reply_line(model, json.loads(line)), file=replies, flush=True)


if __name__ == "__main__":
    main()
