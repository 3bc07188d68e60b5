"""Gaussian process regression (Rasmussen and Williams, 2006, chapters 2 and 5)."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from rljax.core.fields import Positive, Size
from rljax.core.replay import Replay
from rljax.core.struct import struct
from rljax.models.data import shares
from rljax.models.mixture import Mixture
from rljax.models.regression import Memoryless, descend


class Kernel(NamedTuple):
    """The squared exponential kernel of one target, with a length for each input."""

    log_lengths: jax.Array
    log_signal: jax.Array
    log_noise: jax.Array

    def __call__(self, left: jax.Array, right: jax.Array) -> jax.Array:
        distances = (left[..., None, :] - right) ** 2 @ jnp.exp(-2 * self.log_lengths)
        return jnp.exp(2 * self.log_signal - distances / 2)

    def noise_variance(self, points: int) -> jax.Array:
        """It has a floor, at which the factorisation of `points` rows still succeeds."""
        floor = points * jnp.finfo(self.log_noise.dtype).eps * jnp.exp(2 * self.log_signal)
        return jnp.exp(2 * self.log_noise) + floor + 1e-8


class Posterior(NamedTuple):
    """The points [P, D], and for each target its kernel, K⁻¹y and L⁻¹, where K = LLᵀ."""

    points: jax.Array
    kernels: Kernel
    coefficients: jax.Array
    whitening: jax.Array


@struct
class GaussianProcess(Memoryless):
    """An exact Gaussian process for each target, which suits a few hundred steps of data.

    Its lengths, signal and noise maximise the marginal likelihood. Time grows as `max_points`³.

    Attributes:
        max_points: Of more steps than this, a random subset is used.
        updates: The gradient steps on the kernel in one fit.
    """

    max_points: Size = 256
    _: KW_ONLY
    updates: Size = 100
    learning_rate: Positive = 0.15
    optimizer: Callable[..., optax.GradientTransformation] = optax.adam

    def init(self, key: jax.Array, inputs: int, targets: int) -> Posterior:
        """The prior."""
        size, zeros = self.max_points, jnp.zeros(targets)
        kernels = Kernel(jnp.zeros((targets, inputs)) + math.log(inputs) / 2, zeros, zeros - 1)
        nothing = (jnp.zeros((targets, size)), jnp.zeros((targets, size, size)))
        return Posterior(jnp.zeros((size, inputs)), kernels, *nothing)

    def fit(self, params: Posterior, key: jax.Array, examples: Replay) -> tuple[Posterior, Any]:
        """Tune the kernels, going on from those of `params`, and condition on the points."""
        size, is_filled = self.max_points, shares(examples) > 0
        order = jnp.argsort(jax.random.uniform(key, is_filled.shape) - is_filled)
        chosen = examples.read(jnp.resize(order, (size,)))
        is_used = jnp.arange(size) < examples.size
        both, count = is_used[:, None] & is_used, is_used.sum(dtype=float)

        def condition(kernel: Kernel, targets: jax.Array) -> tuple[Any, ...]:
            # A slot that is not used holds an independent unit variable, seen to be 0.
            noise = jnp.where(is_used, kernel.noise_variance(size), 1)
            gram = jnp.where(both, kernel(chosen.inputs, chosen.inputs), 0) + jnp.diag(noise)
            factor = jnp.linalg.cholesky(jax.lax.stop_gradient(gram))
            whitening = jax.scipy.linalg.solve_triangular(
                factor, jnp.diag(1.0 * is_used), lower=True
            )
            whitened = whitening @ targets
            coefficients = whitened @ whitening
            # Its gradient is that of the loss, at a third of the cost of going through the factor.
            slope = whitening.T @ whitening - jnp.outer(coefficients, coefficients)
            loss = whitened @ whitened / 2 + jnp.log(jnp.diag(factor)).sum()
            loss = loss / count + math.log(2 * math.pi) / 2
            return jnp.vdot(slope, gram) / (2 * count), loss, coefficients, whitening

        def for_each_target(kernels: Kernel) -> Any:
            return jax.lax.map(lambda one: condition(*one), (kernels, chosen.targets.T))

        def objective(kernels: Kernel, _: Any) -> Any:
            return tuple(x.sum() for x in for_each_target(kernels)[:2])

        kernels, _ = descend(self, objective, params.kernels, jnp.arange(self.updates))
        _, losses, coefficients, whitening = for_each_target(kernels)
        return Posterior(chosen.inputs, kernels, coefficients, whitening), losses.sum()

    def predict(self, params: Posterior, memory: jax.Array, inputs: jax.Array) -> Mixture:
        """The posterior of an observation: what is not known of the function, and the noise."""

        def one(kernel: Kernel, coefficients: jax.Array, whitening: jax.Array) -> Any:
            similarity = kernel(inputs, params.points)
            unknown = jnp.exp(2 * kernel.log_signal) - jnp.sum((whitening @ similarity) ** 2)
            variance = jnp.maximum(unknown, 0) + kernel.noise_variance(self.max_points)
            return similarity @ coefficients, jnp.sqrt(variance)

        return Mixture.single(*jax.vmap(one)(*params[1:]))
