"""Learning curves by episode, as the textbooks draw them."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.checks import as_size
from rljax.core.environment import Environment
from rljax.core.fields import as_pytree_callable
from rljax.core.random import as_key
from rljax.tabular.loop import LearnerState, interact


class EpisodeCurves(NamedTuple):
    """For each run and episode: its undiscounted return, its steps, and what `measure` gave."""

    returns: jax.Array
    lengths: jax.Array
    measured: Any


def _nothing(state: LearnerState) -> Any:
    return ()


def episode_curves(
    algo: Any,
    env: Environment,
    *,
    episodes: int,
    runs: int = 1,
    seed: Any = 0,
    measure: Callable[[LearnerState], Any] = _nothing,
) -> EpisodeCurves:
    """Train a tabular or semi-gradient learner for a number of episodes, many times over.

    Args:
        measure: A cheap function of the state's estimate, to be kept as each episode ends.

    >>> import rljax
    >>> walk, last = rljax.problems.random_walk(5), lambda state: state.values[-1]
    >>> curves = episode_curves(rljax.TD(), walk, episodes=20, runs=3, measure=last)
    >>> curves.returns.shape, curves.measured.shape
    ((3, 20), (3, 20))
    """
    if not hasattr(algo, "method"):
        raise TypeError(f"{type(algo).__name__} does not learn step by step. Use rljax.sweep.")
    if isinstance(env, str):
        raise TypeError(f"Pass the environment itself: rljax.make({env!r}).")
    keys = jax.random.split(as_key(seed), as_size("runs", runs))
    return _curves(algo, env, keys, as_pytree_callable(measure), as_size("episodes", episodes))


@functools.partial(jax.jit, static_argnames="episodes")
def _curves(algo: Any, env: Any, keys: jax.Array, measure: Any, episodes: int) -> EpisodeCurves:
    def run_block(carry: Any) -> Any:
        state, ended, curves = carry
        state, (endings, _, before) = interact(
            algo.method(env), state, algo.rollout_length, measure
        )
        done, returns, lengths = endings
        after = jax.tree.map(lambda x, y: jnp.append(x[1:], y[None], 0), before, measure(state))
        places = jnp.where(done, ended + jnp.cumsum(done) - 1, episodes)
        rows = EpisodeCurves(returns, lengths, after)
        curves = jax.tree.map(lambda x, row: x.at[places].set(row, mode="drop"), curves, rows)
        return state, ended + done.sum(), curves

    def run(key: jax.Array) -> EpisodeCurves:
        state = algo.init(key, env)
        row = EpisodeCurves(jnp.zeros(()), jnp.int32(0), measure(state))
        curves = jax.tree.map(lambda x: jnp.zeros((episodes, *x.shape), x.dtype), row)
        start = (state, jnp.zeros((), int), curves)
        return jax.lax.while_loop(lambda carry: carry[1] < episodes, run_block, start)[2]

    return jax.lax.map(run, keys)
