"""`compare`: several algorithms on several environments, scored on one grid of steps."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import numpy as np

from rljax.core.checks import as_size
from rljax.runs import statistics
from rljax.runs.experiment import Experiment
from rljax.runs.inputs import as_environment
from rljax.runs.programs import Trial, programs_for
from rljax.runs.results import SweepResult
from rljax.runs.settings import Layout

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def compare(
    algorithms: Mapping[str, Any],
    envs: Sequence[Any] | Mapping[str, Any],
    *,
    steps: int,
    seeds: int | Iterable[int] = 8,
    evaluations: int = 10,
    eval_episodes: int = 16,
    eval_env: Any = None,
    **options: Any,
) -> "Comparison":
    """Train each algorithm on each environment, on the same seeds.

    Args:
        algorithms: By name, an algorithm, or a pair of one and a grid. A grid is judged by its best
            setting in each environment.
        envs: Environments or their names, or a dict of them by label.
        evaluations: How many times to score each run, at evenly spaced steps. A run is scored at
            the end of its first iteration that reaches such a step.
        eval_env: Where to score, if not where they train: one environment, or a dict by label.
        options: As for `sweep`. Each pair gets its own folder under `directory`.
    """
    steps, count = as_size("steps", steps), as_size("evaluations", evaluations)
    grid = sorted({-(-steps * k // count) for k in range(1, count + 1)})
    episodes, envs = as_size("eval_episodes", eval_episodes), _labelled(envs)
    if not isinstance(algorithms, Mapping) or not algorithms:
        raise TypeError('algorithms must be a dict by name, such as {"trpo": rljax.TRPO()}.')
    tests = eval_env if isinstance(eval_env, Mapping) else dict.fromkeys(envs, eval_env)
    if tests.keys() != envs.keys():
        raise ValueError(f"eval_env has the labels {list(tests)}, and envs {list(envs)}.")
    trials = {
        n: Trial(episodes, None if x is None else as_environment(x)) for n, x in tests.items()
    }
    seeds = Layout.of(None, seeds).seeds

    experiments = {}
    for name, entry in algorithms.items():
        algo, space = entry if type(entry) is tuple else (entry, None)
        for label, env in envs.items():
            own = dict(options)
            if options.get("directory") is not None:
                own["directory"] = Path(options["directory"], quote(f"{name} on {label}", safe=" "))
            experiments[name, label] = Experiment("sweep", algo, env, Layout.of(space, seeds), own)
            # A pair that does not fit is refused before the others have run for hours.
            programs_for(experiments[name, label].jobs[0].member)

    results = {}
    for (name, label), experiment in experiments.items():
        with experiment:
            experiment.advance(grid, trials[label])
            results[name, label] = experiment.result()
    return Comparison(results, grid)


def _labelled(envs: Any) -> dict[str, Any]:
    if isinstance(envs, Mapping):
        return {label: as_environment(env) for label, env in envs.items()}
    envs = envs if isinstance(envs, list | tuple) else [envs]
    if not envs:
        raise ValueError("envs is empty. Give at least one environment.")
    names = [env if isinstance(env, str) else getattr(env, "name", "MDP") for env in envs]
    return {
        f"{name} #{i}" if names.count(name) > 1 else name: as_environment(env)
        for i, (name, env) in enumerate(zip(names, envs, strict=True))
    }


class Comparison:
    """The outcome of `compare`.

    Attributes:
        results: The whole `SweepResult` of each (algorithm, environment).
        settings: The best setting of each.
        data: For those settings, `evaluation_return` over (algorithm, env, seed, step), and
            `final_return`, `diverged` and `seconds` of each run.
    """

    def __init__(self, results: dict[tuple[str, str], SweepResult], steps: list[int]) -> None:
        import xarray as xr

        self.results, self.settings = results, {}
        algorithms, envs = (list(dict.fromkeys(names)) for names in zip(*results, strict=True))
        rows: dict[str, list[np.ndarray]] = {}
        for pair, result in results.items():
            data, seeds = result.data, result.data["seed"].values
            best = result.best() if data["final_return"].count() else None
            self.settings[pair] = dict(best or {})
            curves = data.get("evaluation_return", data["final_return"])
            found = {"evaluation_return": curves} | {
                name: data[name] for name in ("final_return", "diverged", "seconds")
            }
            for name, values in found.items():
                by_setting = values.values.reshape(data["finished"].size // len(seeds), -1)
                rows.setdefault(name, []).append(by_setting[0 if best is None else best.index])
        dims, shape = ("algorithm", "env", "seed"), (len(algorithms), len(envs), len(seeds))
        scores = ((*dims, "step"), np.reshape(rows.pop("evaluation_return"), (*shape, -1)))
        variables: dict[str, Any] = {name: (dims, np.reshape(x, shape)) for name, x in rows.items()}
        coordinates = {"algorithm": algorithms, "env": envs, "seed": seeds, "step": steps}
        self.data = xr.Dataset(variables | {"evaluation_return": scores}, coordinates)

    def summary(self) -> "pd.DataFrame":
        """Per pair: the mean final return, its 95% interval, and the seconds of one run."""
        import pandas as pd

        rows = []
        for (algorithm, env), result in self.results.items():
            runs = self.data.sel(algorithm=algorithm, env=env)
            mean, low, high = map(float, statistics.mean_interval(runs["final_return"]))
            row = {"algorithm": algorithm, "env": env, "mean": mean, "low": low, "high": high}
            row |= {
                "diverged": int(runs["diverged"].sum()),
                "seconds": float(runs["seconds"].mean()),
            }
            rows.append(
                row | {"setting": str(self.settings[algorithm, env]) if result.fields else ""}
            )
        return pd.DataFrame(rows).set_index(["algorithm", "env"])

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str | None:
        """One row per run and evaluation, written to `path`, or returned if there is none."""
        return self.data.to_dataframe(["algorithm", "env", "seed", "step"]).to_csv(path)

    def to_latex(self, path: str | os.PathLike[str] | None = None) -> str | None:
        """A booktabs table of mean ± half the 95% interval, with one column per algorithm."""
        summary = self.summary()
        cells = summary.apply(
            lambda r: rf"${r['mean']:.4g} \pm {r['high'] - r['mean']:.2g}$", axis=1
        )
        table = cells.unstack("algorithm", sort=False).rename_axis(index=None, columns=None)
        style = table.style.format_index(escape="latex").format_index(escape="latex", axis=1)
        return style.to_latex(path, hrules=True)

    def scores(self, algorithm: str) -> np.ndarray:
        """Final returns [seeds, envs], from 0 for each environment's worst run to 1 for its best.

        A run that diverged scores 0.
        """
        returns, others = self.data["final_return"], ("algorithm", "seed")
        low, span = returns.min(others), returns.max(others) - returns.min(others)
        scaled = ((returns - low) / span.where(span > 0, 1)).fillna(0)
        return scaled.sel(algorithm=algorithm).transpose("seed", "env").values

    def probability_of_improvement(self, algorithm: str, baseline: str) -> float:
        """The chance that a run of one beats a run of the other, on a random environment."""
        returns = self.data["final_return"].fillna(-np.inf).transpose("algorithm", "seed", "env")
        return statistics.probability_of_improvement(*returns.loc[[algorithm, baseline]].values)

    def plot(self) -> "Figure":
        """One panel per environment: each algorithm's mean return, in its 95% confidence band."""
        import matplotlib.pyplot as plt

        from rljax.runs.plots import plot_curves

        envs = self.data["env"].values
        size = (4.5 * len(envs), 3.5)
        figure, axes = plt.subplots(1, len(envs), figsize=size, layout="constrained", squeeze=False)
        for ax, env in zip(axes.flat, envs, strict=True):
            plot_curves(self.data["evaluation_return"].sel(env=env), ["algorithm"], ax).set_title(
                env
            )
        return figure

    def plot_profiles(self, ax: "Axes | None" = None) -> "Axes":
        """For each algorithm, the share of its runs above each of the `scores`."""
        from rljax.runs.plots import axes_or_new

        ax, thresholds = axes_or_new(ax), np.linspace(0, 1, 201)
        for name in self.data["algorithm"].values:
            ax.plot(
                thresholds,
                statistics.performance_profile(self.scores(name), thresholds),
                label=name,
            )
        ax.set(xlabel="normalised return", ylabel="share of runs above it")
        ax.legend(frameon=False)
        return ax

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().to_html(float_format="%.4g")
