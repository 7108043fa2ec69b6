"""The walkthroughs work when their own code blocks are followed in order, on a few of the demo's drives."""

import re
import shlex
from pathlib import Path

import pytest

from drivebench_pipeline.simulation.synthetic.drives import generate, mapped_drives
from drivebench_pipeline.simulation.synthetic.nuscenes import write_nuscenes
from drivebench_pipeline.simulation.synthetic.tracks import write_tracks
from drivebench_pipeline_tests.support.commands import drivebench

pytestmark = pytest.mark.slow

PAGES = Path(__file__).parents[1] / "docs" / "walkthroughs"
VERDICTS = {"yes", "no", "True", "False"}


def words(text):
    """Figures and verdicts are left out, since the pages show those of the whole demo."""
    return set(re.findall(r"[A-Za-z_]+", text)) - VERDICTS


def run_command(command):
    match shlex.split(command):
        case ["mkdir", folder]:
            Path(folder).mkdir()
        case ["drivebench", *arguments]:
            ran = drivebench(Path.cwd(), *arguments)
            assert ran.status == 0, (command, ran.err)
            print(ran.out, ran.err)
        case _:
            pytest.fail(f"This test cannot run: {command}")


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys):
    """Do what a page's blocks say. A `text` block is part of what the block before it printed."""
    monkeypatch.chdir(tmp_path)

    def follow_page(name):
        page, printed = (PAGES / name).read_text(encoding="utf-8"), ""
        for language, block in re.findall(r"^```(\w*)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
            if language == "sh":
                for command in re.split(r" && |\n", block.strip()):
                    if command.startswith("cd "):
                        monkeypatch.chdir(command.removeprefix("cd "))
                    else:
                        run_command(command)
            elif language == "yaml":
                with Path("drivebench.yaml").open("a", encoding="utf-8") as config:
                    config.write(block)
            elif file := re.match(r"# (\w+\.py)\n", block):
                Path(file[1]).write_text(block, encoding="utf-8")
            elif language == "python":
                exec(block, {})
            else:
                assert language == "text"
                assert words(block) - words(printed) == set(), printed
            printed = capsys.readouterr().out

    return follow_page


def test_a_model_is_evaluated_and_its_results_are_analysed(follow, tmp_path):
    write_nuscenes([generate(seed) for seed in range(3)], tmp_path / "demo" / "synthetic-drives")
    follow("evaluate.md")
    follow("analyse.md")
    ranked = "SELECT pair_accuracy, n_unparsed FROM leaderboard WHERE model = 'mine' AND rank IS NOT NULL"
    assert drivebench(Path.cwd(), "sql", "--json", ranked).json == [{"pair_accuracy": 0, "n_unparsed": 0}]
    assert Path("report/index.html").is_file()
    assert list(Path("exports/csv").rglob("*.csv"))


def test_a_benchmark_is_built_and_released(follow, tmp_path):
    write_tracks(mapped_drives(range(5)), tmp_path / "demo" / "synthetic-tracks")
    follow("build.md")
    assert Path("exports/release/README.md").is_file()
