"""`sweep`: many settings and seeds."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np

from rljax.core.algorithm import as_algorithm
from rljax.core.checks import as_size
from rljax.core.random import as_seed
from rljax.core.struct import replace_paths
from rljax.runs.engine import run_members
from rljax.runs.history import HISTORY_POINTS
from rljax.runs.inputs import as_environment, refuse_batches
from rljax.runs.programs import Member
from rljax.runs.results import SweepResult, labels


def sweep(
    algo: Any,
    env: Any,
    grid: Mapping[str, Iterable[Any]] | None = None,
    *,
    steps: int,
    seeds: int | Iterable[int] = 8,
    eval_episodes: int = 16,
    history_points: int = HISTORY_POINTS,
    progress: bool | None = None,
) -> SweepResult:
    """Train every combination of the grid's values, on the same seeds, using every core.

    It compiles once for each distinct set of static fields, and not again on later calls.

    Args:
        grid: Values for any field of the algorithm, or of the environment as `"env.<field>"`.
            Dots reach into nested fields, as in `"exploration.epsilon"`.
        seeds: A number of seeds, counted from 0, or the seeds themselves.
        eval_episodes: The fresh episodes whose mean is each run's `final_return`.

    >>> import rljax
    >>> grid = {"exploration.epsilon": [0.1, 0.5], "env.discount": [0.9, 0.95, 0.99]}
    >>> result = sweep(rljax.QLearning(), "FrozenLake-misc", grid, seeds=2, steps=1000)
    >>> dict(result.data["final_return"].sizes)
    {'exploration.epsilon': 2, 'env.discount': 3, 'seed': 2}
    """
    algo, env = as_algorithm(algo), as_environment(env)
    if not isinstance(grid, Mapping | None):
        raise TypeError(
            f'grid must be a dict such as {{"max_kl": [0.01, 0.03]}}, not {grid!r:.80}.'
        )
    axes = {name: _axis(name, values) for name, values in (grid or {}).items()}
    seeds = seeds if isinstance(seeds, Iterable) else range(as_size("seeds", seeds))
    seed_axis = _axis("seeds", [as_seed(seed) for seed in seeds])
    settings = [
        _configured(algo, env, dict(zip(axes, values, strict=True)))
        for values in itertools.product(*axes.values())
    ]
    runs = run_members(
        [Member(*setting, np.uint32(seed)) for setting in settings for seed in seed_axis],
        as_size("steps", steps),
        eval_episodes=as_size("eval_episodes", eval_episodes),
        history_points=as_size("history_points", history_points),
        keep_states=False,
        progress=progress,
    )
    return SweepResult(axes | {"seed": seed_axis}, runs)


def _axis(name: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not np.iterable(values):
        raise TypeError(f"The values of {name} must be a list, such as [{values!r}].")
    values = list(np.asarray(values) if isinstance(values, jax.Array) else values)
    if not values:
        raise ValueError(f"{name} has no values. Give it at least one.")
    if len(set(labels(values))) < len(values):
        raise ValueError(f"{name} repeats a value: {values!r:.200}. List each once.")
    return values


def _configured(algo: Any, env: Any, setting: dict[str, Any]) -> tuple[Any, Any]:
    of_env = {path[4:]: value for path, value in setting.items() if path.startswith("env.")}
    of_algo = {path: value for path, value in setting.items() if not path.startswith("env.")}
    algo, env = replace_paths(algo, of_algo), replace_paths(env, of_env)
    refuse_batches(algo, env)
    return algo, env
