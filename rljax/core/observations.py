"""From raw observations to the inputs of a network."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.environment import Environment
from rljax.core.spaces import Discrete, is_space
from rljax.core.struct import struct

_CLIP = 10.0


class Moments(NamedTuple):
    """The running mean and variance of each entry of a pytree."""

    samples: jax.Array
    mean: Any
    variance: Any

    @staticmethod
    def like(example: Any) -> "Moments":
        """Moments that have seen nothing, and so leave values as they are."""
        zeros = jax.tree.map(lambda x: jnp.zeros(jnp.shape(x)), example)
        return Moments(jnp.zeros(()), zeros, jax.tree.map(jnp.ones_like, zeros))

    def update(self, batch: Any) -> "Moments":
        """Take in samples on one leading axis."""
        size = len(jax.tree.leaves(batch)[0])
        new = size / (self.samples + size)

        def variance(x: jax.Array, mean: jax.Array, old: jax.Array) -> jax.Array:
            return (1 - new) * (old + new * (x.mean(0) - mean) ** 2) + new * x.var(0)

        return Moments(
            self.samples + size,
            jax.tree.map(lambda x, mean: mean + new * (x.mean(0) - mean), batch, self.mean),
            jax.tree.map(variance, batch, self.mean, self.variance),
        )

    def standardize(self, batch: Any) -> Any:
        """Samples on one leading axis, in standard deviations from the mean, clipped at 10."""

        def scale(x: jax.Array, mean: jax.Array, variance: jax.Array) -> jax.Array:
            return jnp.clip((x - mean[None]) * jax.lax.rsqrt(variance[None] + 1e-8), -_CLIP, _CLIP)

        return jax.tree.map(scale, batch, self.mean, self.variance)


@struct
class Encoder:
    """Makes observations real: discrete ones become one-hot, and the rest may be normalised.

    Attributes:
        shapes: The shape of each leaf of one observation.
        categories: For each leaf, its number of values if it is discrete, and otherwise 0.
        moments: The statistics of the other leaves. None if they are not normalised.
        pixels: The positions of the leaves that are uint8 images, which are divided by 255.
    """

    shapes: tuple[tuple[int, ...], ...]
    categories: tuple[int, ...]
    moments: Moments | None
    pixels: tuple[int, ...] = ()

    @staticmethod
    def of(env: Environment, normalize: bool = False) -> "Encoder":
        """The encoder for an environment's observations."""
        leaves = jax.tree.leaves(jax.eval_shape(env.reset, jax.random.key(0))[0])
        spaces = jax.tree.leaves(env.observation_space, is_leaf=is_space)
        categories = tuple(space.n if isinstance(space, Discrete) else 0 for space in spaces)
        if len(spaces) != len(leaves):
            categories = (0,) * len(leaves)
        real = [leaf for leaf, n in zip(leaves, categories, strict=True) if not n]
        moments = Moments.like(real) if normalize and real else None
        pixels = tuple(i for i, x in enumerate(leaves) if x.dtype == jnp.uint8 and x.ndim >= 2)
        return Encoder(tuple(leaf.shape for leaf in leaves), categories, moments, pixels)

    def batch_shape(self, observations: Any) -> tuple[int, ...]:
        """The leading axes that `observations` has beyond those of one observation."""
        found = [jnp.shape(leaf) for leaf in jax.tree.leaves(observations)]
        batch = found[0][: max(0, len(found[0]) - len(self.shapes[0]))]
        if found != [batch + shape for shape in self.shapes]:
            raise ValueError(
                f"Observations must end in the shape {', '.join(map(str, self.shapes))}, "
                f"but these have {', '.join(map(str, found))}."
            )
        return batch

    def __call__(self, observations: Any) -> Any:
        """Encode observations, with all their leading axes merged into one."""
        real = self._real_leaves(observations)
        scaled = iter(real if self.moments is None else self.moments.standardize(real))
        leaves, structure = jax.tree.flatten(observations)
        return jax.tree.unflatten(
            structure,
            [
                jax.nn.one_hot(jnp.ravel(leaf), n) if n else next(scaled)
                for leaf, n in zip(leaves, self.categories, strict=True)
            ],
        )

    def update(self, observations: Any) -> "Encoder":
        """Add observations to the statistics, if there are any."""
        if self.moments is None:
            return self
        moments = self.moments.update(self._real_leaves(observations))
        return Encoder(self.shapes, self.categories, moments, self.pixels)

    def _real_leaves(self, observations: Any) -> list[jax.Array]:
        size = math.prod(self.batch_shape(observations))
        leaves = [jnp.asarray(leaf, float) for leaf in jax.tree.leaves(observations)]
        leaves = [leaf / 255 if i in self.pixels else leaf for i, leaf in enumerate(leaves)]
        parts = zip(leaves, self.shapes, self.categories, strict=True)
        return [leaf.reshape(size, *shape) for leaf, shape, n in parts if not n]
