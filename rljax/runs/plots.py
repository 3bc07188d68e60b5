"""Figures of a sweep."""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from rljax.runs.statistics import mean_interval


def plot_curves(curves: xr.DataArray, fields: list[str], ax: Axes | None) -> Axes:
    """For each setting of `fields`, the mean over seeds in its confidence band."""
    ax = ax or plt.subplots(layout="constrained")[1]
    for index in np.ndindex(*(curves.sizes[name] for name in fields)):
        setting = curves.isel(dict(zip(fields, index, strict=True)))
        mean, low, high = mean_interval(setting, "seed")
        label = ", ".join(f"{name} = {setting[name].item()}" for name in fields)
        (line,) = ax.plot(setting["step"], mean, label=label)
        ax.fill_between(setting["step"], low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.set(xlabel="environment steps", ylabel=str(curves.name).replace("_", " "))
    if fields:
        ax.legend(frameon=False)
    return ax
