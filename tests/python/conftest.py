"""What the tests of Python's clients share. tests/e2e/test_clients.py runs them, each in the
environment that it needs, in a sealed network namespace."""

import asyncio
import inspect
import os
import re
import socket
import threading

import pytest

# With a URL unset, an SDK would call its maker's service, unless it has a domain of ours.
OURS = r"https?://(127\.0\.0\.1|api\.own\.test):\d+"
assert re.fullmatch(OURS, os.environ["E2B_API_URL"])
assert re.fullmatch(f"({OURS})?", os.environ["E2B_SANDBOX_URL"])
assert os.environ["E2B_DOMAIN"] in ("own.test", "mayfly.invalid")
assert {name for _, name in socket.if_nameindex()} <= {"lo", "wan"}

LOOP = asyncio.new_event_loop()
threading.Thread(target=LOOP.run_forever, daemon=True).start()


class Awaited:
    """Makes an asynchronous client look like its blocking twin, so that one test drives both."""

    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return awaited(getattr(self.inner, name))

    def __call__(self, *arguments, **options):
        async def call():
            result = self.inner(*unwrapped(arguments), **unwrapped(options))
            return await result if inspect.isawaitable(result) else result

        return awaited(asyncio.run_coroutine_threadsafe(call(), LOOP).result())

    def __enter__(self):
        return self.__getattr__("__aenter__")()

    def __exit__(self, *exception):
        return self.__getattr__("__aexit__")(*exception)


def unwrapped(value):
    if isinstance(value, dict):
        return {name: unwrapped(each) for name, each in value.items()}
    if isinstance(value, tuple):
        return tuple(map(unwrapped, value))
    return value.inner if isinstance(value, Awaited) else value


def awaited(value):
    if isinstance(value, list):
        return list(map(awaited, value))
    is_async = "async" in f"{type(value).__module__}.{type(value).__name__}".lower()
    return Awaited(value) if callable(value) or is_async else value


@pytest.fixture(params=["sync", "async"], scope="module")
def flavour(request):
    return request.param


@pytest.fixture(scope="module")
def pick(flavour):
    """Gives a module's class of that name, or its asynchronous twin."""
    if flavour == "sync":
        return getattr
    return lambda module, name: Awaited(getattr(module, f"Async{name}"))
