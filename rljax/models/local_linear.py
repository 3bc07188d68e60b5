"""Time-varying linear-Gaussian dynamics with a quadratic reward, valid near one trajectory."""

from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rljax.core.fields import Positive, Size
from rljax.core.replay import Replay
from rljax.core.struct import struct
from rljax.models.data import shares
from rljax.models.mixture import Mixture

# In standard deviations of all the data. Less variation than this at one time is not trusted.
_LEAST_SPREAD = 0.02
# Two large batches of LAPACK calls at once can deadlock jaxlib: each takes a thread of the pool,
# and waits for the other threads. So under `vmap` the systems are solved one after another.
_solve = jax.custom_batching.sequential_vmap(lambda matrix, right: jnp.linalg.solve(matrix, right))


class Stage(NamedTuple):
    """One step's model: weights on `_terms` of the local inputs, and the noise's factor."""

    center: jax.Array
    spread: jax.Array
    dynamics: jax.Array
    reward: jax.Array
    scale: jax.Array

    def mean(self, inputs: jax.Array) -> jax.Array:
        """The change of the state, and then the reward."""
        linear, quadratic = _terms((inputs - self.center) / self.spread)
        return jnp.concatenate([linear @ self.dynamics, quadratic @ self.reward], axis=-1)


def _terms(inputs: jax.Array) -> tuple[jax.Array, jax.Array]:
    """1 and the inputs; and those followed by the products of pairs."""
    size = inputs.shape[-1]
    linear = jnp.concatenate([jnp.ones_like(inputs[..., :1]), inputs], axis=-1)
    products = [inputs[..., i : i + 1] * inputs[..., i:] for i in range(size)]
    return linear, jnp.concatenate([linear, *products], axis=-1)


@struct
class LocalLinear:
    """x' ~ N(Aₜ x + Bₜ u + cₜ, Σₜ), and a reward that is quadratic in (x, u), for each time t.

    Each is a least-squares fit to the steps that were taken at that time, so it needs several
    episodes that stay close to each other (Levine and Abbeel, 2014). Its memory is t.

    Attributes:
        horizon: The number of times. Later ones use the model of the last.
        window: Steps up to this much earlier or later also count, with falling weights.
        regularization: The weight of the ridge penalty.
    """

    horizon: Size
    _: KW_ONLY
    window: int = 1
    regularization: Positive = 1e-4

    def init(self, key: jax.Array, inputs: int, targets: int) -> Stage:
        """No change, at any time."""
        linear, quadratic = map(len, _terms(jnp.zeros(inputs)))
        weights = jnp.zeros((linear, targets - 1)), jnp.zeros((quadratic, 1))
        stage = Stage(jnp.zeros(inputs), jnp.ones(inputs), *weights, jnp.eye(targets))
        return jax.tree.map(lambda x: jnp.broadcast_to(x, (self.horizon, *x.shape)), stage)

    def fit(self, params: Stage, key: jax.Array, examples: Replay) -> tuple[Stage, jax.Array]:
        """Start afresh. A time with no data takes the model of the nearest that has some."""
        (inputs, targets, time, _), filled = examples.items, shares(examples)

        def fit_stage(t: jax.Array) -> Stage:
            gaps = jnp.where(filled > 0, abs(time - t), 2**30)
            weights = jnp.maximum(self.window + 1 - (gaps - gaps.min()), 0).astype(float)
            weights /= weights.sum()
            center = weights @ inputs
            spread = jnp.sqrt(weights @ (inputs - center) ** 2 + _LEAST_SPREAD**2)
            linear, quadratic = _terms((inputs - center) / spread)
            dynamics, errors = self._regress(linear, targets[:, :-1], weights)
            reward, reward_errors = self._regress(quadratic, targets[:, -1:], weights)
            errors = jnp.concatenate([errors, reward_errors], axis=1)
            covariance = (weights[:, None] * errors).T @ errors
            ridge = jnp.diag(1e-4 * jnp.diag(covariance) + 1e-10)
            return Stage(center, spread, dynamics, reward, jnp.linalg.cholesky(covariance + ridge))

        params = jax.lax.map(fit_stage, jnp.arange(self.horizon))
        laws = jax.vmap(self.predict, (None, 0, 0))(params, time[:, None], inputs)
        return params, -filled @ laws.log_prob(targets)

    def _regress(self, terms: jax.Array, targets: jax.Array, weights: jax.Array) -> Any:
        """Ridge regression, and its leave-one-out errors, whose spread is that on new data."""
        weighted = (weights[:, None] * terms).T
        penalty = self.regularization * jnp.diag(np.arange(len(weighted)) > 0)
        solver = _solve(weighted @ terms + penalty, weighted)
        coefficients, leverages = solver @ targets, (terms * solver.T).sum(1, keepdims=True)
        return coefficients, (targets - terms @ coefficients) / jnp.maximum(1 - leverages, 1e-2)

    def predict(self, params: Stage, memory: jax.Array, inputs: jax.Array) -> Mixture:
        """The law at the time that is remembered."""
        t = jnp.clip(jnp.round(memory[0]).astype(int), 0, self.horizon - 1)
        stage = jax.tree.map(lambda x: x[t], params)
        return Mixture.single(stage.mean(inputs), stage.scale)

    def reset(self) -> jax.Array:
        """t = 0."""
        return jnp.zeros(1)

    def remember(self, params: Any, memory: Any, inputs: Any, change: jax.Array) -> jax.Array:
        """t + 1."""
        return memory + 1
