"""Planners that need no gradients: they roll out sampled control sequences.

Each spends a fixed budget, and returns the best sequence that it tried, so never one worse than
the guess. They test no optimality: `converged` says only that this sequence has a finite cost.
`std` is the first spread of the samples: by default half the width of the bounds, or else 1.
Derivatives of the plan hold its controls fixed.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.tree_util import Partial

from rljax.control import evolution
from rljax.control.problem import Plan, Problem, explicit, follow, prepare, raise_unless_converged
from rljax.core.distributions import Gaussian
from rljax.core.fields import FRACTION, POSITIVE
from rljax.core.random import as_key


def random_shooting(
    problem: Problem,
    x0: Any,
    controls: Any,
    *,
    key: Any = 0,
    samples: int = 1024,
    std: Any = None,
    throw: bool = True,
) -> Plan:
    """The best of `samples` Gaussian perturbations of the guess."""
    settings = (Partial(_unchanged), key, std, samples, 1, throw)
    return _plan("random_shooting", problem, x0, controls, *settings)


def cem(
    problem: Problem,
    x0: Any,
    controls: Any,
    *,
    key: Any = 0,
    samples: int = 256,
    iterations: int = 10,
    std: Any = None,
    elite_fraction: Any = 0.1,
    smoothing: Any = 0.1,
    throw: bool = True,
) -> Plan:
    """The cross-entropy method: fit a Gaussian to the best samples, and sample again."""
    update = Partial(
        evolution.cross_entropy_update,
        elite_fraction=FRACTION.cast("elite_fraction", elite_fraction),
        smoothing=FRACTION.cast("smoothing", smoothing),
    )
    return _plan("cem", problem, x0, controls, update, key, std, samples, iterations, throw)


def mppi(
    problem: Problem,
    x0: Any,
    controls: Any,
    *,
    key: Any = 0,
    samples: int = 256,
    iterations: int = 10,
    std: Any = None,
    temperature: Any = None,
    decay: Any = 0.8,
    throw: bool = True,
) -> Plan:
    """Model-predictive path integral control: average the samples by exp(-cost / temperature).

    By default the temperature follows the spread of the costs. Each iteration multiplies `std` by
    `decay`, so that later ones refine the plan.
    """
    temperature = None if temperature is None else POSITIVE.cast("temperature", temperature)
    update = Partial(
        evolution.path_integral_update, temperature=temperature, decay=FRACTION.cast("decay", decay)
    )
    return _plan("mppi", problem, x0, controls, update, key, std, samples, iterations, throw)


def evolution_strategy(
    problem: Problem,
    x0: Any,
    controls: Any,
    *,
    key: Any = 0,
    samples: int = 64,
    iterations: int = 200,
    std: Any = None,
    learning_rate: Any = 1.0,
    throw: bool = True,
) -> Plan:
    """Separable natural evolution strategies on the controls. `evolve` takes any objective."""
    rate = POSITIVE.cast("learning_rate", learning_rate)
    settings = (
        Partial(evolution.natural_update, learning_rate=rate),
        key,
        std,
        samples,
        iterations,
    )
    return _plan("evolution_strategy", problem, x0, controls, *settings, throw)


def _unchanged(search: Gaussian, candidates: jax.Array, costs: jax.Array) -> Gaussian:
    return search


def _plan(
    name: str,
    problem: Problem,
    x0: Any,
    controls: Any,
    update: Any,
    key: Any,
    std: Any,
    samples: int,
    iterations: int,
    throw: bool,
) -> Plan:
    std = None if std is None else POSITIVE.cast("std", std)
    plan = _search(*prepare(problem, x0, controls), update, as_key(key), std, samples, iterations)
    if throw:
        raise_unless_converged(plan, name, None, iterations)
    return plan


@functools.partial(jax.jit, static_argnames=("samples", "iterations"))
def _search(
    problem: Problem,
    x0: Any,
    guess: Any,
    update: Any,
    key: Any,
    std: Any,
    samples: int,
    iterations: int,
) -> Plan:
    known = explicit(problem, x0, guess)
    if std is None:
        radius = jnp.inf if known.bounds is None else (known.bounds[1] - known.bounds[0]) / 2
        std = jnp.where(jnp.isfinite(radius) & (radius > 0), radius, 1)

    def run(controls: jax.Array) -> Any:
        return follow(known, x0, lambda x, u: u, controls)

    settings = {"samples": samples, "iterations": iterations, "bounds": known.bounds}
    found = evolution.evolve(lambda u: run(u).cost, key, guess, std=std, update=update, **settings)
    path = run(jax.lax.stop_gradient(found.best))
    return path.as_plan(jnp.isfinite(path.cost), jnp.int32(iterations))
