"""Checks the policies and values that are given with an MDP, and batches them with it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rljax.core.backend import map_batch
from rljax.core.checks import as_numbers, as_size, is_concrete, require
from rljax.core.fields import POSITIVE
from rljax.core.mdp import MDP, MDPState
from rljax.core.policies import as_policy, as_policy_table
from rljax.dp.model import Model


def as_mdp(mdp: Any) -> MDP:
    """Refuse anything but an MDP."""
    if not isinstance(mdp, MDP):
        raise TypeError(
            f"Exact methods need an rljax.MDP, not {type(mdp).__name__}. Build one with "
            "MDP.from_dense, MDP.from_sparse or MDP.from_gymnasium."
        )
    return mdp


def as_limits(tol: Any, max_iterations: Any) -> tuple[Any, Any]:
    """When a solver stops. A tolerance of 0 stands for the best that the dtype can certify."""
    tol = 0.0 if tol is None else POSITIVE.cast("tol", tol)
    if jnp.ndim(tol):
        raise ValueError("tol must be one number. Use jax.vmap to vary it.")
    if is_concrete(max_iterations):
        max_iterations = min(as_size("max_iterations", max_iterations), 2**31 - 1)
    return tol, max_iterations


def may_be_undiscounted(mdp: MDP) -> bool:
    """Whether the code for discount 1 has to be compiled."""
    discount = as_mdp(mdp).discount
    discount = discount if is_concrete(discount) else jax.lax.stop_gradient(discount)
    return not is_concrete(discount) or bool(np.any(np.asarray(discount) == 1))


def as_values(mdp: MDP, values: Any, name: str = "values") -> jax.Array:
    """One real number per state, [..., S]."""
    values = as_numbers(name, values)
    if values.shape[-1:] != (as_mdp(mdp).num_states,):
        raise ValueError(f"{name} has shape {values.shape}, but must end in ({mdp.num_states},).")
    require(values == values, name, values, "must be a number")
    return jnp.asarray(values, float)


def policy_table(mdp: MDP, policy: Any, inner_axes: int = 0) -> jax.Array:
    """A policy as integer actions [..., S] or real probabilities [..., S, A].

    A policy object or a function is asked for its best action in every state.

    Args:
        inner_axes: How many axes, such as that of the period, follow the MDP's batch axes.
    """
    if callable(policy) or hasattr(policy, "act") or hasattr(policy, "policy"):
        policy = _best_actions(as_policy(policy, as_mdp(mdp)), mdp)
    table, is_actions = as_policy_table(policy, as_mdp(mdp).num_states, mdp.num_actions)
    if mdp.mask is not None and is_concrete(table, mdp.mask):
        used = table[..., None] == np.arange(mdp.num_actions) if is_actions else table > 0
        allowed = (np.expand_dims(mdp.mask, [-3] * inner_axes) | ~used).all(-1)
        require(allowed, "policy", "an action outside the mask", "must use allowed actions only")
    return jnp.asarray(table, jnp.int32 if is_actions else float)


@jax.jit
def _best_actions(policy: Any, mdp: MDP) -> jax.Array:
    key = jax.random.key(0)
    memory = policy.reset(key)
    if jax.tree.leaves(memory):
        raise TypeError("A policy with memory has no table. Use rljax.evaluate to estimate it.")
    rows = getattr(policy, "q_values", getattr(policy, "probabilities", None))
    if rows is not None and rows.shape != (mdp.num_states, mdp.num_actions):
        raise ValueError(f"The policy's table has shape {rows.shape}, which does not fit {mdp}.")

    def best(state: jax.Array) -> jax.Array:
        return policy.act(memory, key, state, MDPState(state, jnp.int32(0)), greedy=True)[0]

    return jax.lax.map(best, jnp.arange(mdp.num_states, dtype=jnp.int32), batch_size=1024)


def as_probabilities(mdp: MDP, policy: Any) -> jax.Array:
    """Any policy as probabilities [..., S, A]."""
    table = policy_table(mdp, policy)
    return table if policy_rank(table) == 2 else jax.nn.one_hot(table, mdp.num_actions)


def policy_rank(table: jax.Array) -> int:
    """How many of a policy table's last axes belong to one policy."""
    return 1 if jnp.issubdtype(table.dtype, jnp.integer) else 2


def under_policy(model: Model, table: jax.Array) -> Model:
    """The one-action model of one policy table. An action that does not exist earns NaN."""
    if policy_rank(table) == 2:
        return model.mixed(table)
    actions = jnp.clip(table, 0, len(model.rewards) - 1)
    model = model.following(actions)
    return model._replace(rewards=jnp.where((actions == table)[None], model.rewards, jnp.nan))


def map_models(function: Callable[..., Any], mdp: MDP, *arguments: tuple[Any, int]) -> Any:
    """Apply `function(model, *arrays)` to each member of a batch, as `map_members` does."""
    if mdp.batch_shape:
        return map_members(lambda mdp, *arrays: function(Model.of(mdp), *arrays), mdp, *arguments)
    model = Model.of(mdp)
    return map_members(lambda _, *arrays: function(model, *arrays), mdp, *arguments)


def map_members(
    function: Callable[..., Any], mdp: MDP, *arguments: tuple[Any, int], inner_axes: int = 0
) -> Any:
    """Apply `function(mdp, *arrays)` to each member of a batch.

    Args:
        arguments: Arrays or None, each with the number of its last axes that belong to one member.
            Their other axes broadcast with the MDP's, and an MDP with no batch axes is not copied.
        inner_axes: How many of the MDP's last batch axes belong to one member.
    """
    own = mdp.batch_shape[: len(mdp.batch_shape) - inner_axes]
    shapes = [() if x is None else x.shape[: x.ndim - rank] for x, rank in arguments]
    try:
        batch = np.broadcast_shapes(own, *shapes)
    except ValueError:
        raise ValueError(f"Batch axes {shapes} do not broadcast with those of {mdp}.") from None

    def spread(tree: Any, shape: tuple[int, ...]) -> Any:
        return jax.tree.map(lambda x: jnp.broadcast_to(x, batch + x.shape[len(shape) :]), tree)

    arrays = [spread(x, shape) for (x, _), shape in zip(arguments, shapes, strict=True)]
    if not own:
        return map_batch(lambda member: function(mdp, *member), arrays, batch)
    return map_batch(lambda both: function(both[0], *both[1]), (spread(mdp, own), arrays), batch)
