"""Makes the blocking client from the asynchronous one, as the package is built."""

import tempfile
from pathlib import Path
from typing import Any

import unasync  # type: ignore[import-untyped]
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

NAMES = {f"Async{name}": name for name in ("Client", "Session", "Files", "Process", "Generator")}
NAMES |= {f"a{name}": name for name in ("close", "read", "iter_bytes", "iter_sse", "closing")}
NAMES |= {"asynccontextmanager": "contextmanager", "_waiting_async": "_waiting", "_async": "_sync"}


class Hook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        source = Path(self.root, "src/mayfly/_async")
        self.made = tempfile.TemporaryDirectory()
        rule = unasync.Rule(str(source), self.made.name, NAMES)
        unasync.unasync_files([str(path) for path in source.glob("*.py")], [rule])
        build_data["force_include"][self.made.name] = "mayfly/_sync"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.made.cleanup()
