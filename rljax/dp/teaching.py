"""The textbook iterations, with no shift and no early stop, and with every step kept."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.checks import as_size, unknown
from rljax.core.mdp import MDP
from rljax.core.tables import first_largest, largest
from rljax.dp import chains, graphs
from rljax.dp.inputs import as_mdp, as_values, map_models, policy_rank, policy_table
from rljax.dp.model import Model

_METHODS = ("value_iteration", "policy_iteration", "modified_policy_iteration")


class Iterates(NamedTuple):
    """Entry k holds V_k [..., n + 1, S], its policy, and Q = r + γ P V_k [..., n + 1, S, A].

    The policy is greedy for V_k, except in policy iteration, where V_k is its value.
    """

    values: jax.Array
    policy: jax.Array
    q_values: jax.Array


def iterates(
    mdp: MDP,
    iterations: int,
    method: str = "value_iteration",
    *,
    start: Any = None,
    sweeps: int = 5,
) -> Iterates:
    """The start, and the result of each of `iterations` steps.

    Args:
        method: "value_iteration", whose `q_values` are those of Q iteration; "policy_iteration";
            or "modified_policy_iteration", which follows each step with `sweeps` more backups.
        start: The first values, 0 by default. For policy iteration, the first actions: by default
            the first allowed. A policy that never ends at discount 1 has NaN values.

    >>> mdp = MDP.from_dense([[[1.0]]], [[1.0]], discount=0.5)
    >>> print(iterates(mdp, 3).values[:, 0])
    [0.   1.   1.5  1.75]
    """
    if method not in _METHODS:
        raise ValueError(unknown("method", method, _METHODS))
    if method == "policy_iteration" and start is not None:
        start = policy_table(mdp, start)
        if policy_rank(start) == 2:
            raise ValueError("Policy iteration starts from integer actions, not probabilities.")
    elif start is not None:
        start = as_values(mdp, start, "start")
    sweeps = as_size("sweeps", sweeps, minimum=0) if method == "modified_policy_iteration" else 0
    length = as_size("iterations", iterations, minimum=0) + 1
    return _iterates(method == "policy_iteration", length, sweeps, as_mdp(mdp), start)


def _value_step(
    model: Model, sweeps: int, values: jax.Array, _: None
) -> tuple[jax.Array, Iterates]:
    q = model.backup(values)
    actions = first_largest(q)
    chain = model.following(actions)
    following = jax.lax.fori_loop(0, sweeps, lambda _, x: chain.backup(x)[0], largest(q))
    return following, Iterates(values, actions, q.T)


def _policy_step(model: Model, actions: jax.Array, _: None) -> tuple[jax.Array, Iterates]:
    chain = model.following(actions)
    chain = chain.ended_at(graphs.idle_actions(chain)[0])
    has_value = (model.discount < 1) | (graphs.ways_out(chain) >= 0).all()
    values = chains.resolve(chain._replace(discount=chain.discount * has_value), chain.rewards[0])
    values = jnp.where(has_value, values, jnp.nan)
    q = model.backup(values)
    current = jnp.take_along_axis(q, actions[None], axis=0)[0]
    improves = largest(q) > current + 16 * jnp.finfo(q.dtype).eps * abs(values).max()
    return jnp.where(improves, first_largest(q), actions), Iterates(values, actions, q.T)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _iterates(by_policy: bool, length: int, sweeps: int, mdp: MDP, start: Any) -> Iterates:
    def run(model: Model, start: Any) -> Iterates:
        if by_policy:
            step = functools.partial(_policy_step, model)
            default = (model.rewards != -jnp.inf).argmax(0).astype(jnp.int32)
        else:
            step, default = functools.partial(_value_step, model, sweeps), jnp.zeros(mdp.num_states)
        return jax.lax.scan(step, default if start is None else start, length=length)[1]

    return map_models(run, mdp, (start, 1))
