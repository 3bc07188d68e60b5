"""Burgers' equation, u_t + (u²/2)_x = 0: its fluxes, and its exact solution."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp


def flux(u: Any) -> Any:
    """u² / 2."""
    return u**2 / 2


def godunov(left: Any, right: Any) -> jax.Array:
    """The flux of the exact solution of the Riemann problem."""
    return jnp.maximum(flux(jnp.maximum(left, 0)), flux(jnp.minimum(right, 0)))


def exact_solution(
    initial: Callable[[jax.Array], jax.Array],
    x: jax.Array,
    t: Any,
    period: float,
    samples: int = 4096,
    bisections: int = 40,
) -> jax.Array:
    """The entropy solution at the points x, from periodic data that may jump.

    By the Lax-Oleinik formula, u = (x - y) / t for the y that minimises ∫ʸ u₀ + (x - y)² / 2t. It
    is sought among `samples` points, which place shocks, and then refined by bisection.
    """
    width = period / samples
    ends = width * jnp.arange(1, samples + 1) - period / 2
    values = initial(ends - width / 2)
    mean = values.mean()
    potential = width * jnp.cumsum(values - mean)

    def wrapped(y: jax.Array) -> jax.Array:
        return y - period * jnp.round(y / period)

    # In the frame that moves with the mean, the potential is periodic.
    moving = x - mean * t
    costs = 2 * t * potential[:, None] + wrapped(moving.reshape(1, -1) - ends[:, None]) ** 2
    nearest = ends[costs.argmin(0)].reshape(x.shape)

    def bisect(_: Any, bracket: Any) -> Any:
        y, reach = bracket
        is_too_near = x - y < t * initial(wrapped(y))
        return y - jnp.where(is_too_near, reach, -reach) / 2, reach / 2

    bracket = (moving - wrapped(moving - nearest), jnp.asarray(2 * width))
    y, reach = jax.lax.stop_gradient(jax.lax.fori_loop(0, bisections, bisect, bracket))
    # The solution for the tangent to the data at y, which has the right derivatives too. Where
    # the data jump at y, the bounds give the fan.
    value, slope = jax.jvp(initial, (wrapped(y),), (jnp.ones_like(y),))
    u = (value + slope * (x - y)) / jnp.maximum(1 + t * slope, 1e-6)
    reach, later = reach + 8 * jnp.finfo(y.dtype).eps * period, jnp.where(t > 0, t, 1)
    return jnp.where(t > 0, jnp.clip(u, (x - y - reach) / later, (x - y + reach) / later), u)
