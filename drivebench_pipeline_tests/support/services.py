"""Real PostgreSQL, Redis, S3 (SeaweedFS) and model servers on loopback, for tests marked `servers`."""

import importlib.util
import json
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

HOST = "127.0.0.1"
PATIENCE_S = 600
_handed_out = set()


def program(name, *also_in):
    """The program's path; skips the test where it is not installed."""
    found = shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), *map(str, also_in)]))
    if not found:
        pytest.skip(f"{name} is not on PATH; .ci/run shows how to install it")
    return found


def free_port():
    """Below the range that systems give to clients, so no connection takes it before its server does."""
    while True:
        port = 10_000 + secrets.randbelow(22_000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind((HOST, port))
            if port not in _handed_out:
                _handed_out.add(port)
                return port


@dataclass
class Service:
    """A process in a group of its own, with its output in a file."""

    process: subprocess.Popen
    log: Path

    def kill(self):
        """Ends it and its children at once, as a power cut would."""
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def last_words(self):
        return f"--- {self.log.name}\n{self.log.read_text(errors='replace')[-4000:]}"


@contextmanager
def started(command, log, **options):
    with log.open("ab") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.STDOUT}
        process = subprocess.Popen([*map(str, command)], start_new_session=True, **streams, **options)
    service = Service(process, log)
    try:
        yield service
    finally:
        service.kill()


def wait_until(condition, *services, ignoring=(), every_s=0.1):
    """The condition's first true value. Fails with the services' logs if one ends, or nothing comes."""
    deadline = time.monotonic() + PATIENCE_S
    while True:
        with suppress(*ignoring):
            if value := condition():
                return value
        if time.monotonic() > deadline or any(s.process.poll() is not None for s in services):
            pytest.fail("\n".join(["What was awaited never came.", *(s.last_words() for s in services)]))
        time.sleep(every_s)


def ask_dagster(port, query):
    """What the Dagster UI on this port answers to a GraphQL query."""
    url, body = f"http://{HOST}:{port}/graphql", json.dumps({"query": query}).encode()
    request = urllib.request.Request(url, body, {"content-type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        request, timeout=PATIENCE_S
    ) as reply:
        return json.load(reply)["data"]


@contextmanager
def scratch():
    """Not under pytest's folders, which another user cannot enter and whose paths are long for a socket."""
    with tempfile.TemporaryDirectory(prefix="served-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def initdb_program():
    packaged = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return Path(program("initdb", *packaged)).resolve()


@contextmanager
def postgresql():
    """Yields the URL of an empty database."""
    initdb = initdb_program()
    with scratch() as folder:
        options = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        data, port = folder / "data", free_port()
        create = [initdb, "-D", data, "-U", "dagster", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run(create, check=True, stdout=subprocess.DEVNULL, **options)
        serve = [initdb.with_name("postgres"), "-D", data, "-h", HOST, "-p", port, "-k", "", "-F"]
        url = f"postgresql://dagster:dummy@{HOST}:{port}/postgres"
        with started(serve, folder / "postgresql.log", **options) as server:
            ask = [initdb.with_name("pg_isready"), "-q", "-d", url]
            wait_until(lambda: subprocess.run(ask).returncode == 0, server)
            try:
                yield url
            finally:  # Unlike a kill, this frees its shared memory.
                server.process.send_signal(signal.SIGQUIT)
                server.process.wait(PATIENCE_S)


@contextmanager
def redis():
    """Yields the URL of an empty database."""
    port = free_port()

    def answers():
        with socket.create_connection((HOST, port), PATIENCE_S) as connection:
            connection.sendall(b"PING\r\n")
            return connection.recv(16).startswith(b"+PONG")

    serve = [program("redis-server"), "--bind", HOST, "--port", port, "--save", ""]
    with scratch() as folder, started(serve, folder / "redis.log", cwd=folder) as server:
        wait_until(answers, server, ignoring=[OSError])
        yield f"redis://{HOST}:{port}/0"


@contextmanager
def transformers_serve(model):
    """Yields an entry for a model from the hub, behind Hugging Face's OpenAI-compatible server."""
    for needed in ("torch", "transformers", "accelerate", "fastapi"):
        if not importlib.util.find_spec(needed):
            pytest.skip(f"{needed} is not installed; `make test-extras` installs it")
    from huggingface_hub import snapshot_download

    weights, port = snapshot_download(model, allow_patterns=["*.json", "*.safetensors", "*.txt"]), free_port()
    serve = [sys.executable, Path(sys.executable).with_name("transformers"), "serve", weights]
    serve += ["--host", HOST, "--port", port, "--device", "cpu", "--dtype", "float32"]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    with scratch() as folder, started(serve, folder / "serve.log", env=environment) as server:
        wait_until(lambda: socket.create_connection((HOST, port)), server, ignoring=[OSError]).close()
        yield {"kind": "openai", "model": weights, "base_url": f"http://{HOST}:{port}/v1"}


@dataclass(frozen=True)
class S3:
    endpoint: str
    bucket: str = "drivebench"

    @property
    def environment(self):
        """What points boto3 at this server."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": "us-east-1",
        }

    def new_lake(self):
        """A value for `lake:` that nothing has used."""
        return f"s3://{self.bucket}/{secrets.token_hex(6)}"

    def client(self):
        import boto3
        from botocore.config import Config

        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy", "region_name": "us-east-1"}
        once = Config(retries={"total_max_attempts": 1}, proxies={})
        return boto3.client("s3", endpoint_url=self.endpoint, config=once, **keys)


@contextmanager
def s3():
    """Yields an `S3` whose bucket exists and has taken a write."""
    from botocore.exceptions import BotoCoreError, ClientError

    weed = program("weed")
    ports = {part: free_port() for part in ("master", "volume", "filer", "s3")}
    store = S3(f"http://{HOST}:{ports['s3']}")
    client = store.client()

    def takes_a_write():
        with suppress(client.exceptions.BucketAlreadyExists, client.exceptions.BucketAlreadyOwnedByYou):
            client.create_bucket(Bucket=store.bucket)
        client.put_object(Bucket=store.bucket, Key="ready", Body=b"ready")
        return client.delete_object(Bucket=store.bucket, Key="ready")

    with scratch() as folder, ExitStack() as leftovers:
        serve = [weed, "server", "-s3", f"-dir={folder}", f"-ip={HOST}", f"-ip.bind={HOST}"]
        for part, port in ports.items():
            grpc = free_port()
            serve += [f"-{part}.port={port}", f"-{part}.port.grpc={grpc}"]
            leftovers.callback(Path(f"/tmp/seaweedfs-{part}-grpc-{grpc}.sock").unlink, missing_ok=True)
        serve += ["-s3.port.iceberg=0", "-master.telemetry=false"]
        serve += [f"-{part}.localSocket={folder}/{part}.sock" for part in ("filer", "s3")]
        serve += ["-master.volumeSizeLimitMB=64", "-volume.max=200", "-volume.minFreeSpace=10MiB"]
        environment = {"HOME": str(folder), "TMPDIR": str(folder), **store.environment}
        with started(serve, folder / "seaweedfs.log", cwd=folder, env=environment) as server:
            wait_until(takes_a_write, server, ignoring=[BotoCoreError, ClientError], every_s=0.3)
            yield store
