"""What the benchmarks share: inputs that are built once, measured child processes, and ratios."""

import argparse
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

CHECKOUT = Path(__file__).resolve().parents[1]
RELEASE = "97fa385"
"""The commit of the latest release, which some benchmarks have as their peer."""
_LOOK_EVERY_S = 0.1


@dataclass(frozen=True)
class Bench:
    data: Path
    """The reference data; real nuScenes scenes lie under `raw`."""
    work: Path
    quick: bool

    def kept(self, name: str, make: Callable[[Path], object]) -> Path:
        """A folder that `make` fills once. Several benchmarks may read it."""
        folder, done = self.work / name, self.work / f"{name}.done"
        with FileLock(self.work / f"{name}.lock"):
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir(parents=True)
                make(folder)
                done.touch()
        return folder

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.work) as folder:
            yield Path(folder)


@dataclass(frozen=True)
class Ratio:
    what: str
    value: float
    figures: str
    """The two measurements, with their units."""
    at_least: float | None = None
    at_most: float | None = None

    def __str__(self) -> str:
        target = ""
        if self.at_least is not None:
            target = f"at least {self.at_least:g}×: {'met' if self.value >= self.at_least else 'MISSED'}"
        elif self.at_most is not None:
            target = f"at most {self.at_most:g}×: {'met' if self.value <= self.at_most else 'MISSED'}"
        return f"| {self.what} | {self.figures} | {self.value:.2f}× | {target} |"


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float
    """The most memory that the process and its descendants held together."""
    output: str


def cost_of(
    command: Sequence[object], cwd: Path = CHECKOUT, env: Mapping[str, str] | None = None, status: int = 0
) -> Cost:
    """Run a command to its end, which must have this exit status."""
    variables = os.environ | {"DAGSTER_DISABLE_TELEMETRY": "1"} | dict(env or {})
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        child = subprocess.Popen(
            list(map(str, command)), cwd=cwd, env=variables, stdout=output, stderr=output
        )
        with _memory_watched(child.pid) as sizes_mb:
            _, ending, usage = os.wait4(child.pid, 0)
            wall_s = time.perf_counter() - started
        child.returncode = os.waitstatus_to_exitcode(ending)
        output.seek(0)
        text = output.read()
    if child.returncode != status:
        raise RuntimeError(f"{command} exited with {child.returncode}:\n{text[-4000:]}")
    return Cost(wall_s, usage.ru_utime + usage.ru_stime, max([usage.ru_maxrss / 2**10, *sizes_mb]), text)


@contextmanager
def _memory_watched(pid: int) -> Iterator[list[float]]:
    """Yield a list that fills with the size of a process and its descendants, ten times a second."""
    sizes_mb, ended = [], threading.Event()

    def watch() -> None:
        while not ended.wait(_LOOK_EVERY_S):
            sizes_mb.append(_resident_mb(pid))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield sizes_mb
    finally:
        ended.set()


def _resident_mb(pid: int) -> float:
    """The resident sizes of a process and its descendants, summed. A shared library counts for each."""
    total_mb = 0.0
    with suppress(OSError):
        total_mb += (
            int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
        )
        for task in Path(f"/proc/{pid}/task").iterdir():
            total_mb += sum(_resident_mb(int(child)) for child in (task / "children").read_text().split())
    return total_mb


def drivebench(project: Path, *arguments: object, status: int = 0, code: Path = CHECKOUT) -> Cost:
    """Run a command in a project, with the package that lies in the folder `code`."""
    command = [sys.executable, "-m", "drivebench_pipeline", *arguments]
    return cost_of(command, project, {"PYTHONPATH": str(code)}, status)


def released_code(bench: Bench) -> Path:
    """A folder that holds the latest release's package, taken from the checkout's history."""

    def make(folder: Path) -> None:
        cost_of(["git", "archive", "--output", folder / "code.tar", RELEASE, "drivebench_pipeline"])
        shutil.unpack_archive(folder / "code.tar", folder)
        cost_of([sys.executable, "-m", "compileall", "-q", folder])

    return bench.kept(f"code-{RELEASE}", make)


Benchmark = Callable[[Bench], Iterable[Ratio]]


def main(**benchmarks: Benchmark) -> None:
    """Print a Markdown table of the chosen benchmarks' ratios."""
    data = os.environ.get("DRIVEBENCH_TEST_DATA") or CHECKOUT.parent / "shared" / "data"
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"Some of: {', '.join(benchmarks)}.")
    parser.add_argument("--quick", action="store_true", help="Small inputs; the targets do not apply.")
    parser.add_argument("--data", type=Path, default=data, help="The reference data.")
    parser.add_argument("--work", type=Path, help="Keep the inputs here for the next time.")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - benchmarks.keys():
        parser.error(f"unknown benchmark {', '.join(sorted(unknown))}; choose from {', '.join(benchmarks)}")
    if not (arguments.data / "raw").is_dir():
        parser.error(f"no reference data at {arguments.data}; name its folder with --data")
    with ExitStack() as stack:
        work = arguments.work or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        work.mkdir(parents=True, exist_ok=True)
        bench = Bench(arguments.data.resolve(), work.resolve(), arguments.quick)
        print("| Work | Measured | Ratio | Target |\n|---|---|---|---|", flush=True)
        failed = [name for name in arguments.names or benchmarks if not _run_apart(benchmarks[name], bench)]
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


def _run_apart(benchmark: Benchmark, bench: Bench) -> bool:
    """In a process of its own, since a child's peak memory starts at its parent's size."""
    process = multiprocessing.get_context("spawn").Process(target=_print_ratios, args=(benchmark, bench))
    process.start()
    process.join()
    return process.exitcode == 0


def _print_ratios(benchmark: Benchmark, bench: Bench) -> None:
    for ratio in benchmark(bench):
        print(ratio, flush=True)
