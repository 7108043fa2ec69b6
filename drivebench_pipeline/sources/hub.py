"""Download a benchmark from the Hugging Face Hub."""

import os
import re
import shutil
from pathlib import Path

from filelock import FileLock

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import is_clutter
from drivebench_pipeline.sources.archives import archive_stem, unpack
from drivebench_pipeline.sources.causaldrivebench.layout import dataset_folders

_URL = re.compile(r"hf://(?:datasets/)?(\w[\w.-]*)/(\w[\w.-]*)(?:@(\S+?))?/?", re.ASCII)
_COMMIT = re.compile("[0-9a-f]{40}")
_LOOKUP_TIMEOUT_S = 30


def download(url: str, into: Path) -> Path:
    """The folder `<into>/<owner>/<commit>/<name>`, which appears only once it is whole and never changes."""
    if not (match := _URL.fullmatch(url.strip())):
        raise InputError(url, "names no data set", "Write it as hf://owner/name or hf://owner/name@revision.")
    owner, name, revision = match.groups()
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # Read when the library is imported.
    from huggingface_hub import HfApi

    api, repository = HfApi(endpoint=os.environ.get("HF_ENDPOINT", "").rstrip("/") or None), f"{owner}/{name}"
    try:
        commit = api.dataset_info(repository, revision=revision, timeout=_LOOKUP_TIMEOUT_S).sha or ""
        if not _COMMIT.fullmatch(commit):
            raise ValueError("the server named no commit")
        folder = into / owner / commit[:12] / name
        with FileLock(folder.with_name(f".{name}.lock")):
            if not folder.exists():
                unfinished = folder.with_name(f".{name}.unfinished")  # A later try goes on from here.
                api.snapshot_download(repository, repo_type="dataset", revision=commit, local_dir=unfinished)
                _unpack_archives(unfinished)
                shutil.rmtree(unfinished / ".cache", ignore_errors=True)
                unfinished.rename(folder)
    except InputError:
        raise
    except Exception as error:  # The library's own errors, its HTTP client's and the disk's.
        raise InputError(url, *_explain(error, revision)) from None
    return folder


def _explain(error: Exception, revision: str | None) -> tuple[str, str]:
    from huggingface_hub import errors

    log_in = "log in with `hf auth login`, or set HF_TOKEN."
    if isinstance(error, errors.GatedRepoError):
        return "is gated", f"Accept its terms on its page, then {log_in}"
    if isinstance(error, errors.RevisionNotFoundError):
        return f"has no revision {revision!r}", "Give a branch, a tag or a commit."
    if isinstance(error, errors.RepositoryNotFoundError):
        return "is no data set that you can see", f"Check the name. If it is private, {log_in}"
    reason = (str(error).strip() or type(error).__name__).splitlines()[0]
    return (
        f"cannot be downloaded ({reason})",
        "Check the connection, HF_ENDPOINT and the disk, then try again.",
    )


def _unpack_archives(root: Path) -> None:
    """Each into a folder of the root: the one that it wraps, or else one named after it."""
    scratch = root / ".unpacking"
    shutil.rmtree(scratch, ignore_errors=True)
    for archive in sorted(root.rglob("*")):
        if archive.is_file() and not is_clutter(archive) and (name := archive_stem(archive)):
            unpack(archive, folder := scratch)
            inside = [path for path in folder.iterdir() if not is_clutter(path)]
            if len(inside) == 1 and inside[0].is_dir() and dataset_folders(folder) != [folder]:
                name, folder = inside[0].name, inside[0]
            shutil.copytree(folder, root / name, dirs_exist_ok=True, copy_function=os.replace)
            shutil.rmtree(scratch)
            archive.unlink()
