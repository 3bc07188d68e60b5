"""The law that every model predicts."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp


class Mixture(NamedTuple):
    """A mixture of M Gaussians over vectors of K numbers. Leading axes are a batch.

    Attributes:
        logits: [..., M].
        means: [..., M, K].
        scales: Standard deviations [..., M, K], or Cholesky factors [..., M, K, K].

    >>> law = Mixture(jnp.zeros(2), jnp.array([[-3.0], [3.0]]), jnp.full((2, 1), 4.0))
    >>> law.mean().item(), law.std().item()
    (0.0, 5.0)
    """

    logits: jax.Array
    means: jax.Array
    scales: jax.Array

    @staticmethod
    def single(mean: jax.Array, scale: jax.Array) -> "Mixture":
        """One Gaussian."""
        return Mixture(jnp.zeros(1), mean[None], scale[None])

    @property
    def is_diagonal(self) -> bool:
        """Whether each component's coordinates are independent."""
        return self.scales.ndim == self.means.ndim

    def mean(self) -> jax.Array:
        """[..., K]."""
        return self._average(self.means)

    def std(self) -> jax.Array:
        """Each coordinate's, within the components and between them, [..., K]."""
        within = self.scales**2 if self.is_diagonal else (self.scales**2).sum(-1)
        return jnp.sqrt(self._average(within + (self.means - self.mean()[..., None, :]) ** 2))

    def sample(self, key: jax.Array) -> jax.Array:
        """A random vector, which is differentiable in the means and the scales."""
        component_key, noise_key = jax.random.split(key)
        noise = jax.random.normal(noise_key, self.means[..., :1, :].shape)
        spread = self.scales * noise if self.is_diagonal else jnp.matvec(self.scales, noise)
        draws = self.means + spread
        if draws.shape[-2] == 1:
            return draws[..., 0, :]
        chosen = jax.random.categorical(component_key, self.logits)
        return (jax.nn.one_hot(chosen, draws.shape[-2])[..., None] * draws).sum(-2)

    def log_prob(self, value: jax.Array) -> jax.Array:
        """The log density of vectors [..., K]."""
        return jax.nn.logsumexp(self.joint_log_probs(value), axis=-1)

    def joint_log_probs(self, value: jax.Array) -> jax.Array:
        """The log of each component's weight times its density, [..., M]."""
        errors, stds = value[..., None, :] - self.means, self.scales
        if self.is_diagonal:
            errors = errors / stds
        else:
            identity = jnp.broadcast_to(jnp.eye(stds.shape[-1]), stds.shape)
            whitening = jax.scipy.linalg.solve_triangular(stds, identity, lower=True)
            errors = jnp.einsum("...ij,...j->...i", whitening, errors)
            stds = jnp.diagonal(stds, axis1=-2, axis2=-1)
        densities = -(errors**2 / 2 + jnp.log(stds) + math.log(2 * math.pi) / 2).sum(-1)
        return jax.nn.log_softmax(self.logits) + densities

    def rescaled(self, factor: jax.Array, shift: jax.Array) -> "Mixture":
        """The law of `factor * value + shift`, with one of each for each coordinate."""
        scales = self.scales * (factor if self.is_diagonal else factor[:, None])
        return Mixture(self.logits, self.means * factor + shift, scales)

    def _average(self, values: jax.Array) -> jax.Array:
        if values.shape[-2] == 1:
            return values[..., 0, :]
        return (jax.nn.softmax(self.logits)[..., None] * values).sum(-2)
