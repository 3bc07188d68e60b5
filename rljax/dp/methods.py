"""The discounted methods, on one model. They differ in how far they evaluate each greedy policy."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from rljax.core.tables import largest, total
from rljax.dp.fixed_point import Sweep, first_sweep, iterate
from rljax.dp.model import Model

MAX_ITERATIONS = 1_000_000

# The adaptive method stops evaluating once the change has fallen by this factor.
_REDUCTION = 0.03
_SWEEPS_PER_CHECK = 4


def _no_evaluation(model: Model, sweep: Sweep) -> jax.Array:
    return sweep.backed_up + sweep.bound.safe_shift


def _repeat(chain: Model, values: jax.Array, sweeps: Any) -> jax.Array:
    return jax.lax.fori_loop(0, sweeps, lambda _, values: chain.backup(values)[0], values)


def _partial_evaluation(sweeps: Any, model: Model, sweep: Sweep) -> jax.Array:
    return _repeat(model.following(sweep.actions), _no_evaluation(model, sweep), sweeps)


def _adaptive_evaluation(model: Model, sweep: Sweep) -> jax.Array:
    """Evaluate while that pays: until the change is small, or for the cost of a few full sweeps."""
    chain = model.following(sweep.actions)
    enough = _REDUCTION * jnp.ptp(sweep.backed_up - sweep.values)
    most = max(4 * len(model.rewards), 20)

    def sweep_more(carry: Any) -> Any:
        after = carry[0]
        for _ in range(_SWEEPS_PER_CHECK):
            before, after = after, chain.backup(after)[0]
        return after, jnp.ptp(after - before), carry[2] + _SWEEPS_PER_CHECK

    start = (_no_evaluation(model, sweep), jnp.full_like(enough, jnp.inf), 0)
    return jax.lax.while_loop(lambda c: (c[1] > enough) & (c[2] < most), sweep_more, start)[0]


def _exact_evaluation(model: Model, sweep: Sweep) -> jax.Array:
    chain = model.following(sweep.actions)
    if chain.successors is not None:
        start = first_sweep(chain)._replace(backed_up=_no_evaluation(model, sweep))
        return iterate(chain, start, _adaptive_evaluation, 0, MAX_ITERATIONS).estimate
    # Solving for the correction makes a repeated solve refine the last one.
    system = jnp.eye(len(sweep.values)) - chain.discount * chain.weights[:, 0]
    residual = chain.centered_backup(sweep.values, sweep.values.mean())[0] - sweep.values
    return sweep.values + jnp.linalg.solve(system, residual)


def value_iteration(model: Model, tol: Any, max_iterations: Any) -> Sweep:
    """V ← L V."""
    return iterate(model, first_sweep(model), _no_evaluation, tol, max_iterations)


def soft_maximum(q: jax.Array, temperature: jax.Array) -> jax.Array:
    """β log Σ exp(Q / β), over the first axis."""
    best = jax.lax.stop_gradient(largest(q))
    return best + temperature * jnp.log(total(_soft_weights(q - best[None], temperature)))


def soft_policy(q: jax.Array, temperature: jax.Array) -> jax.Array:
    """The probabilities in proportion to exp(Q / β), over the first axis."""
    weights = _soft_weights(q - jax.lax.stop_gradient(largest(q))[None], temperature)
    return weights / total(weights)[None]


def _soft_weights(gaps: jax.Array, temperature: jax.Array) -> jax.Array:
    # A forbidden action's -inf would make the gradient in the temperature NaN.
    forbidden = gaps == -jnp.inf
    return jnp.where(forbidden, 0, jnp.exp(jnp.where(forbidden, 0, gaps) / temperature))


def soft_value_iteration(model: Model, tol: Any, max_iterations: Any, temperature: Any) -> Sweep:
    """V ← β log Σ exp((r + γ P V) / β)."""
    # Beside the rounding of the sum, actions that are not best now carry weight.
    model = model._replace(reward_error=model.reward_error + temperature * (6 * len(model.rewards)))
    maximum = functools.partial(soft_maximum, temperature=temperature)
    return iterate(model, first_sweep(model), _no_evaluation, tol, max_iterations, maximum=maximum)


def modified_policy_iteration(model: Model, tol: Any, max_iterations: Any, sweeps: Any) -> Sweep:
    """V ← (L_π)^sweeps L V, with π greedy for V."""
    advance = functools.partial(_partial_evaluation, sweeps)
    return iterate(model, first_sweep(model), advance, tol, max_iterations)


def policy_iteration(model: Model, tol: Any, max_iterations: Any) -> Sweep:
    """V ← V^π, with π greedy for V."""
    return iterate(model, first_sweep(model), _exact_evaluation, tol, max_iterations, exact=True)


def fastest(model: Model, tol: Any, max_iterations: Any) -> Sweep:
    """Adaptive modified policy iteration. A dense model that mixes slowly ends by linear solves."""
    if model.successors is not None:
        return iterate(model, first_sweep(model), _adaptive_evaluation, tol, max_iterations)
    patience = jnp.minimum(max_iterations, 10 + model.rewards.shape[1] // 200)
    sweep = iterate(model, first_sweep(model), _adaptive_evaluation, tol, patience)
    return jax.lax.cond(
        sweep.finished,
        lambda: sweep,
        lambda: iterate(model, sweep, _exact_evaluation, tol, max_iterations, exact=True),
    )
