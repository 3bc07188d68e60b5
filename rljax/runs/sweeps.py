"""`sweep`: many settings and seeds."""

from collections.abc import Iterable
from typing import Any

from rljax.core.checks import as_size
from rljax.runs.experiment import Experiment
from rljax.runs.programs import Trial
from rljax.runs.results import SweepResult
from rljax.runs.settings import Layout, Space


def sweep(
    algo: Any,
    env: Any,
    grid: Space = None,
    *,
    steps: int,
    seeds: int | Iterable[int] = 8,
    eval_episodes: int = 16,
    **options: Any,
) -> SweepResult:
    """Train every setting on the same seeds, using every core and device.

    It compiles once for each distinct set of static fields, and not again on later calls.

    Args:
        grid: Values for any field of the algorithm, or of the environment as `"env.<field>"`, to be
            tried in every combination. Or a list of settings, such as `draw_settings` gives. Dots
            reach into nested fields, as in `"exploration.epsilon.end"`.
        seeds: A number of seeds, counted from 0, or the seeds themselves.
        eval_episodes: The fresh episodes whose mean is each run's `final_return`.
        options: `directory=`, `executor=`, `callback=` and the rest of `rljax.runs.Options`.

    >>> import rljax
    >>> grid = {"exploration.epsilon": [0.1, 0.5], "env.discount": [0.9, 0.95, 0.99]}
    >>> result = sweep(rljax.QLearning(), "FrozenLake-misc", grid, seeds=2, steps=1000)
    >>> dict(result.data["final_return"].sizes)
    {'exploration.epsilon': 2, 'env.discount': 3, 'seed': 2}
    """
    steps, trial = as_size("steps", steps), Trial(as_size("eval_episodes", eval_episodes))
    with Experiment("sweep", algo, env, Layout.of(grid, seeds), options) as experiment:
        experiment.advance([steps], trial)
        return experiment.result()
