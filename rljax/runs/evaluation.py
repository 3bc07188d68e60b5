"""`evaluate` and `simulate`: fresh episodes under a fixed policy."""

from typing import Any

import jax
import numpy as np

from rljax.core.checks import as_size, is_concrete
from rljax.core.episodes import Paths, episode_paths, episode_returns
from rljax.core.policies import as_policy
from rljax.core.random import as_key
from rljax.runs.inputs import as_environment

_returns = jax.jit(episode_returns, static_argnames=("episodes", "greedy"))
_paths = jax.jit(episode_paths, static_argnames=("episodes", "length", "greedy"))


def evaluate(
    policy: Any, env: Any, *, episodes: int = 100, seed: Any = 0, greedy: bool = True
) -> jax.Array:
    """The undiscounted return of each of `episodes` episodes.

    Args:
        policy: A policy, a function of the observation, or a table of actions or probabilities.
        seed: An integer or a key.
        greedy: Whether to take the policy's best action, or to sample.

    >>> evaluate(lambda observation: 0, "MountainCar-v0", episodes=2).tolist()
    [-200.0, -200.0]
    """
    env, episodes = as_environment(env), as_size("episodes", episodes)
    returns, broke_mask = _returns(env, as_policy(policy, env), as_key(seed), episodes, greedy)
    if is_concrete(broke_mask) and np.any(broke_mask):
        raise ValueError(
            f"The policy took an action that is not allowed, in episode {np.argmax(broke_mask)}. "
            f"Actions run from 0 to {env.action_space.n - 1}, within env.action_mask(state)."
        )
    return returns


def simulate(
    policy: Any,
    env: Any,
    *,
    episodes: int = 1,
    seed: Any = 0,
    greedy: bool = True,
    length: int | None = None,
) -> Paths:
    """Whole episodes: their states, observations, actions, rewards and info, with a validity mask.

    Args:
        length: The steps to record. By default the time limit, which must then be concrete.
    """
    env, episodes = as_environment(env), as_size("episodes", episodes)
    length = as_size("length", env.time_limit if length is None else length)
    return _paths(env, as_policy(policy, env), as_key(seed), episodes, length, greedy)
