"""Folders, as they travel."""

import fnmatch
import os
import shutil
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from mayfly.errors import UnsafeArchiveError


def pack(folder: Path, exclude: Sequence[str], file: IO[bytes]) -> None:
    def keep(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        names = entry.name, entry.name.rpartition("/")[2]
        return None if any(fnmatch.filter(names, pattern) for pattern in exclude) else entry

    with tarfile.open(fileobj=file, mode="w") as tar:
        for path in sorted(folder.iterdir()):
            tar.add(path, path.name, filter=keep)


def place_for(name: str, folder: Path) -> Path:
    """What is there is replaced, and never written through."""
    path = folder / name
    if ".." in path.parts or not path.parent.resolve().is_relative_to(folder):
        raise UnsafeArchiveError(f"{name!r} leads out of {folder}")
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_symlink() or path.is_file():
        path.unlink()
    return path


def unpack(file: IO[bytes], folder: Path, max_bytes: int) -> None:
    """Only files, folders and links, without set-uid bits. tarfile's own filter for that refuses a
    virtual environment's links, and is missing from Debian 12's Python."""
    folder.mkdir(parents=True, exist_ok=True)
    folder = folder.resolve()
    file.seek(0)
    try:
        with tarfile.open(fileobj=file, mode="r:") as tar:
            for entry in tar:
                if folder / entry.name == folder:
                    continue
                path = place_for(entry.name, folder)
                if entry.isdir():
                    path.mkdir(exist_ok=True)
                elif entry.issym():
                    path.symlink_to(entry.linkname)
                elif content := tar.extractfile(entry):
                    max_bytes -= content.seek(0, os.SEEK_END)
                    if max_bytes < 0:
                        raise UnsafeArchiveError("the folder is over max_bytes")
                    content.seek(0)
                    with open(path, "xb") as copy:
                        shutil.copyfileobj(content, copy)
                    path.chmod(entry.mode & 0o755 | 0o400)
    except (tarfile.TarError, KeyError, RecursionError) as error:
        raise UnsafeArchiveError(f"the folder's archive is damaged: {error}") from error
