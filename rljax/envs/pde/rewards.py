"""Rewards for the environments with one agent per cell."""

import jax

from rljax.envs.numerics.stencils import local_mean


def error_removed(before: jax.Array, after: jax.Array, left: int, right: int) -> jax.Array:
    """Each cell's reward: the fall of the error near it. The return is minus the last error.

    Unlike the error itself, it holds little that earlier steps caused and the cell cannot see.
    """
    return local_mean(before - after, left, right)
