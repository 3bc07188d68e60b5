"""One MDP as solvers see it: action-major, with endings and masks folded into the tables."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.backend import UNROLL_LIMIT, stored
from rljax.core.mdp import MDP
from rljax.core.mdp_tables import continuing
from rljax.core.tables import total

_EXACT = jax.lax.Precision.HIGHEST


class Model(NamedTuple):
    """The tables of one MDP. Following a fixed policy gives a model with one action.

    Attributes:
        weights: The chance of each outcome with the episode going on: [S, A, S] or [K, A, S].
        successors: [K, A, S], or None when dense.
        rewards: [A, S], and -inf where the action is not allowed.
        ending: The chance that the episode ends, [A, S].
        quitting: That chance from terminated outcomes alone: exactly 0 if there is none.
        branching: The most terms in any one expectation.
        mixing: The terms that were summed to make each table entry, for a random policy.
        reward_error: The rounding already in the rewards, in units of the unit roundoff.
    """

    weights: jax.Array
    successors: jax.Array | None
    rewards: jax.Array
    ending: jax.Array
    quitting: jax.Array
    discount: jax.Array
    branching: jax.Array
    mixing: jax.Array
    reward_error: jax.Array

    @staticmethod
    def of(mdp: MDP) -> "Model":
        """The model of an MDP that has no batch axes."""
        rewards = mdp.rewards if mdp.mask is None else jnp.where(mdp.mask, mdp.rewards, -jnp.inf)
        zero = reward_error = jnp.zeros_like(mdp.discount)
        if mdp.outcome_rewards is not None:
            sizes = (mdp.probabilities * abs(mdp.outcome_rewards)).sum(0 if mdp.is_sparse else -1)
            reward_error = (mdp.branching + 2) * sizes.max()
        weights = continuing(mdp.probabilities, mdp.terminated)
        tables = (weights, mdp.successors, _transposed(rewards), _transposed(mdp.ending))
        quitting = jnp.zeros(rewards.shape[::-1], rewards.dtype)
        if mdp.terminated is not None:
            lost = mdp.probabilities - weights
            quitting = total(lost) if mdp.is_sparse else lost.sum(-1).T
        return Model(*tables, quitting, mdp.discount, mdp.branching, zero, reward_error)

    def expect(self, values: jax.Array) -> jax.Array:
        """Σ P(s' | s, a) V(s') over the outcomes that go on, as [A, S]."""
        if self.successors is None:
            rows = self.weights.reshape(-1, len(values))
            return jnp.dot(rows, values, precision=_EXACT).reshape(len(values), -1).T
        if len(self.weights) > UNROLL_LIMIT:
            return total(self.weights * _take(values, self.successors))
        return sum(  # type: ignore[return-value]
            self.weights[k] * _take(values, self.successors[k]) for k in range(len(self.weights))
        )

    def backup(self, values: jax.Array) -> jax.Array:
        """r + γ P V, as [A, S]."""
        return stored(lambda: self.rewards + self.discount * self.expect(values))

    def centered_backup(self, values: jax.Array, center: jax.Array) -> jax.Array:
        """`backup`, with the rounding of the sum in proportion to `values - center`."""
        offsets = stored(lambda: values - center)
        return stored(
            lambda: (
                self.rewards
                + self.discount * (self.expect(offsets) + (center - center * self.ending))
            )
        )

    def following(self, actions: jax.Array) -> "Model":
        """The one-action model of a deterministic policy [S]."""
        num_actions, num_states = self.rewards.shape
        states = jnp.arange(num_states, dtype=jnp.int32)

        def chosen(table: jax.Array) -> jax.Array:
            starts = num_actions * jnp.arange(table.size // self.rewards.size, dtype=jnp.int32)
            places = (starts[:, None] + actions[None]) * num_states + states[None]
            return _take(table.ravel(), places).reshape(*table.shape[:-2], 1, num_states)

        if self.successors is None:
            rows = _take(self.weights.reshape(-1, num_states), states * num_actions + actions)
            model = self._replace(weights=rows[:, None])
        else:
            model = self._replace(weights=chosen(self.weights), successors=chosen(self.successors))
        return model._replace(
            rewards=chosen(self.rewards), ending=chosen(self.ending), quitting=chosen(self.quitting)
        )

    def ended_at(self, stops: jax.Array) -> "Model":
        """The model in which every action of the states `stops` [S] ends the episode unpaid."""
        rows = stops[:, None, None] if self.successors is None else stops[None, None]
        return self._replace(
            weights=jnp.where(rows, 0, self.weights),
            rewards=jnp.where(stops[None], 0, self.rewards),
            ending=jnp.where(stops[None], 1, self.ending),
            quitting=jnp.where(stops[None], 1, self.quitting),
        )

    def outcomes(self) -> tuple[jax.Array, jax.Array]:
        """The weights and successors as [K, A, S], with K = S when dense."""
        if self.successors is not None:
            return self.weights, self.successors
        weights = self.weights.swapaxes(0, 2)
        return weights, jax.lax.broadcasted_iota(jnp.int32, weights.shape, 0)

    def sweep_error(self, size: jax.Array) -> jax.Array:
        """The most that rounding, the inputs' too, moves a backup between values up to `size`."""
        terms = self.branching + self.mixing + 8
        return jnp.finfo(size.dtype).eps / 2 * (terms * size + self.reward_error)

    def mixed(self, probabilities: jax.Array) -> "Model":
        """The one-action model of a random policy [S, A]."""
        chances, num_actions = probabilities.T, probabilities.shape[1]
        rewards = jnp.where((chances == 0) & jnp.isinf(self.rewards), 0, self.rewards)
        if self.successors is None:
            rows = jnp.einsum("sa,sat->st", probabilities, self.weights, precision=_EXACT)
            weights, successors = rows[:, None], None
        else:
            shape = (-1, 1, len(probabilities))
            weights = (chances[None] * self.weights).reshape(shape)
            successors = self.successors.reshape(shape)
        return Model(
            weights,
            successors,
            rewards=(chances * rewards).sum(0, keepdims=True),
            ending=1 - (chances * (1 - self.ending)).sum(0, keepdims=True),
            quitting=(chances * self.quitting).sum(0, keepdims=True),
            discount=self.discount,
            branching=jnp.minimum(self.branching * num_actions, weights.size // len(probabilities)),
            mixing=self.mixing + num_actions + 2,
            reward_error=self.reward_error
            + (num_actions + 2) * abs(chances * rewards).sum(0).max(),
        )


def _take(values: jax.Array, indices: jax.Array) -> jax.Array:
    return values.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _transposed(table: jax.Array) -> jax.Array:
    # Left to itself, XLA would transpose anew in every sweep.
    return stored(lambda: table.T.ravel()).reshape(table.shape[::-1])
