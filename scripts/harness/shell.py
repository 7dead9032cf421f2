"""Running programs, and telling the user what is going on."""

import abc
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FrameType
from typing import NoReturn, Self

CHECKOUT = Path(__file__).resolve().parents[2]
PROGRESS_PERIOD_S = 20
QUOTED_LINES = 40

Command = Sequence[str | Path]


class Failure(Exception):
    """Something that the user can put right; its text says how."""


class Service(abc.ABC):
    """In a `with`, it is started, and then closed even if it got only part of the way."""

    @abc.abstractmethod
    def start(self) -> None:
        ...

    @abc.abstractmethod
    def close(self) -> None:
        ...

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def say(text: str) -> None:
    print(f"mayfly: {text}", file=sys.stderr, flush=True)


def last_lines(text: str) -> str:
    return "\n".join(text.splitlines()[-QUOTED_LINES:])


def output_of(command: Command) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != 0:
        raise Failure(last_lines(done.stderr or done.stdout) or f"{command[0]} failed")
    return done.stdout


def run_step(title: str, command: Command) -> None:
    """Runs a long step quietly, with a sign of life now and then and its output if it fails."""
    began = time.monotonic()
    with tempfile.NamedTemporaryFile() as log:
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as step:
            try:
                while not has_ended(step, PROGRESS_PERIOD_S):
                    latest = Path(log.name).read_text(errors="replace").strip().split("\n")[-1]
                    say(f"{title}, {time.monotonic() - began:.0f} s: {latest.strip()[:70]}")
            finally:
                step.terminate()
        if step.returncode != 0:
            output = last_lines(Path(log.name).read_text(errors="replace"))
            raise Failure(f"{title} failed:\n{output}")


def has_ended(process: "subprocess.Popen[bytes]", timeout_s: float) -> bool:
    try:
        process.wait(timeout_s)
    except subprocess.TimeoutExpired:
        return False
    return True


def wait_until(
    condition: Callable[[], object], timeout_s: float, what: str, period_s: float = 0.05
) -> None:
    """A long wait looks less often, since each look takes CPU time from what it waits for."""
    began = time.monotonic()
    while not condition():
        waited_s = time.monotonic() - began
        if waited_s > timeout_s:
            raise Failure(f"waited {timeout_s:.0f} s in vain for {what}")
        time.sleep(max(period_s, min(waited_s / 20, 2, timeout_s - waited_s)))


def run_main(main: Callable[[], int]) -> NoReturn:
    """Runs a script, so that it cleans up after a signal as it does after an error."""

    def leave(number: int, frame: FrameType | None) -> NoReturn:
        for each in stop_signals:
            signal.signal(each, lambda number, frame: None)
        sys.exit(128 + number)

    stop_signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    for each in stop_signals:
        signal.signal(each, leave)
    try:
        sys.exit(main())
    except Failure as failure:
        say(str(failure))
        sys.exit(1)
