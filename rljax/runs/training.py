"""`train`: one run."""

import warnings
from typing import Any

import numpy as np

from rljax.core.algorithm import as_algorithm
from rljax.core.checks import as_size
from rljax.core.random import as_seed
from rljax.runs.engine import run_members
from rljax.runs.history import HISTORY_POINTS
from rljax.runs.inputs import as_environment, refuse_batches
from rljax.runs.programs import Member
from rljax.runs.results import Run


def train(
    algo: Any,
    env: Any,
    *,
    steps: int,
    seed: int = 0,
    history_points: int = HISTORY_POINTS,
    progress: bool | None = None,
) -> Run:
    """Train for `steps` environment steps, rounded up to whole iterations.

    Calling it again with other numbers, seeds or steps does not compile again.

    Args:
        env: An `Env`, an `MDP` or a name.
        history_points: The most points in each learning curve.
        progress: Whether to show a bar. By default, only in a terminal or a notebook.

    >>> import rljax
    >>> train(rljax.QLearning(), "FrozenLake-misc", steps=1500).steps
    2000
    """
    member = Member(as_algorithm(algo), as_environment(env), np.uint32(as_seed(seed)))
    refuse_batches(member.algo, member.env)
    (run,) = run_members(
        [member],
        as_size("steps", steps),
        eval_episodes=0,
        history_points=as_size("history_points", history_points),
        keep_states=True,
        progress=progress,
    )
    if run.diverged:
        warnings.warn("The run diverged: its state holds NaN.", RuntimeWarning, stacklevel=2)
    return run
