"""What the drivers of ODE and PDE applications share: seeds, the table, and a figure's style."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import rljax

# Settings were chosen on training seeds below 100, and on instances drawn from other seeds.
SEEDS = (100, 101, 102)
HELD_OUT = 2024

_BASELINE_STYLES = [
    ("0.55", "--"),
    ("#E69F00", "-."),
    ("#009E73", ":"),
    ("#8C6D31", "--"),
    ("0.2", ":"),
]
_LEARNED_COLOURS = ["#0072B2", "#D55E00", "#CC79A7", "#56B4E9"]


class Learning(NamedTuple):
    """A method to train. `changes` are made to the contest's environment, for training only."""

    algo: Any
    steps: int
    changes: Mapping[str, Any] = {}

    def train(self, env: Any, seed: int, quick: bool) -> rljax.Run:
        """For one iteration only, if `quick`."""
        env = env.replace(**self.changes)
        return rljax.train(self.algo, env, steps=1 if quick else self.steps, seed=seed)


class Entry(NamedTuple):
    """One method's results.

    Attributes:
        policy: That of the seed whose first measure is the median.
        measures: Each measure's values: one for each seed, or just one if nothing is random.
        style: Keywords for `plot`, the label included.
        runs: Empty for a baseline.
    """

    policy: Any
    measures: dict[str, np.ndarray]
    style: dict[str, Any]
    runs: list[rljax.Run]


def contest(
    env: Any,
    measure: Callable[[Any], Mapping[str, Any]],
    baselines: Mapping[str, Any],
    learners: Mapping[str, Learning],
    quick: bool,
) -> dict[str, Entry]:
    """Train each learner on every seed, and measure all on held-out instances. Lower is better.

    A quick run takes the first baseline and one iteration of the first learner, on one seed,
    because compiling is its whole cost.

    Args:
        measure: From a baseline or a trained policy to named numbers.
        baselines: A random one is a list, with its outcome for each seed.
    """
    entries = {}
    for i, (name, policy) in enumerate(list(baselines.items())[: 1 if quick else None]):
        colour, dashes = _BASELINE_STYLES[i % len(_BASELINE_STYLES)]
        style = {"label": name, "color": colour, "linestyle": dashes}
        entries[name] = _entry(measure, policy if isinstance(policy, list) else [policy], style, [])
    for i, (name, method) in enumerate(list(learners.items())[: 1 if quick else None]):
        runs = [method.train(env, seed, quick) for seed in SEEDS[: 1 if quick else None]]
        style = {"label": name, "color": _LEARNED_COLOURS[i % len(_LEARNED_COLOURS)]}
        entries[name] = _entry(measure, [run.policy for run in runs], style, runs)
    return entries


def _entry(measure: Any, policies: list[Any], style: dict[str, Any], runs: list[Any]) -> Entry:
    measures = _columns([measure(policy) for policy in policies])
    middle = np.argsort(next(iter(measures.values())))[len(policies) // 2]
    return Entry(policies[middle], measures, style, runs)


def fading(rate: float, steps: int) -> Any:
    """A learning rate that falls to a fiftieth over a run, so that the last policy has settled."""
    return rljax.schedules.Linear(rate, rate / 50, steps)


def cost(policy: Any, env: Any, episodes: int, seed: int = HELD_OUT) -> Any:
    """Minus the mean return."""
    return -np.mean(rljax.evaluate(policy, env, episodes=episodes, seed=seed))


def constant(env: Any, action: Any) -> Any:
    """The policy that always takes this action. All such policies share their compiled code."""
    return jax.tree_util.Partial(_first, jnp.full(env.action_space.shape, action, float))


def _first(action: jax.Array, observation: Any) -> jax.Array:
    return action


def _columns(rows: list[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """A run that failed counts as infinitely bad, so that it shows in the range."""
    columns = {name: np.array([float(row[name]) for row in rows]) for name in rows[0]}
    return {name: np.where(np.isnan(x), np.inf, x) for name, x in columns.items()}


def learner(kind: Any, steps: int, rate: float, changes: Any = None, **fields: Any) -> Learning:
    """A deep learner with two hidden layers of 32 and a `fading` rate, unless `fields` differ."""
    fields = {"hidden_sizes": (32, 32), "learning_rate": fading(rate, steps)} | fields
    return Learning(kind(**fields), steps, changes or {})


def per_cell(learning: Learning, **options: Any) -> Learning:
    """The same method, with one agent per cell."""
    return learning._replace(algo=rljax.PerCell(learning.algo, **options))


def summarize(entries: Mapping[str, Entry]) -> dict[str, Any]:
    """Print the median and range of every measure as a Markdown table, and return them."""
    names = list(next(iter(entries.values())).measures)
    print("| Method | " + " | ".join(names) + " |\n|" + "---|" * (len(names) + 1))
    summary = {}
    for method, entry in entries.items():
        print(f"| {method} | " + " | ".join(_cell(entry.measures[n]) for n in names) + " |")
        summary[method] = {
            name: {"median": np.median(x), "low": x.min(), "high": x.max(), "values": x}
            for name, x in entry.measures.items()
        }
        if entry.runs:
            seconds = np.median([run.seconds for run in entry.runs])
            summary[method]["training"] = {"steps": entry.runs[0].steps, "seconds": seconds}
    return summary


def _cell(values: np.ndarray) -> str:
    spread = f" ({values.min():.4g} to {values.max():.4g})" if len(values) > 1 else ""
    return f"{np.median(values):.4g}{spread}"


def panels(count: int) -> tuple[Figure, list[Axes]]:
    """A row of lettered axes."""
    figure, axes = plt.subplots(1, count, figsize=(4.4 * count, 3.6), layout="constrained")
    for letter, ax in zip("abcdefgh", np.atleast_1d(axes), strict=False):
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_title(f"({letter})", loc="left", fontweight="bold")
    return figure, list(np.atleast_1d(axes))


def plot_measure(ax: Axes, entries: Mapping[str, Entry], name: str) -> None:
    """A bar for each method's median, and a dot for each seed."""
    for row, entry in enumerate(entries.values()):
        values = entry.measures[name][np.isfinite(entry.measures[name])]
        if len(values):
            ax.barh(row, np.median(values), color=entry.style["color"], alpha=0.8)
        if len(entry.measures[name]) > 1:
            ax.plot(values, np.full(len(values), row), "k.", markersize=4)
    ax.set_yticks(range(len(entries)), list(entries), fontsize=8)
    ax.invert_yaxis()
    ax.set_xlabel(name)


def add_legend(figure: Figure, ax: Axes) -> None:
    """The labels of `ax`, in a row under the figure."""
    handles, labels = ax.get_legend_handles_labels()
    options: Any = {"ncols": min(len(labels), 5), "frameon": False, "fontsize": 9}
    figure.legend(handles, labels, loc="outside lower center", **options)
