"""Targets and advantages. Bootstrap unless terminated; cut traces when either flag is set."""

from typing import Any, NamedTuple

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


def n_step_return(rewards: Any, done: Any, discount: Any) -> tuple[jax.Array, jax.Array]:
    """Σ γ^k r_k over [n, ...] up to the first end of an episode, and how many rewards that is.

    >>> total, count = n_step_return([1.0, 2.0, 4.0], [False, True, False], 0.5)
    >>> float(total), int(count)
    (2.0, 2)
    """
    rewards, done = jnp.asarray(rewards, float), jnp.asarray(done, bool)
    total, count = rewards[-1], jnp.ones(rewards.shape[1:], jnp.int32)
    for k in reversed(range(len(rewards) - 1)):
        total = td_target(rewards[k], total, done[k], discount)
        count = 1 + jnp.where(done[k], 0, count)
    return total, count


class RewardScale(NamedTuple):
    """The root mean square of each environment's discounted sum of past rewards.

    Rewards divided by it have returns of order 1. Unlike a standard deviation, it does not vanish
    when all returns are alike.
    """

    sums: jax.Array
    samples: jax.Array
    mean_square: jax.Array

    @staticmethod
    def start(num_envs: int) -> "RewardScale":
        """A scale that has seen nothing, and so leaves rewards as they are."""
        return RewardScale(jnp.zeros(num_envs), jnp.zeros(()), jnp.zeros(()))

    def update(self, rewards: jax.Array, done: jax.Array, discount: Any) -> "RewardScale":
        """Take in a rollout, [T, num_envs]."""
        first = rewards.at[0].add(discount * self.sums)
        starts = jnp.roll(done, 1, axis=0)
        sums = discounted_sums(first[::-1], starts[::-1], discount)[::-1]
        samples = self.samples + sums.size
        change = (jnp.mean(sums**2) - self.mean_square) * sums.size / samples
        return RewardScale(jnp.where(done[-1], 0, sums[-1]), samples, self.mean_square + change)

    def __call__(self, rewards: jax.Array) -> jax.Array:
        return rewards * jax.lax.rsqrt(jnp.where(self.mean_square > 0, self.mean_square, 1))
