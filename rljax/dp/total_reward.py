"""Discount 1: policy iteration among the policies that end, with a bound from how long they last.

Earning nothing for ever counts as ending, so a goal may simply absorb. Strict improvement turns a
policy that ends into one that does not only if some cycle earns without limit.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.tables import first_largest, largest
from rljax.dp import chains, graphs
from rljax.dp.bounds import Contraction
from rljax.dp.model import Model
from rljax.dp.solution import Solution, meets


class _Policy(NamedTuple):
    """A policy that ends, its values, and how far they can be from its exact ones."""

    actions: jax.Array
    stops: jax.Array
    values: jax.Array
    duration: jax.Array
    error: jax.Array


def where_needed(
    model: Model, discounted: Solution, tol: Any, max_iterations: Any
) -> tuple[Solution, jax.Array]:
    """`discounted` if the model contracts, or else the total reward; and where its policy idles."""
    is_needed = (model.discount == 1) & ~(Contraction.of(model).margin(model) > 0)
    nowhere = jnp.zeros(discounted.values.shape, bool)
    # Under vmap both branches run, so the members that do not need this one end at once.
    return jax.lax.cond(
        is_needed,
        lambda: _solve(model.ended_at(nowhere | ~is_needed), tol, max_iterations),
        lambda: (discounted, nowhere),
    )


def _solve(model: Model, tol: Any, max_iterations: Any) -> tuple[Solution, jax.Array]:
    idle = graphs.idle_actions(model)
    stops = idle.any(0)
    exits = graphs.ways_out(model.ended_at(stops))
    is_trapped = (exits < 0).any()
    stops |= is_trapped
    policy = _evaluate(model, jnp.maximum(exits, 0), stops, jnp.zeros_like(model.rewards[0]))
    error_bound, iterations, is_unbounded = policy.error, jnp.int32(1), jnp.asarray(False)
    if len(model.rewards) > 1:
        limit = jnp.where(is_trapped, 0, max_iterations)
        policy, iterations, is_unbounded = _improve(model, policy, limit)
        hopeless = is_trapped | is_unbounded | ~jnp.isfinite(policy.error)
        patience = jnp.minimum(100 * (policy.duration + len(exits)), max_iterations + 1e3)
        above = _most_above(model, idle, policy.values, jnp.where(hopeless, 0, patience))
        error_bound = jnp.maximum(policy.error, above)

    error_bound = jnp.where(is_trapped | is_unbounded, jnp.inf, error_bound)
    values = jnp.where(is_trapped, jnp.nan, jnp.where(is_unbounded, jnp.inf, policy.values))
    actions = jnp.where(policy.stops, idle.argmax(0).astype(jnp.int32), policy.actions)
    converged = meets(error_bound, tol) & ((iterations < max_iterations) | (error_bound <= tol))
    actions = jnp.where(is_trapped, exits, actions)
    return Solution(values, actions, error_bound, converged, iterations), policy.stops


def _evaluate(model: Model, actions: jax.Array, stops: jax.Array, guess: jax.Array) -> _Policy:
    chain = model.following(actions).ended_at(stops)
    # Values and expected durations share one factorisation.
    right = jnp.stack([chain.backup(guess)[0] - guess, jnp.ones_like(guess)])
    correction, steps = jax.vmap(lambda b: chains.resolve(chain, b))(right)
    values = jnp.where(stops, 0, guess + correction)
    # If T > 0 and T - P T ≥ c > 0, no episode is expected to last more than max T / c.
    progress = (steps - chain.expect(steps)[0]).min() - chain.sweep_error(steps.max())
    duration = jnp.where((progress > 0) & (steps.min() > 0), steps.max() / progress, jnp.inf)
    residual = abs(chain.backup(values)[0] - values).max() + chain.sweep_error(abs(values).max())
    return _Policy(actions, stops, values, duration, residual * duration)


def _improve(model: Model, policy: _Policy, max_iterations: Any) -> tuple[_Policy, Any, Any]:
    """Switch where that gains more than a threshold, which grows whenever rounding misleads."""

    def gains(policy: _Policy, caution: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        q = model.backup(policy.values)
        threshold = caution * jnp.finfo(q.dtype).eps * abs(policy.values).max()
        best = first_largest(q)
        is_new = policy.stops | (best != policy.actions)
        return is_new & (largest(q) > policy.values + threshold), best, threshold

    def improve(carry: Any) -> Any:
        policy, caution, iterations, _, _ = carry
        switch, best, threshold = gains(policy, caution)
        actions, stops = jnp.where(switch, best, policy.actions), policy.stops & ~switch
        ends = (graphs.ways_out(model.following(actions).ended_at(stops)) >= 0).all()
        new = _evaluate(model, actions, stops | ~ends, policy.values)
        is_better = ends & ((new.values - policy.values).sum() > 0) & jnp.isfinite(new.error)
        # A gain beyond every error, that leads into a cycle, is earned on each lap.
        is_unbounded = ~ends & (threshold >= 4 * policy.error)
        policy = jax.tree.map(lambda x, y: jnp.where(is_better, x, y), new, policy)
        caution = jnp.where(is_better, caution, 4 * caution)
        return policy, caution, iterations + 1, is_unbounded, switch.any() & ~is_unbounded

    start = (policy, jnp.full_like(policy.error, 2), jnp.int32(0), False, True)
    policy, _, iterations, is_unbounded, _ = jax.lax.while_loop(
        lambda carry: carry[4] & (carry[2] < max_iterations), improve, start
    )
    return policy, iterations, is_unbounded


def _most_above(model: Model, idle: jax.Array, values: jax.Array, patience: Any) -> jax.Array:
    """How far V* can exceed `values`: the least e found for which L(V + e) ≤ V + e.

    Moves within a set of states that can be circled for free are left out, and the set is given
    one value, of at least 0. Rounding would otherwise be earned on each lap.
    """
    inside, component = graphs.end_components(model, idle)

    def level(x: jax.Array) -> jax.Array:
        return jax.ops.segment_max(x, component, len(x))[component]

    raised = level(jnp.where(inside.any(0), jnp.maximum(values, 0), values))
    slack = model.sweep_error(abs(raised).max())
    gaps = model._replace(
        rewards=jnp.where(inside, -jnp.inf, model.backup(raised) - raised[None] + 2 * slack),
        reward_error=jnp.zeros_like(slack),
    )

    def sweep(carry: Any) -> Any:
        excess = level(jnp.maximum(largest(gaps.backup(carry[0])), 0))
        growth = (excess - carry[0]).max() + gaps.sweep_error(excess.max())
        return excess, carry[1] + 1, growth <= slack

    excess, _, is_proved = jax.lax.while_loop(
        lambda carry: ~carry[2] & (carry[1] < patience), sweep, (jnp.zeros_like(values), 0, False)
    )
    return jnp.where(is_proved, (raised - values + excess).max(), jnp.inf)
