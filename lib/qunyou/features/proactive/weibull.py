"""A Weibull distribution cut to a range, with its scale solved for a given mean."""

import math
import random
from dataclasses import dataclass
from functools import lru_cache

_SLICES = 200
_HALVINGS = 50
# A scale this many times the range's top gives the largest mean that the shape can have.
_WIDEST = 1000
# Where the survival has fallen to e^-40 of what it was, the rest adds nothing to the mean.
_NEGLIGIBLE = 40


@dataclass(frozen=True)
class Weibull:
    low: float
    high: float
    shape: float
    scale: float

    def draw(self, rng: random.Random) -> float:
        # From the hazard beyond `low`, since the plain survival underflows far out in the tail.
        start = (self.low / self.scale) ** self.shape
        extra = -math.log1p(rng.random() * math.expm1(start - self._hazard(self.high)))
        return min(max(self.scale * math.pow(start + extra, 1 / self.shape), self.low), self.high)

    def mean(self) -> float:
        """`low`, plus the integral of the survival by Simpson's rule."""
        start = self._hazard(self.low)
        end = min(self.high, self.scale * math.pow(start + _NEGLIGIBLE, 1 / self.shape))
        step, whole = (end - self.low) / _SLICES, math.expm1(start - self._hazard(self.high))
        total = 0.0
        for index in range(_SLICES + 1):
            survival = 1 - math.expm1(start - self._hazard(self.low + index * step)) / whole
            total += survival * (1 if index in (0, _SLICES) else 4 if index % 2 else 2)
        return self.low + total * step / 3

    def _hazard(self, time: float) -> float:
        return math.pow(time / self.scale, self.shape)


@lru_cache(maxsize=64)
def solve(low: float, high: float, shape: float, mean_ratio: float) -> Weibull | None:
    """The one whose mean lies `mean_ratio` of the way up the range; None if there is none."""
    target, small, large = low + mean_ratio * (high - low), high / _WIDEST**2, high * _WIDEST
    if high - low < 1e-6 * high or Weibull(low, high, shape, large).mean() < target:
        return None
    for _ in range(_HALVINGS):  # The mean grows with the scale.
        middle = math.sqrt(small * large)
        too_low = Weibull(low, high, shape, middle).mean() < target
        small, large = (middle, large) if too_low else (small, middle)
    return Weibull(low, high, shape, large)
