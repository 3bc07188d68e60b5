"""What a kind of model must offer, and the gradient descent that several of them share."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import optax

from rljax.core.descent import Learner
from rljax.core.fields import Positive, Size
from rljax.core.replay import Replay
from rljax.core.struct import struct
from rljax.models.mixture import Mixture


class Model(Protocol):
    """The settings of a regression from `Example.inputs` to the law of `Example.targets`."""

    def init(self, key: jax.Array, inputs: int, targets: int) -> Any:
        """Parameters for vectors of these sizes, before any data."""

    def fit(self, params: Any, key: jax.Array, examples: Replay) -> tuple[Any, jax.Array]:
        """New parameters of the same shapes, and their mean negative log-likelihood."""

    def predict(self, params: Any, memory: jax.Array, inputs: jax.Array) -> Mixture:
        """The law of the targets for one vector of inputs."""

    def reset(self) -> jax.Array:
        """The memory at the start of an episode: a vector, which may be empty."""

    def remember(self, params: Any, memory: Any, inputs: Any, change: jax.Array) -> jax.Array:
        """The memory after a step that changed the state by `change`."""


class Memoryless:
    """`reset` and `remember` for a model of a Markov state."""

    def reset(self) -> jax.Array:
        """Nothing."""
        return jnp.zeros(0)

    def remember(self, params: Any, memory: Any, inputs: Any, change: jax.Array) -> jax.Array:
        """Still nothing."""
        return memory


@struct
class Descent:
    """The fields of whatever is fitted by gradient descent.

    Attributes:
        updates: The gradient steps of one fit, whatever the amount of data.
        learning_rate: Its peak. In each fit it rises from 0 and falls back to 0.
        optimizer: An optax factory, called with the learning rate.
    """

    _: KW_ONLY
    updates: Size = 2000
    batch_size: Size = 64
    learning_rate: Positive = 5e-3
    optimizer: Callable[..., optax.GradientTransformation] = optax.adam


def descend(
    settings: Any, loss: Callable[[Any, Any], tuple[Any, Any]], params: Any, batches: Any
) -> tuple[Any, jax.Array]:
    """One step down `loss(params, batch)` for each of `batches`, with a fresh optimiser.

    `loss` gives the objective and a number to report, whose mean over the last steps is returned.
    """
    steps = len(jax.tree.leaves(batches)[0])

    def rate(count: jax.Array) -> jax.Array:
        progress = (count + 0.5) / steps
        return settings.learning_rate * jnp.minimum(progress / 0.05, (1 - progress) / 0.95)

    optimizer = optax.chain(optax.clip_by_global_norm(10.0), settings.optimizer(rate))
    if settings.optimizer is optax.adam:
        optimizer = optax.flatten(optimizer)

    def update(learner: Learner, batch: Any) -> tuple[Learner, jax.Array]:
        gradient, report = jax.grad(loss, has_aux=True)(learner.params, batch)
        return learner.descend(gradient, optimizer), report

    learner, reports = jax.lax.scan(update, Learner.start(params, optimizer), batches)
    return learner.params, reports[-max(1, steps // 20) :].mean()


def draw_batches(settings: Descent, key: jax.Array, replay: Replay) -> jax.Array:
    """The slots of every batch of one fit, [updates, batch_size]."""
    slots = replay.sequences(key, settings.updates * settings.batch_size)
    return slots.reshape(settings.updates, settings.batch_size)
