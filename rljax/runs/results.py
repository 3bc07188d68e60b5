"""What `train` and `sweep` return."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from rljax.core.checks import as_size, unknown
from rljax.runs import statistics
from rljax.runs.jobs import Progress
from rljax.runs.settings import Layout, Setting

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes

_STATISTICS = {"mean": np.mean, "median": np.median, "iqm": statistics.interquartile_mean}


@dataclasses.dataclass(frozen=True)
class Run:
    """One finished run.

    Attributes:
        steps: The environment steps really taken.
        seconds: The wall time of training, without compilation.
        diverged: Whether the state, or the final return, holds NaN.
        final_return: The mean of fresh episodes under the best action. `train` leaves it NaN.
        history: `"step"`, and the learning curve of each metric on it.
        state: The algorithm's last state. A sweep keeps it only in a directory.
        algo: None for a run that `rljax.load` opened, as is `env`.
    """

    setting: Setting
    seed: int
    steps: int
    seconds: float
    diverged: bool
    final_return: float
    history: dict[str, np.ndarray] = dataclasses.field(repr=False)
    policy: Any = dataclasses.field(repr=False)
    state: Any = dataclasses.field(repr=False)
    algo: Any = dataclasses.field(default=None, repr=False)
    env: Any = dataclasses.field(default=None, repr=False)

    @staticmethod
    def of(progress: Progress, setting: Setting, seed: int, *objects: Any) -> "Run":
        """From what the engine keeps, and then the policy, state, algorithm and environment."""
        history = progress.history
        numbers = (history.steps, progress.seconds, progress.diverged)
        score = progress.scores[history.iterations]
        return Run(setting, seed, *numbers, score, history.curves(), *objects)


class Best(dict[str, Any]):
    """The winning setting, as a dict.

    Attributes:
        score: Its statistic on the sweep's seeds, which being chosen biases upwards.
        fresh: Its runs on fresh seeds, if those were asked for. They have no such bias.
    """

    index: int
    score: float
    fresh: "SweepResult | None" = None


class SweepResult:
    """The runs of a sweep.

    Attributes:
        data: An xarray Dataset over the swept fields, or over `setting` for a list, and `seed`. It
            holds `final_return`, `diverged`, `finished`, `steps` and `seconds`, and each metric's
            curve along `step`.
    """

    def __init__(
        self,
        layout: Layout,
        data: "xr.Dataset",
        fetch: Callable[[int], Run],
        rerun: "Callable[[Setting, list[int]], SweepResult] | None",
    ) -> None:
        self._layout, self.data, self._fetch, self._rerun = layout, data, fetch, rerun

    @property
    def fields(self) -> list[str]:
        """The swept fields."""
        return list(self._layout.columns)

    def _by_setting(self, name: str) -> np.ndarray:
        return self.data[name].values.reshape(-1, len(self._layout.seeds))

    def summary(self) -> "pd.DataFrame":
        """Per setting: the final return's mean, 95% Student interval and interquartile mean.

        Runs that diverged are counted, and left out of those.
        """
        import pandas as pd

        returns = self._by_setting("final_return")
        mean, low, high = statistics.mean_interval(returns, axis=1)
        iqm = [_over_seeds(statistics.interquartile_mean, row) for row in returns]
        columns = {"mean": mean, "low": low, "high": high, "iqm": iqm}
        columns["seeds"] = np.isfinite(returns).sum(1)
        columns["diverged"] = self._by_setting("diverged").sum(1)
        if np.ptp(self._by_setting("steps")):
            columns["steps"] = self._by_setting("steps").min(1)
        settings = self.data["steps"].isel(seed=0, drop=True)
        names = [name for name in ("setting", *self.fields) if name in settings.coords]
        levels = [settings[name].broadcast_like(settings).values.ravel() for name in names]
        index = (
            pd.DataFrame(dict(zip(names, levels, strict=True))).set_index(names).index
            if names
            else None
        )
        return pd.DataFrame(columns, index)

    def best(
        self,
        statistic: Literal["mean", "median", "iqm"] = "mean",
        *,
        fresh_seeds: int | Iterable[int] | None = None,
    ) -> Best:
        """The setting with the best final return across seeds, never a single lucky run.

        It is chosen among the settings with the most runs that finished and did not diverge.

        Args:
            fresh_seeds: Seeds, or a number of unused ones, on which to run the winner again.
        """
        if statistic not in _STATISTICS:
            raise ValueError(unknown("statistic", statistic, _STATISTICS))
        returns = self._by_setting("final_return")
        sound = np.isfinite(returns).sum(1)
        if not sound.any():
            raise ValueError("No run has a final return: each diverged, or has not finished.")
        scores = [_over_seeds(_STATISTICS[statistic], row) for row in returns]
        index = int(np.nanargmax(np.where(sound == sound.max(), scores, np.nan)))
        best = Best(self._layout.settings()[index])
        best.index, best.score = index, scores[index]
        if fresh_seeds is not None:
            if self._rerun is None:
                raise ValueError("A loaded sweep has no code to run. Call sweep on its directory.")
            best.fresh = self._rerun(dict(best), self._unused(fresh_seeds))
        return best

    def _unused(self, seeds: int | Iterable[int]) -> list[int]:
        used = self._layout.seeds
        if not isinstance(seeds, Iterable):
            return [max(used) + 1 + i for i in range(as_size("fresh_seeds", seeds))]
        if repeated := set(seeds := list(seeds)) & set(used):
            raise ValueError(f"fresh_seeds holds {sorted(repeated)}, which the sweep has used.")
        return seeds

    def run(self, setting: Mapping[str, Any] | None = None, /, **values: Any) -> Run:
        """One member, with its policy: `run(max_kl=0.01, seed=3)`, or `run(result.best())`.

        With no seed, it is the first one that has a final return.
        """
        chosen, seeds = {**(setting or {}), **values}, self._layout.seeds
        seed = chosen.pop("seed", None)
        if seed is not None and seed not in seeds:
            raise ValueError(f"seed={seed!r} was not swept. The seeds are {seeds!s:.300}.")
        is_best = isinstance(setting, Best) and chosen == setting and self._layout.listed
        index = setting.index if is_best else self._layout.find(chosen)  # type: ignore[union-attr]
        sound = int(np.isfinite(self._by_setting("final_return")[index]).argmax())
        return self._fetch(index * len(seeds) + (sound if seed is None else seeds.index(seed)))

    def plot(self, metric: str = "episode_return", ax: "Axes | None" = None) -> "Axes":
        """One learning curve per setting: the mean over seeds, in its 95% confidence band."""
        from rljax.runs.plots import plot_curves

        curves = [str(name) for name, curve in self.data.items() if curve.dims[-1] in _STEPS]
        if metric not in curves:
            raise ValueError(unknown("metric", metric, curves))
        return plot_curves(self.data[metric].where(~self.data["diverged"]), self.fields, ax)

    def plot_sensitivity(self, field: str, ax: "Axes | None" = None) -> "Axes":
        """The final return against one field, at the best values of the others, with intervals."""
        from rljax.runs.plots import plot_sensitivity

        return plot_sensitivity(self._table(field), field, ax)

    def plot_heatmap(self, x: str, y: str, ax: "Axes | None" = None) -> "Axes":
        """The mean final return over two fields, at the best values of the others."""
        from rljax.runs.plots import plot_heatmap

        return plot_heatmap(self._table(x, y), x, y, self._layout.listed is None, ax)

    def _table(self, *fields: str) -> "pd.DataFrame":
        """The best row of the summary for each combination of these fields."""
        for name in set(fields) - set(self.fields):
            raise ValueError(unknown("swept field", name, self.fields))
        table = self.summary().reset_index()
        ranked = table.sort_values(["seeds", "mean"], ascending=False)
        return ranked.drop_duplicates(list(fields)).sort_index()

    def __repr__(self) -> str:
        return f"{self.headline()}\n{self.summary()}"

    def _repr_html_(self) -> str:
        return f"<p>{self.headline()}</p>{self.summary().to_html(max_rows=60, float_format='%.4g')}"

    def headline(self) -> str:
        """How many runs have finished."""
        finished = self.data["finished"]
        return f"{int(finished.sum())} of {finished.size} runs finished. Final return:"


_STEPS = ("step", "evaluation_step")


def _over_seeds(statistic: Any, returns: np.ndarray) -> float:
    sound = returns[np.isfinite(returns)]
    return float(statistic(sound)) if sound.size else np.nan
