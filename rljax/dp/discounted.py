"""Solvers for the discounted criterion. All batch, and work under `jit` and `vmap`."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from rljax.core.checks import as_size, is_concrete
from rljax.core.fields import POSITIVE
from rljax.core.mdp import MDP
from rljax.dp import methods
from rljax.dp.fixed_point import Sweep
from rljax.dp.inputs import as_mdp, map_models, policy_rank, policy_table, under_policy
from rljax.dp.methods import MAX_ITERATIONS
from rljax.dp.model import Model
from rljax.dp.solution import Solution, raise_unless_converged


def solve(
    mdp: MDP, *, tol: Any = None, max_iterations: int = MAX_ITERATIONS, throw: bool = True
) -> Solution:
    """The optimal values and policy, by the fastest method.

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


def _run(
    method: Callable[..., Sweep],
    mdp: MDP,
    table: jax.Array | None,
    tol: Any,
    max_iterations: int,
    throw: bool,
    *options: Any,
) -> Solution:
    tol = 0.0 if tol is None else POSITIVE.cast("tol", tol)
    if jnp.ndim(tol):
        raise ValueError("tol must be one number. Use jax.vmap to vary it.")
    if is_concrete(max_iterations):
        max_iterations = min(as_size("max_iterations", max_iterations), 2**31 - 1)
    solution = _solve(method, as_mdp(mdp), table, tol, max_iterations, *options)
    if throw:
        raise_unless_converged(solution, mdp, tol, max_iterations)
    return solution


@functools.partial(jax.jit, static_argnums=0)
def _solve(
    method: Callable[..., Sweep], mdp: MDP, table: jax.Array | None, tol: Any, *options: Any
) -> Solution:
    def solve_one(model: Model, table: jax.Array | None = None) -> Solution:
        sweep = method(model if table is None else under_policy(model, table), tol, *options)
        error_bound = sweep.error_bound
        converged = sweep.finished & jnp.isfinite(error_bound) & ((tol == 0) | (error_bound <= tol))
        values = jnp.where(sweep.iterations > 0, sweep.estimate, jnp.nan)
        return Solution(values, sweep.actions, error_bound, converged, sweep.iterations)

    return map_models(solve_one, mdp, *([] if table is None else [(table, policy_rank(table))]))
