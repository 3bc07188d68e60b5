"""Small states for large observations: proper orthogonal decomposition, and auto-encoders."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from rljax.core.fields import Size, Sizes
from rljax.core.networks import MLP, dense
from rljax.core.replay import Replay
from rljax.core.struct import struct
from rljax.models.data import shares
from rljax.models.regression import Descent, descend, draw_batches


class Basis(NamedTuple):
    """The mean observation [D], and orthonormal modes [D, latent_size]."""

    mean: jax.Array
    modes: jax.Array


@struct
class POD:
    """The linear auto-encoder of least squared error: the leading eigenvectors of the covariance.

    Its methods are those of `Autoencoder`.
    """

    latent_size: Size = 8

    def init(self, key: jax.Array, size: int) -> Basis:
        """No modes yet."""
        if self.latent_size > size:
            raise ValueError(
                f"latent_size is {self.latent_size}, but an observation has only {size} numbers."
            )
        return Basis(jnp.zeros(size), jnp.zeros((size, self.latent_size)))

    def fit(self, params: Basis, key: jax.Array, snapshots: Replay) -> tuple[Basis, jax.Array]:
        """The modes, the most energetic first, and the share of the variance that they miss."""
        weights = shares(snapshots)
        mean = weights @ snapshots.items
        rows = jnp.sqrt(weights)[:, None] * (snapshots.items - mean)
        energies, vectors = jnp.linalg.eigh(rows.T @ rows)
        modes = vectors[:, ::-1][:, : self.latent_size]
        # A later fit is rotated onto the one before, so that what was learnt on that still holds.
        left, _, right = jnp.linalg.svd(modes.T @ params.modes)
        modes = jnp.where(params.modes.any(), modes @ left @ right, modes)
        missed = energies[: -self.latent_size].sum() / jnp.maximum(energies.sum(), 1e-30)
        return Basis(mean, modes), jnp.maximum(missed, 0)

    def encode(self, params: Basis, observation: jax.Array) -> jax.Array:
        """The coefficient of each mode."""
        return (observation - params.mean) @ params.modes

    def decode(self, params: Basis, state: jax.Array) -> jax.Array:
        """The sum of the modes."""
        return params.mean + state @ params.modes.T


class _Coder(nn.Module):
    body: nn.Module
    size: int

    @nn.compact
    def __call__(self, inputs: jax.Array) -> jax.Array:
        rows = inputs.reshape(-1, inputs.shape[-1])
        outputs = dense(self.size, 0.1)(self.body(rows)) + dense(self.size, 0.5)(rows)
        return outputs.reshape(*inputs.shape[:-1], self.size)


class Coders(NamedTuple):
    """The two networks' weights. One spread serves all numbers, so that errors keep their units."""

    mean: jax.Array
    spread: jax.Array
    networks: Any


@struct
class Autoencoder(Descent):
    """Two networks that minimise ‖s - decode(encode(s))‖². Shared fields: `Descent`.

    Attributes:
        encoder: A flax module to use in place of the MLP, on flat observations. Likewise `decoder`.
    """

    latent_size: Size = 8
    _: KW_ONLY
    hidden_sizes: Sizes = (64, 64)
    activation: Callable[[jax.Array], jax.Array] = nn.silu
    encoder: nn.Module | None = None
    decoder: nn.Module | None = None

    def _coders(self, size: int) -> tuple[Any, Any]:
        encoder = self.encoder or MLP(self.hidden_sizes, self.activation)
        decoder = self.decoder or MLP(self.hidden_sizes[::-1], self.activation)
        return _Coder(encoder, self.latent_size), _Coder(decoder, size)

    def init(self, key: jax.Array, size: int) -> Coders:
        """Random weights, for observations of `size` numbers."""
        parts = zip(
            self._coders(size), jax.random.split(key), (size, self.latent_size), strict=True
        )
        networks = tuple(coder.init(key, jnp.zeros(inputs)) for coder, key, inputs in parts)
        return Coders(jnp.zeros(size), jnp.ones(()), networks)

    def fit(self, params: Coders, key: jax.Array, snapshots: Replay) -> tuple[Coders, jax.Array]:
        """Go on from `params`, on a replay of flat observations. Also the variance's share lost."""
        weights = shares(snapshots)
        mean = weights @ snapshots.items
        spread = jnp.sqrt(jnp.mean(weights @ (snapshots.items - mean) ** 2))
        spread = jnp.where(spread > 0, spread, 1)

        def loss(networks: Any, slots: jax.Array) -> Any:
            coders, seen = Coders(mean, spread, networks), snapshots.read(slots)
            errors = (self.decode(coders, self.encode(coders, seen)) - seen) / spread
            return (jnp.mean(errors**2),) * 2

        networks, missed = descend(self, loss, params.networks, draw_batches(self, key, snapshots))
        return Coders(mean, spread, networks), missed

    def encode(self, params: Coders, observation: jax.Array) -> jax.Array:
        """The latent state of one flat observation, or of a batch."""
        encoder = self._coders(len(params.mean))[0]
        return encoder.apply(params.networks[0], (observation - params.mean) / params.spread)

    def decode(self, params: Coders, state: jax.Array) -> jax.Array:
        """The flat observation of one latent state, or of a batch."""
        decoder = self._coders(len(params.mean))[1]
        return params.mean + params.spread * decoder.apply(params.networks[1], state)
