"""The same steps as in _waiting.py, for the asynchronous client."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import IO, TypeVar

from mayfly._waiting import PIECE_BYTES

T = TypeVar("T")


def scope() -> object:
    return asyncio.get_running_loop()


async def sleep(seconds: float) -> None:
    await asyncio.sleep(seconds)


async def offload(work: Callable[[], T]) -> T:
    return await asyncio.to_thread(work)


async def pieces(file: IO[bytes]) -> AsyncIterator[bytes]:
    file.seek(0)
    while piece := await asyncio.to_thread(file.read, PIECE_BYTES):
        yield piece
