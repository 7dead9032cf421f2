"""Values and charts, as the MIME bundles that Jupyter's display protocol gives."""

from __future__ import annotations

import binascii
import io
import json
import sys

from mayfly_events import clip, send

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

BUNDLE_BYTES_MAX = 3_000_000
CHART_PIXELS_MAX = 8_000_000
METHODS = {
    "html": "text/html",
    "markdown": "text/markdown",
    "latex": "text/latex",
    "json": "application/json",
    "svg": "image/svg+xml",
    "png": "image/png",
    "jpeg": "image/jpeg",
}


def as_text(form: object) -> str:
    if isinstance(form, bytes):
        return binascii.b2a_base64(form, newline=False).decode()
    return form if isinstance(form, str) else json.dumps(form, default=str)


def ask(value: object, method: str) -> Any:
    """A class has the method too, and some objects claim to have any."""
    try:
        form = getattr(value, method)() if hasattr(type(value), method) else None
    except Exception:
        return None
    return form[0] if isinstance(form, tuple) and form else form


def render_figure(figure: Any) -> bytes:
    width, height = figure.get_size_inches()
    dots = min(figure.dpi, (CHART_PIXELS_MAX / (width * height)) ** 0.5)
    while True:
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=dots, bbox_inches="tight")
        if png.tell() < BUNDLE_BYTES_MAX * 2 // 3:
            return png.getvalue()
        dots *= 0.7


def forms_of(value: object) -> dict[str, object]:
    if isinstance(value, getattr(sys.modules.get("matplotlib.figure"), "Figure", ())):
        try:
            return {"image/png": render_figure(value)}
        finally:
            if "matplotlib.pyplot" in sys.modules:
                sys.modules["matplotlib.pyplot"].close(value)
    forms = {kind: ask(value, f"_repr_{name}_") for name, kind in METHODS.items()}
    bundle = ask(value, "_repr_mimebundle_")
    return {**forms, **bundle} if isinstance(bundle, dict) else forms


def display(*values: object, raw: bool = False, _is_value: bool = False, **ignored: object) -> None:
    """Shows each value as a result. With `raw`, each is a bundle already."""
    for value in values:
        forms = value if raw and isinstance(value, dict) else forms_of(value)
        data = {"text/plain": clip(as_text(forms.get("text/plain") or repr(value)))}
        room = BUNDLE_BYTES_MAX
        for kind, text in ((kind, as_text(form)) for kind, form in forms.items() if form):
            size = len(json.dumps(text))
            if size > room:
                print(f"mayfly: a result's {kind} is left out: it is over 3 MB", file=sys.stderr)
            elif kind != "text/plain":
                data[kind], room = text, room - size
        send("result", {"data": data, "is_value": _is_value})


def show_figures(*arguments: object, **options: object) -> None:
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot and hasattr(pyplot, "get_fignums"):
        for figure in map(pyplot.figure, pyplot.get_fignums()):
            if figure.axes or figure.images or figure.texts or figure.artists:
                display(figure)
            pyplot.close(figure)


def adapt_pyplot(pyplot: ModuleType) -> None:
    vars(pyplot)["show"] = show_figures
    pyplot.Figure.show = lambda figure, warn=True: display(figure)


def adapt_ipython(module: ModuleType) -> None:
    vars(module)["display"] = display


class Adapter:
    """Changes these modules once they have been imported, so that they show through us."""

    adaptations = {"matplotlib.pyplot": adapt_pyplot, "IPython.display": adapt_ipython}

    def find_spec(self, name: str, path: Any, target: object = None) -> ModuleSpec | None:
        if name not in self.adaptations:
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        if not spec:
            return None
        execute = spec.loader.exec_module

        def execute_and_adapt(module: ModuleType) -> None:
            execute(module)
            self.adaptations[name](module)

        spec.loader.exec_module = execute_and_adapt
        found: ModuleSpec = spec
        return found


sys.meta_path.insert(0, Adapter())
