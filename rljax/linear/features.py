"""Feature maps φ for linear value functions.

Each is called on one point of the unit cube, [d], and gives [D]. Learners map observations there
from their bounds: see `UnitScale`. Any function of the raw observation, or a table [S, D], also
serves as features.
"""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rljax.core.backend import UNROLL_LIMIT
from rljax.core.fields import Positive, Size
from rljax.core.struct import struct

_MOST_FEATURES = 2**20


class Basis:
    """Marks features that take a point of the unit cube."""

    def __call__(self, point: jax.Array) -> jax.Array:
        """φ, [D]."""
        raise NotImplementedError


def _grid(size: int, dimensions: int) -> np.ndarray:
    """Every tuple of `dimensions` integers below `size`."""
    if size**dimensions > _MOST_FEATURES:
        raise ValueError(
            f"{size} features in each of {dimensions} dimensions make {size**dimensions:,}. "
            "Lower the order, or use TileCoding or a network."
        )
    return np.indices((size,) * dimensions).reshape(dimensions, -1).T


@struct
class Affine(Basis):
    """1 and the coordinates, centred to [-1, 1]."""

    def __call__(self, point: jax.Array) -> jax.Array:
        return jnp.append(1.0, 2 * point - 1)


@struct
class Polynomial(Basis):
    """The monomials of the centred coordinates, up to a total degree.

    >>> print(Polynomial(2)(jnp.array([1.0, 0.25])))
    [ 1.    1.   -0.5   1.   -0.5   0.25]
    """

    degree: int = 2

    def __call__(self, point: jax.Array) -> jax.Array:
        factors = Affine()(point)
        products = itertools.combinations_with_replacement(range(len(factors)), self.degree)
        return factors[np.array(list(products), int)].prod(1)


@struct
class Fourier(Basis):
    """cos(π c · x) for every c in {0, ..., order}ᵈ. Konidaris, Osentoski and Thomas (2011)."""

    order: int = 3

    def __call__(self, point: jax.Array) -> jax.Array:
        return jnp.cos(jnp.pi * (_grid(self.order + 1, len(point)) * point[None]).sum(1))


@struct
class Radial(Basis):
    """Gaussians on a grid of `centers` per dimension. `width` is their deviation, in spacings."""

    centers: Size = 8
    width: Positive = 0.75

    def __call__(self, point: jax.Array) -> jax.Array:
        offsets = point[None] * self.centers - (_grid(self.centers, len(point)) + 0.5)
        return jnp.exp(-(offsets**2).sum(1) / (2 * self.width**2))


@struct
class Wavelets(Basis):
    """An orthonormal basis of 2^levels functions per dimension, from coarse to fine.

    Attributes:
        wavelet: An orthogonal one of PyWavelets, such as `"haar"` or `"db2"`. They are periodic.
    """

    levels: int = 3
    wavelet: str = "haar"

    def __post_init__(self) -> None:
        _wavelet_table(self.wavelet, self.levels)

    def __call__(self, point: jax.Array) -> jax.Array:
        table = jnp.asarray(_wavelet_table(self.wavelet, self.levels), float)
        rows = table[jnp.clip((point * len(table)).astype(int), 0, len(table) - 1)]
        return rows[np.arange(len(point)), _grid(table.shape[1], len(point))].prod(1)


@functools.cache
def _wavelet_table(name: str, levels: int) -> np.ndarray:
    """Each function's values on a grid 64 times finer than the finest, as [points, functions]."""
    import pywt

    if (
        levels > 8
        or name not in pywt.wavelist(kind="discrete")
        or not pywt.Wavelet(name).orthogonal
    ):
        raise ValueError(
            f"Wavelets needs an orthogonal wavelet, such as 'haar', 'db2' or 'sym4', and at most 8 "
            f"levels, not {name!r} and {levels}."
        )
    units = np.eye(2**levels, 2 ** (levels + 6))
    parts = np.split(units, 2 ** np.arange(levels + 6), axis=1)
    return pywt.waverec(parts, name, mode="periodization").T * np.sqrt(units.shape[1])


@struct
class TileCoding(Basis):
    """`tilings` offset grids of `tiles` per dimension. One tile of each is on.

    A step costs in proportion to `tilings` alone. Past `max_size` features, tiles are hashed.

    >>> print(TileCoding(tilings=2, tiles=2)(jnp.array([0.3])))
    [1. 0. 0. 0. 1. 0.]
    """

    tilings: Size = 8
    tiles: Size = 8
    max_size: Size = 2**18

    def size(self, dimensions: int) -> int:
        """D."""
        return min(self.max_size, self.tilings * (self.tiles + 1) ** dimensions)

    def active(self, point: jax.Array) -> jax.Array:
        """The index of the tile that is on in each tiling."""
        tiling = jnp.arange(self.tilings, dtype=jnp.uint32)
        is_hashed = self.size(len(point)) < self.tilings * (self.tiles + 1) ** len(point)

        def extend(index: jax.Array, axis: Any) -> jax.Array:
            # Odd multiples keep the offsets off the diagonal.
            offset = (tiling * (2 * axis + 1) % self.tilings) / self.tilings
            tile = jnp.clip(jnp.floor(point[axis] * self.tiles + offset), 0, self.tiles)
            index = index * (self.tiles + 1) + tile.astype(jnp.uint32)
            if is_hashed:
                index = index * jnp.uint32(0x9E3779B1)
                index ^= index >> 15
            return index

        if len(point) <= UNROLL_LIMIT:
            index = functools.reduce(extend, range(len(point)), tiling)
        else:  # Written out, an image would take minutes to trace.
            axes = jnp.arange(len(point), dtype=jnp.uint32)
            index = jax.lax.scan(lambda x, axis: (extend(x, axis), None), tiling, axes)[0]
        return (index % self.max_size if is_hashed else index).astype(jnp.int32)

    def __call__(self, point: jax.Array) -> jax.Array:
        return jnp.zeros(self.size(len(point))).at[self.active(point)].add(1)
