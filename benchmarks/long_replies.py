"""Every reader of replies on 1 MB of repeated text, beside 100 kB of the same."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.measuring import Bench, Ratio, main
from drivebench_pipeline.benchmarks.causal import upstream
from drivebench_pipeline.benchmarks.colt import upstream as colt
from drivebench_pipeline.benchmarks.colt.decisions import read_decision
from drivebench_pipeline.construction.model_author.structured import last_object
from drivebench_pipeline.domain.records import FUTURE_TIMES_S
from drivebench_pipeline.evaluation.judging.mentions import mentions
from drivebench_pipeline.evaluation.judging.rubric import read_verdict
from drivebench_pipeline.evaluation.parsing.answers import read_answer
from drivebench_pipeline.evaluation.parsing.waypoints import read_waypoints

READERS: dict[str, Callable[[str], object]] = {
    "yes or no": partial(read_answer, answer_format="binary"),
    "options": partial(read_answer, answer_format="mcq", options=["The van", "The red light", "A cyclist"]),
    "trajectories": partial(read_waypoints, times_s=FUTURE_TIMES_S),
    "upstream answers": partial(upstream.extract, answer_format="mcq", preset="qwen25vl"),
    "upstream trajectories": upstream.parse_trajectory,
    "decisions": read_decision,
    "upstream decisions": lambda text: [colt.extract(text, variant) for variant in ("base", "complex")],
    "grounding": lambda text: list(mentions(text, [])),
    "verdicts": read_verdict,
    "the author's JSON": partial(last_object, fields=["nodes"]),
}
PATTERNS = [
    ("Decision", " "),
    ("Lateral: keep lane\nLongitudinal: stop", " \n"),
    ("", "Lateral action ("),
    ("Lateral: keep lane, ", "final action "),
    ("", "Is the van why I brake? The answer is yes, or maybe B. Wait, let me think again. "),
    ("", "Slow down or stop for the car in step #, "),
    ('{"waypoints": [', '{"t": #, "x": 1.5, "y": 0}, '),
    ("", '{"answer": ["'),
    ("", "Yes, the van #. "),
    ("", "<think>"),
    ("", "1"),
    ("", "(1,"),
    ("", "*a"),
    ("", "\\boxed{"),
]
"""How a reply starts, and what it then repeats. `#` counts, so that the loop cannot be cut short."""
_LEAST_S = 0.02
"""A reading that is quicker than this is repeated."""


def reply(start: str, turn: str, n_characters: int) -> str:
    turns = (turn.replace("#", f"{number:06d}") for number in range(n_characters // len(turn) + 1))
    return (start + "".join(turns))[: n_characters - 1] + "x"


def _cpu_s(read: Callable[[str], object], text: str) -> float:
    started, count = time.process_time(), 0
    while (spent_s := time.process_time() - started) < _LEAST_S:
        read(text)
        count += 1
    return spent_s / count


def long_replies(bench: Bench) -> Iterator[Ratio]:
    """Each reader gets the pattern that is slowest for it at the small size. Linear time gives 10, and
    quadratic time 100.
    """
    size, found = 10**5 if bench.quick else 10**6, []
    for name, read in READERS.items():
        read("")
        short_s, worst = max((_cpu_s(read, reply(*pattern, size // 10)), pattern) for pattern in PATTERNS)
        found.append((_cpu_s(read, reply(*worst, size)), short_s, name))
    steepest = max(found, key=lambda times: times[0] / times[1])
    for which, (long_s, short_s, name) in {"slowest": max(found), "steepest": steepest}.items():
        what = f"Ten times the repeated text in a reply: the {which} of {len(found)} readers ({name})"
        figures = f"{long_s:.3f} s for {size // 1000:,} kB, {short_s:.3f} s for {size // 10_000} kB"
        yield Ratio(what, long_s / short_s, figures, at_most=15)


if __name__ == "__main__":
    main(long_replies=long_replies)
