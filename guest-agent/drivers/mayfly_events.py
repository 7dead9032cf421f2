"""What the Python driver tells the agent."""

from __future__ import annotations

import json
import os
import sys

EVENTS_FD, ORDERS_FD, RECEIPTS_FD = 3, 4, 5
TEXT_MAX = 32768
# smolagents carries its final answer there.
ERROR_VALUE_MAX = 3_000_000


def clip(text: str, most: int = TEXT_MAX) -> str:
    """Past the usual limit, it is the JSON that must fit."""
    if len(text) <= TEXT_MAX or (most > TEXT_MAX and len(json.dumps(text[: most + 1])) <= most):
        return text
    return f"{text[: TEXT_MAX // 2]}...{text[-TEXT_MAX // 2 :]}"


def send(kind: str, event: object) -> None:
    """The first newline ends a line that an interrupt has cut short."""
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except Exception:
            """A cell may have closed it, or put anything in its place."""
    line = f"\n{json.dumps({kind: event}, ensure_ascii=False)}\n".encode(errors="replace")
    while line:
        line = line[os.write(EVENTS_FD, line) :]
    if kind == "result":
        os.read(RECEIPTS_FD, 1)
