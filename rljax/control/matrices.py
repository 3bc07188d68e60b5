"""Products, inverses and box-constrained minima of the small matrices inside a Riccati pass.

Small ones are written out, because a library call costs more than the arithmetic and cannot be
part of a kernel.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rljax.core.tables import first_largest, fold, largest, total

_WRITTEN_OUT = 8


def product(left: jax.Array, right: jax.Array) -> jax.Array:
    """`left @ right`, for matrices and vectors."""
    if len(right) > _WRITTEN_OUT:
        return jnp.matmul(left, right, precision="highest")
    columns = left[..., None] if right.ndim == 2 else left
    terms = [
        jax.lax.index_in_dim(columns, i, left.ndim - 1, keepdims=False) * right[i]
        for i in range(len(right))
    ]
    return sum(terms[1:], terms[0])


def symmetric(matrix: jax.Array) -> jax.Array:
    """The symmetric part."""
    return (matrix + matrix.mT) / 2


def inverse(matrix: jax.Array) -> jax.Array:
    """The inverse of a symmetric matrix, or NaN unless it is positive definite."""
    size = len(matrix)
    if size > _WRITTEN_OUT // 2:
        return jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(matrix), True), jnp.eye(size))
    # The sweep operator: Gauss-Jordan elimination in place, on scalars.
    entries = {(i, j): matrix[i, j] for i in range(size) for j in range(i, size)}
    for k in range(size):
        column = [entries[min(i, k), max(i, k)] for i in range(size)]
        scale = 1 / jnp.where(column[k] > 0, column[k], jnp.nan)
        for i, j in entries:
            if k in (i, j):
                entries[i, j] = -scale if i == j else column[i + j - k] * scale
            else:
                entries[i, j] -= column[i] * column[j] * scale
    rows = [[entries[min(i, j), max(i, j)] for j in range(size)] for i in range(size)]
    return -jnp.array(rows)


class Minimum(NamedTuple):
    """The minimiser of a quadratic, and the inverse Hessian, zero for coordinates that are held."""

    point: jax.Array
    inverse: jax.Array


def held_minimum(hessian: Any, gradient: Any, held: Any = None, at: Any = None) -> Minimum:
    """Minimise uᵀHu/2 + gᵀu, with the coordinates `held` fixed at their values in `at`."""
    if held is None:
        free_inverse = inverse(hessian)
        return Minimum(-product(free_inverse, gradient), free_inverse)
    free = ~held[:, None] & ~held[None]
    free_inverse = jnp.where(free, inverse(jnp.where(free, hessian, np.eye(len(held)))), 0)
    fixed = jnp.where(held, at, 0)
    return Minimum(fixed - product(free_inverse, gradient + product(hessian, fixed)), free_inverse)


def is_held(gradient: Any, point: Any, low: Any, high: Any) -> jax.Array:
    """Which coordinates lie on a limit that keeps them from going downhill."""
    return ((point <= low) & (gradient > 0)) | ((point >= high) & (gradient < 0)) | (low == high)


def box_minimum(hessian: Any, gradient: Any, low: Any, high: Any) -> Minimum:
    """Minimise uᵀHu/2 + gᵀu exactly over a box that holds 0, by the active-set method.

    H need be positive definite only in the coordinates that are free. If not, the result is NaN.
    """
    size = len(gradient)

    def improve(carry: Any) -> Any:
        count, _, held, (point, _) = carry
        target, free_inverse = held_minimum(hessian, gradient, held, point)
        # Go towards the target until a limit is in the way, and hold that coordinate.
        reachable = jnp.clip(target, low, high)
        is_outside = (target < low) | (target > high)
        room = jnp.where(is_outside, (reachable - point) / (target - point), 1)
        length = fold(jnp.minimum, jnp.min, room)
        blocked = is_outside & (room <= length)
        point = jnp.where(blocked, reachable, point + length * (target - point))
        is_blocked = largest(blocked)
        # At the target, let go of the coordinate that pulls hardest into the box.
        slope = gradient + product(hessian, point)
        pull = jnp.where(held & ~is_held(slope, point, low, high), jnp.abs(slope), 0)
        released = ~is_blocked & (pull > 0) & (np.arange(size) == first_largest(pull))
        unfinished = is_blocked | (total(pull) > 0)
        return count + 1, unfinished, (held | blocked) & ~released, Minimum(point, free_inverse)

    origin = Minimum(jnp.zeros_like(gradient), jnp.zeros_like(hessian))
    start = (0, True, is_held(gradient, 0, low, high), origin)
    return jax.lax.while_loop(lambda c: c[1] & (c[0] < 10 * size), improve, start)[-1]
