"""From an environment's observations to features."""

from typing import Any

import jax
import jax.numpy as jnp

from rljax.core.checks import as_numbers, require
from rljax.core.environment import Environment
from rljax.core.fields import as_pytree_callable
from rljax.core.spaces import Discrete, as_space, is_space
from rljax.core.struct import struct
from rljax.core.tables import read
from rljax.linear.features import Affine, Basis, Polynomial, TileCoding


@struct
class UnitScale:
    """Maps observations to the unit cube. Integers go to the middles of equal cells.

    Attributes:
        squashed: The coordinates that have no bounds, and go through a tanh.
    """

    center: jax.Array
    radius: jax.Array
    squashed: jax.Array

    @staticmethod
    def of(space: Any, *, squash: bool) -> "UnitScale":
        """From the bounds of a space."""

        def part(space: Any) -> tuple[Any, ...]:
            if isinstance(space, Discrete):
                return (space.n - 1) / 2, space.n / 2, False
            return *space.center_and_radius(), squash & ~jnp.isfinite(space.high - space.low)

        parts = [part(leaf) for leaf in jax.tree.leaves(space, is_leaf=is_space)]
        return UnitScale(*(_joined(column) for column in zip(*parts, strict=True)))

    def __call__(self, observation: Any) -> jax.Array:
        flat = _joined(jax.tree.leaves(observation))
        if flat.shape != self.center.shape:
            raise ValueError(f"An observation has {flat.size} numbers, not {self.center.size}.")
        centered = (flat - self.center) / self.radius
        return (jnp.where(self.squashed, jnp.tanh(centered), centered) + 1) / 2


def _joined(arrays: Any) -> jax.Array:
    return jnp.concatenate([jnp.ravel(jnp.asarray(x)) for x in arrays])


def as_features(features: Any) -> Any:
    """A basis, a function or a table, checked and in a form that `jit` takes."""
    if isinstance(features, type):
        raise TypeError(f"features must be an instance, {features.__name__}(), and not the class.")
    if features is None or callable(features):
        return features if features is None else as_pytree_callable(features)
    table = as_numbers("features", features)
    if table.ndim != 2 or 0 in table.shape:
        raise ValueError(f"A table of features must be [S, D], but has shape {table.shape}.")
    require(jnp.isfinite(table), "features", table, "must be finite")
    return jnp.asarray(table, float)


@struct
class Encoding:
    """φ of one raw observation.

    Attributes:
        features: A `Basis`, a function, a table [S, D], or None for one-hot states.
        states: S, if observations are discrete.
    """

    features: Any
    scale: UnitScale | None
    states: int

    @staticmethod
    def of(env: Environment, features: Any, bounds: Any = None) -> "Encoding":
        """By default one-hot for discrete observations, and tile coding for others."""
        space = env.observation_space
        states = space.n if isinstance(space, Discrete) else 0
        features = TileCoding() if features is None and not states else features
        if isinstance(features, jax.Array) and len(features) != states:
            raise ValueError(
                f"The table of features has {len(features)} rows, but the environment has "
                f"{states or 'no discrete'} states."
            )
        if not isinstance(features, Basis):
            return Encoding(features, None, states)
        squash = not isinstance(features, Affine | Polynomial)
        scale = UnitScale.of(space if bounds is None else as_space(bounds), squash=squash)
        return Encoding(features, scale, states)

    @property
    def is_sparse(self) -> bool:
        """Whether φ is 0 or 1, and `active` lists the ones."""
        return self.features is None or hasattr(self.features, "active")

    def active(self, observation: Any) -> jax.Array:
        """The indices at which φ is 1."""
        if self.scale is None:
            return jnp.reshape(observation, 1).astype(jnp.int32)
        return self.features.active(self.scale(observation))

    def __call__(self, observation: Any) -> jax.Array:
        if self.features is None:
            return jax.nn.one_hot(observation, self.states)
        if not callable(self.features):
            return read(self.features, observation)
        point = observation if self.scale is None else self.scale(observation)
        return jnp.ravel(jnp.asarray(self.features(point), float))
