"""A classifier for the end of an episode."""

from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from rljax.core.fields import Positive, Size, Sizes
from rljax.core.networks import MLP, Critic
from rljax.core.struct import struct
from rljax.models.regression import Descent, descend


class Classifier(NamedTuple):
    """The network's weights, and whether the data held any termination."""

    params: Any
    has_seen_one: jax.Array


@struct
class Termination(Descent):
    """The chance that reaching a state ends the episode. It is 0 until the data hold such a step.

    Shared fields: `Descent`.
    """

    _: KW_ONLY
    hidden_sizes: Sizes = (32,)
    updates: Size = 1000
    learning_rate: Positive = 0.1

    def _logits(self, params: Any, states: jax.Array) -> Any:
        return Critic(MLP(self.hidden_sizes, nn.silu)).apply(params, states)

    def init(self, key: jax.Array, size: int) -> Classifier:
        """Random weights, for states of `size` numbers."""
        params = Critic(MLP(self.hidden_sizes, nn.silu)).init(key, jnp.zeros((1, size)))
        return Classifier(params, jnp.array(False))

    def fit(
        self, old: Classifier, key: jax.Array, states: Any, terminated: Any, weights: jax.Array
    ) -> Classifier:
        """Minimise the weighted cross-entropy."""
        rate = weights @ terminated

        def train() -> Any:
            # Ends are rare. So they fill half of each batch, and count for that much less.
            share = jnp.where(terminated, rate, jnp.maximum(1 - rate, 1e-6))
            shape = (self.updates, self.batch_size)
            batches = jax.random.choice(key, len(weights), shape, p=weights / share / 2)

            def loss(params: Any, slots: jax.Array) -> Any:
                logits = self._logits(params, states[slots])
                losses = optax.sigmoid_binary_cross_entropy(logits, terminated[slots])
                return (jnp.mean(2 * share[slots] * losses),) * 2

            return descend(self, loss, old.params, batches)[0]

        return Classifier(
            jax.lax.cond(rate > 0, train, lambda: old.params), old.has_seen_one | (rate > 0)
        )

    def probability(self, classifier: Classifier, state: jax.Array) -> jax.Array:
        """For one standardised state."""
        chance = nn.sigmoid(self._logits(classifier.params, state[None])[0])
        return jnp.where(classifier.has_seen_one, chance, 0)
