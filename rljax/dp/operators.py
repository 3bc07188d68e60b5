"""The Bellman operators. Values are [..., S], and leading axes broadcast with the MDP's."""

from typing import Any

import jax

from rljax.core.mdp import MDP
from rljax.dp.inputs import as_values, map_models, policy_rank, policy_table, under_policy


def q_values(mdp: MDP, values: Any) -> jax.Array:
    """Q(s, a) = r(s, a) + γ Σ P(s' | s, a) V(s'), as [..., S, A]. Forbidden actions get -inf."""
    return q_table(mdp, as_values(mdp, values))


def bellman_optimality(mdp: MDP, values: Any) -> jax.Array:
    """(L V)(s) = max over a of Q(s, a).

    >>> mdp = MDP.from_dense([[[1.0], [1.0]]], [[1.0, 2.0]], discount=0.5)
    >>> print(bellman_optimality(mdp, [10.0]))
    [7.]
    """
    return q_values(mdp, values).max(-1)


def greedy_policy(mdp: MDP, values: Any) -> jax.Array:
    """The first best action in each state, [..., S]."""
    return q_values(mdp, values).argmax(-1)


def bellman_expectation(mdp: MDP, policy: Any, values: Any) -> jax.Array:
    """(L_π V)(s) = Σ π(a | s) Q(s, a), for integer actions, probabilities or a policy object."""
    return _expectation(mdp, policy_table(mdp, policy), as_values(mdp, values))


@jax.jit
def q_table(mdp: MDP, values: jax.Array) -> jax.Array:
    """`q_values` with no check, for values that a solver may have left NaN."""
    return map_models(lambda model, values: model.backup(values).T, mdp, (values, 1))


@jax.jit
def _expectation(mdp: MDP, table: jax.Array, values: jax.Array) -> jax.Array:
    return map_models(
        lambda model, table, values: under_policy(model, table).backup(values)[0],
        mdp,
        (table, policy_rank(table)),
        (values, 1),
    )
