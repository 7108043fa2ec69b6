"""A first report and an export of the results, beside the latest release's on the same raw scenes.

Each version works on the project that it built, since they write different questions.
"""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import sync_playwright

from benchmarks.built_project import built_project, compile_package, query
from benchmarks.full_size import QUICK_SCENES
from benchmarks.large_release import USUAL_MODELS, USUAL_SCENES
from benchmarks.measuring import CHECKOUT, RELEASE, Bench, Cost, Ratio, drivebench, main, released_code

_SIZE = """
SELECT (FROM records SELECT count(*)) AS n_samples, count(*) AS n_questions,
  count(DISTINCT (scene_id, sample_id)) AS n_asked,
  min(scene_id) AS scene, arg_min(sample_id, scene_id) AS sample
FROM qa
"""
_PAGES = ("leaderboard", "questions", "sample")


@dataclass(frozen=True)
class Output:
    cost: Cost
    folder: Path
    n_files: int


class Version:
    """One version's package with its project. Commands write to a scratch folder, so the project stays."""

    def __init__(self, bench: Bench, code: Path, scratch: Path) -> None:
        self._code, self._scratch = code, scratch
        self._project = built_project(bench, QUICK_SCENES if bench.quick else USUAL_SCENES, code).folder
        (self.size,) = query(self._project, _SIZE, code)

    def write(self, arguments: tuple[str, ...], expected: str, n_expected: int) -> Output:
        """Run a command into a new folder, which must then hold at least so many `expected` files."""
        folder = self._scratch / "-".join(arguments)
        os.sync()  # So that it does not wait for an earlier command's files to reach the disk.
        cost = drivebench(self._project, *arguments, "--out", folder, code=self._code)
        if (n_found := sum(1 for _ in folder.glob(expected))) < n_expected:
            raise RuntimeError(f"{folder} has {n_found} files like {expected}, not {n_expected}")
        return Output(cost, folder, sum(len(names) for _, _, names in os.walk(folder)))

    def report(self) -> Output:
        return self.write(("report",), "data/*/samples/*.js", self.size["n_samples"])

    def results(self) -> Output:
        reports = "upstream/*/model-*/*/*/*/report.json"
        return self.write(("export", "--format", "results"), reports, USUAL_MODELS * self.size["n_asked"])

    def figures(self, output: Output) -> str:
        cost, amounts = output.cost, f"{self.size['n_questions']:,} questions, {output.n_files:,} files"
        return f"{cost.wall_s:.0f} s, {cost.peak_mb:.0f} MB ({amounts})"


def outputs(bench: Bench) -> Iterator[Ratio]:
    """Each command once with each version, on all cores."""
    compile_package()
    with bench.scratch() as scratch:
        ours, theirs = (
            Version(bench, CHECKOUT, scratch / "a"),
            Version(bench, released_code(bench), scratch / "b"),
        )

        def beside(what: str, own: Output, other: Output) -> Ratio:
            figures = f"{ours.figures(own)}; {theirs.figures(other)}"
            return Ratio(
                f"{what}, beside {RELEASE}", own.cost.wall_s / other.cost.wall_s, figures, at_most=0.333
            )

        reports = ours.report(), theirs.report()
        yield beside("A first `report`", *reports)
        own_s, other_s = _opening_s(ours, reports[0]), _opening_s(theirs, reports[1])
        for page, own, other in zip(_PAGES, own_s, other_s, strict=True):
            yield Ratio(
                f"Opening its page `{page}`: processor time", own / other, f"{own:.2f} s; {other:.2f} s"
            )
        results = ours.results(), theirs.results()
        yield beside("`export --format results`", *results)
        plain = ours.write(("export", "--allow-leaks"), "answers/*/model-*.parquet", USUAL_MODELS)
        n_released = sum(len(names) for _, _, names in os.walk(plain.folder / "release"))
        figures = f"{ours.figures(plain)}, {n_released:,} of them in `release`; {results[1].n_files:,}"
        yield Ratio(
            f"Files of a plain `export`, beside {RELEASE}'s results",
            plain.n_files / results[1].n_files,
            figures,
        )


def _opening_s(version: Version, report: Output) -> list[float]:
    """The processor time that Chromium's main thread takes to show each of `_PAGES` in a new tab."""
    place, times_s = urlencode({name: version.size[name] for name in ("scene", "sample")}), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name in _PAGES:
            page = browser.new_page()
            session = page.context.new_cdp_session(page)
            session.send("Performance.enable")
            page.goto(
                f"{(report.folder / 'index.html').as_uri()}#/{name}?{place if name == 'sample' else ''}"
            )
            page.wait_for_selector("main[aria-busy=false] h1")
            metrics = session.send("Performance.getMetrics")["metrics"]
            times_s.append(next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime"))
    return times_s


if __name__ == "__main__":
    main(outputs=outputs)
