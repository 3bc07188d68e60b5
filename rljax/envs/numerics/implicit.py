"""Newton's method for the equations of an implicit step on a periodic three-point stencil."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.envs.numerics.stencils import neighbours

# From each cell's left neighbour, itself and its right neighbour, to its equation's residual.
Residual = Callable[[jax.Array, jax.Array, jax.Array], jax.Array]


class Root(NamedTuple):
    """The result of `newton`, and the linear systems that it took."""

    solution: jax.Array
    solves: jax.Array
    converged: jax.Array


def solve_cyclic(lower: Any, diagonal: Any, upper: Any, right_side: jax.Array) -> jax.Array:
    """Solve lower_i x_{i-1} + diagonal_i x_i + upper_i x_{i+1} = right_side_i, with i periodic.

    The corners are a change of rank one, undone by the Sherman-Morrison formula.
    """
    zeros = jnp.zeros_like(diagonal)
    column = zeros.at[0].set(-diagonal[0]).at[-1].set(upper[-1])
    row = zeros.at[0].set(1).at[-1].set(-lower[0] / diagonal[0])
    bands = lower.at[0].set(0), diagonal - column * row, upper.at[-1].set(0)
    x, response = jax.lax.linalg.tridiagonal_solve(*bands, jnp.stack([right_side, column], 1)).T
    return x - response * jnp.sum(row * x) / (1 + jnp.sum(row * response))


def newton(residual: Residual, guess: jax.Array, tolerance: Any, max_solves: int = 20) -> Root:
    """Iterate until no residual exceeds `tolerance`. Gradients are those of the exact root."""

    def equations(u: jax.Array) -> jax.Array:
        return residual(*neighbours(u, 1, 1))

    def correction(u: jax.Array, residuals: jax.Array) -> jax.Array:
        bands = jax.grad(lambda stencil: residual(*stencil).sum())(neighbours(u, 1, 1))
        return solve_cyclic(bands[0], bands[1], bands[2], residuals)

    def iterate(carry: Any) -> Any:
        u, residuals, solves = carry
        u -= correction(u, residuals)
        return u, equations(u), solves + 1

    def is_unfinished(carry: Any) -> jax.Array:
        return (jnp.abs(carry[1]).max() > tolerance) & (carry[2] < max_solves)

    def solve(_: Any, u: jax.Array) -> Any:
        u, residuals, solves = jax.lax.while_loop(is_unfinished, iterate, (u, equations(u), 0.0))
        return u, (solves, jnp.abs(residuals).max())

    def solve_linearized(product: Any, right_side: jax.Array) -> jax.Array:
        return jnp.linalg.solve(jax.jacfwd(product)(right_side), right_side)

    guess = jax.lax.stop_gradient(guess)
    u, (solves, worst) = jax.lax.custom_root(equations, guess, solve, solve_linearized, True)
    return Root(u, solves.astype(jnp.int32), worst <= tolerance)
