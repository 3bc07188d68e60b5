"""Targets and advantages. Bootstrap unless terminated; cut traces when either flag is set."""

from typing import Any

import jax
import jax.numpy as jnp

from rljax.core.backend import as_one_kernel


def td_target(reward: Any, next_value: Any, terminated: Any, discount: Any) -> jax.Array:
    """r + γ V(s'), or r alone after termination, whatever V(s') holds.

    >>> float(td_target(1.0, jnp.nan, True, 0.9))
    1.0
    """
    return reward + discount * jnp.where(terminated, 0, next_value)


def discounted_sums(terms: jax.Array, done: jax.Array, decay: Any) -> jax.Array:
    """x_t + decay x_{t+1} + decay² x_{t+2} + ..., over [T, ...], up to the end of each episode."""

    def accumulate(later: jax.Array, step: Any) -> tuple[jax.Array, jax.Array]:
        term, ends = step
        total = term + decay * jnp.where(ends, 0, later)
        return total, total

    nothing = jnp.zeros_like(terms[0])
    return as_one_kernel(lambda: jax.lax.scan(accumulate, nothing, (terms, done), reverse=True)[1])


def gae(
    rewards: Any,
    values: Any,
    next_values: Any,
    terminated: Any,
    truncated: Any,
    discount: Any,
    gae_lambda: Any,
) -> jax.Array:
    """Generalised advantage estimates, Σ (γλ)^k δ_{t+k}, from arrays [T, ...].

    Schulman et al., "High-dimensional continuous control using generalized advantage estimation".

    >>> flags = jnp.array([False, True, False])
    >>> print(gae([1, 1, 5], [1, 2, 3], [2, 10, 4], flags, [False] * 3, 0.5, 0.5))
    [ 0.75 -1.    4.  ]
    """
    rewards, values, next_values = (jnp.asarray(x, float) for x in (rewards, values, next_values))
    terminated, truncated = jnp.asarray(terminated, bool), jnp.asarray(truncated, bool)
    td_errors = td_target(rewards, next_values, terminated, discount) - values
    return discounted_sums(td_errors, terminated | truncated, discount * gae_lambda)


def standardize(advantages: jax.Array) -> jax.Array:
    """Shift and scale to mean 0 and variance 1. Equal values give zeros, not magnified rounding."""
    shifted = advantages - advantages.ravel()[0]
    centered = shifted - shifted.mean()
    variance = jnp.mean(centered**2)
    return centered * jax.lax.rsqrt(jnp.where(variance > 0, variance, 1))
