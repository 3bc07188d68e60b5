"""What `train` and `sweep` return."""

import dataclasses
import numbers
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rljax.core.checks import unknown

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes


@dataclasses.dataclass(frozen=True)
class Run:
    """One finished run.

    Attributes:
        steps: The environment steps really taken.
        state: The algorithm's last state. None in a sweep, which keeps only policies.
        history: `"step"`, and the learning curve of each metric on it.
        diverged: Whether the state, or the final return, holds NaN.
        final_return: The mean of fresh episodes under the best action. Only sweeps measure it.
    """

    algo: Any
    env: Any = dataclasses.field(repr=False)
    seed: int
    steps: int
    policy: Any = dataclasses.field(repr=False)
    state: Any = dataclasses.field(repr=False)
    history: dict[str, np.ndarray] = dataclasses.field(repr=False)
    diverged: bool
    final_return: float | None


def labels(values: Sequence[Any]) -> list[Any]:
    """Coordinates for an axis: its values if all are numbers, and otherwise their names."""
    if all(isinstance(value, numbers.Real | np.bool_) for value in values):
        return list(values)
    names = [_name(value) for value in values]
    is_opaque = [callable(value) or np.size(value) > 8 for value in values]
    return [
        f"{name} #{i}" if opaque and names.count(name) > 1 else name
        for i, (name, opaque) in enumerate(zip(names, is_opaque, strict=True))
    ]


def _name(value: Any) -> str:
    if isinstance(value, list):
        value = tuple(value)
    return " ".join(str(getattr(value, "__name__", value)).split())


class SweepResult:
    """The runs of a sweep.

    Attributes:
        data: An xarray Dataset with one dimension per swept field, and `seed`. It holds
            `final_return`, `diverged`, `steps`, and each metric's curve along `step`.
    """

    def __init__(self, axes: Mapping[str, list[Any]], runs: Sequence[Run]) -> None:
        self._axes, self._runs = dict(axes), runs
        self.data = _dataset(axes, runs)

    @property
    def fields(self) -> list[str]:
        """The swept fields."""
        return [name for name in self._axes if name != "seed"]

    def summary(self) -> "pd.DataFrame":
        """One row per setting: the mean final return, its 95% Student interval, and counts.

        Runs that diverged are counted, and left out of the mean.
        """
        import xarray as xr

        from rljax.runs.statistics import mean_interval

        returns = self.data["final_return"]
        mean, low, high = mean_interval(returns, "seed")
        counts = {"seeds": returns.count("seed"), "diverged": self.data["diverged"].sum("seed")}
        table = xr.Dataset({"mean": mean, "low": low, "high": high} | counts)
        if not self.fields:
            return table.expand_dims("setting").to_dataframe()
        return table.to_dataframe(self.fields)

    def best(self) -> dict[str, Any]:
        """The setting with the highest mean final return, among those that diverged least often."""
        diverged = self.data["diverged"].sum("seed")
        if self.data["diverged"].all():
            raise ValueError("Every run diverged, so there is no best. Try smaller rates.")
        scores = self.data["final_return"].mean("seed").where(diverged == diverged.min()).values
        index = np.unravel_index(np.nanargmax(scores), scores.shape)
        return {name: self._axes[name][i] for name, i in zip(self.fields, index, strict=True)}

    def run(self, setting: Mapping[str, Any] | None = None, /, **values: Any) -> Run:
        """One member, with its policy: `run(max_kl=0.01, seed=3)`, or `run(result.best())`.

        With no seed, it is the first one that did not diverge.
        """
        chosen = {**(setting or {}), **values}
        for name in chosen.keys() - self._axes.keys():
            raise TypeError(unknown("swept field", name, self._axes))
        index = [self._position(name, chosen) for name in self.fields]
        sound = int(self.data["diverged"].values[tuple(index)].argmin())
        index.append(self._position("seed", chosen) if "seed" in chosen else sound)
        return self._runs[int(np.ravel_multi_index(index, self.data["diverged"].shape))]

    def plot(self, metric: str = "episode_return", ax: "Axes | None" = None) -> "Axes":
        """One learning curve per setting: the mean over seeds, in its 95% confidence band."""
        from rljax.runs.plots import plot_curves

        curves = [str(name) for name, curve in self.data.items() if "step" in curve.dims]
        if metric not in curves:
            raise ValueError(unknown("metric", metric, curves))
        return plot_curves(self.data[metric].where(~self.data["diverged"]), self.fields, ax)

    def __repr__(self) -> str:
        return f"SweepResult of {len(self._runs)} runs; final return:\n{self.summary()}"

    def _position(self, name: str, chosen: Mapping[str, Any]) -> int:
        values, names = self._axes[name], labels(self._axes[name])
        if name not in chosen:
            if len(values) > 1:
                raise TypeError(f"Choose a value of {name}, from {names}.")
            return 0
        for is_match in (
            lambda i: values[i] is chosen[name],
            lambda i: names[i] in (labels([chosen[name]])[0], _name(chosen[name])),
        ):
            for position in filter(is_match, range(len(values))):
                return position
        raise ValueError(f"{name}={chosen[name]!r} was not swept. The values are {names}.")


def _dataset(axes: Mapping[str, list[Any]], runs: Sequence[Run]) -> "xr.Dataset":
    import xarray as xr

    dims, shape = tuple(axes), tuple(map(len, axes.values()))
    variables: dict[str, Any] = {
        name: (dims, np.reshape([getattr(run, name) for run in runs], shape))
        for name in ("final_return", "diverged", "steps")
    }
    examples = {name: curve for run in runs for name, curve in run.history.items()}
    grid = examples.pop("step")
    for name, example in examples.items():
        missing = np.full_like(example, np.nan)
        curves = np.stack([run.history.get(name, missing) for run in runs])
        own = tuple(f"{name}_axis_{i}" for i in range(example.ndim - 1))
        label = f"{name}_curve" if name in axes or name in variables else name
        variables[label] = ((*dims, "step", *own), curves.reshape(shape + example.shape))
    coordinates = {name: labels(values) for name, values in axes.items()}
    return xr.Dataset(variables, coordinates | {"step": grid})
