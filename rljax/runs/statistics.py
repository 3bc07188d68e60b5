"""Summaries of few runs. Scores are [runs], or [runs, tasks] on a scale that the tasks share.

Agarwal et al., "Deep reinforcement learning at the edge of the statistical precipice" (2021).
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from rljax.core.checks import as_numbers, as_size, require


def _scores(name: str, scores: Any) -> np.ndarray:
    array = np.asarray(as_numbers(name, scores), float)
    if array.ndim not in (1, 2) or not array.size:
        raise ValueError(f"{name} has shape {array.shape}, but must be [runs] or [runs, tasks].")
    require(~np.isnan(array), name, array, "must be a number. Drop or score the runs that diverged")
    return array.reshape(len(array), -1)


def mean_interval(values: Any, axis: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean along an axis, ignoring NaN, and the ends of its 95% Student interval."""
    from scipy import stats

    values = np.asarray(values, float)
    count = (~np.isnan(values)).sum(axis)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.nansum(values, axis) / count
        squares = np.nansum((values - np.expand_dims(mean, axis)) ** 2, axis)
        half_width = stats.t.ppf(0.975, count - 1) * np.sqrt(squares / (count * (count - 1)))
    return mean, mean - half_width, mean + half_width


def interquartile_mean(scores: Any) -> float:
    """The mean of the middle half of all scores.

    >>> interquartile_mean([0, 2, 4, 1000])
    3.0
    """
    from scipy import stats

    return float(stats.trim_mean(_scores("scores", scores).ravel(), 0.25))


def bootstrap_interval(
    scores: Any,
    statistic: Callable[[np.ndarray], Any] = interquartile_mean,
    *,
    confidence: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
) -> tuple[float, float]:
    """The percentile interval of `statistic([runs, tasks])`, resampling runs within each task."""
    from scipy import stats

    require(0 < confidence < 1, "confidence", confidence, "must lie between 0 and 1")
    interval = stats.bootstrap(
        tuple(_scores("scores", scores).T),
        lambda *tasks: statistic(np.stack(tasks, axis=1)),
        vectorized=False,
        n_resamples=as_size("resamples", resamples),
        confidence_level=confidence,
        method="percentile",
        rng=seed,
    ).confidence_interval
    return float(interval.low), float(interval.high)


def probability_of_improvement(scores: Any, baseline: Any) -> float:
    """The chance that a run beats a run of the baseline on a random task. A tie counts a half.

    >>> probability_of_improvement([1, 3], [1, 2])
    0.625
    """
    ours, theirs = _scores("scores", scores)[:, None], _scores("baseline", baseline)[None]
    if ours.shape[-1] != theirs.shape[-1]:
        raise ValueError(f"scores has {ours.shape[-1]} tasks, and baseline {theirs.shape[-1]}.")
    return float(np.mean((ours > theirs) + (ours == theirs) / 2))


def performance_profile(scores: Any, thresholds: Any) -> np.ndarray:
    """For each threshold, the share of runs that score above it.

    >>> performance_profile([0, 1, 2, 3], [0.5, 2.5]).tolist()
    [0.75, 0.25]
    """
    return (_scores("scores", scores).ravel() > np.asarray(thresholds)[..., None]).mean(-1)
