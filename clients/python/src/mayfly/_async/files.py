"""A session's files. A relative path starts from /workspace, and ~ is the user's home."""

import functools
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from mayfly import _archives, _waiting_async, errors
from mayfly._async.client import AsyncClient
from mayfly.models import Entry

LocalPath = str | os.PathLike[str]
TAR = "application/x-tar"


def query(path: str, **more: str | bool | None) -> dict[str, Any]:
    is_anchored = path.startswith("/") or path.partition("/")[0] == "~"
    given = {name: value for name, value in more.items() if value}
    return {"path": path if is_anchored else f"/workspace/{path}", **given}


class AsyncFiles:
    def __init__(self, client: AsyncClient, session_path: str) -> None:
        self._client, self._path = client, f"{session_path}/files"

    async def write(
        self, path: str, data: str | bytes, *, mode: int | None = None, user: str | None = None
    ) -> None:
        """Wholly or not at all, with any missing folders."""
        options = query(path, mode=None if mode is None else f"{mode:o}", user=user)
        await self._client.call("PUT", self._path, content=data, params=options)

    async def read(self, path: str, *, user: str | None = None) -> bytes:
        async with self._client.stream("GET", self._path, params=query(path, user=user)) as reply:
            if reply.headers["Content-Type"] == "application/json":
                raise IsADirectoryError(path)
            return await reply.aread()

    async def read_text(self, path: str, *, user: str | None = None) -> str:
        return (await self.read(path, user=user)).decode(errors="replace")

    async def list(self, path: str = ".", *, user: str | None = None) -> list[Entry]:
        return await self._client.items(self._path, **query(f"{path}/.", user=user))

    async def delete(self, path: str, *, recursive: bool = False, user: str | None = None) -> None:
        if not path:
            raise ValueError("name what to delete")
        await self._client.call(
            "DELETE", self._path, params=query(path, recursive=recursive, user=user)
        )

    async def upload(
        self,
        source: LocalPath,
        path: str | None = None,
        *,
        exclude: Sequence[str] = (),
        user: str | None = None,
    ) -> None:
        """A file or a folder becomes `path`, which by default is its name. A pattern in `exclude`
        is for a name at any depth, or for a path within the folder."""
        local = Path(os.path.abspath(source))
        path, is_folder = path or local.name, local.is_dir()
        mode = None if is_folder else f"{local.stat().st_mode & 0o777:o}"
        with tempfile.TemporaryFile() if is_folder else open(local, "rb") as file:
            if is_folder:
                await _waiting_async.offload(lambda: _archives.pack(local, exclude, file))
            options = query(path, extract=is_folder, mode=mode, user=user)
            await self._client.call("PUT", self._path, file=file, params=options)

    async def _fetch(self, options: dict[str, Any], file: IO[bytes], max_bytes: int) -> int | None:
        """Returns a file's mode, or None for a folder."""
        async with self._client.stream(
            "GET", self._path, params=options, headers={"Accept": TAR}
        ) as reply:
            async for piece in reply.aiter_bytes():
                if file.tell() + len(piece) > max_bytes:
                    raise errors.UnsafeArchiveError(f"{options['path']} is over max_bytes")
                await _waiting_async.offload(functools.partial(file.write, piece))
            is_folder = reply.headers["Content-Type"] == TAR
            return None if is_folder else int(reply.headers.get("Mayfly-Mode", "644"), 8)

    async def download(
        self,
        path: str,
        destination: LocalPath,
        *,
        max_bytes: int = 10 << 30,
        user: str | None = None,
    ) -> None:
        """A file or a folder becomes `destination`. Nothing is written outside that."""
        local = Path(destination).absolute()
        local.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=local if local.is_dir() else local.parent) as drafts:
            draft = Path(drafts, "draft")
            with open(draft, "w+b") as file:
                mode = await self._fetch(query(path, user=user), file, max_bytes)
                if mode is None:
                    await _waiting_async.offload(lambda: _archives.unpack(file, local, max_bytes))
                    return
            draft.chmod(mode & 0o755 | 0o400)
            draft.replace(local)
