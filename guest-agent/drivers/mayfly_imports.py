"""Keeps a project's own `token.py` or `json.py` out of the driver's imports."""

from __future__ import annotations

import os
import sys

LIBRARY = os.path.dirname(os.__file__)


def is_standard(path: str) -> bool:
    return path.startswith(LIBRARY) and not path.endswith("-packages")


OWN_PATH = [os.path.dirname(__file__), *(path for path in sys.path if is_standard(path))]


class standard_library:
    """Within it, the standard library comes before `PYTHONPATH` and all that a cell has added."""

    def __enter__(self) -> None:
        self.path = sys.path
        sys.path = [*OWN_PATH, *self.path]

    def __exit__(self, *error: object) -> None:
        sys.path = self.path
