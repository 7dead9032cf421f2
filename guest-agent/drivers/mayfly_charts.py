"""What a matplotlib figure shows, as the data that E2B's SDKs call a chart."""

from __future__ import annotations

import re
from typing import Any

import numpy
from matplotlib import collections, container, dates, patches

UNIT = re.compile(r"\s\((.+?)\)|\[(.+?)\]")


def label_of(artist: Any, usual: str) -> str:
    """matplotlib's own labels begin with an underscore."""
    label = artist.get_label()
    return usual if not label or label.startswith("_") else str(label)


def scale_of(axis: Any) -> str:
    if isinstance(axis.get_major_locator(), dates.DateLocator):
        return "datetime"
    return "categorical" if type(axis.units).__name__ == "UnitData" else str(axis.get_scale())


def values_on(axis: Any, numbers: Any) -> list[object]:
    if scale_of(axis) == "datetime":
        return [dates.num2date(number).isoformat() for number in numbers]
    return [float(number) for number in numbers]


def tick_labels(axis: Any) -> dict[float, str]:
    return {
        place: text.get_text() for place, text in zip(axis.get_ticklocs(), axis.get_ticklabels())
    }


def point_chart(kind: str, axes: Any, series: list[tuple[str, Any]]) -> dict[str, object]:
    elements = []
    for label, pairs in series:
        xs, ys = pairs[numpy.isfinite(pairs).all(axis=1)].T
        points = zip(values_on(axes.xaxis, xs), values_on(axes.yaxis, ys))
        elements.append({"label": label, "points": list(points)})
    chart: dict[str, object] = {"type": kind, "elements": elements}
    for name, axis in ("x", axes.xaxis), ("y", axes.yaxis):
        chart[f"{name}_scale"] = scale_of(axis)
        chart[f"{name}_ticks"] = values_on(axis, axis.get_ticklocs())
        chart[f"{name}_tick_labels"] = list(tick_labels(axis).values())
    return chart


def bars(axes: Any, groups: list[Any]) -> list[dict[str, object]]:
    """A bar is named after the tick in its middle; in a group, after the nearest."""
    elements: list[dict[str, object]] = []
    for number, group in enumerate(groups):
        is_upright = group.orientation != "horizontal"
        axis = axes.xaxis if is_upright else axes.yaxis
        ticks = tick_labels(axis)
        has_names = scale_of(axis) == "categorical" or hasattr(axis.get_major_locator(), "locs")
        for bar, value in zip(group, group.datavalues):
            middle = float(bar.get_center()[0 if is_upright else 1])
            if has_names and ticks:
                label = ticks[min(ticks, key=lambda place: abs(place - middle))]
            else:
                label = (
                    f"{middle:g}"
                    if scale_of(axis) != "datetime"
                    else str(*values_on(axis, [middle]))
                )
            name = label_of(group, f"Group {number}")
            elements.append({"label": label, "group": name, "value": float(value)})
    return elements


def boxes(axes: Any) -> list[dict[str, object]]:
    names = {
        "min": "whislo",
        "first_quartile": "q1",
        "median": "med",
        "third_quartile": "q3",
        "max": "whishi",
    }
    ticks = list(tick_labels(axes.xaxis if axes._mayfly_upright else axes.yaxis).values())
    return [
        {
            "label": ticks[number] if len(ticks) == len(axes._mayfly_boxes) else str(number + 1),
            "outliers": [float(value) for value in box.get("fliers", [])],
            **{name: float(box[key]) for name, key in names.items()},
        }
        for number, box in enumerate(axes._mayfly_boxes)
    ]


def contents(axes: Any) -> dict[str, object]:
    groups = [each for each in axes.containers if isinstance(each, container.BarContainer)]
    wedges = [each for each in axes.patches if isinstance(each, patches.Wedge)]
    dots = [each for each in axes.collections if isinstance(each, collections.PathCollection)]
    lines = [
        each
        for each in axes.lines
        if each.get_transform() is axes.transData and len(each.get_xydata())
    ]
    if hasattr(axes, "_mayfly_boxes"):
        return {"type": "box_and_whisker", "elements": boxes(axes)}
    if groups:
        return {"type": "bar", "elements": bars(axes, groups)}
    if wedges:
        slices = [
            {
                "label": label_of(each, ""),
                "angle": float(abs(each.theta2 - each.theta1)),
                "radius": float(each.r),
            }
            for each in wedges
        ]
        return {"type": "pie", "elements": slices}
    if dots:
        series = [
            (label_of(each, f"Group {n}"), numpy.ma.filled(each.get_offsets(), numpy.nan))
            for n, each in enumerate(dots)
        ]
        return point_chart("scatter", axes, series)
    if lines:
        series = [(label_of(each, f"Line {n}"), each.get_xydata()) for n, each in enumerate(lines)]
        return point_chart("line", axes, series)
    return {"type": "unknown", "elements": []}


def describe_axes(axes: Any) -> dict[str, object]:
    chart = {"title": axes.get_title() or None, **contents(axes)}
    for name, label in ("x", axes.get_xlabel()), ("y", axes.get_ylabel()):
        unit = UNIT.search(label)
        chart[f"{name}_label"], chart[f"{name}_unit"] = label or None, unit and (unit[1] or unit[2])
    return chart


def describe(figure: Any) -> dict[str, object]:
    charts = [describe_axes(axes) for axes in figure.axes if axes.get_label() != "<colorbar>"]
    if len(charts) == 1:
        return charts[0]
    return {"type": "superchart", "title": figure.get_suptitle() or None, "elements": charts}
