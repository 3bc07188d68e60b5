"""Summaries over seeds."""

import numpy as np
import xarray as xr
from scipy import stats


def mean_interval(values: xr.DataArray, dim: str) -> tuple[xr.DataArray, ...]:
    """The mean along `dim`, ignoring NaN, and the ends of its 95% Student interval."""
    count, mean = values.count(dim), values.mean(dim)
    freedom = (count - 1).where(count > 1)
    variance = ((values - mean) ** 2).sum(dim) / freedom
    half_width = stats.t.ppf(0.975, freedom) * np.sqrt(variance / count)
    return mean, mean - half_width, mean + half_width
