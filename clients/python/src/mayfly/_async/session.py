"""A session: one sandbox, until it is deleted or times out."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, Self, Unpack, cast

from mayfly import errors, models
from mayfly._async.client import AsyncClient, new_key, segment, usual_client
from mayfly._async.files import AsyncFiles
from mayfly._async.process import AsyncProcess
from mayfly.result import Event, Result

Listener = Callable[[Event], object]


def program(command: str | Sequence[str]) -> dict[str, Any]:
    return {"command": command} if isinstance(command, str) else {"argv": list(command)}


class AsyncSession:
    """Leaving a `with` block deletes it, and its forks."""

    def __init__(self, client: AsyncClient, info: models.SessionInfo) -> None:
        self.client, self.info, self.id = client, info, info["id"]
        self._path = f"sessions/{self.id}"
        self._forks: list[AsyncSession] = []
        self.files = AsyncFiles(client, self._path)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} of {self.info['image']}>"

    @classmethod
    async def create(
        cls, client: AsyncClient | None = None, **settings: Unpack[models.NewSession]
    ) -> Self:
        client = client or usual_client()
        return cls(client, await client.call("POST", "sessions", json=settings, headers=new_key()))

    @classmethod
    async def connect(cls, session_id: str, client: AsyncClient | None = None) -> Self:
        client = client or usual_client()
        return cls(client, await client.call("GET", f"sessions/{segment(session_id)}"))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        try:
            while self._forks:
                await self._forks.pop().__aexit__()
        finally:
            await self.delete()

    async def delete(self) -> None:
        await self.client.delete_session(self.id)

    async def _run(self, body: dict[str, Any], on_event: Listener | None) -> Result:
        """If the wait is given up, as by Ctrl-C, so is the exec. A cell keeps its variables."""
        process = AsyncProcess(self.client, self._path, body=body)
        try:
            return await process.wait(on_event)
        except errors.MayflyError:
            raise
        except BaseException:
            if process.id:
                with contextlib.suppress(errors.MayflyError):
                    await process.kill("INT" if "code" in body else "KILL")
            raise

    async def run(
        self,
        command: str | Sequence[str],
        on_event: Listener | None = None,
        **options: Unpack[models.ExecOptions],
    ) -> Result:
        """A line for bash, or a program's arguments. It runs once, whatever breaks meanwhile."""
        return await self._run({**program(command), **options}, on_event)

    async def run_code(
        self, code: str, on_event: Listener | None = None, **options: Unpack[models.ExecOptions]
    ) -> Result:
        """A cell, whose variables stay for the next."""
        return await self._run({"code": code, **options}, on_event)

    async def start(
        self, command: str | Sequence[str], **options: Unpack[models.ExecOptions]
    ) -> AsyncProcess:
        """In the background."""
        body = {**program(command), **options, "background": True}
        accepted = await self.client.call(
            "POST", f"{self._path}/exec", json=body, headers=new_key()
        )
        return self.process(accepted["exec_id"])

    def process(self, exec_id: str) -> AsyncProcess:
        return AsyncProcess(self.client, self._path, exec_id)

    async def _change(self, method: str, route: str, body: object = None) -> models.SessionInfo:
        changed = await self.client.call(method, self._path + route, json=body)
        self.info = cast(models.SessionInfo, changed)
        return self.info

    async def refresh(self) -> models.SessionInfo:
        return await self._change("GET", "")

    async def update(self, **changes: Unpack[models.SessionChange]) -> models.SessionInfo:
        return await self._change("PATCH", "", changes)

    async def pause(self, *, store: bool = False) -> models.SessionInfo:
        """Its next use resumes it."""
        return await self._change("POST", "/pause", {"store": store})

    async def resume(self) -> models.SessionInfo:
        return await self._change("POST", "/resume")

    async def snapshot(self, **options: Unpack[models.NewSnapshot]) -> models.Snapshot:
        made = await self.client.call(
            "POST", f"{self._path}/snapshot", json=options, headers=new_key()
        )
        return cast(models.Snapshot, made)

    async def fork(
        self, count: int = 1, *, detach: bool = False, **options: Unpack[models.ForkOptions]
    ) -> list[Self]:
        """Copies, with its memory. With `detach`, they outlive its `with` block."""
        body = {"count": count, **options}
        made = await self.client.call("POST", f"{self._path}/fork", json=body, headers=new_key())
        children = [type(self)(self.client, info) for info in made["items"]]
        self._forks += [] if detach else children
        return children

    async def preview(self, port: int, **options: Unpack[models.NewPreview]) -> str:
        """A URL at which a browser reaches that port."""
        made = await self.client.call(
            "POST", f"{self._path}/previews", json={"port": port, **options}
        )
        return str(made["url"])

    async def usage(self) -> models.Usage:
        return cast(models.Usage, await self.client.call("GET", f"{self._path}/usage"))

    async def audit(self, **filters: str) -> list[models.AuditRecord]:
        return await self.client.audit(session=self.id, tenant=self.info["tenant"], **filters)
