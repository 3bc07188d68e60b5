"""Learning curves: per-iteration metrics, averaged onto a grid of steps as they arrive."""

from typing import Any

import numpy as np

HISTORY_POINTS = 1000


def step_grid(steps_per_iteration: int, iterations: int, points: int) -> np.ndarray:
    """At most `points` evenly spread ends of iterations, the last one among them."""
    count = min(points, iterations)
    return steps_per_iteration * (np.arange(1, count + 1) * iterations // count)


class History:
    """The metrics of one run. Each point is the mean over the iterations since the one before.

    NaN means "nothing to report", and such a point repeats the last. `episodes` is summed, and the
    metrics named `episode_*` are weighted by it.
    """

    def __init__(self, grid: np.ndarray, steps_per_iteration: int) -> None:
        self._grid, self._steps_per_iteration = grid, steps_per_iteration
        self._iterations = 0
        self._sums: dict[str, np.ndarray] = {}
        self._weights: dict[str, np.ndarray] = {}

    def add(self, metrics: dict[str, np.ndarray], count: int) -> None:
        """Take in the next `count` iterations."""
        ends = self._steps_per_iteration * (self._iterations + np.arange(1, count + 1))
        bins = np.minimum(np.searchsorted(self._grid, ends), len(self._grid) - 1)
        self._iterations += count
        for name, rows in metrics.items():
            rows = rows[:count].astype(np.float64)
            weights: Any = ~np.isnan(rows)
            if name.startswith("episode_") and "episodes" in metrics:
                weights = (weights.T * metrics["episodes"][:count]).T
            if name not in self._sums:
                self._sums[name], self._weights[name] = np.zeros(
                    (2, len(self._grid), *rows.shape[1:])
                )
            np.add.at(self._sums[name], bins, np.where(weights > 0, rows, 0) * weights)
            np.add.at(self._weights[name], bins, weights.astype(np.float64))

    def curves(self) -> dict[str, np.ndarray]:
        """The grid, as `"step"`, and each metric on it."""
        curves = {"step": self._grid}
        for name, sums in self._sums.items():
            curves[name] = sums if name == "episodes" else _carried_mean(sums, self._weights[name])
        return curves


def _carried_mean(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    means = sums / np.where(weights > 0, weights, np.nan)
    if weights.all():
        return means
    latest = np.maximum.accumulate(((weights > 0).T * np.arange(len(weights))).T)
    return np.take_along_axis(means, latest, axis=0)
