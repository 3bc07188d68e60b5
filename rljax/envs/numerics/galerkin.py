"""Nodal discontinuous Galerkin on a periodic grid, with Gauss-Lobatto points and quadrature.

A solution is [degree + 1, cells]. See Hesthaven and Warburton, "Nodal discontinuous Galerkin
methods" (2008).
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.polynomial import legendre


class Element(NamedTuple):
    """The reference cell [0, 1].

    Attributes:
        differentiation: From nodal values to those of the derivative.
        to_modes: From nodal values to the coefficients of the Legendre polynomials.
    """

    nodes: np.ndarray
    weights: np.ndarray
    differentiation: np.ndarray
    to_modes: np.ndarray


@functools.cache
def element(degree: int) -> Element:
    """For polynomials of this degree.

    >>> element(2).weights * 6
    array([1., 4., 1.])
    """
    highest = legendre.Legendre.basis(degree)
    nodes = np.concatenate([[-1], highest.deriv().roots(), [1]])
    weights = 1 / (degree * (degree + 1) * highest(nodes) ** 2)
    to_modes = np.linalg.inv(legendre.legvander(nodes, degree))
    slopes = legendre.legval(nodes, legendre.legder(np.eye(degree + 1))).T
    return Element((nodes + 1) / 2, weights, 2 * slopes @ to_modes, to_modes)


def points(degree: int, cells: int) -> np.ndarray:
    """Where the nodes lie in [0, 1]."""
    return (element(degree).nodes[:, None] + np.arange(cells)[None]) / cells


def cell_means(u: jax.Array) -> jax.Array:
    """The mean over each cell."""
    return jnp.asarray(element(len(u) - 1).weights, u.dtype) @ u


def traces(u: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The values on the two sides of each cell's right interface."""
    return u[-1], jnp.roll(u[0], -1)


def derivative(u: jax.Array, at_interfaces: jax.Array, width: Any) -> jax.Array:
    """∂u/∂x, where u takes the given value at each cell's right interface."""
    _, weights, differentiation, _ = element(len(u) - 1)
    lifts = np.zeros((len(u), 2))
    lifts[0, 0], lifts[-1, 1] = -1 / weights[0], 1 / weights[-1]
    matrix = np.hstack([differentiation, lifts])
    matrix[:, [0, len(u) - 1]] -= lifts
    rows = [*u, jnp.roll(at_interfaces, 1), at_interfaces]
    # Written out, because XLA would hand a product this small to a slow library call.
    terms = (
        jnp.asarray(c[:, None], u.dtype) * x[None] for c, x in zip(matrix.T, rows, strict=True)
    )
    return sum(terms) / width


def rate(
    u: jax.Array,
    flux: Callable[[jax.Array], jax.Array],
    numerical_flux: Callable[[jax.Array, jax.Array], jax.Array],
    viscosity: Any,
    width: Any,
) -> jax.Array:
    """u_t = -f(u)_x + (μ u_x)_x, with central viscous fluxes and one μ, or one for each cell."""
    sides = traces(u)
    stress = jnp.reshape(viscosity, (1, -1)) * derivative(u, (sides[0] + sides[1]) / 2, width)
    return derivative(stress - flux(u), sum(traces(stress)) / 2 - numerical_flux(*sides), width)
