"""Figures of sweeps and comparisons."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from rljax.runs.statistics import mean_interval


def axes_or_new(ax: Axes | None) -> Axes:
    """The given axes, or those of a new figure."""
    return ax or plt.subplots(layout="constrained")[1]


def _label(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _scale(values: Any) -> str:
    is_numeric = pd.api.types.is_float_dtype(values) or pd.api.types.is_integer_dtype(values)
    return "log" if is_numeric and 0 < 30 * values.min() <= values.max() else "linear"


def plot_curves(curves: xr.DataArray, fields: list[str], ax: Axes | None) -> Axes:
    """For each setting of curves [..., seed, step], the mean over seeds in its confidence band."""
    ax, steps = axes_or_new(ax), curves[curves.dims[-1]]
    for index in np.ndindex(curves.shape[:-2]):
        setting = curves[index]
        mean, low, high = mean_interval(setting.values)
        values = {name: _label(setting[name].item()) for name in fields}
        label = values.get("algorithm") or ", ".join(f"{n} = {x}" for n, x in values.items())
        (line,) = ax.plot(steps, mean, label=label)
        ax.fill_between(steps, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.set(xlabel="environment steps", ylabel=str(curves.name).replace("_", " "))
    if fields and len(ax.lines) <= 20:
        ax.legend(frameon=False, fontsize="small")
    return ax


def plot_sensitivity(table: pd.DataFrame, field: str, ax: Axes | None) -> Axes:
    """The rows of a summary against one field."""
    ax, errors = axes_or_new(ax), (table["high"] - table["low"]) / 2
    ax.errorbar(table[field], table["mean"], errors, fmt="o", capsize=3)
    if _scale(table[field]) == "log":
        ax.set_xscale("log")
    ax.set(xlabel=field, ylabel="final return")
    return ax


def plot_heatmap(table: pd.DataFrame, x: str, y: str, is_grid: bool, ax: Axes | None) -> Axes:
    """The rows of a summary over two fields: as cells for a grid, and otherwise as points."""
    ax = axes_or_new(ax)
    image: Any
    if is_grid:
        cells = table.pivot(index=y, columns=x, values="mean")
        cells = cells.loc[table[y].unique(), table[x].unique()]
        image = ax.imshow(cells, origin="lower", aspect="auto")
        ax.set_xticks(range(cells.shape[1]), map(_label, cells.columns))
        ax.set_yticks(range(cells.shape[0]), map(_label, cells.index))
    else:
        image = ax.scatter(table[x], table[y], c=table["mean"], s=80)
        ax.set(**{f"{n}scale": "log" for n, f in (("x", x), ("y", y)) if _scale(table[f]) == "log"})
    ax.figure.colorbar(image, ax=ax, label="mean final return")
    ax.set(xlabel=x, ylabel=y)
    return ax
