"""Values at an interface, from the cells around it."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

# From the differences to the left and to the right of a cell, its slope times its width.
Limiter = Callable[[Any, Any], jax.Array]


def minmod(left: Any, right: Any) -> jax.Array:
    """The smaller difference, or 0 at an extremum."""
    return jnp.clip(left, jnp.minimum(right, 0), jnp.maximum(right, 0))


def van_leer(left: Any, right: Any) -> jax.Array:
    """The harmonic mean of the differences, or 0 at an extremum."""
    agree = left * right > 0
    return jnp.where(agree, 2 * left * right / jnp.where(agree, left + right, 1), 0)


def monotonized_central(left: Any, right: Any) -> jax.Array:
    """The central difference, up to twice `minmod`."""
    return minmod((left + right) / 2, 2 * minmod(left, right))


def muscl(cells: Sequence[Any], limiter: Limiter = minmod) -> tuple[jax.Array, jax.Array]:
    """The states on both sides of the interface in the middle of four cells, to order 2."""
    a, b, c, d = cells
    return b + limiter(b - a, c - b) / 2, c - limiter(c - b, d - c) / 2


def third_order_values(cells: Sequence[Any]) -> list[jax.Array]:
    """The interface in the middle of six cells, from each run of three of them."""
    a, b, c, d, e, f = cells
    return [
        (2 * a - 7 * b + 11 * c) / 6,
        (-b + 5 * c + 2 * d) / 6,
        (2 * c + 5 * d - e) / 6,
        (11 * d - 7 * e + 2 * f) / 6,
    ]


def weno5_weights(cells: Sequence[Any], epsilon: float = 1e-6) -> list[jax.Array]:
    """The weights of the first three `third_order_values`, for a wind from the left.

    They are ω_k ∝ d_k / (ε + β_k)², with d = (0.1, 0.6, 0.3) and the smoothness indicators β of
    Jiang and Shu, "Efficient implementation of weighted ENO schemes" (1996).
    """
    a, b, c, d, e = cells[:5]
    roughness = [
        epsilon + 13 / 12 * (a - 2 * b + c) ** 2 + (a - 4 * b + 3 * c) ** 2 / 4,
        epsilon + 13 / 12 * (b - 2 * c + d) ** 2 + (b - d) ** 2 / 4,
        epsilon + 13 / 12 * (c - 2 * d + e) ** 2 + (3 * c - 4 * d + e) ** 2 / 4,
    ]
    # Relative to the smoothest, so that neither they nor their gradients overflow float32.
    least = jax.lax.stop_gradient(jnp.min(jnp.stack(roughness), 0))
    weights = [x * (least / beta) ** 2 for x, beta in zip((0.1, 0.6, 0.3), roughness, strict=True)]
    return [weight / sum(weights) for weight in weights]


def weno5(cells: Sequence[Any]) -> Any:
    """The interface in the middle of six cells, to order 5, for a wind from the left."""
    pairs = zip(weno5_weights(cells), third_order_values(cells), strict=False)
    return sum(weight * value for weight, value in pairs)
