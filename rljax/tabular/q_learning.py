"""Q-learning, and its soft and double forms."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.environment import Environment
from rljax.core.exploration import Boltzmann, boltzmann_weights
from rljax.core.fields import Positive
from rljax.core.policies import TabularPolicy
from rljax.core.struct import struct
from rljax.core.tables import first_largest, read, total
from rljax.tabular import loop
from rljax.tabular.behaviour import Outlook
from rljax.tabular.loop import LearnerState, Moment, OneStep
from rljax.tabular.settings import (
    TableSettings,
    control,
    greedy_policy,
    table_settings,
    table_shape,
)
from rljax.tabular.value_tables import Counted, Entry, Table


@struct
class QLearning(TableSettings):
    """Q(s, a) ← Q(s, a) + α (r + γ max Q(s', ·) - Q(s, a)), after every step.

    A truncated episode bootstraps from where it was cut. Watkins and Dayan, "Q-learning" (1992).
    """

    init, step, policy = loop.init, loop.step, greedy_policy

    def method(self, env: Environment) -> OneStep:
        """Bootstrap from the best next action."""
        return OneStep(env, control(self, env), Outlook.best)


@struct
class SoftQLearning(TableSettings):
    """Q-learning with the target r + γ β log Σ exp(Q(s', ·) / β), where β is `temperature`.

    Its policy is the softmax of Q / β. Haarnoja et al., "Reinforcement learning with deep
    energy-based policies" (2017).
    """

    temperature: Positive = 0.1

    init, step = loop.init, loop.step

    def method(self, env: Environment) -> OneStep:
        """Bootstrap from the soft maximum."""

        def soft_maximum(after: Outlook) -> jax.Array:
            weights = boltzmann_weights(after.values, after.mask, self.temperature)
            return after.best() + self.temperature * jnp.log(total(weights))

        return OneStep(env, control(self, env), soft_maximum)

    def policy(self, state: LearnerState, env: Environment) -> TabularPolicy:
        """The softmax of Q / β over the allowed actions."""
        mask, lookup = getattr(env, "mask", None), env.mask_lookup()
        if mask is None and lookup is not None:
            # With no table of masks, the actions tried stand in. A forbidden one keeps its first
            # value, which could take all the mass.
            tried = state.visits > 0
            mask = tried | ~tried.any(-1, keepdims=True)
        softmax = jax.vmap(Boltzmann(self.temperature).probabilities)
        return TabularPolicy(softmax(state.q_values, mask), lookup)


@struct
class DoubleQLearning(TableSettings):
    """A coin picks which of two tables moves: Q₁(s, a) toward r + γ Q₂(s', argmax Q₁(s', ·)).

    It acts by their mean, which is `state.q_values`. Both are in `state.estimate.pair`, as
    [S, 2, A]. Van Hasselt, "Double Q-learning" (2010).
    """

    init, step, policy = loop.init, loop.step, greedy_policy

    def method(self, env: Environment) -> OneStep:
        """Choose by one table, and value by the other."""
        states, actions = table_shape(self, env)
        tables = _TwoTables((states, 2, actions), *table_settings(self, env))
        return _Double(env, control(self, env, tables), Outlook.best, draws=1)


class Pair(NamedTuple):
    """Two tables and their counts, [S, 2, A]."""

    pair: jax.Array
    pair_visits: jax.Array

    @property
    def entries(self) -> jax.Array:
        """Their mean."""
        return self.pair.mean(-2)

    @property
    def visits(self) -> jax.Array:
        """The updates of either."""
        return self.pair_visits.sum(-2)


class _TwoTables(Table):
    def start(self, key: jax.Array) -> Pair:
        return Pair(*super().start(key))

    def row(self, estimate: Pair, observation: Any) -> jax.Array:
        return total(read(estimate.pair, observation)) / 2

    def visits(self, estimate: Pair, observation: Any) -> jax.Array:
        return total(read(estimate.pair_visits, observation))


@dataclasses.dataclass(frozen=True)
class _Double(OneStep):
    def record(self, estimate: Pair, memory: Any, moment: Moment) -> tuple[Entry, jax.Array]:
        seen, mover = moment.seen, (moment.uniforms[0] < 0.5).astype(jnp.int32)
        own = read(estimate.pair, seen.next_observation, mover)
        best = first_largest(jnp.where(moment.after.mask, own, -jnp.inf))
        next_value = read(estimate.pair, seen.next_observation, 1 - mover, best)

        tables: Any = self.behaviour.holder
        entry = Entry.at(Counted(*estimate), seen.observation, mover, seen.action)
        entry, td_error = tables.moved(entry, self.goal(moment._replace(next_value=next_value)))
        return Entry(entry.place, Pair(*entry.values)), td_error
