"""Distributions over actions. Leading axes are a batch, and each is a pytree of its parameters.

Sampling is split in two, so that a rollout can draw ahead: `noise(key, ...)`, then `draw(noise)`.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.random import bulk_key


class Categorical(NamedTuple):
    """A choice among A actions, from `logits` [..., A]."""

    logits: jax.Array

    @staticmethod
    def masked(logits: jax.Array, mask: jax.Array | None) -> "Categorical":
        """With no chance for the actions outside `mask`."""
        # Finite, since -inf would make 0 * inf of the entropy and of every gradient.
        return Categorical(logits if mask is None else jnp.where(mask, logits, -1e30))

    @staticmethod
    def noise(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        """Gumbel noise of shape [..., A]."""
        return jax.random.gumbel(bulk_key(key), shape)

    def draw(self, noise: jax.Array) -> jax.Array:
        """The sample that this noise gives."""
        return Categorical(self.logits + noise).mode()

    def sample(self, key: jax.Array) -> jax.Array:
        """A random action."""
        return self.draw(self.noise(key, self.logits.shape))

    def mode(self) -> jax.Array:
        """The likeliest action."""
        return jnp.argmax(self.logits, axis=-1).astype(jnp.int32)

    def probabilities(self) -> jax.Array:
        """The chance of each action, [..., A]."""
        return jax.nn.softmax(self.logits)

    def log_prob(self, action: jax.Array) -> jax.Array:
        """The log of the chance of `action`."""
        chosen = jax.nn.one_hot(action, self.logits.shape[-1], dtype=bool)
        return jnp.where(chosen, jax.nn.log_softmax(self.logits), 0).sum(-1)

    def entropy(self) -> jax.Array:
        """-Σ p log p."""
        log_p = jax.nn.log_softmax(self.logits)
        return -(jnp.exp(log_p) * log_p).sum(-1)

    def kl(self, other: "Categorical") -> jax.Array:
        """KL(self ‖ other)."""
        log_p, log_q = jax.nn.log_softmax(self.logits), jax.nn.log_softmax(other.logits)
        return (jnp.exp(log_p) * (log_p - log_q)).sum(-1)


class Gaussian(NamedTuple):
    """Independent normal coordinates, from `mean` and `log_std`, both [..., D].

    >>> standard = Gaussian(jnp.zeros(1), jnp.zeros(1))
    >>> round(float(standard.kl(Gaussian(jnp.zeros(1), jnp.log(jnp.array([2.0]))))), 6)
    0.318147
    """

    mean: jax.Array
    log_std: jax.Array

    @staticmethod
    def noise(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        """Standard normal noise of shape [..., D]."""
        return jax.random.normal(bulk_key(key), shape)

    def draw(self, noise: jax.Array) -> jax.Array:
        """The sample that this noise gives. It is differentiable in the parameters."""
        return self.mean + jnp.exp(self.log_std) * noise

    def sample(self, key: jax.Array) -> jax.Array:
        """A random action."""
        return self.draw(self.noise(key, self.mean.shape))

    def mode(self) -> jax.Array:
        """The likeliest action."""
        return self.mean

    def log_prob(self, action: jax.Array) -> jax.Array:
        """The log density of `action`, whose last axes hold its D numbers in any shape."""
        if action.size == self.mean.size:
            action = action.reshape(self.mean.shape)
        deviation = (action - self.mean) * jnp.exp(-self.log_std)
        return -(deviation**2 / 2 + self.log_std + math.log(2 * math.pi) / 2).sum(-1)

    def entropy(self) -> jax.Array:
        """The differential entropy."""
        return (self.log_std + math.log(2 * math.pi * math.e) / 2).sum(-1)

    def kl(self, other: "Gaussian") -> jax.Array:
        """KL(self ‖ other)."""
        log_ratio = self.log_std - other.log_std
        shift = (self.mean - other.mean) * jnp.exp(-other.log_std)
        return ((jnp.expm1(2 * log_ratio) + shift**2) / 2 - log_ratio).sum(-1)


Distribution = Categorical | Gaussian
