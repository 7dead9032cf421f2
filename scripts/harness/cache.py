"""Slow results, kept outside the checkout under a hash of what they were made from."""

import contextlib
import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(os.environ.get("MAYFLY_CACHE", "/var/cache/mayfly")).resolve()


def key_of(*inputs: Path | str) -> str:
    """A file counts by its contents."""
    digest = hashlib.sha256()
    for each in inputs:
        data = each.read_bytes() if isinstance(each, Path) else each.encode()
        digest.update(hashlib.sha256(data).digest())
    return digest.hexdigest()[:16]


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def has(name: str, key: str) -> bool:
    return (ROOT / f"{name}-{key}").exists()


def cached(name: str, key: str, make: Callable[[Path], None]) -> Path:
    """The folder that `make` fills. It appears whole or not at all."""
    folder = ROOT / f"{name}-{key}"
    with locked(folder):
        if not folder.exists():
            draft = Path(f"{folder}.draft")
            if draft.exists():
                shutil.rmtree(draft)
            draft.mkdir()
            make(draft)
            draft.rename(folder)
    return folder
