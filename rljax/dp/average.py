"""The long-run reward per step, on any chain structure.

Relative value iteration is tried first: min(Lh - h) ≤ g* ≤ max(Lh - h) for every h, so it proves
its own answer when that span closes. Where the span stalls, because gains differ between states or
the chain mixes slowly, Howard's multichain policy iteration takes over.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.checks import ConvergenceError, is_concrete
from rljax.core.mdp import MDP
from rljax.core.tables import first_largest, largest
from rljax.dp import chains
from rljax.dp.inputs import as_limits, as_mdp, map_models
from rljax.dp.methods import MAX_ITERATIONS
from rljax.dp.model import Model
from rljax.dp.solution import first_failure, meets, precision_hint


class AverageSolution(NamedTuple):
    """The optimal gain, and a policy that earns it with that policy's bias, each [..., S].

    Attributes:
        bias: The expected sum of the rewards less the gain. Its long-run mean is 0.
        error_bound: No gain is further than this from the optimal one. Where gains differ between
            states it is no smaller than their spread, though they are then exact up to rounding.
    """

    gain: jax.Array
    bias: jax.Array
    policy: jax.Array
    error_bound: jax.Array
    converged: jax.Array
    iterations: jax.Array


def average_reward(
    mdp: MDP, *, tol: Any = None, max_iterations: int = MAX_ITERATIONS, throw: bool = True
) -> AverageSolution:
    """The most reward per step. The discount is ignored, and an ended episode earns 0 for ever.

    >>> cycle = MDP.from_dense([[[0.0, 1.0]], [[1.0, 0.0]]], [[1.0], [0.0]])
    >>> solution = average_reward(cycle)
    >>> print(solution.gain, solution.bias)
    [0.5 0.5] [ 0.25 -0.25]
    """
    tol, max_iterations = as_limits(tol, max_iterations)
    solution = _solve(as_mdp(mdp), tol, max_iterations)
    if throw and is_concrete(solution.converged) and not jax.device_get(solution.converged).all():
        index, member = first_failure(solution.converged)
        raise ConvergenceError(
            f"No convergence{member}: the gain's error bound is {solution.error_bound[index]:.3g} "
            f"after {solution.iterations[index]} iterations. Raise tol or max_iterations"
            f"{precision_hint(solution.gain)}. throw=False returns the flag instead."
        )
    return solution


@jax.jit
def _solve(mdp: MDP, tol: Any, max_iterations: Any) -> AverageSolution:
    def solve_one(model: Model) -> AverageSolution:
        model = model._replace(discount=jnp.ones_like(model.discount))
        model = model if mdp.terminated is None else _with_sink(model)
        solution = _relative_iteration(model, tol, max_iterations)
        solution = _policy_iteration(model, solution, tol, max_iterations)
        return jax.tree.map(lambda x: x[: mdp.num_states] if x.ndim else x, solution)

    return map_models(solve_one, jax.lax.stop_gradient(mdp))


def _with_sink(model: Model) -> Model:
    """Turn every ending into a move to one more state, which absorbs and pays nothing."""
    sink, more = model.rewards.shape[1], ((0, 0), (0, 1))
    quitting = jnp.pad(model.quitting, more, constant_values=1)
    if model.successors is None:
        weights = jnp.pad(model.weights, ((0, 1), *more)).at[..., -1].set(quitting.T)
    else:
        weights = jnp.pad(model.weights, ((0, 1), *more)).at[-1].set(quitting)
        successors = jnp.pad(model.successors, ((0, 1), *more), constant_values=sink)
        model = model._replace(successors=successors)
    return model._replace(
        weights=weights,
        rewards=jnp.pad(model.rewards, more),
        ending=jnp.pad(model.ending - model.quitting, more),
        quitting=jnp.zeros_like(quitting),
        branching=2 * model.branching,
    )


def _mean_next(chain: Model, x: jax.Array) -> jax.Array:
    """P x. What rounding took from a row stays in place, so that constants do not drift."""
    return chain.expect(x)[0] + chain.ending[0] * x


def _gain_range(model: Model, bias: jax.Array, backed_up: jax.Array) -> tuple[Any, Any, Any]:
    """The least and the most that the optimal gain can be, and the rounding in both."""
    change, size = backed_up - bias, abs(bias).max()
    rounding = model.sweep_error(jnp.maximum(size, abs(backed_up).max()))
    return change.min(), change.max(), rounding + abs(model.ending).max() * size


def _relative_iteration(model: Model, tol: Any, max_iterations: Any) -> AverageSolution:
    """h ← (L_π)ᵏ L h - constant, with a half step among every four, which damps any period."""
    patience = 8 if chains.is_direct(model) else 64

    def evaluate(chain: Model, bias: jax.Array, span: jax.Array) -> jax.Array:
        def four_sweeps(carry: Any) -> Any:
            after = carry[0]
            for _ in range(4):
                before, after = after, chain.backup(after)[0]
            return (before + after) / 2 - after[0], jnp.ptp(after - before), carry[2] + 4

        def pays(carry: Any) -> jax.Array:
            return (carry[1] > 0.03 * span) & (carry[2] < max(4 * len(model.rewards), 20))

        return jax.lax.while_loop(pays, four_sweeps, (bias, span + jnp.inf, 0))[0]

    def sweep(carry: Any) -> Any:
        last, chain, span, mark, stalls = carry
        bias = evaluate(chain, last.bias, span)
        q = model.backup(bias)
        backed_up, actions = largest(q), first_largest(q)
        low, high, rounding = _gain_range(model, bias, backed_up)
        error_bound, halved = (high - low) / 2 + rounding, high - low < mark / 2
        done = jnp.where(tol > 0, error_bound <= tol, high - low <= rounding)
        gain = jnp.full_like(bias, (low + high) / 2)
        new = AverageSolution(gain, backed_up, actions, error_bound, done, last.iterations + 1)
        mark, stalls = jnp.where(halved, high - low, mark), jnp.where(halved, 0, stalls + 1)
        return new, model.following(actions), high - low, mark, stalls

    def going_on(carry: Any) -> jax.Array:
        return ~carry[0].converged & (carry[0].iterations < max_iterations) & (carry[4] < patience)

    best, actions, unknown = (
        largest(model.rewards),
        first_largest(model.rewards),
        model.discount * jnp.inf,
    )
    first = AverageSolution(best, best, actions, unknown, jnp.asarray(False), jnp.int32(0))
    start = (first, model.following(actions), jnp.ptp(best), unknown, 0)
    solution, chain, *_ = jax.lax.while_loop(going_on, sweep, start)

    # The bias is the solution whose long-run mean is 0.
    sweeps = jnp.where(solution.converged, 32 * patience, 0)
    step = functools.partial(_mean_next, chain)
    mean = chains.settle(step, solution.bias, enough=tol / 4, max_sweeps=sweeps)
    return solution._replace(bias=solution.bias - mean, converged=~jnp.isnan(mean[0]))


def _gain_and_bias(chain: Model) -> tuple[jax.Array, jax.Array]:
    """g = P* r, and the h for which g + h = r + P h and P* h = 0."""
    rewards = chain.rewards[0]
    if chains.is_direct(chain):
        transitions = chains.matrix(chain)
        limit = chains.limiting_matrix(transitions)
        gain = jnp.dot(limit, rewards, precision="highest")
        return gain, jnp.linalg.solve(jnp.eye(len(gain)) - transitions + limit, rewards - gain)
    gain = chains.settle(functools.partial(_mean_next, chain), rewards)
    drift = 256 * jnp.finfo(gain.dtype).eps * abs(rewards).max()
    return gain, chains.settle(
        lambda h: rewards - gain + _mean_next(chain, h), rewards - gain, enough=drift
    )


def _policy_iteration(
    model: Model, start: AverageSolution, tol: Any, max_iterations: Any
) -> AverageSolution:
    """Raise P g where that can be done, and otherwise r + P h among the actions that keep P g."""
    allowed = model.rewards != -jnp.inf

    def improve(carry: Any) -> Any:
        last, actions, caution, _ = carry
        chain = model.following(actions)
        gain, bias = _gain_and_bias(chain)
        scale = abs(chain.rewards).max()
        gain_noise = caution * (
            model.sweep_error(scale) + abs(_mean_next(chain, gain) - gain).max()
        )
        # Only rounding can undo progress, and cause a cycle, so then ask for larger gains.
        rise = gain - last.gain
        is_progress = ((rise.max() > gain_noise) & (rise.sum() > 0)) | ~(
            (bias - last.bias).sum() <= 0
        )

        def current(table: jax.Array) -> jax.Array:
            return jnp.take_along_axis(table, actions[None], axis=0)[0]

        ahead = jnp.where(allowed, model.expect(gain) + model.ending * gain[None], -jnp.inf)
        q = model.backup(bias)
        low, high, rounding = _gain_range(model, bias, largest(q))
        keeping = jnp.where(ahead >= current(ahead)[None] - gain_noise, q, -jnp.inf)
        for_gain = largest(ahead) > current(ahead) + gain_noise
        for_bias = ~for_gain.any() & (largest(keeping) > current(q) + caution * rounding)
        better = jnp.where(for_gain, first_largest(ahead), actions)
        better = jnp.where(for_bias, first_largest(keeping), better)

        error_bound = jnp.maximum(high - gain.min(), gain.max() - low) + rounding
        is_stable = (better == actions).all()
        is_multichain = jnp.ptp(gain) > 64 * gain_noise
        converged = is_stable & meets(error_bound, jnp.where(is_multichain, 0, tol))
        new = AverageSolution(gain, bias, actions, error_bound, converged, last.iterations + 1)
        return new, better, jnp.where(is_progress, caution, 2 * caution), is_stable

    def going_on(carry: Any) -> jax.Array:
        return ~carry[3] & (carry[0].iterations < max_iterations)

    carry = (start, start.policy, 2 * model.discount, start.converged)
    return jax.lax.while_loop(going_on, improve, carry)[0]
