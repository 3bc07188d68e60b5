"""How far a run on a finite MDP is from the exact answer."""

from typing import Any

import jax
import jax.numpy as jnp

from rljax import dp
from rljax.core.algorithm import Metrics
from rljax.core.mdp import MDP
from rljax.tabular.behaviour import Behaviour, policy_chances


def reference(mdp: Any, behaviour: Behaviour) -> jax.Array:
    """V* in control, and V of the target policy in prediction.

    Where there is none it is infinite, since NaN in a state would mark the run as diverged.
    """
    if not isinstance(mdp, MDP):
        raise TypeError("exact_metrics needs an rljax.MDP, which can be solved exactly.")
    if behaviour.target is None:
        best = dp.solve(mdp, throw=False)
        return jnp.where(best.converged, best.values, jnp.inf)
    chances = jax.vmap(lambda s: policy_chances(behaviour.target, s, mdp.action_mask(s)))
    values = dp.evaluate_policy(mdp, chances(_states(mdp)), throw=False)
    return jnp.where(jnp.isnan(values), jnp.inf, values)


def metrics(mdp: Any, behaviour: Behaviour, state: Any, policy: Any) -> Metrics:
    """`regret` from the start law, or `value_error`, the root mean square over states."""
    if behaviour.target is None:
        regret = dp.regret(mdp, policy, optimal_values=state.exact_values, throw=False)
        # A policy with no value never ends. History would read NaN as "nothing to report".
        return {"regret": jnp.where(jnp.isnan(regret), jnp.inf, regret)}
    values = jax.vmap(lambda s: behaviour.holder.row(state.estimate, s)[0])(_states(mdp))
    return {"value_error": jnp.sqrt(jnp.mean((values - state.exact_values) ** 2))}


def _states(mdp: MDP) -> jax.Array:
    return jnp.arange(mdp.num_states, dtype=jnp.int32)
