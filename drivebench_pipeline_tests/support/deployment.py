"""The shipped Compose file as Compose reads it, and its services as processes of this machine."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dagster as dg
import yaml

from drivebench_pipeline_tests.support import services

CHECKOUT = Path(__file__).parents[2]
DEPLOY = CHECKOUT / "deploy"
SETTINGS = {"PROJECT": "/srv/study", "DATA": "/srv/data", "RUN_AS": "1001:1001", "PASSWORD": "dummy"}


def compose_config(folder, settings):
    """`docker-compose config` on a copy, with these settings as its `.env`. It needs no engine."""
    (folder / "deploy").mkdir(parents=True, exist_ok=True)
    shutil.copy(DEPLOY / "compose.yaml", folder / "deploy")
    (folder / "deploy" / ".env").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return subprocess.run(
        [services.program("docker-compose"), "config", "--format", "json"],
        cwd=folder / "deploy",
        env={"HOME": str(folder), "DOCKER_HOST": f"unix://{folder}/no-engine"[:100]},
        capture_output=True,
        text=True,
    )


def composed(folder, **settings):
    read = compose_config(folder, SETTINGS | settings)
    assert read.returncode == 0, read.stderr
    return json.loads(read.stdout)["services"]


class Cluster:
    """Runs the Compose file's commands with its environment. Only the addresses differ."""

    def __init__(self, folder, project, stack, most_runs):
        self._folder, self._stack, self._n_started = folder, stack, 0
        self._services = composed(folder, PROJECT=project)
        self.home = folder / "home"
        self.home.mkdir()
        settings = yaml.safe_load((DEPLOY / "dagster.yaml").read_text())
        settings["concurrency"]["runs"]["max_concurrent_runs"] = most_runs
        (self.home / "dagster.yaml").write_text(yaml.safe_dump(settings))
        broker, self.ui_port = stack.enter_context(services.redis()), services.free_port()
        self.addresses = {
            "DRIVEBENCH_DATABASE_URL": stack.enter_context(services.postgresql()),
            "CELERY_BROKER_URL": broker,
            "CELERY_RESULT_BACKEND": broker,
            "DAGSTER_WEBSERVER_HOST": services.HOST,
            "DAGSTER_WEBSERVER_PORT": str(self.ui_port),
        }

    def start(self, name):
        service, self._n_started = self._services[name], self._n_started + 1
        assert self.addresses.keys() <= service["environment"].keys()
        program, *arguments = service["command"]
        scratch = self._stack.enter_context(services.scratch())
        here = {"DAGSTER_HOME": str(self.home), "TMPDIR": str(scratch), "PYTHONUNBUFFERED": "1"}
        return self._stack.enter_context(
            services.started(
                [Path(sys.executable).with_name(program), *arguments],
                self._folder / f"{name}-{self._n_started}.log",
                cwd=self.home,
                env=os.environ | service["environment"] | self.addresses | here,
            )
        )


@contextmanager
def cluster(folder, project, monkeypatch, most_runs):
    """Yields a `Cluster` with a migrated database, and its instance. This process is pointed at it too."""
    with ExitStack() as stack:
        made = Cluster(folder, project, stack, most_runs)
        migration = made.start("migrate")
        assert migration.process.wait(services.PATIENCE_S) == 0, migration.last_words()
        for name, value in (made.addresses | {"DAGSTER_HOME": str(made.home)}).items():
            monkeypatch.setenv(name, value)
        yield made, stack.enter_context(dg.DagsterInstance.from_config(str(made.home)))
