"""The connection to a daemon, and the calls that are about no one session."""

import functools
import os
import random
import ssl
import time
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import IO, Any, Self, Unpack
from urllib.parse import quote

import httpx

from mayfly import _waiting_async, errors
from mayfly.models import AuditRecord, Secret, SessionInfo, Snapshot

DEFAULT_URL = "http://127.0.0.1:7411"
# A snapshot or a resume may take minutes, and says nothing meanwhile.
TIMEOUT = httpx.Timeout(None, connect=30)
NEVER_SENT = httpx.ConnectError, httpx.ConnectTimeout


def new_key() -> dict[str, str]:
    return {"Idempotency-Key": uuid.uuid4().hex}


def segment(name: str) -> str:
    if name in ("", ".", ".."):
        raise ValueError(f"{name!r} is no name")
    return quote(name, safe="")


async def refusal_in(reply: httpx.Response) -> errors.ApiError:
    await reply.aread()
    if reply.headers.get("Content-Type") == "application/problem+json":
        return errors.error_for(reply.json())
    status, title = reply.status_code, reply.reason_phrase
    return errors.ApiError(
        {"type": "", "title": title, "status": status, "detail": f"{status} {title}"}
    )


def may_repeat(error: errors.ApiError, is_safe: bool) -> bool:
    if isinstance(error, errors.RequestInterruptedError):
        return is_safe or error.problem.get("began") is False
    return error.status in (429, 503) or (is_safe and error.status == 502)


class AsyncClient:
    """By default, it reads MAYFLY_URL, MAYFLY_TOKEN and MAYFLY_CA_FILE. It repeats a request that
    was refused for now or cut off, for up to `patience_s`, unless it might then happen twice."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        ca_file: str | None = None,
        patience_s: float = 60,
    ) -> None:
        token = (token or os.environ.get("MAYFLY_TOKEN", "")).strip()
        ca_file = ca_file or os.environ.get("MAYFLY_CA_FILE")
        if not token:
            raise errors.MayflyError("set MAYFLY_TOKEN, or pass a token")
        self.url = url or os.environ.get("MAYFLY_URL") or DEFAULT_URL
        self.patience_s = patience_s
        self._has_reached = False
        self._http = httpx.AsyncClient(
            base_url=f"{self.url.rstrip('/')}/v1",
            headers={"Authorization": f"Bearer {token}"},
            verify=ssl.create_default_context(cafile=ca_file or None),
            timeout=TIMEOUT,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=100),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    async def _send(
        self, method: str, path: str, file: IO[bytes] | None, **options: Any
    ) -> httpx.Response:
        is_safe = method != "POST" or "Idempotency-Key" in options.get("headers", {})
        deadline, delay_s = time.monotonic() + self.patience_s, 0.1
        while True:
            if file:
                options["content"] = _waiting_async.pieces(file)
            wait_s = delay_s
            error: errors.MayflyError
            try:
                reply = await self._http.send(
                    self._http.build_request(method, path, **options), stream=True
                )
                self._has_reached = True
                if reply.is_success:
                    return reply
                error = await refusal_in(reply)
                is_passing = may_repeat(error, is_safe)
                if reply.headers.get("Retry-After", "").isdigit():
                    wait_s = int(reply.headers["Retry-After"])
            except httpx.TransportError as cause:
                error = errors.ConnectionFailedError(f"cannot reach {self.url}: {cause!r}")
                is_passing = self._has_reached if isinstance(cause, NEVER_SENT) else is_safe
            if not is_passing or time.monotonic() + wait_s > deadline:
                raise error
            await _waiting_async.sleep(wait_s * random.uniform(1, 1.5))
            delay_s = min(2 * delay_s, 2)

    @asynccontextmanager
    async def stream(
        self, method: str, path: str, *, file: IO[bytes] | None = None, **options: Any
    ) -> AsyncIterator[httpx.Response]:
        """For any route under /v1. The options are httpx's: json, content, params and headers."""
        reply = await self._send(method, path, file, **options)
        try:
            yield reply
        except httpx.TransportError as cause:
            raise errors.ConnectionFailedError(f"the answer was cut off: {cause!r}") from cause
        finally:
            await reply.aclose()

    async def call(self, method: str, path: str, **options: Any) -> Any:
        """The same, for an answer in JSON or with no body."""
        async with self.stream(method, path, **options) as reply:
            return reply.json() if await reply.aread() else None

    async def items(self, route: str, /, **query: Any) -> list[Any]:
        """Of all the pages of a list."""
        found: list[Any] = []
        query = {name: value for name, value in query.items() if value is not None}
        while True:
            page = await self.call("GET", route, params={**query, "limit": 1000})
            found += page["items"]
            if not page["next"]:
                return found
            query["cursor"] = page["next"]

    async def sessions(
        self, labels: Mapping[str, str] | None = None, state: str | None = None
    ) -> list[SessionInfo]:
        pairs = [f"{name}={value}" for name, value in (labels or {}).items()]
        return await self.items("sessions", label=pairs, state=state)

    async def delete_session(self, session_id: str) -> None:
        await self.call("DELETE", f"sessions/{segment(session_id)}")

    async def snapshots(self, name: str | None = None) -> list[Snapshot]:
        return await self.items("snapshots", name=name)

    async def delete_snapshot(self, snapshot_id: str) -> None:
        await self.call("DELETE", f"snapshots/{segment(snapshot_id)}")

    async def put_secret(self, tenant: str, name: str, **secret: Unpack[Secret]) -> None:
        await self.call("PUT", f"tenants/{segment(tenant)}/secrets/{segment(name)}", json=secret)

    async def delete_secret(self, tenant: str, name: str) -> None:
        await self.call("DELETE", f"tenants/{segment(tenant)}/secrets/{segment(name)}")

    async def audit(self, **filters: str) -> list[AuditRecord]:
        """By session, tenant, destination, kind or since."""
        return await self.items("audit", **filters)


@functools.lru_cache(maxsize=16)
def client_for(scope: object, *variables: str | None) -> AsyncClient:
    return AsyncClient()


def usual_client() -> AsyncClient:
    names = "MAYFLY_URL", "MAYFLY_TOKEN", "MAYFLY_CA_FILE"
    return client_for(_waiting_async.scope(), *map(os.environ.get, names))
