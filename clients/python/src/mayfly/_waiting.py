"""The few steps that the blocking client takes in its own way."""

import os
import time
from collections.abc import Callable, Iterator
from typing import IO, TypeVar

T = TypeVar("T")
PIECE_BYTES = 1 << 20


def scope() -> object:
    """Within which connections can be shared."""
    return os.getpid()


def sleep(seconds: float) -> None:
    time.sleep(seconds)


def offload(work: Callable[[], T]) -> T:
    return work()


def pieces(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    while piece := file.read(PIECE_BYTES):
        yield piece
