"""The race's chart, as SVG: time and duplicates, by how many zones have stock."""

import math
from statistics import mean

from tests.benchmarks import cases

_LINES = {  # Okabe and Ito's colours, which colour-blind readers can tell apart
    "1": ("one at a time", "#999999", 2),
    "6": ("a pool of 6", "#E69F00", 2),
    "all": ("all at once", "#009E73", 2),
    "auto": ("auto", "#0072B2", 3.5),
}
_WIDTH, _HEIGHT = 860, 400
_PANEL_WIDTH, _TOP, _BOTTOM = 340, 100, 340


def draw(by_level):
    """From each strategy's trials, by the number of stocked zones."""

    def series(measure):
        return {name: [measure(trials[name]) for trials in by_level.values()] for name in _LINES}

    times, waste = series(lambda trials: mean(cases.seconds(trials))), series(cases.duplicates)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" font-family="sans-serif" '
        'font-size="13" fill="#222">',
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="white"/>',
        _text(20, 28, "Hunting for one L4 in 44 zones, with an empty journal (simulated)", 'font-size="17"'),
        *_legend(),
        *_panel(60, "Mean seconds to the GPU (log scale)", by_level, times, (20, 40, 80, 160, 320), math.log),
        *_panel(490, "Mean duplicates", by_level, waste, (0, 10, 20, 30, 40, 50), float),
        "</svg>\n",
    ]
    return "\n".join(parts)


def _legend():
    for n, (label, colour, width) in enumerate(reversed(_LINES.values())):
        x = 20 + 140 * n
        yield f'<path d="M{x} 50h24" stroke="{colour}" stroke-width="{width}"/>'
        yield _text(x + 30, 54, label)


def _panel(left, title, levels, series, ticks, scale):
    def y_of(value):
        share = (scale(value) - scale(ticks[0])) / (scale(ticks[-1]) - scale(ticks[0]))
        return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)

    xs = [round(left + _PANEL_WIDTH * math.log(level) / math.log(max(levels)), 1) for level in levels]
    yield _text(left, _TOP - 14, title, 'font-weight="bold"')
    for tick in ticks:
        yield f'<path d="M{left} {y_of(tick)}h{_PANEL_WIDTH}" stroke="#e3e3e3"/>'
        yield _text(left - 10, y_of(tick) + 4, tick, 'text-anchor="end"')
    for x, level in zip(xs, levels, strict=True):
        yield _text(x, _BOTTOM + 20, level, 'text-anchor="middle"')
    yield _text(left + _PANEL_WIDTH / 2, _BOTTOM + 42, "Zones with stock", 'text-anchor="middle"')
    for name, values in series.items():
        _, colour, width = _LINES[name]
        points = " ".join(f"{x},{y_of(value)}" for x, value in zip(xs, values, strict=True))
        yield f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def _text(x, y, text, style=""):
    return f'<text x="{x}" y="{y}" {style}>{text}</text>'
