"""The default network, and the heads that go on it or on a user's own module.

A body is any flax module that takes a batch of encoded observations, on one leading axis, and
returns a batch of features. A head is one affine layer, which `Direct` leaves out.
"""

import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from rljax.core.distributions import (
    Categorical,
    Deterministic,
    Distribution,
    Gaussian,
    SquashedGaussian,
    at_action,
)
from rljax.core.spaces import Box, Discrete, Space

_LOG_STD_RANGE = (-10.0, 2.0)


def flatten_features(inputs: Any) -> jax.Array:
    """Join the leaves of a batch into one matrix [B, D]."""
    return jnp.concatenate([x.reshape(len(x), -1) for x in jax.tree.leaves(inputs)], axis=1)


def dense(size: int, gain: float, name: str | None = None) -> nn.Dense:
    """An affine layer with orthogonal initial weights, in the working precision."""
    initializer = nn.initializers.orthogonal(gain)
    return nn.Dense(size, kernel_init=initializer, param_dtype=jnp.result_type(float), name=name)


class MLP(nn.Module):
    """Flattens its inputs, and applies one dense layer and activation for each hidden size."""

    hidden_sizes: tuple[int, ...] = (64, 64)
    activation: Callable[[jax.Array], jax.Array] = jnp.tanh

    @nn.compact
    def __call__(self, *inputs: Any) -> jax.Array:
        features = flatten_features(inputs)
        for size in self.hidden_sizes:
            features = self.activation(dense(size, math.sqrt(2))(features))
        return features


class CNN(nn.Module):
    """Convolves each input of shape [B, height, width, channels], then joins all in an MLP."""

    channels: tuple[int, ...] = (16,)
    hidden_sizes: tuple[int, ...] = (128,)
    kernel_size: int = 3
    stride: int = 1

    @nn.compact
    def __call__(self, *inputs: Any) -> jax.Array:
        def convolve(x: jax.Array) -> jax.Array:
            window, dtype = (self.kernel_size,) * 2, jnp.result_type(float)
            for size in self.channels if x.ndim == 4 else ():
                x = nn.relu(nn.Conv(size, window, self.stride, "VALID", param_dtype=dtype)(x))
            return x

        return MLP(self.hidden_sizes, nn.relu)(jax.tree.map(convolve, inputs))


class Direct(nn.Module):
    """Marks a module whose outputs are used as they are, with no head on top.

    They are logits, values, or actions in units where the box is [-1, 1], before any tanh. Where
    the standard deviation depends on the state, the module returns the pair `(mean, log_std)`.
    """

    module: nn.Module

    def __call__(self, *inputs: Any) -> Any:
        return self.module(*inputs)


class FeaturesThenAction(nn.Module):
    """A body for Q(s, a) from one that only takes observations: `top(body(s), a)`."""

    body: nn.Module
    top: nn.Module

    def __call__(self, inputs: Any, action: jax.Array) -> jax.Array:
        return self.top(self.body(inputs), action)


def _head(body: nn.Module, inputs: tuple[Any, ...], size: int, gain: float, name: str) -> jax.Array:
    features = flatten_features(body(*inputs))
    if not isinstance(body, Direct):
        return dense(size, gain, name)(features)
    if features.shape[1] != size:
        raise ValueError(
            f"Direct({type(body.module).__name__}) gives {features.shape[1]} numbers for each "
            f"observation, but must give {size} ({name}). Without Direct, a layer is added."
        )
    return features


def _flat_box(space: Box) -> tuple[jax.Array, ...]:
    """The centre, the radius, and whether both bounds exist, each [1, D]."""
    is_bounded = jnp.isfinite(space.low) & jnp.isfinite(space.high)
    return tuple(x.reshape(1, -1) for x in (*space.center_and_radius(), is_bounded))


def unit_actions(space: Box, actions: jax.Array) -> jax.Array:
    """A batch of actions as the environment takes them, clipped, with the box as [-1, 1]."""
    center, radius = space.center_and_radius()

    def scale(action: jax.Array) -> jax.Array:
        return (space.clip(action.reshape(center.shape)) - center) / jnp.where(radius, radius, 1)

    return jax.vmap(scale)(actions)


class Critic(nn.Module):
    """A body with one value per observation, [B]."""

    body: nn.Module

    @nn.compact
    def __call__(self, inputs: Any) -> jax.Array:
        return _head(self.body, (inputs,), 1, 1.0, "value")[:, 0]


class QNetwork(nn.Module):
    """A body with the value of each observation and action, [B].

    For discrete actions, no `action` gives the values of all, [B, A]. For continuous ones the body
    is called as `body(inputs, action)`, with the action scaled to [-1, 1].
    """

    body: nn.Module

    @nn.compact
    def __call__(self, inputs: Any, space: Space, action: Any = None) -> jax.Array:
        if isinstance(space, Box):
            return _head(self.body, (inputs, unit_actions(space, action)), 1, 0.1, "value")[:, 0]
        values = _head(self.body, (inputs,), space.n, 0.1, "values")
        return values if action is None else at_action(values, action)


class Actor(nn.Module):
    """A body with a categorical or Gaussian distribution over the actions of `space`.

    It starts out near uniform, or centred in the box with a standard deviation of `initial_std`
    half-widths. That argument matters only to `init`.
    """

    body: nn.Module
    state_dependent_std: bool = False

    @nn.compact
    def __call__(
        self, inputs: Any, space: Space, mask: jax.Array | None = None, initial_std: Any = 1.0
    ) -> Distribution:
        if isinstance(space, Discrete):
            return Categorical.masked(_head(self.body, (inputs,), space.n, 0.01, "logits"), mask)
        center, radius, _ = _flat_box(space)
        log_std = self.param("log_std", lambda _: jnp.full_like(center, jnp.log(initial_std)))
        if self.state_dependent_std:
            mean, shift = _mean_and_log_std(self.body, inputs, center.size)
            log_std = log_std + shift
        else:
            mean = _head(self.body, (inputs,), center.size, 0.01, "mean")
        log_std += jnp.log(jnp.where(radius > 0, radius, 1))
        return Gaussian(center + radius * mean, jnp.broadcast_to(log_std, mean.shape))


class DeterministicActor(nn.Module):
    """A body with one action per observation, which tanh keeps within the bounds."""

    body: nn.Module

    @nn.compact
    def __call__(self, inputs: Any, space: Box, mask: None = None) -> Deterministic:
        mean = _head(self.body, (inputs,), jnp.size(space.low), 0.01, "action")
        return Deterministic(_squashed(Gaussian(mean, jnp.zeros_like(mean)), space).mode())


class SquashedActor(nn.Module):
    """A body with a Gaussian of state-dependent variance, which tanh keeps within the bounds."""

    body: nn.Module

    @nn.compact
    def __call__(self, inputs: Any, space: Box, mask: None = None) -> SquashedGaussian:
        mean, log_std = _mean_and_log_std(self.body, inputs, jnp.size(space.low))
        return _squashed(Gaussian(mean, log_std), space)


def _mean_and_log_std(body: nn.Module, inputs: Any, size: int) -> tuple[jax.Array, jax.Array]:
    outputs = _head(body, (inputs,), 2 * size, 0.01, "mean_and_log_std")
    return outputs[:, :size], jnp.clip(outputs[:, size:], *_LOG_STD_RANGE)


def _squashed(inner: Gaussian, space: Box) -> SquashedGaussian:
    box = (jnp.broadcast_to(x, inner.mean.shape) for x in _flat_box(space))
    return SquashedGaussian(inner, *box)
