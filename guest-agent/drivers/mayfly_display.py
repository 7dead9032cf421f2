"""Values and charts, as the MIME bundles that Jupyter's display protocol gives."""

from __future__ import annotations

import binascii
import functools
import io
import json
import sys

from mayfly_events import clip, send
from mayfly_imports import standard_library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

BUNDLE_BYTES_MAX = 3_000_000
CHART_PIXELS_MAX = 8_000_000
TABLE_CELLS_MAX = 200_000
METHODS = {
    "html": "text/html",
    "markdown": "text/markdown",
    "latex": "text/latex",
    "json": "application/json",
    "svg": "image/svg+xml",
    "png": "image/png",
    "jpeg": "image/jpeg",
}

# Whether this cell's charts and tables come with their data, for E2B's SDKs.
describes = False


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


def is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def describe(value: Any) -> dict[str, object]:
    """What cannot be described is still shown."""
    if not describes:
        return {}
    try:
        if is_a(value, "matplotlib.figure", "Figure"):
            with standard_library():
                import mayfly_charts

            return {"e2b/chart": mayfly_charts.describe(value)}
        if is_a(value, "pandas", "DataFrame") and value.size <= TABLE_CELLS_MAX:
            options = {
                "orient": "values",
                "date_format": "iso",
                "double_precision": 15,
                "default_handler": str,
            }
            columns = {
                str(name): json.loads(each.to_json(**options)) for name, each in value.items()
            }
            return {"e2b/data": columns}
    except Exception as error:
        print(f"mayfly: a result's data is left out: {error!r}", file=sys.stderr)
    return {}


def own_forms_of(value: object) -> dict[str, object]:
    """Those that the value does not give by itself."""
    if not is_a(value, "matplotlib.figure", "Figure"):
        return describe(value)
    try:
        return {"image/png": render_figure(value), **describe(value)}
    finally:
        if "matplotlib.pyplot" in sys.modules:
            sys.modules["matplotlib.pyplot"].close(value)


def forms_of(value: object) -> dict[str, object]:
    forms = {kind: ask(value, f"_repr_{name}_") for name, kind in METHODS.items()}
    bundle = ask(value, "_repr_mimebundle_")
    return {**forms, **(bundle if isinstance(bundle, dict) else {}), **own_forms_of(value)}


def send_forms(forms: dict[str, object], is_value: bool = False) -> None:
    data = {"text/plain": clip(as_text(forms.get("text/plain") or f"<{', '.join(forms)}>"))}
    room = BUNDLE_BYTES_MAX
    for kind, text in ((kind, as_text(form)) for kind, form in forms.items() if form):
        if kind == "text/plain":
            continue
        size = len(json.dumps(text))
        if size <= room:
            data[kind], room = text, room - size
        elif not kind.startswith("e2b/"):
            print(f"mayfly: a result's {kind} is left out: it is over 3 MB", file=sys.stderr)
    send("result", {"data": data, "is_value": is_value})


def display(*values: object, raw: bool = False, _is_value: bool = False, **ignored: object) -> None:
    """Shows each value as a result. With `raw`, each is a bundle already."""
    for value in values:
        forms = value if raw and isinstance(value, dict) else forms_of(value)
        send_forms({**forms, "text/plain": forms.get("text/plain") or repr(value)}, _is_value)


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
    draw_boxes = pyplot.Axes.bxp

    @functools.wraps(draw_boxes)
    def draw_and_keep(axes: Any, bxpstats: Any, *arguments: Any, **options: Any) -> Any:
        """The lines of a box plot no longer say what they stand for."""
        vars(axes).setdefault("_mayfly_boxes", []).extend(bxpstats)
        is_flat = options.get("vert") is False or options.get("orientation") == "horizontal"
        axes._mayfly_upright = not is_flat
        return draw_boxes(axes, bxpstats, *arguments, **options)

    pyplot.Axes.bxp = draw_and_keep


def adapt_pillow(module: ModuleType) -> None:
    vars(module)["show"] = lambda image, *arguments, **options: display(image)


def adapt_ipython(module: ModuleType) -> None:
    if "mayfly_ipython" not in sys.modules:
        vars(module)["display"] = display


class Adapter:
    """Changes these modules once they have been imported, so that they show through us."""

    adaptations = {
        "matplotlib.pyplot": adapt_pyplot,
        "PIL.ImageShow": adapt_pillow,
        "IPython.display": adapt_ipython,
    }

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
