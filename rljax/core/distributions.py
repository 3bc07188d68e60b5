"""Distributions over actions. Leading axes are a batch, and each is a pytree of its parameters.

Sampling is split in two, so that a rollout can draw ahead: `noise(key, ...)`, then `draw(noise)`.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.random import bulk_key


def at_action(table: jax.Array, action: jax.Array) -> jax.Array:
    """Each action's entry of [..., A]. Unlike indexing, its gradient needs no scatter."""
    return jnp.where(jax.nn.one_hot(action, table.shape[-1], dtype=bool), table, 0).sum(-1)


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
        return at_action(jax.nn.log_softmax(self.logits), action)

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


class Deterministic(NamedTuple):
    """One certain action, [..., D]."""

    action: jax.Array

    def draw(self, noise: jax.Array) -> jax.Array:
        """The action, whatever the noise."""
        return self.action

    def sample(self, key: jax.Array) -> jax.Array:
        """The action, whatever the key."""
        return self.action

    def mode(self) -> jax.Array:
        """The action."""
        return self.action


class SquashedGaussian(NamedTuple):
    """`center + radius * tanh(x)` for a Gaussian x, with no tanh where a bound is missing.

    Every leaf is [..., D]. Densities are those of tanh(x), so they do not depend on the units.
    """

    inner: Gaussian
    center: jax.Array
    radius: jax.Array
    is_bounded: jax.Array

    def draw(self, noise: jax.Array) -> jax.Array:
        """The sample that this noise gives. It is differentiable in the parameters."""
        return self._squash(self.inner.draw(noise))

    def draw_with_log_prob(self, noise: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The sample and its log density, which stays exact where tanh saturates."""
        x = self.inner.draw(noise)
        return self._squash(x), self._log_prob_at(x)

    def sample(self, key: jax.Array) -> jax.Array:
        """A random action."""
        return self._squash(self.inner.sample(key))

    def mode(self) -> jax.Array:
        """The median action."""
        return self._squash(self.inner.mean)

    def log_prob(self, action: jax.Array) -> jax.Array:
        """The log density of `action`. One on a bound counts as just inside it."""
        offset = action.reshape(self.center.shape) - self.center
        unit = offset / jnp.where(self.radius > 0, self.radius, 1)
        inverse = jnp.arctanh(jnp.clip(unit, -1 + 1e-6, 1 - 1e-6))
        return self._log_prob_at(jnp.where(self.is_bounded, inverse, unit))

    def _squash(self, x: jax.Array) -> jax.Array:
        return self.center + self.radius * jnp.where(self.is_bounded, jnp.tanh(x), x)

    def _log_prob_at(self, x: jax.Array) -> jax.Array:
        log_slope = 2 * (math.log(2) - x - jax.nn.softplus(-2 * x))
        return self.inner.log_prob(x) - jnp.where(self.is_bounded, log_slope, 0).sum(-1)


Distribution = Categorical | Gaussian
