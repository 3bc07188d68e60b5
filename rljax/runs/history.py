"""Learning curves: per-iteration metrics, averaged into a bounded number of points."""

import dataclasses
from typing import Any

import numpy as np


@dataclasses.dataclass
class History:
    """The metrics of one run, in bins of `width` iterations.

    NaN means "nothing to report", and a bin with nothing repeats the one before. `episodes` is
    summed, and the metrics named `episode_*` are weighted by it.

    Attributes:
        totals: For each metric, [bins, 2, ...]: its weighted sum, and the sum of the weights.
    """

    steps_per_iteration: int
    iterations: int = 0
    width: int = 1
    totals: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    @property
    def steps(self) -> int:
        """The environment steps taken."""
        return self.iterations * self.steps_per_iteration

    def make_room(self, iterations: int, points: int) -> None:
        """Widen the bins so that a run this long has at most `points`.

        Widths are powers of two, so a run that is extended gets the bins of one that was not.
        """
        factor = 1
        while self.width * factor * points < iterations:
            factor *= 2
        if factor > 1:
            self.width *= factor
            self.totals = {
                name: np.add.reduceat(totals, np.arange(0, len(totals), factor))
                for name, totals in self.totals.items()
            }

    def add(self, metrics: dict[str, np.ndarray], count: int) -> None:
        """Take in the first `count` rows. Sums go in order, so chunks do not change them."""
        bins = (self.iterations + np.arange(count)) // self.width
        self.iterations += count
        updated = {}
        for name, rows in metrics.items():
            rows = rows[:count].astype(np.float64)
            weights: Any = ~np.isnan(rows)
            if name.startswith("episode_") and "episodes" in metrics:
                weights = (weights.T * metrics["episodes"][:count]).T
            updated[name] = totals = np.zeros((bins[-1] + 1, 2, *rows.shape[1:]))
            if name in self.totals:
                totals[: len(self.totals[name])] = self.totals[name]
            terms = np.stack([np.where(weights > 0, rows, 0) * weights, weights], axis=1)
            with np.errstate(invalid="ignore"):
                np.add.at(totals, bins, terms)
        self.totals = updated

    def grid(self) -> np.ndarray:
        """The step at which each bin ends."""
        ends = np.arange(self.width, self.iterations + self.width, self.width)
        return np.minimum(ends, self.iterations) * self.steps_per_iteration

    def curves(self, grid: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """`"step"`, and each metric on it. On another run's grid, NaN past the end of this one."""
        own = self.grid()
        grid = own if grid is None else grid
        curves = {"step": grid}
        bins = np.minimum(np.searchsorted(grid, own), len(grid) - 1)
        for name, totals in self.totals.items():
            merged = np.zeros((len(grid), *totals.shape[1:]))
            with np.errstate(invalid="ignore"):
                np.add.at(merged, bins, totals)
            sums, weights = merged[:, 0], merged[:, 1]
            curves[name] = sums if name == "episodes" else _carried_mean(sums, weights)
            curves[name][bins[-1] + 1 :] = np.nan
        return curves


def _carried_mean(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    means = sums / np.where(weights > 0, weights, np.nan)
    if weights.all():
        return means
    latest = np.maximum.accumulate(((weights > 0).T * np.arange(len(weights))).T)
    return np.take_along_axis(means, latest, axis=0)
