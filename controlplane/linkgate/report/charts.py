"""The report's charts, as SVG. Users' names stay in the page around them, as ordinary text."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from io import BytesIO
from itertools import cycle
from typing import Any

import matplotlib.style
from matplotlib import colormaps, dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, StrMethodFormatter

from linkgate.calibration.factors import wilson_interval
from linkgate.report.data import (
    AGES,
    OLDEST_AGE,
    Bar,
    Deploy,
    Period,
    Reliability,
    Trajectory,
    Waiting,
)

_STYLE: Any = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#8a8f98",
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "grid.color": "#e8eaed",
    "legend.fontsize": 8,
    "legend.frameon": False,
    "svg.hashsalt": "linkgate",
    "text.parse_math": False,
}
_CLAIMED, _CALIBRATED, _GREY, _ALARM = "#d55e00", "#0072b2", "#8a8f98", "#c1121f"
# In the order of stacking. Blues were stored.
_VERDICTS = {
    "passed": _CALIBRATED,
    "downgraded": "#7cc0ea",
    "weaker_claim": "#b8d8c8",
    "outranked": "#009e73",
    "conflict": "#00513b",
    "disagreement": "#a3b018",
    "speculative": "#e69f00",
    "weak_evidence": "#f0d94a",
    "score_drop": "#7b4397",
    "verified_downgrade": "#cc79a7",
    "pending_review": "#cdb9e0",
    "tier_mismatch": _CLAIMED,
    "invalid_fields": "#7f1d1d",
    "empty_evidence": "#a98467",
    "retracted": "#222222",
}
_AGE_COLOURS = ("#f5d59a", "#e69f00", _CLAIMED, "#7f1d1d")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MOST_NAMED = 10  # bands in a legend, and versions above a chart
_BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}


@contextmanager
def _chart(width: float, height: float) -> Iterator[Axes]:
    """A user's matplotlibrc has no say, and pyplot's global state is left alone."""
    with matplotlib.style.context(["default", _STYLE]):
        yield Figure(figsize=(width, height), layout="constrained").add_subplot()


def _svg(axes: Axes) -> bytes:
    file = BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue()


def _days(moment: datetime) -> float:
    """Matplotlib's dates count days from 1970."""
    return moment.timestamp() / 86400


def _time_axis(axes: Axes, start: float, end: float, ticks: int) -> None:
    """A span under three seconds is widened, so that no two ticks read the same."""
    margin = max(end - start, 3 / 86400) * 0.02 + max(0, 3 / 86400 - (end - start)) / 2
    axes.set_xlim(start - margin, end + margin)
    days = end - start
    pattern = "%H:%M:%S" if days < 0.01 else "%H:%M" if days < 1 else "%d %b\n%H:%M"
    pattern = pattern if days < 6 else "%d %b\n%Y"
    locator = dates.AutoDateLocator(UTC, minticks=2, maxticks=ticks)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda x, _: (_EPOCH + timedelta(seconds=round(x * 86400))).strftime(pattern))
    )


def _count_axis(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def decisions(bars: list[Bar], over: Period) -> bytes:
    unit, width = over.bar
    days = width.total_seconds() / 86400
    stacked = Counter[float]()
    with _chart(11, 2.9) as axes:
        present = {bar.verdict for bar in bars}
        for verdict in [*(v for v in _VERDICTS if v in present), *sorted(present - set(_VERDICTS))]:
            counts = Counter[float]()
            for bar in bars:
                if bar.verdict == verdict:
                    counts[_days(bar.start) + days / 2] += bar.decisions
            axes.bar(
                list(counts),
                list(counts.values()),
                days * 0.9,
                [stacked[x] for x in counts],
                color=_VERDICTS.get(verdict, _GREY),
                label=verdict[:30],
            )
            stacked += counts
        _time_axis(axes, min(stacked) - days / 2, max(stacked) + days / 2, 10)
        _count_axis(axes.yaxis)
        axes.set(ylabel=f"decisions per {unit}", ylim=(0, max(stacked.values()) * 1.05))
        axes.grid(False, axis="x")
        axes.legend(reverse=True, **_BESIDE)
        return _svg(axes)


def reliability(matcher: Reliability) -> bytes:
    with _chart(3.5, 3.4) as axes:
        axes.plot([0, 100], [0, 100], color=_GREY, linestyle=":", linewidth=1)
        handles = []
        for label, bins, colour, marker in (
            ("as claimed", matcher.claimed, _CLAIMED, "s"),
            ("as calibrated", matcher.calibrated, _CALIBRATED, "o"),
        ):
            points = [100 * b.score for b in bins], [100 * b.observed for b in bins]
            areas = [14 + 300 * each.pairs / matcher.pairs for each in bins]
            for each in bins:
                low, high = wilson_interval(each.observed * each.pairs, each.pairs) or (0, 1)
                axes.vlines(100 * each.score, 100 * low, 100 * high, colors=colour, linewidth=0.8)
            axes.plot(*points, color=colour, linewidth=1, alpha=0.3)
            axes.scatter(*points, areas, colour, marker=marker, alpha=0.8, linewidths=0, zorder=3)
            handles.append(Line2D([], [], color=colour, marker=marker, markersize=5, label=label))
        axes.set(xlim=(-5, 106), ylim=(-5, 106), xlabel="score", ylabel="true links (%)")
        axes.legend(handles=handles, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
        return _svg(axes)


def factors(trajectory: Trajectory, deploys: list[Deploy], over: Period) -> bytes:
    start, end = _days(over.start), _days(over.end)
    moved = [line for line in trajectory.lines if len(set(line.factors)) > 1]
    named = len(moved) <= _MOST_NAMED
    palette = cycle(map(colormaps["tab10"], (0, 1, 2, 4, 5, 6, 8, 9, 3, 7)))
    with _chart(5.4, 2.8) as axes:
        for line in reversed(trajectory.lines):
            times, values = list(map(_days, line.times)), line.factors
            if line.in_force:
                times, values = [*times, end], [*values, values[-1]]
            style: dict[str, Any] = {"color": "#c9cdd3", "zorder": 1.9}
            if line in moved and named:
                band = f"{line.band}-{line.top}" if line.band < line.top else line.band
                style = {"color": next(palette), "label": f"claims of {band}"}
            elif line in moved:
                style = {"color": colormaps["viridis"](1 - line.band / 100)}
            axes.step(times, values, where="post", linewidth=1.4, **style)
        if not named:
            for band in (100, 50, 0):
                axes.plot(
                    [], [], color=colormaps["viridis"](1 - band / 100), label=f"claims near {band}"
                )
        if len(moved) < len(trajectory.lines):
            axes.plot([], [], color="#c9cdd3", label="never moved")
        _mark_deploys(axes, deploys, end - start)
        if trajectory.anomalies:
            marks = list(map(_days, trajectory.anomalies))
            axes.plot(marks, [0.03] * len(marks), "^", color=_ALARM, label="anomaly")
        axes.set(ylim=(-0.03, 1.04), ylabel="factor")
        _time_axis(axes, start, end, 5)
        axes.grid(False, axis="x")
        axes.legend(**_BESIDE)
        return _svg(axes)


def _mark_deploys(axes: Axes, deploys: list[Deploy], span: float) -> None:
    for amendment, label, colour in ((False, "policy", "#555555"), (True, "amendment", _ALARM)):
        if marks := [_days(each.at) for each in deploys if each.amendment == amendment]:
            axes.vlines(
                marks, -0.03, 1.04, colors=colour, linestyles="--", linewidth=0.8, label=label
            )
    last_named = float("inf")
    for each in reversed(deploys):
        if last_named - _days(each.at) > span / _MOST_NAMED:
            last_named = _days(each.at)
            axes.text(last_named, 1.05, f"v{each.version}", ha="center", va="bottom", fontsize=8)


def backlog(waiting: list[Waiting]) -> bytes:
    reasons = sorted({str(each.reason) for each in waiting}, reverse=True)
    left = [0] * len(reasons)
    with _chart(11, 0.9 + 0.25 * len(reasons)) as axes:
        for age, colour in zip((*AGES, OLDEST_AGE), _AGE_COLOURS, strict=True):
            counts = [
                sum(each.items for each in waiting if (str(each.reason), each.age) == (reason, age))
                for reason in reasons
            ]
            if any(counts):
                axes.barh(range(len(reasons)), counts, 0.6, left, color=colour, label=age)
                left = [sum(pair) for pair in zip(left, counts, strict=True)]
        axes.set_yticks(range(len(reasons)), [reason[:30] for reason in reasons])
        axes.set(xlabel="open items", xlim=(0, max(left) * 1.03), ylim=(-0.6, len(reasons) - 0.4))
        _count_axis(axes.xaxis)
        axes.grid(False, axis="y")
        axes.legend(**_BESIDE)
        return _svg(axes)
