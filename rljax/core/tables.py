"""Reading, writing and sampling small rows of tables, in the forms that are fast inside loops."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from rljax.core.backend import UNROLL_LIMIT


def _starts(table: jax.Array, indices: tuple[Any, ...]) -> list[jax.Array]:
    # Unsigned indices spare JAX the test for negative ones.
    padded = (*indices, *[0] * (table.ndim - len(indices)))
    return [jnp.asarray(0 if index is None else index).astype(jnp.uint32) for index in padded]


def read(table: jax.Array, *indices: Any) -> jax.Array:
    """`table[indices]` for scalar indices that are in range. None takes a whole axis."""
    indices = (*indices, *[None] * (table.ndim - len(indices)))
    sizes = [n if index is None else 1 for n, index in zip(table.shape, indices, strict=True)]
    block = jax.lax.dynamic_slice(table, _starts(table, indices), sizes)
    return block.squeeze([axis for axis, index in enumerate(indices) if index is not None])


def write(table: jax.Array, value: Any, *indices: Any) -> jax.Array:
    """`table.at[indices].set(value)` for scalar indices that are in range."""
    block = jnp.expand_dims(jnp.asarray(value, table.dtype), tuple(range(len(indices))))
    return jax.lax.dynamic_update_slice(table, block, _starts(table, indices))


def fold(pairwise: Callable[..., Any], reduce: Callable[..., Any], rows: jax.Array) -> jax.Array:
    """Reduce the first axis: in a tree of `pairwise` if it is short, and otherwise by `reduce`."""
    if len(rows) > UNROLL_LIMIT:
        return reduce(rows, axis=0)
    terms = [rows[i] for i in range(len(rows))]
    while len(terms) > 1:
        terms = [*terms[2:], pairwise(terms[0], terms[1])]
    return terms[0]


def largest(rows: jax.Array) -> jax.Array:
    """The maximum over the first axis."""
    return fold(jnp.maximum, jnp.max, rows)


def total(rows: jax.Array) -> jax.Array:
    """The sum over the first axis."""
    return fold(jnp.add, jnp.sum, rows)


def first_largest(rows: jax.Array) -> jax.Array:
    """The first index of the maximum over the first axis, as int32."""
    if len(rows) > UNROLL_LIMIT:
        return jnp.argmax(rows, axis=0).astype(jnp.int32)
    best, index = rows[0], jnp.zeros(rows.shape[1:], jnp.int32)
    for i in range(1, len(rows)):
        index = jnp.where(rows[i] > best, i, index)
        best = jnp.maximum(best, rows[i])
    return index


def pick(weights: jax.Array, uniform: jax.Array) -> jax.Array:
    """Turn a uniform number in [0, 1) into an index drawn in proportion to `weights`.

    An index of weight zero is never drawn.

    >>> int(pick(jnp.array([1.0, 0.0, 3.0]), jnp.array(0.25)))
    2
    """
    return _pick(weights, uniform)[0]


def _pick(weights: jax.Array, uniform: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The index, and where within its weight the draw fell, which is uniform again."""
    if len(weights) > UNROLL_LIMIT:
        blocks = jnp.pad(weights, (0, -len(weights) % UNROLL_LIMIT)).reshape(-1, UNROLL_LIMIT)
        block, uniform = _pick(blocks.sum(axis=1), uniform)
        index, uniform = _pick(read(blocks, block), uniform)
        return block * UNROLL_LIMIT + index, uniform
    edges = [weights[0]]
    for i in range(1, len(weights)):
        edges.append(edges[-1] + weights[i])
    point = uniform * edges[-1]
    index, below = jnp.int32(0), jnp.zeros_like(point)
    for edge in edges[:-1]:
        index += (edge <= point).astype(jnp.int32)
        below = jnp.where(edge <= point, edge, below)
    return index, jnp.minimum(
        (point - below) / read(weights, index), 1 - jnp.finfo(point.dtype).eps
    )
