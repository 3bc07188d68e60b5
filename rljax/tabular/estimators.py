"""Means from samples: incremental, and by importance."""

from typing import Any

import jax
import jax.numpy as jnp

from rljax.core.checks import as_numbers, require
from rljax.core.schedules import Harmonic, rate_at


def running_mean(samples: Any, learning_rate: Any = Harmonic(), initial: Any = 0.0) -> jax.Array:
    """Robbins-Monro: m ← m + α (x - m), with the estimate after each of the samples [N, ...].

    The rate is a number or a schedule of the samples so far. By default it is 1 / N.

    >>> print(running_mean([2, 4, 9]))
    [2. 3. 5.]
    """
    samples = _samples("samples", samples)

    def update(mean: jax.Array, inputs: Any) -> tuple[jax.Array, jax.Array]:
        sample, count = inputs
        mean += rate_at(learning_rate, count, count) * (sample - mean)
        return mean, mean

    start = jnp.full(samples.shape[1:], initial, float)
    return jax.lax.scan(update, start, (samples, jnp.arange(len(samples))))[1]


def importance_ratios(target: Any, behaviour: Any, valid: Any = True) -> jax.Array:
    """Π π(aₖ | sₖ) / b(aₖ | sₖ) from each step to the episode's end, along the last axis.

    `target` and `behaviour` are the chances of the actions taken. Step t's ratio weights its return
    as an estimate of V. For Q, take that of step t + 1.

    >>> print(importance_ratios([1.0, 0.5], [0.5, 0.25]))
    [4. 2.]
    """
    target, behaviour = _samples("target", target), _samples("behaviour", behaviour)
    valid = jnp.asarray(valid, bool)
    require((behaviour > 0) | ~valid, "behaviour", behaviour, "an action taken had a chance")
    ratios = jnp.where(valid, target / jnp.where(valid, behaviour, 1), 1)
    return jnp.flip(jnp.cumprod(jnp.flip(ratios, -1), -1), -1)


def importance_sampling(returns: Any, ratios: Any, *, weighted: bool = False) -> jax.Array:
    """Σ W G / N over the first axis, which is unbiased, or if `weighted` Σ W G / Σ W.

    The weighted estimate is 0 while every ratio is.

    >>> [float(importance_sampling([1, 4], [3, 0], weighted=w)) for w in (False, True)]
    [1.5, 1.0]
    """
    returns, ratios = _samples("returns", returns), _samples("ratios", ratios)
    if returns.shape != ratios.shape:
        raise ValueError(f"returns has shape {returns.shape}, and ratios {ratios.shape}.")
    require(ratios >= 0, "ratios", ratios, "must be at least 0")
    mass = ratios.sum(0) if weighted else len(ratios)
    return (ratios * returns).sum(0) / jnp.where(mass > 0, mass, 1)


def _samples(name: str, values: Any) -> jax.Array:
    values = as_numbers(name, values)
    if values.ndim == 0 or len(values) == 0:
        raise ValueError(f"{name} has shape {values.shape}, but needs at least one sample.")
    require(values == values, name, values, "must be a number")
    return jnp.asarray(values, float)
