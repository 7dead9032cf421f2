"""What an exec prints and how it ends. All of it is untrusted."""

import base64
import html
from dataclasses import dataclass, field
from typing import Any, Self

from mayfly.errors import ExecFailedError
from mayfly.models import Artifact, CellError, Refusal

POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
STYLE = "*{font:13px sans-serif;background:#fff;border-collapse:collapse}td,th{padding:4px}"
ENDING = {"exit_code", "timed_out", "oom_killed", "duration_ms", "terminated"}
ENDING |= {"context_restarted", "refused", "artifacts"}


@dataclass(frozen=True)
class Event:
    """`name` is start, stdout, stderr, result, error, gap, paused or exit."""

    name: str
    data: dict[str, Any]

    @property
    def output(self) -> bytes:
        """Of stdout and stderr."""
        if "base64" in self.data:
            return base64.b64decode(self.data["base64"])
        return str(self.data.get("text", "")).encode()


@dataclass
class Result:
    exit_code: int | None = None
    stdout_bytes: bytearray = field(default_factory=bytearray, repr=False)
    stderr_bytes: bytearray = field(default_factory=bytearray, repr=False)
    results: list[dict[str, str]] = field(default_factory=list, repr=False)
    """A cell's values, tables and charts, each by MIME type."""
    error: CellError | None = None
    timed_out: bool = False
    oom_killed: bool = False
    truncated: bool = False
    duration_ms: int = 0
    terminated: str | None = None
    """Why the session has ended under it."""
    context_restarted: bool = False
    refused: list[Refusal] = field(default_factory=list)
    artifacts: list[Artifact] = field(default_factory=list)

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")

    @property
    def text(self) -> str | None:
        """A cell's last value."""
        return self.results[-1].get("text/plain") if self.results else None

    @property
    def charts(self) -> list[bytes]:
        """As PNG."""
        return [base64.b64decode(each["image/png"]) for each in self.results if "image/png" in each]

    def check(self) -> Self:
        """Raises ExecFailedError unless it has succeeded."""
        if self.exit_code != 0:
            raise ExecFailedError(self)
        return self

    def add(self, event: Event) -> None:
        data = event.data
        if event.name == "stdout":
            self.stdout_bytes += event.output
        elif event.name == "stderr":
            self.stderr_bytes += event.output
        elif event.name == "result":
            self.results.append(data["data"])
        elif event.name == "error":
            self.error = {
                "name": data["name"],
                "value": data["value"],
                "traceback": data["traceback"],
            }
        elif event.name == "gap":
            self.truncated = True
        elif event.name == "exit":
            self.truncated |= data.get("truncated", False)
            for name in ENDING & data.keys():
                setattr(self, name, data[name])

    def _repr_html_(self) -> str:
        texts = self.stdout, self.stderr, self.error["traceback"] if self.error else ""
        shown = [f"<pre>{html.escape(text)}</pre>" for text in texts if text]
        return "".join([*shown, *map(bundle_to_html, self.results)])


def bundle_to_html(bundle: dict[str, str]) -> str:
    """A script in a notebook could run code on its machine, so HTML goes in a sandboxed frame."""
    for kind in "image/png", "image/jpeg", "image/svg+xml":
        if kind in bundle:
            is_text = kind == "image/svg+xml"
            data = base64.b64encode(bundle[kind].encode()).decode() if is_text else bundle[kind]
            return f'<img src="data:{kind};base64,{html.escape(data)}">'
    if "text/html" not in bundle:
        return f"<pre>{html.escape(bundle.get('text/plain', ''))}</pre>"
    page = f'<meta http-equiv="Content-Security-Policy" content="{POLICY}"><style>{STYLE}</style>'
    style = f"width:100%;border:0;height:{min(80 + 26 * bundle['text/html'].count('<tr'), 600)}px"
    source = html.escape(page + bundle["text/html"])
    return f'<iframe sandbox style="{style}" srcdoc="{source}"></iframe>'
