"""Inverse reinforcement learning by maximum causal entropy (Ziebart, Bagnell and Dey, 2010)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from rljax import dp
from rljax.core.checks import ConvergenceError, as_numbers, as_size, is_concrete, require
from rljax.core.episodes import Paths
from rljax.core.fields import NON_NEGATIVE, POSITIVE
from rljax.core.mdp import MDP
from rljax.dp.inputs import as_mdp, as_probabilities
from rljax.imitation.cloning import Demonstrations


class InferredReward(NamedTuple):
    """A reward that explains the demonstrations.

    Attributes:
        rewards: [S, A]. Plan with it as `rljax.solve(mdp.replace(rewards=rewards))`.
        weights: [F], those of the features.
        policy: [S, A], the soft optimal policy for that reward, which imitates the expert.
        log_likelihood: The mean of log π(a|s) over the demonstrations.
    """

    rewards: jax.Array
    weights: jax.Array
    policy: jax.Array
    log_likelihood: jax.Array
    converged: jax.Array
    iterations: jax.Array


def max_causal_entropy(
    mdp: MDP,
    expert: Any,
    features: Any = None,
    *,
    regularization: Any = 1e-4,
    tol: Any = 1e-3,
    max_iterations: int = 1000,
    throw: bool = True,
) -> InferredReward:
    """The reward r = features · θ under which a soft optimal agent is likeliest to act as `expert`.

    It maximises the mean of log π_θ(a|s) - regularization ‖θ‖² / 2 by L-BFGS, through
    `dp.soft_value_iteration` at temperature 1. The MDP's own rewards are never read.

    Args:
        expert: The episodes of `simulate`, whose step t counts γ^t; `Demonstrations`, which count
            equally; or a policy, as a table or an object, which stands for endless episodes.
        features: [S, F] or [S, A, F]. By default each state has a reward of its own.
        regularization: Without it, an expert that never errs drives the reward to infinity.
        tol: Bounds the sup norm of the gradient, for features scaled to at most 1.
    """
    if as_mdp(mdp).batch_shape:
        raise ValueError("This is a batch of MDPs. Take a member with mdp[i], or use jax.vmap.")
    require(mdp.discount < 1, "discount", mdp.discount, "the soft values need it below 1")
    if features is not None:
        features = _as_features(mdp, features)
    settings = (NON_NEGATIVE.cast("regularization", regularization), POSITIVE.cast("tol", tol))
    limit = as_size("max_iterations", max_iterations)
    found = _maximize(mdp, _visits(mdp, expert), features, *settings, limit)
    if throw and is_concrete(found.converged) and not found.converged:
        raise ConvergenceError(
            f"max_causal_entropy did not reach tol={tol} in {found.iterations} iterations. Raise "
            "tol, regularization or max_iterations, or check that the MDP allows the expert's "
            "actions. throw=False returns the flag."
        )
    return found


def _as_features(mdp: MDP, features: Any) -> jax.Array:
    features, shape = as_numbers("features", features), mdp.rewards.shape
    if features.shape[:-1] not in (shape, shape[:1]):
        raise ValueError(
            f"features has shape {features.shape}, but must be [{shape[0]}, F] or "
            f"[{shape[0]}, {shape[1]}, F]."
        )
    require(abs(features) < np.inf, "features", features, "must be finite")
    return jnp.asarray(features, float).reshape(shape[0], -1, features.shape[-1])


def _visits(mdp: MDP, expert: Any) -> jax.Array:
    """The weight of each state and action, [S, A]."""
    weights: Any = 1.0
    if isinstance(expert, Paths):
        weights = (expert.valid * mdp.discount ** jnp.arange(expert.valid.shape[1])).ravel()
    elif not isinstance(expert, Demonstrations):
        return dp.occupancy(mdp, expert)[:, None] * as_probabilities(mdp, expert)
    pairs = []
    for name, size in (("observations", mdp.num_states), ("actions", mdp.num_actions)):
        numbers = as_numbers(name, getattr(expert, name))
        if numbers.dtype.kind not in "iu" or not numbers.size:
            raise ValueError(f"On an MDP, {name} must be integers, and there must be some.")
        require((numbers >= 0) & (numbers < size), name, numbers, f"must lie in 0 to {size - 1}")
        pairs.append(numbers.ravel())
    return jnp.zeros(mdp.rewards.shape).at[tuple(pairs)].add(weights)


@jax.jit
def _maximize(
    mdp: MDP, visits: jax.Array, features: Any, regularization: Any, tol: Any, limit: Any
) -> InferredReward:
    visits = visits / visits.sum()
    # Scaled features make the penalty and the tolerance blind to their units.
    scales = jnp.ones(mdp.num_states) if features is None else abs(features).max((0, 1))
    scales = jnp.where(scales > 0, scales, 1)

    def explain(scaled: jax.Array) -> tuple[jax.Array, Any, jax.Array]:
        rewards = scaled[:, None] if features is None else features @ (scaled / scales)
        rewards = jnp.broadcast_to(rewards, visits.shape)
        soft = dp.soft_value_iteration(mdp.replace(rewards=rewards), throw=False)
        log_policy = jax.nn.log_softmax(jnp.maximum(soft.q_values, -1e30))
        return rewards, soft, jnp.sum(visits * log_policy)

    @jax.jit
    def loss(scaled: jax.Array) -> jax.Array:
        return regularization * scaled @ scaled / 2 - explain(scaled)[2]

    optimizer = optax.lbfgs()

    def iterate(carry: Any) -> Any:
        scaled, state, value, gradient, count = carry
        step, state = optimizer.update(
            gradient, state, scaled, value=value, grad=gradient, value_fn=loss
        )
        return (
            scaled + step,
            state,
            *(optax.tree.get(state, n) for n in ("value", "grad")),
            count + 1,
        )

    def unfinished(carry: Any) -> jax.Array:
        return (abs(carry[3]).max() > tol) & (carry[4] < limit)

    start = jnp.zeros_like(scales)
    first = (start, optimizer.init(start), *jax.value_and_grad(loss)(start), jnp.int32(0))
    scaled, _, _, gradient, count = jax.lax.while_loop(unfinished, iterate, first)
    rewards, soft, log_likelihood = explain(scaled)
    converged = (abs(gradient).max() <= tol) & soft.converged & (log_likelihood > -1e10)
    return InferredReward(rewards, scaled / scales, soft.policy, log_likelihood, converged, count)
