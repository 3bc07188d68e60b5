"""Rules that turn one state's action values into the chance of trying each action."""

from typing import Any

import jax
import jax.numpy as jnp

from rljax.core.fields import Probability
from rljax.core.schedules import rate_at
from rljax.core.struct import struct
from rljax.core.tables import fold, total


def best_value(values: jax.Array, mask: Any) -> jax.Array:
    """The largest value among the allowed actions."""
    # jnp.maximum also tests for NaN, which triples its cost in a scalar loop.
    return fold(lambda x, y: jnp.where(x > y, x, y), jnp.max, jnp.where(mask, values, -jnp.inf))


def _share(chosen: jax.Array, mass: Any) -> jax.Array:
    return jnp.where(chosen, mass / total(chosen.astype(float)), 0)


@struct
class EpsilonGreedy:
    """A uniform allowed action with chance `epsilon`, and otherwise a best one. Ties share alike.

    >>> chances = EpsilonGreedy(0.3).probabilities(jnp.array([1.0, 0.0, 1.0]))
    >>> [round(chance, 6) for chance in chances.tolist()]
    [0.45, 0.1, 0.45]
    """

    epsilon: Probability = 0.1

    def probabilities(
        self, values: jax.Array, mask: Any = None, steps: Any = 0, visits: Any = None
    ) -> jax.Array:
        """The chance of each action, given their values, mask and visit counts, each [A]."""
        mask = jnp.ones(values.shape, bool) if mask is None else mask
        epsilon = rate_at(self.epsilon, steps, None if visits is None else total(visits))
        is_best = mask & (values == best_value(values, mask))
        return _share(mask, epsilon) + _share(is_best, 1 - epsilon)
