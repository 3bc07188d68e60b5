"""Value functions with weights, and the semi-gradient step θ ← θ + α δ ∇Q on each kind."""

import dataclasses
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from rljax.core.descent import Learner
from rljax.core.distributions import Categorical
from rljax.core.networks import QNetwork
from rljax.core.policies import StochasticPolicy, among_best, as_observation
from rljax.core.schedules import rate_at
from rljax.core.spaces import Discrete
from rljax.core.struct import struct
from rljax.core.tables import read, total, write
from rljax.linear.encoding import Encoding
from rljax.tabular.value_tables import Goal


@struct
class ValueFunction:
    """Q(s, ·) or V(s), from weights [D, outputs] on features, or from a network on them.

    Attributes:
        ranks: The number of axes of each leaf of one observation.
        is_state_value: Whether it is V, whose one output has no axis.
    """

    params: Any
    encoding: Encoding
    network: nn.Module | None
    outputs: int
    ranks: tuple[int, ...]
    is_state_value: bool

    def row(self, observation: Any) -> jax.Array:
        """[outputs], for one observation."""
        if self.network is not None:
            inputs = self.encoding(observation)[None]
            values: Any = QNetwork(self.network).apply(self.params, inputs, Discrete(self.outputs))
            return values[0]
        if self.encoding.is_sparse:
            active = self.encoding.active(observation)
            return total(jnp.stack([read(self.params, index) for index in active]))
        return (self.encoding(observation)[:, None] * self.params).sum(0)

    def __call__(self, observation: Any) -> jax.Array:
        """Q as [..., A] or V as [...], for one observation or a batch."""
        observation = jax.tree.map(jnp.asarray, as_observation(observation))
        row = self.row
        for _ in range(jax.tree.leaves(observation)[0].ndim - self.ranks[0]):
            row = jax.vmap(row)  # type: ignore[assignment]
        return row(observation)[..., 0] if self.is_state_value else row(observation)

    def at(self, params: Any) -> "ValueFunction":
        """With other weights."""
        return dataclasses.replace(self, params=params)


@struct
class ValuePolicy(StochasticPolicy):
    """The best allowed action of `action_values`. Sampling breaks ties at random."""

    action_values: ValueFunction
    action_space: Discrete
    mask_lookup: Any = None

    def distribution(self, observation: Any, mask: jax.Array | None = None) -> Categorical:
        """Uniform over the best allowed actions, for one observation or a batch."""
        return among_best(self.action_values(observation), mask)


class Nudge(NamedTuple):
    """A step of α `error` ∇Q(observation, output), unless it is not real."""

    observation: Any
    output: jax.Array
    error: jax.Array
    rate: jax.Array
    is_real: jax.Array


@dataclasses.dataclass(frozen=True)
class Weights:
    """Holds values for the loops of `rljax.tabular`, as a table does.

    Attributes:
        example: The shape and type of one observation.
    """

    function: ValueFunction
    example: Any
    learning_rate: Any
    optimizer: Any

    def start(self, key: jax.Array) -> Learner:
        """Zero weights on features, or a new network."""
        function, inputs = self.function, jax.eval_shape(self.function.encoding, self.example)
        if function.network is None:
            params: Any = jnp.zeros((inputs.size, function.outputs))
        else:
            blank, outputs = jnp.zeros((1, inputs.size)), Discrete(function.outputs)
            params = QNetwork(function.network).init(key, blank, outputs)
        return Learner.start(params, self.optimizer(1.0))

    def row(self, estimate: Learner, observation: Any) -> jax.Array:
        """The values in one state."""
        return self.function.at(estimate.params).row(observation)

    def visits(self, estimate: Learner, observation: Any) -> None:
        """None are counted."""

    def change(self, estimate: Learner, goal: Goal) -> tuple[Nudge, jax.Array]:
        """The step toward a target, through which no gradient flows, and the error."""
        output = jnp.int32(0) if self.function.is_state_value else goal.action
        error = goal.target - read(self.row(estimate, goal.observation), output)
        weighted = error if goal.log_weight is None else error * jnp.exp(goal.log_weight)
        rate = rate_at(self.learning_rate, goal.steps)
        return Nudge(goal.observation, output, weighted, rate, jnp.asarray(True)), error

    def no_change(self, estimate: Learner) -> Nudge:
        """A step that is not real."""
        blank = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), self.example)
        return Nudge(blank, jnp.int32(0), jnp.zeros(()), jnp.zeros(()), jnp.asarray(False))

    def apply(self, estimate: Learner, change: Nudge) -> Learner:
        """θ + α δ ∇Q, or the optimiser's step along δ ∇Q."""
        observation, output, error, rate, is_real = change
        encoding, params = self.function.encoding, estimate.params
        is_plain = self.optimizer is optax.sgd
        if is_plain and self.function.network is None and encoding.is_sparse:
            for index in encoding.active(observation):
                params = write(params, read(params, index, output) + rate * error, index, output)
            return estimate._replace(params=params)

        def descend() -> Learner:
            direction = -error * jax.nn.one_hot(output, self.function.outputs)
            pull_back = jax.vjp(lambda x: self.function.at(x).row(observation), params)[1]
            return estimate.descend(pull_back(direction)[0], self.optimizer(rate))

        # An optimiser with momentum would move even at an error of 0.
        return descend() if is_plain else jax.lax.cond(is_real, descend, lambda: estimate)
