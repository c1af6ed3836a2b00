"""Where values fall along the bars and intervals that the pages draw in CSS."""

from collections.abc import Iterable

from matplotlib.ticker import MaxNLocator

from tfattnrec.plots.text import number


class Scale:
    """From the least to the largest of some values and the origin."""

    def __init__(
        self, values: Iterable[float | None], origin: float = 0, margin: float = 0
    ) -> None:
        known = [origin, *(value for value in values if value is not None)]
        span = (max(known) - min(known)) or 1
        self.origin = origin
        self.low, self.high = min(known) - margin * span, min(known) + (1 + margin) * span

    def at(self, value: float) -> str:
        return f"{100 * (value - self.low) / (self.high - self.low):.2f}%"

    def between(self, start: float, end: float) -> str:
        """The style of an element that reaches from one value to another."""
        return f"left:{self.at(min(start, end))};width:{self.at(self.low + abs(end - start))}"

    def ticks(self) -> dict[float, str]:
        steps = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(self.low, self.high)
        places = len(f"{steps[1] - steps[0]:.8f}".rstrip("0").partition(".")[2])
        inside = (float(step) for step in steps if self.low <= step <= self.high)
        return {step: number(step, places, signed=True) for step in inside}
