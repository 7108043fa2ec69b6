"""The throughput benchmark's items through another client. It imports nothing of drivebench.

python throughput_peers.py inspect|sdk ITEMS URL CONCURRENCY
"""

import asyncio
import base64
import json
import sys
from pathlib import Path
from typing import Any

Item = dict[str, Any]


def with_inspect(items: list[Item], url: str, concurrency: int) -> None:
    """Asks, scores and logs. The log leaves the images out, as our tables do; that is its quicker setting."""
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ChatMessageSystem, ChatMessageUser, ContentImage, ContentText, get_model
    from inspect_ai.scorer import pattern

    def sample(item: Item) -> Sample:
        parts = [ContentImage(**part) if "image" in part else ContentText(**part) for part in item["parts"]]
        messages = [ChatMessageSystem(content=item["system"]), ChatMessageUser(content=parts)]
        return Sample(input=messages, target=item["target"])

    task = inspect_ai.Task(dataset=[sample(item) for item in items], scorer=pattern(r"Answer: (\w+)"))
    model = get_model("openai-api/loopback/instant", base_url=url, api_key="none")
    options = {"max_connections": concurrency, "log_dir": "logs", "log_images": False, "display": "none"}
    [log] = inspect_ai.eval(task, model=model, **options)
    if log.status != "success" or log.results.completed_samples != len(items):
        sys.exit(f"Inspect ended with {log.status}: {log.error}")


def with_sdk(items: list[Item], url: str, concurrency: int) -> None:
    """Only asks: nothing is checked, scored or stored."""
    import openai

    def block(part: Item) -> Any:
        if "text" in part:
            return {"type": "text", **part}
        data = base64.b64encode(Path(part["image"]).read_bytes()).decode()
        return {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{data}"}}

    async def work(client: openai.AsyncOpenAI) -> None:
        while items:
            item = items.pop()
            system: Any = {"role": "system", "content": item["system"]}
            user: Any = {"role": "user", "content": [block(part) for part in item["parts"]]}
            await client.chat.completions.create(model="instant", messages=[system, user])

    async def ask_all() -> None:
        transport = openai.DefaultAioHttpClient()
        async with openai.AsyncOpenAI(base_url=url, api_key="none", http_client=transport) as client:
            await asyncio.gather(*(work(client) for _ in range(concurrency)))

    asyncio.run(ask_all())


def _only_loopback(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1"):
        print(f"refused a connection to {host!r}", flush=True)
        raise PermissionError(host)


if __name__ == "__main__":
    sys.addaudithook(_only_loopback)
    peer, items_file, base_url, n_at_once = sys.argv[1:]
    ask = {"inspect": with_inspect, "sdk": with_sdk}[peer]
    ask(json.loads(Path(items_file).read_bytes()), base_url, int(n_at_once))
