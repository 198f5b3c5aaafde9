"""Small static charts. They hold only numbers and fixed words; colours come from the page's classes."""

import math
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from markupsafe import Markup, escape

Point: TypeAlias = tuple[float, float]

LEFT, RIGHT, TOP, BOTTOM = 52, 12, 8, 36
LARGEST = 1e300


class Axis:
    """Covers `values` between round ticks. Whatever lies beyond is drawn at the edge."""

    def __init__(self, title: str, values: Iterable[float], whole: bool = False) -> None:
        self.title = title
        finite = [value for value in values if abs(value) < LARGEST] or [0.0]
        low, high = min(finite), max(finite)
        if high - low <= 1e-9 * abs(high) + 1 / LARGEST:
            low, high = low - (margin := abs(low) / 10 or 1), high + margin
        rough = max((high - low) / 5, whole)
        power = 10.0 ** math.floor(math.log10(rough))
        self.step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.999)
        first, last = math.floor(low / self.step + 1e-9), math.ceil(high / self.step - 1e-9)
        self.ticks = [number * self.step for number in range(first, last + 1)]

    def share(self, value: float) -> float:
        return min(max((value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 0), 1)

    def label(self, tick: float) -> str:
        size, place = max(map(abs, self.ticks)), math.floor(math.log10(self.step) + 1e-9)
        if 1e-3 <= size < 1e6:
            return f"{tick:,.{max(0, -place)}f}".replace("-", "−")
        return f"{tick:.{math.floor(math.log10(size)) - place + 1}g}".replace("-", "−")


class Chart:
    def __init__(self, x: Axis, y: Axis, width: int = 340, height: int = 230) -> None:
        self.x, self.y, self.width, self.height = x, y, width, height
        self.parts: list[str] = []
        for tick in y.ticks:
            self.level(tick, "grid")
            self._text(y.label(tick), LEFT - 6, self._place(0, tick)[1] + 3, 'text-anchor="end"')
        for tick in x.ticks:
            self._text(x.label(tick), self._place(tick, 0)[0], height - BOTTOM + 14)
        self._text(x.title, (LEFT + width - RIGHT) / 2, height - 5)
        self._text(y.title, -(TOP + height - BOTTOM) / 2, 9, 'transform="rotate(-90)" text-anchor="middle"')

    def line(self, points: Iterable[Point], style: str) -> None:
        if steps := self._steps(points):
            self._path(f"M{' '.join(steps)}", style)

    def level(self, y: float, style: str) -> None:
        self.line([(-math.inf, y), (math.inf, y)], style)

    def dots(self, points: Iterable[Point], style: str) -> None:
        """Strokes of no length with round ends, which take far fewer bytes than circles."""
        self._path("".join(f"M{step}h0" for step in dict.fromkeys(self._steps(points))), f"dots {style}")

    def bars(self, edges: Sequence[float], heights: Sequence[float], style: str) -> None:
        for left, right, height in zip(edges, edges[1:], heights, strict=False):
            self.line([(left, 0), (left, height), (right, height), (right, 0)], style)

    def markup(self) -> Markup:
        label = escape(f"{self.y.title} against {self.x.title}")
        start = f'<svg viewBox="0 0 {self.width} {self.height}" role="img" aria-label="{label}">'
        return Markup("".join([start, *self.parts, "</svg>"]))

    def _place(self, x: float, y: float) -> Point:
        across, up = self.width - LEFT - RIGHT, self.height - TOP - BOTTOM
        return LEFT + across * self.x.share(x), TOP + up * (1 - self.y.share(y))

    def _steps(self, points: Iterable[Point]) -> list[str]:
        return ["{:.1f},{:.1f}".format(*self._place(*point)) for point in points]

    def _path(self, steps: str, style: str) -> None:
        self.parts.append(f'<path class="{style}" d="{steps}"/>')

    def _text(self, text: str, x: float, y: float, attributes: str = 'text-anchor="middle"') -> None:
        self.parts.append(f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(text)}</text>')
