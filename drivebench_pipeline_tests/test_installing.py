"""Copies installed outside the checkout. They borrow this environment's dependencies, and nothing else."""

import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from contextlib import suppress
from pathlib import Path

import pytest

from drivebench_pipeline.pipeline.tables import ALL_TABLES
from drivebench_pipeline_tests.support import services

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[1]
PACKAGE = "drivebench_pipeline"
NUMPY_2 = CHECKOUT / ".venv" / "numpy2"
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "PYTHON"))}
ENVIRONMENT |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def output_of(*command, cwd):
    ran = subprocess.run([*map(str, command)], cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def files_in(folder):
    found = (path for path in folder.rglob("[!.]*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder): path.read_bytes() for path in found}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed or not, as a repository of its own."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("setup.py", "pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, folder)
    shutil.copytree(CHECKOUT / PACKAGE, folder / PACKAGE, ignore=shutil.ignore_patterns("__pycache__"))
    output_of("git", "init", "-q", cwd=folder)
    output_of("git", "add", ".", cwd=folder)
    output_of(
        "git", "-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qm", "All", cwd=folder
    )
    return folder


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """Where the commands run. The copies are alike byte for byte, so the second finds the demo built."""
    return tmp_path_factory.mktemp("desk")


def as_wheel(repository, folder):
    """By way of an sdist, as a release is made."""
    output_of(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, repository, cwd=folder)
    (wheel,) = folder.glob("*.whl")
    return wheel


def as_git_url(repository, _):
    return f"git+{repository.as_uri()}"


def with_the_devkit(_):
    return Path(sysconfig.get_path("purelib"))


def with_numpy_2_and_no_devkit(folder):
    if not NUMPY_2.is_dir():
        pytest.skip("NumPy 2 is not at hand; `make test-extras` fetches it")
    kept = (
        path for path in with_the_devkit(folder).iterdir() if not path.name.startswith(("numpy", "nuscenes"))
    )
    folder.mkdir()
    for path in (*kept, *NUMPY_2.glob("numpy*")):
        (folder / path.name).symlink_to(path)
    return folder


def install(requirement, folder, dependencies):
    """The environment's packages folder. A plain path in a `.pth` file brings no editable install along."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(str(dependencies))
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "--ignore-installed"]
    output_of(folder / "bin" / "python", "-m", "pip", "install", *offline, requirement, cwd=folder)
    return packages


def assets_in_the_ui(port):
    nodes = services.ask_dagster(port, "{ assetNodes { assetKey { path } } }")["assetNodes"]
    return {node["assetKey"]["path"][0] for node in nodes}


@pytest.mark.parametrize(
    ("packaged", "dependencies", "expected"),
    [(as_wheel, with_numpy_2_and_no_devkit, "2 False"), (as_git_url, with_the_devkit, "1 True")],
)
def test_an_installed_copy_is_whole_and_runs_demo_report_and_ui(
    repository, desk, tmp_path, packaged, dependencies, expected
):
    borrowed = dependencies(tmp_path / "borrowed")
    packages = install(packaged(repository, tmp_path), tmp_path / "env", borrowed)
    python, drivebench = tmp_path / "env" / "bin" / "python", tmp_path / "env" / "bin" / "drivebench"
    imported = output_of(python, "-c", f"import {PACKAGE} as it; print(*it.__path__)", cwd=tmp_path)
    assert Path(imported.strip()) == packages / PACKAGE
    assert files_in(packages / PACKAGE) == files_in(repository / PACKAGE)
    probe = "import importlib.util as u, numpy; print(numpy.__version__[0], bool(u.find_spec('nuscenes')))"
    assert output_of(python, "-c", probe, cwd=tmp_path).strip() == expected

    assert re.fullmatch(r"drivebench \d\S+\n", output_of(drivebench, "--version", cwd=desk))
    assert "The report is" in output_of(drivebench, "demo", cwd=desk)
    demo, pages = desk / "demo", tmp_path / "pages"
    output_of(drivebench, "report", "--out", pages, cwd=demo)
    linked = re.findall(r'(?:src|href)="([^":]+)"', (pages / "index.html").read_text(encoding="utf-8"))
    assert linked and all((pages / name).is_file() for name in linked)
    assert any(b"rule_based" in data for data in files_in(pages).values())

    port = services.free_port()
    with services.started(
        [drivebench, "ui", "--port", port], demo / "ui.log", cwd=demo, env=ENVIRONMENT
    ) as ui:
        shown = services.wait_until(lambda: assets_in_the_ui(port), ui, ignoring=[OSError], every_s=0.5)
        ui.process.send_signal(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            ui.process.wait(60)
    inputs = {"logs", "closed_loop_logs", "prompts", "review_files"}
    assert shown == {table.name for table in ALL_TABLES} | inputs
