"""Action and observation spaces. A structured space is a dict or a tuple of these."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rljax.core.checks import as_numbers, is_concrete, require
from rljax.core.fields import Size
from rljax.core.struct import struct

# gymnax writes "no bound" as the largest float32.
_UNBOUNDED = 1e30


@struct
class Discrete:
    """The integers 0, ..., n - 1."""

    n: Size


@struct
class Box:
    """Real arrays between `low` and `high`, which may be infinite and broadcast to `shape`."""

    low: Any
    high: Any
    shape: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        low, high = as_numbers("low", self.low), as_numbers("high", self.high)
        require(low <= high, "low", low, "must not exceed high")
        shape = np.broadcast_shapes(low.shape, high.shape) if self.shape is None else self.shape
        shape = tuple(int(n) for n in np.atleast_1d(shape))
        xp: Any = np if is_concrete(low, high) else jnp
        low = xp.where(low < -_UNBOUNDED, -np.inf, low).astype(jnp.result_type(float))
        high = xp.where(high > _UNBOUNDED, np.inf, high).astype(jnp.result_type(float))
        vars(self).update(
            low=xp.broadcast_to(low, shape), high=xp.broadcast_to(high, shape), shape=shape
        )

    def center_and_radius(self) -> tuple[jax.Array, jax.Array]:
        """The affine map from [-1, 1] to the box. An unbounded side gets a radius of 1."""
        low, high = jnp.asarray(self.low, float), jnp.asarray(self.high, float)
        low = jnp.where(jnp.isfinite(low), low, jnp.where(jnp.isfinite(high), high - 2, -1))
        high = jnp.where(jnp.isfinite(high), high, low + 2)
        return (low + high) / 2, (high - low) / 2

    def clip(self, value: Any) -> jax.Array:
        """The nearest point of the box. The gradient is 1 on the boundary itself."""
        return jnp.where(value < self.low, self.low, jnp.where(value > self.high, self.high, value))


Space = Discrete | Box


def is_space(node: Any) -> bool:
    """Whether a node of a structured space is one of its ends."""
    return isinstance(node, Discrete | Box)


def as_space(space: Any) -> Any:
    """Convert a gymnax or Gymnasium space. An integer `n` means `Discrete(n)`."""
    if is_space(space):
        return space
    if isinstance(space, int | np.integer):
        return Discrete(int(space))
    parts = getattr(space, "spaces", space)
    if isinstance(parts, dict):
        return {name: as_space(part) for name, part in parts.items()}
    if isinstance(parts, list | tuple):
        return tuple(as_space(part) for part in parts)
    if hasattr(space, "low"):
        return Box(space.low, space.high, space.shape)
    if type(space).__name__ == "Discrete" and getattr(space, "start", 0) == 0:
        return Discrete(space.n)
    raise TypeError(f"{space!r} is not supported: use rljax.Discrete(n) or rljax.Box(low, high).")


def require_space(user: Any, role: str, space: Any, kind: type, mend: str) -> None:
    """Refuse an algorithm that does not fit the environment's actions or observations."""
    if not isinstance(space, kind):
        wanted = "discrete" if kind is Discrete else "continuous"
        found = type(space).__name__
        raise TypeError(
            f"{type(user).__name__} needs {wanted} {role}, but this environment's are a {found}. "
            + mend
        )
