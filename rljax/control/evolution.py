"""Minimising without gradients: sample around a mean, and move towards the samples that did well.

A search is a `Gaussian` over arrays of any shape: control sequences, or a policy's parameters.
`sample` and an update rule make one generation, and `evolve` runs many.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.checks import as_numbers, as_size, require
from rljax.core.distributions import Gaussian
from rljax.core.fields import POSITIVE, as_pytree_callable
from rljax.core.random import as_key


def sample(key: jax.Array, search: Gaussian, samples: int) -> jax.Array:
    """Candidates [samples, ...], in pairs that mirror each other about the mean."""
    noise = Gaussian.noise(key, ((samples + 1) // 2, *search.mean.shape))
    return search.draw(jnp.concatenate([noise, -noise])[:samples])


def _ranks(costs: jax.Array) -> jax.Array:
    """0 for the best, with NaN last. Ties share their mean rank, so that they pull nowhere."""
    costs = jnp.where(jnp.isnan(costs), jnp.inf, costs)
    ordered = jnp.sort(costs)
    return (jnp.searchsorted(ordered, costs) + jnp.searchsorted(ordered, costs, "right") - 1) / 2


def _average(weights: jax.Array, values: jax.Array) -> jax.Array:
    return jnp.tensordot(weights, values, 1)


def cross_entropy_update(
    search: Gaussian,
    candidates: jax.Array,
    costs: jax.Array,
    elite_fraction: Any = 0.1,
    smoothing: Any = 0.1,
) -> Gaussian:
    """Fit the best `elite_fraction` of the candidates, keeping a share `smoothing` of the old."""
    ranks = _ranks(costs)
    is_elite = ranks <= jnp.maximum(ranks.min(), jnp.round(elite_fraction * len(costs)) - 1)
    weights = is_elite / is_elite.sum()
    mean = _average(weights, candidates)
    std = jnp.sqrt(_average(weights, (candidates - mean) ** 2))
    std += smoothing * (jnp.exp(search.log_std) - std)
    return Gaussian(mean + smoothing * (search.mean - mean), jnp.log(std))


def path_integral_update(
    search: Gaussian,
    candidates: jax.Array,
    costs: jax.Array,
    temperature: Any = None,
    decay: Any = 1.0,
) -> Gaussian:
    """Average the candidates with weights exp(-cost / temperature). The spread shrinks by `decay`.

    By default the temperature is a fifth of the gap between the best cost and the median, which
    makes the rule blind to the cost's units.
    """
    costs = jnp.where(jnp.isnan(costs), jnp.inf, costs)
    gaps = jnp.where(costs == costs.min(), 0, costs - costs.min())
    if temperature is None:
        temperature = jnp.nanmedian(jnp.where(jnp.isfinite(gaps), gaps, jnp.nan)) / 5
    weights = jax.nn.softmax(jnp.where(gaps > 0, -gaps / temperature, 0))
    return Gaussian(_average(weights, candidates), search.log_std + jnp.log(decay))


def natural_update(
    search: Gaussian, candidates: jax.Array, costs: jax.Array, learning_rate: Any = 1.0
) -> Gaussian:
    """One step of separable natural evolution strategies (Schaul, Glasmachers, Schmidhuber, 2011).

    It follows the natural gradient of a utility of each candidate's rank, in mean and spread.
    """
    utilities = jnp.maximum(0, math.log(len(costs) / 2 + 1) - jnp.log(_ranks(costs) + 1))
    utilities = (utilities - utilities.mean()) / jnp.maximum(utilities.sum(), 1e-6)
    std, size = jnp.exp(search.log_std), search.mean.size
    noise = (candidates - search.mean) / jnp.maximum(std, jnp.finfo(std.dtype).tiny)
    spread_rate = (3 + math.log(size)) / (5 * math.sqrt(size))
    return Gaussian(
        search.mean + learning_rate * std * _average(utilities, noise),
        search.log_std + learning_rate * spread_rate / 2 * _average(utilities, noise**2 - 1),
    )


class Evolved(NamedTuple):
    """The best point that was tried, its cost, the last search, and each generation's best cost."""

    best: jax.Array
    cost: jax.Array
    search: Gaussian
    history: jax.Array


def evolve(
    objective: Callable[[jax.Array], Any],
    key: Any,
    start: Any,
    *,
    std: Any = 1.0,
    samples: int = 64,
    iterations: int = 100,
    bounds: Any = None,
    update: Callable[..., Gaussian] = natural_update,
) -> Evolved:
    """Minimise `objective(point)` from `start`. The result is never worse than the start.

    Args:
        objective: A pure function. Bind arrays to it with `jax.tree_util.Partial`, and new values
            will not compile again. Where it is noisy, trust `search.mean` and not `best`.
        std: The first spread: a number, or one for each coordinate.
        bounds: `(low, high)`, to which every candidate is clipped.
        update: `(search, candidates, costs) -> search`, such as the three rules of this module.

    >>> found = evolve(lambda x: jnp.sum((x - 3) ** 2), 0, [0, 0])
    >>> found.best.round(2).tolist()
    [3.0, 3.0]
    """
    start, std = jnp.asarray(as_numbers("start", start), float), POSITIVE.cast("std", std)
    sizes = as_size("samples", samples, minimum=2), as_size("iterations", iterations)
    if bounds is not None:
        bounds = tuple(as_numbers("bounds", limit) for limit in bounds)
        require(bounds[0] <= bounds[1], "The lower bound", bounds[0], "must not exceed the upper")
    functions = as_pytree_callable(objective), as_pytree_callable(update)
    return _evolve(*functions, as_key(key), start, std, bounds, *sizes)


@functools.partial(jax.jit, static_argnames=("samples", "iterations"))
def _evolve(
    objective: Any,
    update: Any,
    key: jax.Array,
    start: jax.Array,
    std: Any,
    bounds: Any,
    samples: int,
    iterations: int,
) -> Evolved:
    def clip(points: jax.Array) -> jax.Array:
        return points if bounds is None else jnp.clip(points, *bounds)

    def generation(carry: Any, key: jax.Array) -> Any:
        best, least, search = carry
        candidates = jnp.concatenate([search.mean[None], sample(key, search, samples)])
        costs = jax.vmap(objective)(clip(candidates)).astype(float).reshape(samples + 1)
        costs = jnp.where(jnp.isnan(costs), jnp.inf, costs)
        best = jnp.where(costs.min() < least, clip(candidates[costs.argmin()]), best)
        # Updating on the draws as they were lets the mean come to rest on a limit.
        search = update(search, candidates[1:], costs[1:])
        search = search._replace(mean=clip(search.mean))
        return (best, jnp.minimum(least, costs.min()), search), costs.min()

    search = Gaussian(clip(start), jnp.broadcast_to(jnp.log(jnp.asarray(std, float)), start.shape))
    first = (search.mean, jnp.array(jnp.inf, float), search)
    (best, least, search), history = jax.lax.scan(
        generation, first, jax.random.split(key, iterations)
    )
    last = jnp.asarray(objective(search.mean), float).reshape(())
    return Evolved(
        jnp.where(last < least, search.mean, best), jnp.fmin(last, least), search, history
    )
