"""A ring buffer of pytrees, for replay."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.random import bulk_key


class Replay(NamedTuple):
    """The latest items added. Inside `jit` it changes in place, so its capacity costs no time.

    >>> replay = Replay.empty(0, capacity=5).add(jnp.array([1, 2, 3])).add(jnp.array([4, 5, 6]))
    >>> sorted(set(replay.sample(jax.random.key(0), 100).tolist()))
    [2, 3, 4, 5, 6]

    Attributes:
        items: A pytree of arrays [capacity, ...].
        head: The slot that is written next.
        size: How many slots are filled.
    """

    items: Any
    head: jax.Array
    size: jax.Array

    @staticmethod
    def empty(example: Any, capacity: int) -> "Replay":
        """Room for `capacity` items like `example`, which may hold only shapes and dtypes."""
        kinds = jax.eval_shape(lambda item: item, example)
        items = jax.tree.map(lambda x: jnp.zeros((capacity, *x.shape), x.dtype), kinds)
        return Replay(items, jnp.int32(0), jnp.int32(0))

    @property
    def capacity(self) -> int:
        """The most items that it holds."""
        return len(jax.tree.leaves(self.items)[0])

    def add(self, batch: Any) -> "Replay":
        """Write items, given on one leading axis, over the oldest."""
        count = min(len(jax.tree.leaves(batch)[0]), self.capacity)
        slots = (self.head + jnp.arange(count, dtype=jnp.int32)) % self.capacity

        def write(old: jax.Array, new: jax.Array) -> jax.Array:
            new = jnp.asarray(new[len(new) - count :], old.dtype)
            return old.at[slots].set(new, mode="promise_in_bounds", unique_indices=True)

        head = (self.head + count) % self.capacity
        size = jnp.minimum(self.size + count, self.capacity)
        return Replay(jax.tree.map(write, self.items, batch), head, size)

    def sample(self, key: jax.Array, count: int) -> Any:
        """`count` items, drawn uniformly and with replacement."""
        return self.read(self.sequences(key, count)[0])

    def sequences(self, key: jax.Array, count: int, length: int = 1, stride: int = 1) -> jax.Array:
        """The slots [length, count] of random runs of items that were added `stride` apart.

        No run crosses the write head. It needs more than `(length - 1) * stride` items.
        """
        starts = jnp.maximum(self.size - (length - 1) * stride, 1)
        ages = jax.random.randint(bulk_key(key), (1, count), 0, starts, jnp.int32)
        offsets = stride * jnp.arange(length, dtype=jnp.int32)[:, None]
        return (self.head - self.size + ages + offsets) % self.capacity

    def read(self, slots: jax.Array) -> Any:
        """The items in these slots."""
        return jax.tree.map(lambda x: x.at[slots].get(mode="promise_in_bounds"), self.items)
