"""Solvers for discounted and total reward. All batch, and work under `jit`, `vmap` and `grad`."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from rljax.core.checks import as_size, is_concrete
from rljax.core.fields import POSITIVE
from rljax.core.mdp import MDP
from rljax.dp import chains, methods, operators, total_reward
from rljax.dp.fixed_point import Sweep
from rljax.dp.inputs import (
    as_limits,
    as_mdp,
    map_models,
    may_be_undiscounted,
    policy_rank,
    policy_table,
    under_policy,
)
from rljax.dp.methods import MAX_ITERATIONS
from rljax.dp.model import Model
from rljax.dp.solution import QSolution, Solution, meets, raise_unless_converged


def solve(
    mdp: MDP, *, tol: Any = None, max_iterations: int = MAX_ITERATIONS, throw: bool = True
) -> Solution:
    """The optimal values and policy, by the fastest method.

    At discount 1 they are those of the total reward, which must be finite.

    Args:
        tol: The largest acceptable `error_bound`. By default, the best that the dtype can certify.
        throw: Whether to raise `ConvergenceError` when `converged` is concrete and false.

    >>> mdp = MDP.from_dense([[[1.0]]], [[1.0]], discount=[0.5, 0.75])
    >>> print(solve(mdp).values.round(4))
    [[2.]
     [4.]]
    """
    return _run(methods.fastest, mdp, None, tol, max_iterations, throw)


def value_iteration(
    mdp: MDP, *, tol: Any = None, max_iterations: int = MAX_ITERATIONS, throw: bool = True
) -> Solution:
    """V ← L V, stopped on the span of the change and shifted by its bounds. Called as `solve`."""
    return _run(methods.value_iteration, mdp, None, tol, max_iterations, throw)


def policy_iteration(
    mdp: MDP, *, tol: Any = None, max_iterations: int = MAX_ITERATIONS, throw: bool = True
) -> Solution:
    """Evaluate the policy and improve it, until nothing changes. Called as `solve`.

    Evaluation is a linear solve when the MDP is dense, and iterative when it is sparse.
    """
    return _run(methods.policy_iteration, mdp, None, tol, max_iterations, throw)


def modified_policy_iteration(
    mdp: MDP,
    *,
    sweeps: int = 20,
    tol: Any = None,
    max_iterations: int = MAX_ITERATIONS,
    throw: bool = True,
) -> Solution:
    """Policy iteration that evaluates each policy with only `sweeps` backups. Called as `solve`."""
    sweeps = as_size("sweeps", sweeps, minimum=0) if is_concrete(sweeps) else sweeps
    return _run(methods.modified_policy_iteration, mdp, None, tol, max_iterations, throw, sweeps)


def evaluate_policy(
    mdp: MDP,
    policy: Any,
    *,
    tol: Any = None,
    max_iterations: int = MAX_ITERATIONS,
    throw: bool = True,
) -> jax.Array:
    """The exact values of a policy, [..., S]. NaN for a member that did not converge.

    Args:
        policy: Integer actions [..., S], probabilities [..., S, A], or a policy object or a
            function, whose best action is taken.
    """
    solution = _run(methods.fastest, mdp, policy_table(mdp, policy), tol, max_iterations, throw)
    return jnp.where(solution.converged[..., None], solution.values, jnp.nan)


def q_iteration(
    mdp: MDP, *, tol: Any = None, max_iterations: int = MAX_ITERATIONS, throw: bool = True
) -> QSolution:
    """Q ← r + γ P max Q. Its row maxima are value iteration's, so only they are stored."""
    solution = value_iteration(mdp, tol=tol, max_iterations=max_iterations, throw=throw)
    return QSolution(*solution, operators.q_table(mdp, solution.values))


def soft_value_iteration(
    mdp: MDP,
    temperature: Any = 1.0,
    *,
    tol: Any = None,
    max_iterations: int = MAX_ITERATIONS,
    throw: bool = True,
) -> QSolution:
    """The most reward plus `temperature` times entropy: V ← β log Σ exp(Q / β).

    The policy is the probabilities exp((Q - V) / β), [..., S, A]. `temperature` may be a batch.
    Values, Q and policy are differentiable in the MDP and the temperature.

    >>> mdp = MDP.from_dense([[[1.0], [1.0]]], [[1.0, 1.0]], discount=0.5)
    >>> round(soft_value_iteration(mdp).values.item(), 3)  # 2 (1 + log 2)
    3.386
    """
    temperature = jnp.asarray(POSITIVE.cast("temperature", temperature), float)
    limits = as_limits(tol, max_iterations)
    solution = _solve_softly(as_mdp(mdp), temperature, *limits)
    if throw:
        raise_unless_converged(solution, mdp.discount, *limits)
    return solution


def _run(
    method: Callable[..., Sweep],
    mdp: MDP,
    table: jax.Array | None,
    tol: Any,
    max_iterations: int,
    throw: bool,
    *options: Any,
) -> Solution:
    limits = as_limits(tol, max_iterations)
    solution = _solve(method, may_be_undiscounted(mdp), mdp, table, *limits, *options)
    if throw:
        raise_unless_converged(solution, mdp.discount, *limits)
    return solution


def _judged(sweep: Sweep, tol: Any) -> Solution:
    converged = sweep.finished & meets(sweep.error_bound, tol)
    values = jnp.where(sweep.iterations > 0, sweep.estimate, jnp.nan)
    return Solution(values, sweep.actions, sweep.error_bound, converged, sweep.iterations)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _solve(
    method: Callable[..., Sweep],
    undiscounted: bool,
    mdp: MDP,
    table: jax.Array | None,
    tol: Any,
    max_iterations: Any,
    *options: Any,
) -> Solution:
    def solve_one(model: Model, table: jax.Array | None = None) -> Solution:
        model = model if table is None else under_policy(model, table)
        fixed, limit = jax.lax.stop_gradient((model, tol))
        solution = _judged(method(fixed, limit, max_iterations, *options), limit)
        if undiscounted:
            solution, stops = total_reward.where_needed(fixed, solution, limit, max_iterations)
            model = model.ended_at(stops)
        chain = model.following(jnp.maximum(solution.policy, 0))
        return solution._replace(values=chains.as_values_of(chain, solution.values))

    return map_models(solve_one, mdp, *([] if table is None else [(table, policy_rank(table))]))


def _soft_backup(inputs: tuple[Model, jax.Array], values: jax.Array) -> jax.Array:
    return methods.soft_maximum(inputs[0].backup(values), inputs[1])


def _soft_chain(inputs: tuple[Model, jax.Array], values: jax.Array) -> Model:
    return inputs[0].mixed(methods.soft_policy(inputs[0].backup(values), inputs[1]).T)


@jax.jit
def _solve_softly(mdp: MDP, temperature: jax.Array, tol: Any, max_iterations: Any) -> QSolution:
    def solve_one(model: Model, temperature: jax.Array) -> QSolution:
        sweep = methods.soft_value_iteration(
            *jax.lax.stop_gradient((model, tol, max_iterations, temperature))
        )
        solution = _judged(sweep, tol)
        values = chains.implicit(_soft_backup, _soft_chain, (model, temperature), solution.values)
        q = model.backup(values)
        return QSolution(values, methods.soft_policy(q, temperature).T, *solution[2:], q.T)

    return map_models(solve_one, mdp, (temperature, 0))
