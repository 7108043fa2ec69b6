"""A run that sends ten requests, with 500,000 replies in the journal, beside the same with none."""

import multiprocessing
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import yaml

from benchmarks.built_project import compile_package
from benchmarks.measuring import Bench, Cost, Ratio, drivebench, main
from drivebench_pipeline.config.models import Price
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.models.cost import Account
from drivebench_pipeline.models.journal import open_journal
from drivebench_pipeline.models.requests import Completion, Usage
from drivebench_pipeline.project import Project

REPLIES, QUICK_REPLIES, N_REQUESTS, N_TURNS = 500_000, 14_000, 10, 5
_A_BLOCK, _IN_ONE_WRITE, _N_MODELS = 1800, 64, 13
_PRICE = {"input": 2.5, "output": 10.0}
_WORDS = ("the", "car", "ahead", "is", "braking", "so", "I", "would", "slow", "before", "that", "crossing")


def _fill_journal(root: Path, n_replies: int) -> None:
    """Store synthetic replies of 20 to 300 words as runs do: a few at a time, and merged after each block."""
    chance, journal, started = random.Random(0), open_journal(Project(root)), time.time() - n_replies
    texts = [" ".join(chance.choices(_WORDS, k=chance.randint(20, 300))) for _ in range(1000)]
    completions = [Completion(text, usage=Usage(5000, len(text) // 4)) for text in texts]
    for block, first in enumerate(range(0, n_replies, _A_BLOCK)):
        name = f"earlier-{block % _N_MODELS}"
        account = Account("predictions", name, "logs", "openai", name, Price(**_PRICE), 4096)
        receipts = [
            account.receipt(fingerprint(number), chance.choice(completions), 0, started + number, None, "qa")
            for number in range(first, min(first + _A_BLOCK, n_replies))
        ]
        journal.refresh()
        for start in range(0, len(receipts), _IN_ONE_WRITE):
            journal.append(receipts[start : start + _IN_ONE_WRITE])
        journal.merge()


def _configure(root: Path, turn: int, models: dict[str, object]) -> Path:
    """Give a project ten questions that no other turn has."""
    root.mkdir(exist_ok=True)
    lines = [f"Is light {turn}.{n} red?,{'Yes' if n % 2 else 'No'}" for n in range(N_REQUESTS)]
    (root / "questions.csv").write_text("\n".join(["question,answer", *lines]))
    source = {"kind": "questions", "path": "questions.csv"}
    config = {"sources": {"lights": source}, "models": models, "budget_usd": 10**6}
    (root / "drivebench.yaml").write_text(yaml.safe_dump(config))
    return root


def journal(bench: Bench) -> Iterator[Ratio]:
    """The model has a price and the project a budget, so each run also makes its estimate and adds up what
    was spent. The two projects take turns, and each one's median run counts.
    """
    compile_package()
    n_replies = QUICK_REPLIES if bench.quick else REPLIES
    serve = [sys.executable, str(Path(__file__).with_name("instant_server.py"))]
    with (
        bench.scratch() as scratch,
        subprocess.Popen(serve, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server,
    ):
        assert server.stdout
        url = f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        large, empty = (_configure(scratch / name, 0, {}) for name in ("large", "empty"))
        filling = multiprocessing.get_context("spawn").Process(target=_fill_journal, args=(large, n_replies))
        filling.start()
        filling.join()
        shutil.rmtree(Project(large).cache_dir, ignore_errors=True)
        first = [drivebench(root, "run") for root in (large, empty)]
        entry = {"kind": "openai", "model": "instant", "base_url": url, "price": _PRICE}

        def ask(root: Path, turn: int, n_paid: int) -> Cost:
            cost = drivebench(_configure(root, turn, {"instant": entry}), "run")
            assert server.stdout
            print(file=server.stdin, flush=True)
            n_sent = int(server.stdout.readline().split()[0])
            if n_sent != N_REQUESTS or f" on {n_paid + N_REQUESTS:,} requests" not in cost.output:
                raise RuntimeError(f"ten requests were not sent and added to {n_paid}:\n{cost.output}")
            return cost

        turns = [
            (
                ask(large, n + 1, n_replies + n * N_REQUESTS),
                ask(shutil.copytree(empty, scratch / str(n)), n + 1, 0),
            )
            for n in range(1 if bench.quick else N_TURNS)
        ]
    sides = list(zip(*turns, strict=True))
    times_s = [median(cost.wall_s for cost in side) for side in sides]
    cpus_s = [median(cost.cpu_s for cost in side) for side in sides]
    sizes_mb = [median(cost.peak_mb for cost in side) for side in sides]
    what = f"Ten requests with {n_replies:,} replies in the journal, beside an empty journal"
    figures = "{:.1f} s; {:.1f} s ({:.1f} and {:.1f} s of CPU)".format(*times_s, *cpus_s)
    yield Ratio(f"{what}: time", times_s[0] / times_s[1], figures, at_most=1.3)
    figures = "{:,.0f} MB; {:,.0f} MB".format(*sizes_mb)
    yield Ratio(f"{what}: memory", sizes_mb[0] / sizes_mb[1], figures, at_most=1.3)
    yield Ratio(
        "The one run that first makes the index, the spare copy and `spending`, beside an empty journal",
        first[0].wall_s / first[1].wall_s,
        "; ".join(f"{cost.wall_s:.1f} s and {cost.peak_mb:,.0f} MB" for cost in first),
    )


if __name__ == "__main__":
    main(journal=journal)
