"""The default network, and the heads that go on it or on a user's own module.

A body is any flax module that takes a batch of encoded observations, on one leading axis, and
returns a batch of features.
"""

import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from rljax.core.distributions import Categorical, Distribution, Gaussian
from rljax.core.spaces import Discrete, Space


def flatten_features(inputs: Any) -> jax.Array:
    """Join the leaves of a batch into one matrix [B, D]."""
    return jnp.concatenate([x.reshape(len(x), -1) for x in jax.tree.leaves(inputs)], axis=1)


def dense(size: int, gain: float, name: str | None = None) -> nn.Dense:
    """An affine layer with orthogonal initial weights, in the working precision."""
    initializer = nn.initializers.orthogonal(gain)
    return nn.Dense(size, kernel_init=initializer, param_dtype=jnp.result_type(float), name=name)


class MLP(nn.Module):
    """Flattens its input, and applies one dense layer and activation for each hidden size."""

    hidden_sizes: tuple[int, ...] = (64, 64)
    activation: Callable[[jax.Array], jax.Array] = jnp.tanh

    @nn.compact
    def __call__(self, inputs: Any) -> jax.Array:
        features = flatten_features(inputs)
        for size in self.hidden_sizes:
            features = self.activation(dense(size, math.sqrt(2))(features))
        return features


class Critic(nn.Module):
    """A body with one value per observation, [B]."""

    body: nn.Module

    @nn.compact
    def __call__(self, inputs: Any) -> jax.Array:
        return dense(1, 1.0, "value")(flatten_features(self.body(inputs)))[:, 0]


class Actor(nn.Module):
    """A body with a categorical or Gaussian distribution over the actions of `space`.

    It starts out near uniform, or centred in the box with its half-width as standard deviation.
    """

    body: nn.Module

    @nn.compact
    def __call__(self, inputs: Any, space: Space, mask: jax.Array | None = None) -> Distribution:
        features = flatten_features(self.body(inputs))
        if isinstance(space, Discrete):
            return Categorical.masked(dense(space.n, 0.01, "logits")(features), mask)
        center, radius = (x.reshape(1, -1) for x in space.center_and_radius())
        mean = center + radius * dense(center.size, 0.01, "mean")(features)
        log_std = self.param("log_std", nn.initializers.zeros, center.shape, center.dtype)
        log_radius = jnp.log(jnp.where(radius > 0, radius, 1))
        return Gaussian(mean, jnp.broadcast_to(log_std + log_radius, mean.shape))
