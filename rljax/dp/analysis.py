"""What a given policy does, exactly. Policies are as in `evaluate_policy`, and all batch."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.mdp import MDP
from rljax.dp import chains, graphs
from rljax.dp.discounted import evaluate_policy, solve
from rljax.dp.inputs import as_mdp, as_probabilities, map_models, may_be_undiscounted
from rljax.dp.model import Model
from rljax.dp.operators import q_table


class Chain(NamedTuple):
    """The Markov reward process of a policy.

    Attributes:
        transitions: [..., S, S]. A row falls short of 1 by the chance that the episode ends.
        rewards: [..., S].
    """

    transitions: jax.Array
    rewards: jax.Array


def induced_chain(mdp: MDP, policy: Any) -> Chain:
    """P_π and r_π. The matrix is dense, even if the MDP is not."""
    return _induced_chain(mdp, as_probabilities(mdp, policy))


def action_values(mdp: MDP, policy: Any) -> jax.Array:
    """Q^π, [..., S, A]. Forbidden actions get -inf."""
    return q_table(mdp, evaluate_policy(mdp, policy))


def advantages(mdp: MDP, policy: Any) -> jax.Array:
    """Q^π - V^π, [..., S, A]. Forbidden actions get 0, so that sums over actions stay finite."""
    values = evaluate_policy(mdp, policy)
    gaps = q_table(mdp, values) - values[..., None]
    return gaps if mdp.mask is None else jnp.where(mdp.mask, gaps, 0)


def expected_return(mdp: MDP, policy: Any, *, throw: bool = True) -> jax.Array:
    """J(π) = Σ initial(s) V^π(s), one number for each member of the batch."""
    return _from_start(mdp, evaluate_policy(mdp, policy, throw=throw))


def regret(mdp: MDP, policy: Any, *, optimal_values: Any = None, throw: bool = True) -> jax.Array:
    """J* - J(π). NaN where either has no value, under `jit` or with `throw=False`.

    Args:
        optimal_values: V*, if it is known, so that many calls need only one solve.

    >>> mdp = MDP.from_dense([[[1.0], [1.0]]], [[1.0, 2.0]], discount=0.5)
    >>> print(regret(mdp, [[0], [1]]).round(4))
    [2. 0.]
    """
    if optimal_values is None:
        best = solve(mdp, throw=throw)
        optimal_values = jnp.where(best.converged[..., None], best.values, jnp.nan)
    optimum = _from_start(mdp, jnp.asarray(optimal_values, float))
    return jnp.maximum(optimum - expected_return(mdp, policy, throw=throw), 0)


def occupancy(mdp: MDP, policy: Any) -> jax.Array:
    """ρ(s) = Σ γᵗ Pr(s_t = s) from `mdp.initial`, [..., S]. Times π, it is that of the pairs.

    Its mass is 1 / (1 - γ) if episodes never end. At discount 1 it counts the expected visits,
    which are infinite in a state that recurs.
    """
    return _occupancy(may_be_undiscounted(mdp), mdp, as_probabilities(mdp, policy))


def stationary_distribution(mdp: MDP, policy: Any) -> jax.Array:
    """The long-run share of time in each state, from `mdp.initial`, [..., S].

    It is right on periodic chains and on those with several recurrent classes. An episode that
    ends starts again. It is not differentiable.
    """
    return _stationary(jax.lax.stop_gradient(as_mdp(mdp)), as_probabilities(mdp, policy))


def _from_start(mdp: MDP, values: jax.Array) -> jax.Array:
    initial, values = jnp.broadcast_arrays(as_mdp(mdp).initial, values)
    return (initial * values).sum(-1)


@jax.jit
def _induced_chain(mdp: MDP, policy: jax.Array) -> Chain:
    def one(model: Model, policy: jax.Array) -> Chain:
        chain = model.mixed(policy)
        return Chain(chains.matrix(chain), chain.rewards[0])

    return map_models(one, mdp, (policy, 2))


@functools.partial(jax.jit, static_argnums=0)
def _occupancy(undiscounted: bool, mdp: MDP, policy: jax.Array) -> jax.Array:
    def one(model: Model, policy: jax.Array, initial: jax.Array) -> jax.Array:
        chain = model.mixed(policy)
        if not undiscounted:
            return chains.resolve(chain, initial, transposed=True)
        circling = jnp.broadcast_to(chain.discount == 1, chain.rewards.shape)
        inside, component = graphs.end_components(jax.lax.stop_gradient(chain), circling)
        visits = chains.resolve(chain.ended_at(inside[0]), initial, transposed=True)
        entries = jax.ops.segment_sum(visits, component, len(visits))[component]
        return jnp.where(inside[0] & (entries > 0), jnp.inf, visits)

    return map_models(one, mdp, (policy, 2), (mdp.initial, 1))


@jax.jit
def _stationary(mdp: MDP, policy: jax.Array) -> jax.Array:
    def one(model: Model, policy: jax.Array, initial: jax.Array) -> jax.Array:
        chain = model.mixed(policy)
        if chains.is_direct(chain):
            restarting = chains.matrix(chain) + jnp.outer(chain.quitting[0], initial)
            return jnp.dot(initial, chains.limiting_matrix(restarting), precision="highest")

        def step(law: jax.Array) -> jax.Array:
            law = chains.push(chain, law) + (law * chain.quitting[0]).sum() * initial
            return law / law.sum()

        return chains.settle(step, initial)

    return map_models(one, mdp, (jax.lax.stop_gradient(policy), 2), (mdp.initial, 1))
