"""Runs Python cells, as docs/internals/protocols.md says: `python3 -u python.py FOLDER`.

It needs nothing but Python 3.8, and imports as little as it can before a cell needs it.
"""

from __future__ import annotations

import sys

from mayfly_imports import standard_library

with standard_library():
    import _ast
    import builtins
    import functools
    import gc
    import io
    import linecache
    import os
    import signal
    import site
    import time
    import traceback
    from types import CodeType, ModuleType

    import mayfly_display
    import mayfly_magics
    from mayfly_events import ERROR_VALUE_MAX, ORDERS_FD, clip, send

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

CO_COROUTINE = 0x80
DRIVERS = os.path.dirname(__file__)
PRINT = print


def is_own(path: str) -> bool:
    return path.startswith(DRIVERS) or path.endswith("/IPython/core/interactiveshell.py")


def start_ipython(
    main: ModuleType, complete: Callable[[object], object]
) -> Callable[[str, bool], None] | None:
    """What runs a cell, if the image has IPython."""
    with standard_library():
        try:
            import mayfly_ipython
        except ImportError:
            return None
        return mayfly_ipython.start(main, complete).evaluate


class Interpreter:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.pid = os.getpid()
        self.main = sys.modules["__main__"] = ModuleType("__main__")
        self.sources: dict[str, str] = {}
        self.is_running = False
        self.loop: object = None
        self.ipython = start_ipython(self.main, self.complete)

    def on_interrupt(self, number: int, frame: object) -> None:
        if self.is_running:
            raise KeyboardInterrupt

    def complete(self, coroutine: object) -> object:
        """One loop serves all cells, so that what one has opened the next can use."""
        with standard_library():
            import asyncio

        if not isinstance(self.loop, asyncio.AbstractEventLoop) or self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        assert asyncio.iscoroutine(coroutine)
        task = self.loop.create_task(coroutine)
        try:
            return self.loop.run_until_complete(task)
        finally:
            task.cancel()

    def run_code(self, code: CodeType, namespace: dict[str, object]) -> object:
        value = eval(code, namespace)
        return self.complete(value) if code.co_flags & CO_COROUTINE else value

    def evaluate(self, source: str, namespace: dict[str, object]) -> None:
        source = mayfly_magics.unindent(source)
        name, flags = f"<cell {len(self.sources) + 1}>", _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self.sources[name] = source
        self.offer_sources()
        tree = mayfly_magics.parse(source, name, flags)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], _ast.Expr) else None
        self.run_code(compile(tree, name, "exec", flags, dont_inherit=True), namespace)
        if not isinstance(last, _ast.Expr):
            return
        code = compile(_ast.Expression(last.value), name, "eval", flags, dont_inherit=True)
        value = self.run_code(code, namespace)
        if value is not None and not source.rstrip().endswith(";"):
            namespace["_"] = value
            mayfly_display.display(value, _is_value=True)

    def offer_sources(self) -> None:
        """To tracebacks, warnings and `inspect`."""
        for name, source in self.sources.items():
            if name not in linecache.cache:
                linecache.cache[name] = (len(source), None, source.splitlines(True), name)

    def report(self, error: BaseException) -> None:
        self.offer_sources()
        try:
            value = str(error)
        except Exception:
            value = object.__repr__(error)
        try:
            with standard_library():
                summary = traceback.TracebackException.from_exception(error)
                frames = summary.stack
                frames[:] = [each for each in frames if not is_own(each.filename)]
                text = "".join(summary.format())
        except Exception:
            # A cell can break any module that this needs, and must still keep its variables.
            text = f"{type(error).__name__}: {value}\n"
        value = clip(value, ERROR_VALUE_MAX)
        send("error", {"name": type(error).__name__, "value": value, "traceback": clip(text)})

    def run(self, flags: str, cwd: str) -> int:
        try:
            self.is_running = True
            try:
                if cwd:
                    os.chdir(cwd)
                with open(f"{self.folder}/cell", encoding="utf-8-sig") as cell:
                    source = cell.read()
                if self.ipython:
                    self.ipython(mayfly_magics.unindent(source), "w" not in flags)
                else:
                    self.evaluate(source, {} if "w" in flags else vars(self.main))
            finally:
                mayfly_display.show_figures()
                self.is_running = False
        except SystemExit as leaving:
            if isinstance(leaving.code, int) or leaving.code is None:
                return (leaving.code or 0) & 0xFF
            print(leaving.code, file=sys.stderr)
            return 1
        except BaseException as error:
            self.is_running = False
            self.report(error)
            return 1
        return 0

    def warm_up(self, flags: str, cwd: str) -> int:
        """A session that sets a variable which a preloaded module read needs a fresh process."""
        names: dict[str, bool] = {}
        kind = type(os.environ)
        look_up = getattr(kind, "__getitem__")

        def note(variables: object, name: str | bytes) -> object:
            names[os.fsdecode(name)] = True
            return look_up(variables, name)

        setattr(kind, "__getitem__", note)
        status = self.run(flags, cwd)
        setattr(kind, "__getitem__", look_up)
        names.pop("PATH", None)
        send("read_early", names)
        return status

    def take_order(self) -> int:
        with open(f"{self.folder}/order", encoding="utf-8") as order:
            flags, cwd, *changes = order.read().split("\0")[:-1]
        for name, is_set, value in (change.partition("=") for change in changes):
            if is_set:
                os.environ[name] = value
            else:
                os.environ.pop(name, None)
            if name == "TZ":
                time.tzset()
        if "s" in flags:
            reseed()
        mayfly_display.describes = "d" in flags
        sys.stdin = open(0, encoding="utf-8", closefd=False)
        mayfly_magics.notice_new_packages()
        signal.signal(signal.SIGINT, self.on_interrupt)

        status = self.warm_up(flags, cwd) if "f" in flags else self.run(flags, cwd)
        if os.getpid() != self.pid:
            os._exit(status)
        while "w" in flags and self.sources:
            linecache.cache.pop(self.sources.popitem()[0], None)
        if "f" in flags:
            # A collection writes to every object that it visits, which would copy shared pages.
            gc.collect()
            gc.freeze()
        return status


def reseed() -> None:
    for name in "random", "numpy.random":
        if name in sys.modules:
            sys.modules[name].seed()
    if "_ssl" in sys.modules:
        sys.modules["_ssl"].RAND_add(os.urandom(32), 32)
    if "tempfile" in sys.modules:
        vars(sys.modules["tempfile"])["_name_sequence"] = None


@functools.wraps(print)
def print_at_once(*values: object, file: Any = None, flush: bool = False, **options: Any) -> None:
    """Output has no buffer, so each part of a line would be an event of its own."""
    if file is None or file is sys.stdout or file is sys.stderr:
        line = io.StringIO()
        PRINT(*values, file=line, **options)
        values, options = (line.getvalue(),), {"end": ""}
    PRINT(*values, file=file, flush=flush, **options)


def first_package_folder() -> int:
    places = (place for place, path in enumerate(sys.path) if path.endswith("-packages"))
    return next(places, len(sys.path))


def add_user_site() -> None:
    """Python leaves it off its path if it is missing, as it is before pip's first run."""
    folder = site.getusersitepackages()
    if site.ENABLE_USER_SITE and folder not in sys.path:
        try:
            os.makedirs(folder, exist_ok=True)
        except OSError:
            return
        sys.path.insert(first_package_folder(), folder)


def serve() -> None:
    # The usual two close standard input.
    vars(builtins).update(exit=sys.exit, quit=sys.exit)
    vars(builtins).update(display=mayfly_display.display, print=print_at_once)
    interpreter = Interpreter(sys.argv[1])
    sys.argv = [""]
    del sys.path[0]
    add_user_site()
    # As in Jupyter, the working folder comes after the standard library and before the packages.
    sys.path.insert(first_package_folder(), "")
    for fd in range(3, 6):
        os.set_inheritable(fd, False)
    signal.signal(signal.SIGINT, interpreter.on_interrupt)
    send("ready", True)
    while os.read(ORDERS_FD, 1):
        send("done", interpreter.take_order())


# This module's own variables must outlive its place as __main__.
sys.modules["mayfly_driver"] = sys.modules[__name__]
serve()
