"""Neighbours on a uniform grid, which is the last axis of every array here."""

import itertools
from typing import Any, Literal

import jax
import jax.numpy as jnp

from rljax.core.checks import unknown

Boundary = Literal["periodic", "outflow"]


def neighbours(u: Any, left: int, right: int, boundary: Boundary = "periodic") -> list[jax.Array]:
    """u[i - left], ..., u[i + right] for every i. Beyond an outflow end, the last value repeats.

    >>> [x.tolist() for x in neighbours(jnp.arange(3), 1, 0, "outflow")]
    [[0, 0, 1], [0, 1, 2]]
    """
    cells = jnp.shape(u)[-1]
    padded = with_ghosts(u, left, right, boundary)
    return [padded[..., shift : shift + cells] for shift in range(left + right + 1)]


def around_interfaces(u: Any, reach: int, boundary: Boundary) -> list[jax.Array]:
    """The `reach` cells on each side of all cells + 1 interfaces, from left to right."""
    count = jnp.shape(u)[-1] + 1
    padded = with_ghosts(u, reach, reach, boundary)
    return [padded[..., shift : shift + count] for shift in range(2 * reach)]


def with_ghosts(u: Any, left: int, right: int, boundary: Boundary) -> jax.Array:
    """`u` with ghost cells at both ends."""
    modes = {"periodic": "wrap", "outflow": "edge"}
    if boundary not in modes:
        raise ValueError(unknown("boundary", boundary, modes))
    u = jnp.asarray(u)
    return jnp.pad(u, [(0, 0)] * (u.ndim - 1) + [(left, right)], modes[boundary])


def local_mean(u: jax.Array, left: int, right: int) -> jax.Array:
    """The mean over a periodic window. It keeps the mean over the grid."""
    window = neighbours(u, left, right)
    return sum(window[1:], window[0]) / len(window)


def normalized(values: list[jax.Array], floor: Any) -> list[jax.Array]:
    """Divided by their Euclidean norm, so that only their shape is left, unless below `floor`."""
    scale = jax.lax.rsqrt(sum(x**2 for x in values) + floor**2)
    return [x * scale for x in values]


def jumps(values: list[jax.Array]) -> list[jax.Array]:
    """The differences between successive values of a stencil."""
    return [after - before for before, after in itertools.pairwise(values)]
