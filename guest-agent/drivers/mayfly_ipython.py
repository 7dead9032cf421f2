"""Runs cells through IPython, in an image that has it."""

from __future__ import annotations

import contextlib
import sys
import traceback
import warnings
from types import ModuleType
from typing import Any, Callable

import mayfly_display
import mayfly_magics
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.formatters import DisplayFormatter
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config


class Formatter(DisplayFormatter):
    def format(self, value: object, *arguments: Any, **options: Any) -> tuple[Any, Any]:
        forms, metadata = super().format(value, *arguments, **options)
        return {**forms, **mayfly_display.own_forms_of(value)} if forms else forms, metadata


class Publisher(DisplayPublisher):
    def publish(self, data: dict[str, object], *arguments: object, **options: object) -> None:
        mayfly_display.send_forms(data)

    def clear_output(self, wait: bool = False) -> None:
        """What has been sent cannot be taken back."""


class Hook(DisplayHook):
    def write_output_prompt(self) -> None:
        """There is no prompt."""

    def write_format_data(self, forms: dict[str, object], metadata: object = None) -> None:
        mayfly_display.send_forms(forms, is_value=True)


class Shell(InteractiveShell):
    def init_display_formatter(self) -> None:
        self.display_formatter = Formatter(parent=self)
        self.configurables.append(self.display_formatter)

    def init_user_ns(self) -> None:
        """IPython's own `exit` takes no exit code."""
        super().init_user_ns()
        self.push({"exit": sys.exit, "quit": sys.exit}, interactive=False)

    def enable_gui(self, gui: object = None) -> None:
        """There is no screen."""

    def enable_matplotlib(self, gui: object = None) -> tuple[str, str]:
        """Charts are always inline."""
        return "inline", "inline"

    def _tee(self, channel: str) -> contextlib.nullcontext[None]:
        """IPython would keep a copy of all output."""
        return contextlib.nullcontext()

    def system(self, command: str) -> None:
        """With no terminal in between, which would merge the streams and change the line ends."""
        mayfly_magics.run_shell(self.var_expand(command, depth=1))

    def showtraceback(self, exc_tuple: Any = None, *arguments: object, **options: object) -> None:
        self.errors.append((exc_tuple or sys.exc_info())[1])

    def showsyntaxerror(self, *arguments: object, **options: object) -> None:
        self.showtraceback()

    def evaluate(self, source: str, keeps_variables: bool) -> None:
        """Raises the cell's exception. Those that IPython got over, as in `%run`, are printed."""
        self.errors: list[BaseException | None] = []
        try:
            outcome = self.run_cell(source, store_history=True)
        finally:
            if not keeps_variables:
                self.reset()
        fatal = outcome.error_before_exec or outcome.error_in_exec
        for error in self.errors:
            if error is not None and error is not fatal:
                traceback.print_exception(type(error), error, error.__traceback__)
        if fatal is not None:
            raise fatal


def start(main: ModuleType, complete: Callable[[object], object]) -> Shell:
    warnings.filterwarnings("ignore", "To exit: use")
    shell: Shell = Shell.instance(
        config=Config(HistoryManager={"enabled": False}),
        user_module=main,
        display_pub_class=Publisher,
        displayhook_class=Hook,
        display_page=True,
    )
    shell.loop_runner = complete

    def pip(line: str) -> None:
        """Runs pip. No restart is needed after it."""
        mayfly_magics.run_pip(line)

    shell.register_magic_function(pip)
    return shell
