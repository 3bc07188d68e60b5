"""A fixed number of decisions, by backward induction. Differentiable in all its inputs."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rljax.core.checks import as_numbers, as_size, require
from rljax.core.fields import POSITIVE
from rljax.core.mdp import MDP
from rljax.core.tables import first_largest, largest, write
from rljax.dp.inputs import as_mdp, as_values, map_members, policy_rank, policy_table, under_policy
from rljax.dp.methods import soft_maximum, soft_policy
from rljax.dp.model import Model


class HorizonSolution(NamedTuple):
    """The values [..., horizon + 1, S] from each period on, and the policy [..., horizon, S].

    Attributes:
        error_bound: No value is further than this from the exact one: all of it is rounding.
        converged: False only if a value overflowed or is NaN.
    """

    values: jax.Array
    policy: jax.Array
    error_bound: jax.Array
    converged: jax.Array


def finite_horizon(
    mdp: MDP,
    horizon: int,
    terminal_reward: Any = None,
    *,
    rewards: Any = None,
    by_period: bool = False,
    temperature: Any = None,
) -> HorizonSolution:
    """V_t = max (r_t + γ P_t V_{t+1}), from V_horizon = `terminal_reward`.

    Args:
        terminal_reward: [..., S], paid only if the episode has not ended. 0 by default.
        rewards: [..., horizon, S, A], in place of the MDP's.
        by_period: Whether the MDP's last batch axis is the period, so that anything may vary.
        temperature: Makes the maximum soft, and the policy probabilities [..., horizon, S, A].

    >>> mdp = MDP.from_dense([[[1.0], [1.0]]], [[1.0, 2.0]], discount=1)
    >>> print(finite_horizon(mdp, 2, terminal_reward=[10]).values[:, 0])
    [14. 12. 10.]
    """
    if temperature is not None:
        temperature = jnp.asarray(POSITIVE.cast("temperature", temperature), float)
    horizon = as_size("horizon", horizon, minimum=0)
    terminal_reward, rewards = _checked(mdp, horizon, terminal_reward, rewards, by_period)
    return _induct(horizon, by_period, mdp, terminal_reward, rewards, temperature, None)


def evaluate_finite_horizon(
    mdp: MDP,
    policy: Any,
    terminal_reward: Any = None,
    *,
    horizon: int | None = None,
    rewards: Any = None,
    by_period: bool = False,
) -> jax.Array:
    """The values [..., horizon + 1, S] of a policy. The rest is as in `finite_horizon`.

    Args:
        policy: Actions [..., horizon, S], probabilities [..., horizon, S, A], or a
            `TimeDependentPolicy`.
        horizon: If given, `policy` is instead a stationary one, as in `evaluate_policy`.
    """
    has_periods = horizon is None and not by_period
    table = policy_table(mdp, getattr(policy, "schedule", policy), inner_axes=has_periods)
    axis = table.ndim - policy_rank(table)
    if horizon is not None:
        table = jnp.repeat(jnp.expand_dims(table, axis), as_size("horizon", horizon, 0), axis)
    elif axis == 0:
        raise ValueError("This policy has no axis of periods. For a stationary one, pass horizon=.")
    horizon = table.shape[-policy_rank(table) - 1]
    terminal_reward, rewards = _checked(mdp, horizon, terminal_reward, rewards, by_period)
    return _induct(horizon, by_period, mdp, terminal_reward, rewards, None, table).values


def _checked(mdp: MDP, horizon: int, terminal_reward: Any, rewards: Any, by_period: bool) -> Any:
    if as_mdp(mdp).batch_shape[-1:] != (horizon,) and by_period:
        raise ValueError(
            f"With by_period, the last batch axis of {mdp} must have length {horizon}."
        )
    if terminal_reward is not None:
        terminal_reward = as_values(mdp, terminal_reward, "terminal_reward")
        require(abs(terminal_reward) < np.inf, "terminal_reward", terminal_reward, "must be finite")
    if rewards is not None:
        rewards, shape = as_numbers("rewards", rewards), (horizon, mdp.num_states, mdp.num_actions)
        if rewards.shape[-3:] != shape:
            raise ValueError(f"rewards has shape {rewards.shape}, but must end in {shape}.")
        require(abs(rewards) < np.inf, "rewards", rewards, "must be finite")
        rewards = jnp.asarray(rewards, float)
    return terminal_reward, rewards


@functools.partial(jax.jit, static_argnums=(0, 1))
def _induct(
    horizon: int, by_period: bool, mdp: MDP, last: Any, rewards: Any, temperature: Any, table: Any
) -> HorizonSolution:
    def induct(mdp: MDP, last: jax.Array, rewards: Any, temperature: Any, table: Any) -> Any:
        constant = None if by_period else Model.of(mdp)

        def step_back(carry: Any, period: Any) -> Any:
            (history, values), (t, mdp_now, rewards_now, rule) = carry, period
            model = constant or Model.of(mdp_now)
            if rewards_now is not None:
                allowed = model.rewards != -jnp.inf
                model = model._replace(rewards=jnp.where(allowed, rewards_now.T, -jnp.inf))
            model = model if rule is None else under_policy(model, rule)
            q = model.backup(values)
            if temperature is None:
                values, policy = largest(q), first_largest(q)
            else:
                values, policy = soft_maximum(q, temperature), soft_policy(q, temperature).T
            # The rounding is affine in the size of the values, which is known only at the end.
            rounding = model.sweep_error(jnp.arange(2.0))
            return (write(history, values, t), values), (policy, rounding)

        start = (jnp.broadcast_to(last, (horizon + 1, len(last))), last)
        periods = (jnp.arange(horizon), mdp if by_period else None, rewards, table)
        (history, _), (policy, rounding) = jax.lax.scan(step_back, start, periods, reverse=True)

        size = jnp.maximum(history.max(), -history.min())
        size += 0 if temperature is None else temperature * mdp.num_actions
        each = rounding[:, 0] + rounding[:, 1] * size
        error_bound = jax.lax.stop_gradient(each.sum() + jnp.finfo(size.dtype).eps * size)
        return HorizonSolution(history, policy, error_bound, jnp.isfinite(error_bound))

    last = jnp.zeros(mdp.num_states) if last is None else last
    arguments = [(last, 1), (rewards, 3), (temperature, 0)]
    arguments.append((table, 0 if table is None else policy_rank(table) + 1))
    return map_members(induct, mdp, *arguments, inner_axes=by_period)
