"""Minibatch gradient descent."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from rljax.core.random import permutations


class Learner(NamedTuple):
    """Weights, and the state of the optimiser that trains them."""

    params: Any
    optimizer_state: Any

    @staticmethod
    def start(params: Any, optimizer: optax.GradientTransformation) -> "Learner":
        """Before any step."""
        return Learner(params, optimizer.init(params))

    def descend(self, gradient: Any, optimizer: optax.GradientTransformation) -> "Learner":
        """One step of the optimiser."""
        updates, optimizer_state = optimizer.update(gradient, self.optimizer_state, self.params)
        return Learner(optax.apply_updates(self.params, updates), optimizer_state)


def minibatches(
    key: jax.Array, samples: int, batch_size: int, epochs: int
) -> tuple[jax.Array, jax.Array]:
    """Indices and weights, both [steps, batch], that use every sample once in each epoch.

    A last batch that is short is padded with samples of weight 0. Each batch's weights sum to 1.
    """
    batch_size = min(batch_size, samples)
    padding = -samples % batch_size
    indices = jnp.pad(permutations(key, epochs, samples), ((0, 0), (0, padding)))
    is_real = jnp.pad(jnp.ones((epochs, samples)), ((0, 0), (0, padding))).reshape(-1, batch_size)
    return indices.reshape(-1, batch_size), is_real / is_real.sum(1, keepdims=True)


def fit(
    losses: Callable[[Any, Any], jax.Array],
    learner: Learner,
    optimizer: optax.GradientTransformation,
    data: Any,
    key: jax.Array,
    *,
    epochs: int,
    batch_size: int,
) -> tuple[Learner, jax.Array]:
    """Minimise the mean of `losses(params, batch)`, which gives one loss per sample.

    Returns:
        The trained learner, and the mean loss over its steps.
    """

    def update(learner: Learner, batch: Any) -> tuple[Learner, jax.Array]:
        indices, weights = batch
        samples = jax.tree.map(lambda x: x.at[indices].get(mode="promise_in_bounds"), data)
        loss, gradient = jax.value_and_grad(lambda params: weights @ losses(params, samples))(
            learner.params
        )
        return learner.descend(gradient, optimizer), loss

    batches = minibatches(key, len(jax.tree.leaves(data)[0]), batch_size, epochs)
    learner, step_losses = jax.lax.scan(update, learner, batches)
    return learner, step_losses.mean()
