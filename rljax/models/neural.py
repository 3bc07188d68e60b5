"""Networks as models: an MLP, a mixture density network, a recurrent network, and ensembles."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from rljax.core.distributions import Gaussian
from rljax.core.fields import Size, Sizes
from rljax.core.networks import MLP, dense, flatten_features
from rljax.core.replay import Replay
from rljax.core.struct import struct
from rljax.models.data import shares
from rljax.models.mixture import Mixture
from rljax.models.regression import Descent, Memoryless, descend, draw_batches

# In standard deviations of the targets. Without a floor, exact data drive the loss to -inf.
_LEAST_LOG_STD, _MOST_LOG_STD = -6.0, 2.0


class _Density(nn.Module):
    """A body with a mixture on top. The inputs also go straight to it, for what is linear."""

    body: nn.Module
    components: int
    targets: int

    @nn.compact
    def __call__(self, inputs: jax.Array) -> Mixture:
        features = flatten_features((self.body(inputs), inputs))
        outputs = dense(self.components * (2 * self.targets + 1), 0.1)(features)
        outputs = outputs.reshape(len(inputs), self.components, -1)
        means, log_std = jnp.split(outputs[..., 1:], 2, axis=-1)
        if self.components > 1:  # Components that start alike stay alike for long.
            means += self.param("offsets", lambda key: jax.random.normal(key, means.shape[1:]))
        log_std = _LEAST_LOG_STD + (_MOST_LOG_STD - _LEAST_LOG_STD) * nn.sigmoid(1 + log_std / 2)
        return Mixture(outputs[..., 0], means, jnp.exp(log_std))


def _losses(law: Mixture, targets: jax.Array) -> tuple[jax.Array, jax.Array]:
    """For each example, the objective and the negative log-likelihood."""
    if law.logits.shape[-1] > 1:
        return (-law.log_prob(targets),) * 2
    # The plain likelihood gives up on what is hard to fit, by calling it noise. Weighting each
    # term by its standard deviation has the same optimum, and does not (Seitzer et al., 2022).
    mean, std = law.means[:, 0, :, None], law.scales[:, 0, :, None]
    terms = -Gaussian(mean, jnp.log(std)).log_prob(targets)
    return (jax.lax.stop_gradient(std[..., 0]) * terms).sum(-1), terms.sum(-1)


@struct
class MLPModel(Descent, Memoryless):
    """A network that gives the mean and the variance of a Gaussian. Shared fields: `Descent`.

    Attributes:
        network: A flax module to use in place of the MLP.
    """

    _: KW_ONLY
    hidden_sizes: Sizes = (64, 64)
    activation: Callable[[jax.Array], jax.Array] = nn.silu
    network: nn.Module | None = None

    def _density(self, targets: int) -> _Density:
        body = self.network or MLP(self.hidden_sizes, self.activation)
        return _Density(body, getattr(self, "components", 1), targets)

    def _laws(self, params: Any, inputs: jax.Array) -> Any:
        outputs = len(params["params"]["Dense_0"]["bias"]) // getattr(self, "components", 1)
        return self._density(outputs // 2).apply(params, inputs)

    def init(self, key: jax.Array, inputs: int, targets: int) -> Any:
        """Random weights."""
        return self._density(targets).init(key, jnp.zeros((1, inputs)))

    def fit(self, params: Any, key: jax.Array, examples: Replay) -> tuple[Any, jax.Array]:
        """Go on from `params` towards the greatest likelihood."""

        def loss(params: Any, slots: jax.Array) -> Any:
            batch = examples.read(slots)
            return jax.tree.map(jnp.mean, _losses(self._laws(params, batch.inputs), batch.targets))

        return descend(self, loss, params, draw_batches(self, key, examples))

    def predict(self, params: Any, memory: jax.Array, inputs: jax.Array) -> Mixture:
        """The network's law."""
        return jax.tree.map(lambda x: x[0], self._laws(params, inputs[None]))


@struct
class MixtureDensityNetwork(MLPModel):
    """A network that gives the weights, means and variances of several Gaussians (Bishop, 1994)."""

    components: Size = 5


class _GRU(nn.Module):
    """A gated recurrent unit, in two matrix products where flax's takes six."""

    @nn.compact
    def __call__(self, memory: jax.Array, inputs: jax.Array) -> jax.Array:
        new, old = (jnp.split(dense(3 * memory.shape[-1], 1.0)(x), 3, -1) for x in (inputs, memory))
        reset, keep = nn.sigmoid(new[0] + old[0]), nn.sigmoid(new[1] + old[1])
        return keep * memory + (1 - keep) * jnp.tanh(new[2] + reset * old[2])


@struct
class RecurrentModel(MLPModel):
    """A network that also sees a memory of the episode, for states that are partly hidden.

    A gated recurrent unit takes in each state, action and change of state. With several
    `components` it is the MDN-RNN of Ha and Schmidhuber, "World models" (2018).

    Attributes:
        sequence_length: The steps that the gradient goes back through. `batch_size` counts such
            sequences, each of which starts with an empty memory.
    """

    memory_size: Size = 16
    _: KW_ONLY
    components: Size = 1
    sequence_length: Size = 16
    batch_size: Size = 16
    updates: Size = 1000
    hidden_sizes: Sizes = (32,)

    def init(self, key: jax.Array, inputs: int, targets: int) -> Any:
        """Random weights."""
        cell_key, key = jax.random.split(key)
        cell = _GRU().init(cell_key, self.reset(), jnp.zeros(inputs + targets - 1))
        return cell, MLPModel.init(self, key, inputs + self.memory_size, targets)

    def fit(self, params: Any, key: jax.Array, examples: Replay) -> tuple[Any, jax.Array]:
        """Go on from `params` towards the greatest likelihood of whole sequences."""
        slots = examples.sequences(key, self.updates * self.batch_size, self.sequence_length)
        slots = slots.reshape(-1, self.updates, self.batch_size).swapaxes(0, 1)
        is_filled = shares(examples) > 0

        def loss(params: Any, slots: jax.Array) -> Any:
            batch = examples.read(slots)
            inputs = jnp.concatenate([batch.inputs, recall(self, params, batch)], axis=-1)
            laws = self._laws(params[1], inputs.reshape(slots.size, -1))
            weights = is_filled[slots.ravel()] / is_filled[slots].sum(dtype=float)
            return tuple(weights @ x for x in _losses(laws, batch.targets.reshape(slots.size, -1)))

        return descend(self, loss, params, slots)

    def predict(self, params: Any, memory: jax.Array, inputs: jax.Array) -> Mixture:
        """The network's law."""
        return MLPModel.predict(self, params[1], memory, jnp.concatenate([inputs, memory]))

    def reset(self) -> jax.Array:
        """Zeros."""
        return jnp.zeros(self.memory_size)

    def remember(self, params: Any, memory: Any, inputs: Any, change: jax.Array) -> Any:
        """One step of the recurrent unit."""
        return _GRU().apply(params[0], memory, jnp.concatenate([inputs, change]))


def recall(model: Any, params: Any, sequences: Any) -> jax.Array:
    """The memory before each step of sequences of examples [length, batch]."""

    def step(memory: jax.Array, example: Any) -> tuple[jax.Array, jax.Array]:
        memory = jnp.where(example.follows, memory, model.reset())
        return model.remember(params, memory, example.inputs, example.targets[:-1]), memory

    empty = jnp.tile(model.reset(), (sequences.follows.shape[1], 1))
    return jax.lax.scan(jax.vmap(step), empty, sequences)[1]


@struct
class Ensemble:
    """An equal mixture of copies of `model`, each from its own start and on its own batches.

    They agree where there are data and part where there are none, so the spread also says what is
    not known (Lakshminarayanan, Pritzel and Blundell, 2017).
    """

    model: Any = MLPModel()
    members: Size = 5

    def init(self, key: jax.Array, inputs: int, targets: int) -> Any:
        """Each member's parameters, on a leading axis."""
        keys = jax.random.split(key, self.members)
        return jax.vmap(lambda key: self.model.init(key, inputs, targets))(keys)

    def fit(self, params: Any, key: jax.Array, examples: Replay) -> tuple[Any, jax.Array]:
        """Fit each member. The loss is their mean."""
        members = (params, jax.random.split(key, self.members))
        params, losses = jax.lax.map(lambda member: self.model.fit(*member, examples), members)
        return params, losses.mean()

    def predict(self, params: Any, memory: jax.Array, inputs: jax.Array) -> Mixture:
        """The components of all members."""
        laws = jax.vmap(self.model.predict, (0, 0, None))(params, self._apart(memory), inputs)
        laws = laws._replace(logits=jax.nn.log_softmax(laws.logits))
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), laws)

    def reset(self) -> jax.Array:
        """The members' memories, end to end."""
        return jnp.tile(self.model.reset(), self.members)

    def remember(self, params: Any, memory: Any, inputs: Any, change: jax.Array) -> jax.Array:
        """Each member remembers for itself."""
        remember = jax.vmap(self.model.remember, (0, 0, None, None))
        return remember(params, self._apart(memory), inputs, change).ravel()

    def _apart(self, memory: jax.Array) -> jax.Array:
        return memory.reshape(self.members, len(memory) // self.members)
