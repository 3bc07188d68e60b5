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

    def minimize(
        self, loss: Callable[[Any], jax.Array], optimizer: optax.GradientTransformation
    ) -> tuple["Learner", jax.Array]:
        """One step down the gradient of `loss(params)`, and the loss before it."""
        value, gradient = jax.value_and_grad(loss)(self.params)
        return self.descend(gradient, optimizer), value


def clipped(
    optimizer: optax.GradientTransformation, max_grad_norm: Any
) -> optax.GradientTransformation:
    """`optimizer` on gradients whose global norm is cut to `max_grad_norm`, unless that is None."""
    if max_grad_norm is None:
        return optimizer
    return optax.chain(optax.clip_by_global_norm(max_grad_norm), optimizer)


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
    losses: Callable[[Any, Any], Any],
    learner: Learner,
    optimizer: optax.GradientTransformation,
    data: Any,
    key: jax.Array,
    *,
    epochs: int,
    batch_size: int,
) -> tuple[Learner, Any]:
    """Minimise the mean of `losses(params, batch)`, which gives one loss per sample.

    It may also give a tuple of the losses and any further pytrees of numbers per sample.

    Returns:
        The trained learner, and the mean over its steps of all that `losses` gives.
    """

    def update(learner: Learner, batch: Any, mean: Callable[..., Any]) -> tuple[Learner, Any]:
        def loss_and_means(params: Any) -> tuple[jax.Array, Any]:
            means = jax.tree.map(mean, losses(params, batch))
            return jax.tree.leaves(means)[0], means

        gradient, means = jax.grad(loss_and_means, has_aux=True)(learner.params)
        return learner.descend(gradient, optimizer), means

    def on_minibatch(learner: Learner, minibatch: Any) -> tuple[Learner, Any]:
        indices, weights = minibatch
        batch = jax.tree.map(lambda x: x.at[indices].get(mode="promise_in_bounds"), data)
        return update(learner, batch, lambda x: weights @ x)

    samples = len(jax.tree.leaves(data)[0])
    if batch_size >= samples:
        learner, means = jax.lax.scan(lambda x, _: update(x, data, jnp.mean), learner, None, epochs)
    else:
        batches = minibatches(key, samples, batch_size, epochs)
        learner, means = jax.lax.scan(on_minibatch, learner, batches)
    return learner, jax.tree.map(jnp.mean, means)
