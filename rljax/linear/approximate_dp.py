"""Dynamic programming on a finite MDP, with values restricted to the span of some features."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax import dp
from rljax.core.checks import as_numbers, as_size, require
from rljax.core.fields import NON_NEGATIVE
from rljax.core.mdp import MDP
from rljax.core.mdp_tables import require_distribution
from rljax.core.random import as_key
from rljax.dp.inputs import as_mdp, policy_table
from rljax.linear.encoding import Encoding, as_features
from rljax.linear.projections import Norm, project


class Approximation(NamedTuple):
    """The last weights, their values, the policy that is greedy in them, and how good it is.

    Attributes:
        errors: εₖ, how far each iteration's fit is from its target, in sup norm over all states.
        error_bound: A bound on ‖V* - V^policy‖∞ after these iterations, apart from rounding: the
            smaller of what their errors imply and what the last Bellman residual does.
        limit_bound: 2γ ε / (1 - γ)², with ε the largest error: the bound after many iterations.
        policies: The greedy policy after each iteration, [iterations, S].
    """

    params: jax.Array
    values: jax.Array
    policy: jax.Array
    errors: jax.Array
    error_bound: jax.Array
    limit_bound: jax.Array
    policies: jax.Array


def approximate_value_iteration(
    mdp: MDP,
    features: Any,
    *,
    norm: Norm = "l2",
    iterations: int = 100,
    samples: int | None = None,
    seed: Any = 0,
) -> Approximation:
    """V ← the projection of L V, from V = 0. It need not converge.

    Args:
        features: A table [S, D], a function of the state, or one of `rljax.features`.
        samples: How many states to fit on, drawn afresh in each iteration. By default all.
    """
    return _iterate(mdp, *_checked(mdp, features, iterations, samples, seed), norm, False)


def approximate_policy_iteration(
    mdp: MDP,
    features: Any,
    *,
    norm: Norm = "l2",
    iterations: int = 20,
    samples: int | None = None,
    seed: Any = 0,
) -> Approximation:
    """V ← the projection of the exact value of V's greedy policy, from V = 0. It may oscillate.

    The arguments are those of `approximate_value_iteration`.
    """
    return _iterate(mdp, *_checked(mdp, features, iterations, samples, seed), norm, True)


def expected_td(
    mdp: MDP,
    features: Any,
    policy: Any,
    *,
    learning_rate: float,
    sweeps: int,
    distribution: Any = None,
    params: Any = 0.0,
) -> jax.Array:
    """Semi-gradient TD(0) with no noise: θ ← θ + α Σ d(s) (L_π V - V)(s) φ(s).

    Args:
        distribution: d, uniform by default. Away from the policy's own, θ may diverge.
        params: The first θ.

    Returns:
        θ after each sweep, [sweeps, D].
    """
    table, policy = feature_table(mdp, features), policy_table(mdp, policy)
    rate = NON_NEGATIVE.cast("learning_rate", learning_rate)
    weights = jnp.full(mdp.num_states, 1 / mdp.num_states)
    if distribution is not None:
        weights = dp.inputs.as_values(mdp, distribution, "distribution")
        require_distribution("distribution", weights)

    def sweep(params: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        values = table @ params
        params += rate * (weights * (dp.bellman_expectation(mdp, policy, values) - values)) @ table
        return params, params

    start = jnp.broadcast_to(jnp.asarray(as_numbers("params", params), float), table.shape[1:])
    return jax.lax.scan(sweep, start, length=as_size("sweeps", sweeps))[1]


def feature_table(mdp: MDP, features: Any) -> jax.Array:
    """φ of every state, [S, D]."""
    if as_mdp(mdp).batch_shape:
        raise ValueError("This is a batch of MDPs. Take a member with mdp[i], or use jax.vmap.")
    return jax.vmap(Encoding.of(mdp, as_features(features)))(jnp.arange(mdp.num_states))


def _checked(
    mdp: MDP, features: Any, iterations: int, samples: Any, seed: Any
) -> tuple[Any, Any, Any]:
    table = feature_table(mdp, features)
    require(mdp.discount < 1, "discount", mdp.discount, "the error bound needs it below 1")
    samples = mdp.num_states if samples is None else as_size("samples", samples)
    keys = jax.random.split(as_key(seed), as_size("iterations", iterations))
    return table, keys, min(samples, mdp.num_states)


@functools.partial(jax.jit, static_argnums=(3, 4, 5))
@jax.default_matmul_precision("highest")
def _iterate(
    mdp: MDP, table: jax.Array, keys: jax.Array, samples: int, norm: Norm, by_policy: bool
) -> Approximation:
    def iteration(carry: Any, key: jax.Array) -> Any:
        params, policy = carry
        if by_policy:
            targets = dp.evaluate_policy(mdp, policy, throw=False)
        else:
            targets = dp.bellman_optimality(mdp, table @ params)
        states: Any = slice(None)
        if samples < mdp.num_states:
            states = jax.random.choice(key, mdp.num_states, (samples,), replace=False)
        params = project(table[states], targets[states], norm)
        policy = dp.greedy_policy(mdp, table @ params)
        return (params, policy), (jnp.abs(table @ params - targets).max(), policy)

    zero = jnp.zeros(mdp.num_states)
    first, gamma = dp.greedy_policy(mdp, zero), mdp.discount
    (params, policy), (errors, policies) = jax.lax.scan(
        iteration, (jnp.zeros(table.shape[1]), first), keys
    )
    # Each error shrinks by γ per iteration, as does the first distance, at most ‖L 0‖ / (1 - γ).
    start = jnp.abs(dp.bellman_optimality(mdp, zero)).max() / (1 - gamma)
    carried = errors @ gamma ** jnp.arange(len(errors))[::-1]
    error_bound = 2 * gamma / (1 - gamma) * (carried + gamma ** len(errors) * start)
    # Any V also bounds its greedy policy's loss by the span of its Bellman residual, and 0.
    residual = jnp.append(dp.bellman_optimality(mdp, table @ params) - table @ params, 0)
    error_bound = jnp.minimum(error_bound, gamma / (1 - gamma) * jnp.ptp(residual))
    limit_bound = 2 * gamma * errors.max() / (1 - gamma) ** 2
    return Approximation(params, table @ params, policy, errors, error_bound, limit_bound, policies)
