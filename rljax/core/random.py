"""Keys, and randomness drawn in bulk ahead of a loop."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from rljax.core.backend import as_one_kernel, is_key, on_cpu
from rljax.core.checks import as_size, is_concrete
from rljax.core.tables import read, write


def as_key(seed: Any) -> jax.Array:
    """A typed key from an integer seed or from either kind of JAX key."""
    if isinstance(seed, jax.Array) and is_key(seed):
        return seed
    if jnp.shape(seed) == (2,) and getattr(seed, "dtype", None) == jnp.uint32:
        return jax.random.wrap_key_data(seed)
    return jax.random.key(as_seed(seed) if is_concrete(seed) else seed)


def as_seed(seed: Any) -> int:
    """An integer seed that gives the same, distinct key in both precisions."""
    seed = as_size("seed", seed, minimum=0)
    if seed >= 2**32:
        raise ValueError(f"seed is {seed}, but must be below 2**32.")
    return seed


def bulk_key(key: jax.Array) -> jax.Array:
    """A key for one large draw. Philox is 2.5 times faster on a CPU than JAX's default."""
    return jax.random.wrap_key_data(jax.random.bits(key, (2,), jnp.uint32), impl="philox4x32")


@functools.partial(jax.jit, static_argnums=1)
def bulk_keys(key: jax.Array, count: int) -> jax.Array:
    """A `bulk_key` for each of `count` splits. Made apart, they cost 100 tabular steps."""
    return as_one_kernel(lambda: jnp.stack([bulk_key(k) for k in jax.random.split(key, count)]))


def permutations(key: jax.Array, count: int, size: int) -> jax.Array:
    """`count` independent random orders of `range(size)`, as int32 [count, size]."""
    identity = jnp.broadcast_to(jnp.arange(size, dtype=jnp.int32), (count, size))
    if not on_cpu():
        return jax.random.permutation(key, identity, axis=1, independent=True)

    # Fisher-Yates, because JAX shuffles by sorting, which is slow on a CPU.
    bits = jax.random.bits(bulk_key(key), (count, size), jnp.uint32)
    partners = bits % jnp.arange(1, size + 1, dtype=jnp.uint32)

    def shuffle(partners: jax.Array) -> jax.Array:
        def insert(i: jax.Array, order: jax.Array) -> jax.Array:
            partner = read(partners, i)
            return write(write(order, read(order, partner), i), i, partner)

        return jax.lax.fori_loop(0, size, insert, jnp.zeros(size, jnp.int32))

    return as_one_kernel(lambda: jax.lax.map(shuffle, partners))
