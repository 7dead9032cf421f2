"""A client of mayfly, which runs untrusted code in one-use microVMs."""

from mayfly import errors, models
from mayfly._async.client import AsyncClient
from mayfly._async.process import AsyncProcess
from mayfly._async.session import AsyncSession
from mayfly._sync.client import Client
from mayfly._sync.process import Process
from mayfly._sync.session import Session
from mayfly.errors import MayflyError
from mayfly.result import Event, Result

__all__ = [
    "AsyncClient",
    "AsyncProcess",
    "AsyncSession",
    "Client",
    "Event",
    "MayflyError",
    "Process",
    "Result",
    "Session",
    "errors",
    "models",
]
