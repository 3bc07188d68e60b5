"""iLQR with box limits on the controls (Tassa, Mansard and Todorov, 2014)."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.control.expansion import backward_pass
from rljax.control.implicit import Solved, solve_smooth
from rljax.control.matrices import is_held, product
from rljax.control.problem import (
    Explicit,
    Path,
    Plan,
    Problem,
    feedback,
    follow,
)
from rljax.control.riccati import Law
from rljax.core.tables import largest

_LEAST_DAMPING, _MOST_DAMPING, _DAMPING_FACTOR = 1e-6, 1e12, 10.0
_SHORTEST_STEP = 2.0**-10
_ARMIJO = 0.1
# Newton's method is tried once a step gains less than this share of the cost.
_NEAR = 1e-2
# Steps in a row that gain nothing beyond rounding and leave the gradient no smaller.
_PATIENCE = 8


def ilqr(
    problem: Problem,
    x0: Any,
    controls: Any,
    *,
    tol: Any = None,
    max_iterations: Any = 1000,
    second_order: bool = True,
    throw: bool = True,
) -> Plan:
    """A locally optimal plan from `x0`, starting from the guess `controls`, [T, m].

    Each iteration solves the LQR problem that approximates this one along the plan, within the
    bounds, and searches along u + α k + K (x' - x). The plan is differentiable in `x0`, the
    bounds, `params` and whatever the functions close over.

    Args:
        controls: Or an earlier `Plan`, whose feedback then corrects for the new start.
        tol: Bounds the sup norm of the projected gradient, and the gain that a further step
            promises, relative to max(1, |cost|). By default, what the precision allows.
        second_order: Whether to use the curvature of the dynamics near the optimum, where it
            makes convergence quadratic. Derivatives of the plan use it in either case.
        throw: Whether to raise `ConvergenceError` when `converged` is concrete and false.

    >>> problem = Problem(
    ...     lambda x, u, t, params: x + u,
    ...     lambda x, u, t, params: u @ u,
    ...     lambda x, params: 100 * x @ x,
    ...     bounds=(-1, 1),
    ... )
    >>> ilqr(problem, [3], jnp.zeros((2, 1))).states.ravel().tolist()
    [3.0, 2.0, 1.0]
    """
    solve = _newton if second_order else _gauss_newton
    return solve_smooth("ilqr", solve, problem, x0, controls, tol, max_iterations, throw)


class _Model(NamedTuple):
    """A backward pass, the arguments that made it convex, and what it says of the plan."""

    law: Law
    exact: Any
    damping: Any
    gradient: Any
    promise: Any


class _Search(NamedTuple):
    path: Path
    model: _Model
    exact: Any
    damping: Any
    iterations: Any
    least_gradient: Any
    idle_steps: Any
    converged: Any
    finished: Any


def _solve(
    problem: Explicit, x0: Any, controls: Any, tol: Any, max_iterations: Any, second_order: bool
) -> Solved:
    eps = float(jnp.finfo(x0.dtype).eps)
    # By default aim high, and settle for less only if rounding ends all progress. In a long, flat
    # valley the gradient is small, and only the promise tells that there is far to go.
    defaults = (eps ** (2 / 3), eps, 10 * eps**0.5)
    slope_aim, promise_aim, enough = defaults if tol is None else (tol, tol, tol)

    def iterate(search: _Search) -> _Search:
        path, scale = search.path, jnp.maximum(1, abs(search.path.cost))
        model = _convex_model(problem, path, search, second_order)
        slope, promise = model.gradient / scale, model.promise / scale
        is_stuck = (search.idle_steps >= _PATIENCE) | ~(model.damping < _MOST_DAMPING * scale)
        is_flat = (slope <= slope_aim) & (promise <= promise_aim)
        is_flat |= (is_stuck | search.converged) & (jnp.maximum(slope, promise) <= enough)
        converged = jnp.isfinite(path.cost) & is_flat
        stops = converged | is_stuck | (search.iterations >= max_iterations)
        # Damping hides what there is to gain. So a pass that starts with no approximation must
        # confirm an optimum, and gives its gains.
        is_plain = (search.exact | (not second_order)) & (search.damping == 0)
        finished = stops & (is_plain | ~converged | search.converged)

        new, length = _line_search(problem, path, model, jnp.where(stops, 0.0, 1.0))
        gain, failed = path.cost - new.cost, length < _SHORTEST_STEP
        damping = jnp.where(length < 1 / 16, _raised(model.damping), model.damping)
        damping = jnp.where(length >= 1 / 2, _lowered(damping), damping)
        is_idle = ~failed & (gain <= path.rounding) & (model.gradient >= search.least_gradient)
        return _Search(
            path=new,
            model=model,
            exact=second_order & (stops | (~failed & (gain <= _NEAR * abs(new.cost)))),
            damping=jnp.where(stops, 0, damping),
            iterations=search.iterations + ~stops,
            least_gradient=jnp.where(
                gain > path.rounding, jnp.inf, jnp.minimum(search.least_gradient, model.gradient)
            ),
            idle_steps=jnp.where(stops | is_idle, search.idle_steps + 1, 0),
            converged=converged,
            finished=finished,
        )

    path = follow(problem, x0, lambda x, u: u, problem.clip(controls))
    (horizon, m), zero, no, never = controls.shape, jnp.zeros(()), jnp.array(False), jnp.int32(0)
    law = Law(*(jnp.zeros((horizon, m, *last)) for last in (x0.shape, (), (), (m,))))
    model = _Model(law, no, zero, zero, zero)
    start = _Search(path, model, no, zero, never, zero + jnp.inf, never, no, no)
    end = jax.lax.while_loop(lambda search: ~search.finished, iterate, start)
    (states, controls, cost, _), (law, exact, damping, *_) = end.path, end.model
    plan = Plan(states, controls, law.gain, cost, end.converged, end.iterations, law.curvature)
    return Solved(plan, exact, damping)


_newton = functools.partial(_solve, second_order=True)
_gauss_newton = functools.partial(_solve, second_order=False)


def _raised(damping: jax.Array) -> jax.Array:
    return jnp.maximum(_LEAST_DAMPING, damping * _DAMPING_FACTOR)


def _lowered(damping: jax.Array) -> jax.Array:
    return jnp.where(damping > _LEAST_DAMPING, damping / _DAMPING_FACTOR, 0)


def _convex_model(problem: Explicit, path: Path, search: _Search, second_order: bool) -> _Model:
    """Drop the curvature of the dynamics, and then add damping, until the model has a minimum."""
    most_damping = _MOST_DAMPING * jnp.maximum(1, abs(path.cost))

    def attempt(carry: Any) -> Any:
        _, exact, damping, _ = carry
        law = backward_pass(problem, path.states, path.controls, second_order and exact, damping)
        model = _Model(law, exact, damping, *_measure(problem, path.controls, law))
        again = ~jnp.isfinite(model.promise) & (damping < most_damping) & jnp.isfinite(path.cost)
        return again, jnp.array(False), jnp.where(exact, damping, _raised(damping)), model

    start = (jnp.array(True), search.exact, search.damping, search.model)
    model = jax.lax.while_loop(lambda carry: carry[0], attempt, start)[-1]
    return model._replace(damping=jnp.where(jnp.isfinite(model.promise), model.damping, jnp.inf))


def _measure(problem: Explicit, controls: jax.Array, law: Law) -> tuple[jax.Array, jax.Array]:
    """The sup norm of the projected gradient, and the gain that a whole step promises.

    The gradient is taken with the feedback on. It vanishes where the open-loop gradient does,
    and unstable dynamics do not amplify its rounding errors.
    """

    def add(so_far: Any, now: Any) -> Any:
        (_, offset, slope, curvature), u, bounds = now
        projected = slope if bounds is None else jnp.where(is_held(slope, u, *bounds), 0, slope)
        change = product(offset, slope + product(curvature, offset) / 2)
        return (jnp.maximum(so_far[0], largest(abs(projected))), so_far[1] - change), None

    return jax.lax.scan(add, (jnp.zeros(()),) * 2, (law, controls, problem.bounds))[0]


def _line_search(problem: Explicit, path: Path, model: _Model, length: Any) -> tuple[Path, Any]:
    """Halve the step until it gains a share of what the model promises, to within rounding."""

    def attempt(carry: Any) -> Any:
        _, length, _ = carry
        controls = path.controls + length * model.law.offset
        laws = (path.states[:-1], controls, model.law.gain, problem.bounds)
        new = follow(problem, path.states[0], feedback, laws)
        wanted = _ARMIJO * length * model.promise - path.rounding
        accepted = jnp.isfinite(new.cost) & (path.cost - new.cost >= wanted)
        return accepted, jnp.where(accepted, length, length / 2), new

    def unfinished(carry: Any) -> jax.Array:
        return ~carry[0] & (carry[1] >= _SHORTEST_STEP)

    accepted, length, new = jax.lax.while_loop(unfinished, attempt, (False, length, path))
    return jax.tree.map(lambda x, y: jnp.where(accepted, x, y), new, path), length
