"""Following one exec to its end, through broken connections, pauses and restarts of the daemon."""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

from httpx_sse import EventSource

from mayfly import _waiting_async, errors
from mayfly._async.client import AsyncClient, new_key, segment
from mayfly.result import Event, Result

POLL_S = 0.5
PASSING = (
    errors.ConnectionFailedError,
    errors.RequestInterruptedError,
    errors.GuestUnresponsiveError,
)


class AsyncProcess:
    def __init__(
        self,
        client: AsyncClient,
        session_path: str,
        exec_id: str = "",
        body: dict[str, Any] | None = None,
    ) -> None:
        """With a `body` in place of an id, the exec starts when its events are first read."""
        self.id = exec_id
        self._client, self._session_path, self._body = client, session_path, body
        self._key, self._has_begun = new_key(), False

    @property
    def _path(self) -> str:
        return f"{self._session_path}/execs/{segment(self.id)}"

    async def _read(self, after: int) -> AsyncGenerator[tuple[int, Event], None]:
        if self.id:
            opening = self._client.stream(
                "GET", f"{self._path}/events", headers={"Last-Event-ID": str(after)}
            )
        else:
            opening = self._client.stream(
                "POST", f"{self._session_path}/exec", json=self._body, headers=self._key
            )
        async with opening as reply:
            self._has_begun = True
            async for each in EventSource(reply).aiter_sse():
                if each.event == "problem":
                    raise errors.error_for(each.json())
                if each.data:
                    yield int(each.id), Event(each.event, each.json())
        raise errors.ConnectionFailedError("the stream has ended before its exec")

    async def _await_resume(self) -> None:
        """Attaching would undo somebody's pause."""
        while (await self._client.call("GET", self._session_path))["state"] == "paused":
            await _waiting_async.sleep(POLL_S)

    async def events(self) -> AsyncIterator[Event]:
        """From the start, each once. A command that is waited for outlasts a timeout's pause."""
        after, deadline = 0, 0.0
        while True:
            cause: str | None = None
            try:
                async with aclosing(self._read(after)) as events:
                    async for after, event in events:
                        deadline = 0
                        self.id = self.id or event.data.get("exec_id", "")
                        yield event
                        cause = event.data["cause"] if event.name == "paused" else None
                        if cause == "timeout" and self._body:
                            break
                        if event.name == "exit":
                            return
            except PASSING as error:
                deadline = deadline or time.monotonic() + self._client.patience_s
                if time.monotonic() > deadline or not self._has_begun:
                    raise
                cause = error.problem.get("cause") if isinstance(error, errors.ApiError) else cause
                await _waiting_async.sleep(POLL_S)
            if cause not in (None, "restart") and not (cause == "timeout" and self._body):
                await self._await_resume()

    async def wait(self, on_event: Callable[[Event], object] | None = None) -> Result:
        result = Result()
        async for event in self.events():
            result.add(event)
            if on_event:
                on_event(event)
        return result

    async def send(self, data: str | bytes, *, close: bool = False) -> None:
        """To its standard input, which needs stdin_open=True."""
        await self._client.call(
            "POST", f"{self._path}/stdin", content=data, params={"close": close}
        )

    async def kill(self, signal: str = "KILL") -> None:
        await self._client.call("POST", f"{self._path}/signal", json={"signal": signal})
