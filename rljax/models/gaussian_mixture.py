"""Gaussian mixture regression: fit the joint law of inputs and targets, and then condition it."""

from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.fields import Positive, Size
from rljax.core.replay import Replay
from rljax.core.struct import struct
from rljax.models.data import shares
from rljax.models.mixture import Mixture
from rljax.models.regression import Memoryless


class Conditional(NamedTuple):
    """The law of the inputs, and for each component a linear-Gaussian law of the targets."""

    inputs: Mixture
    means: jax.Array
    slopes: jax.Array
    scales: jax.Array


def _condition(joint: Mixture, size: int) -> Conditional:
    # With the joint factor [[A, 0], [B, C]], targets = mean + B A⁻¹ (inputs - mean) + C noise.
    first, cross = joint.scales[:, :size, :size], joint.scales[:, size:, :size]
    slopes = jax.scipy.linalg.solve_triangular(first, cross.mT, trans="T", lower=True).mT
    inputs = Mixture(joint.logits, joint.means[:, :size], first)
    return Conditional(inputs, joint.means[:, size:], slopes, joint.scales[:, size:, size:])


@struct
class GaussianMixture(Memoryless):
    """Gaussians with full covariances, fitted by expectation-maximisation.

    Given the inputs, it is a mixture of linear models, each trusted near its own data.

    Attributes:
        restarts: The random starts of each fit, of which the likeliest is kept.
        regularization: What is added to each variance, in units of the data's.
    """

    components: Size = 8
    _: KW_ONLY
    iterations: Size = 50
    restarts: Size = 3
    regularization: Positive = 1e-4

    def init(self, key: jax.Array, inputs: int, targets: int) -> Conditional:
        """Standard normal components."""
        return _condition(self._around(jnp.zeros((self.components, inputs + targets))), inputs)

    def _around(self, means: jax.Array) -> Mixture:
        scales = jnp.tile(jnp.eye(means.shape[1]), (self.components, 1, 1))
        return Mixture(jnp.zeros(self.components), means, scales)

    def fit(self, params: Any, key: jax.Array, examples: Replay) -> tuple[Conditional, jax.Array]:
        """Start afresh, from random examples."""
        (inputs, targets, *_), weights = examples.items, shares(examples)
        rows = jnp.concatenate([inputs, targets], axis=1)
        ridge = self.regularization * jnp.eye(rows.shape[1])

        def moments(responsibility: jax.Array) -> Any:
            mass = responsibility.sum() + 1e-10
            mean = responsibility @ rows / mass
            covariance = (responsibility[:, None] * (rows - mean)).T @ (rows - mean) / mass
            return jnp.log(mass), mean, jnp.linalg.cholesky(covariance + ridge)

        def iterate(joint: Mixture, _: None) -> tuple[Mixture, jax.Array]:
            log_probs = joint.joint_log_probs(rows)
            responsibilities = weights[:, None] * jax.nn.softmax(log_probs)
            likelihood = weights @ jax.nn.logsumexp(log_probs, axis=1)
            return Mixture(*jax.vmap(moments, 1)(responsibilities)), likelihood

        def run(slots: jax.Array) -> tuple[Mixture, jax.Array]:
            joint, likelihoods = jax.lax.scan(
                iterate, self._around(rows[slots]), None, self.iterations
            )
            return joint, likelihoods[-1]

        starts = examples.sequences(key, self.restarts * self.components)
        joints, likelihoods = jax.lax.map(run, starts.reshape(self.restarts, -1))
        best = jnp.nanargmax(likelihoods)
        params = _condition(jax.tree.map(lambda x: x[best], joints), inputs.shape[1])
        return params, weights @ params.inputs.log_prob(inputs) - likelihoods[best]

    def predict(self, params: Conditional, memory: jax.Array, inputs: jax.Array) -> Mixture:
        """Each component's regression, weighted by how well it explains the inputs."""
        means = params.means + jnp.matvec(params.slopes, inputs - params.inputs.means)
        return Mixture(params.inputs.joint_log_probs(inputs), means, params.scales)
