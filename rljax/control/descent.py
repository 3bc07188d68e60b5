"""First-order planners: gradient shooting, and Pontryagin's forward-backward sweep.

Both run the states forward and the costates backward. They differ in the controls that they then
try. Neither has feedback, so unstable dynamics over a long horizon make them slow.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.control.expansion import expand
from rljax.control.implicit import Solved, costates, hamiltonian, solve_smooth
from rljax.control.matrices import box_minimum, held_minimum, is_held
from rljax.control.problem import Explicit, Path, Plan, Problem, follow, steps_of

# A step must improve on the worst of this many earlier costs.
_MEMORY = 10
_ARMIJO = 1e-4
_HALVINGS = 100
_NEWTON_STEPS = 3


def shooting(
    problem: Problem,
    x0: Any,
    controls: Any,
    *,
    tol: Any = None,
    max_iterations: Any = 20_000,
    throw: bool = True,
) -> Plan:
    """Projected gradient descent on the controls: u ← clip(u - s ∇J).

    The step s is Barzilai and Borwein's, guarded by a line search that is not monotone. The
    arguments and the derivatives are those of `ilqr`. `tol` is by default the square root of the
    machine's epsilon.
    """
    arguments = (problem, x0, controls, tol, max_iterations, throw)
    return solve_smooth("shooting", _shooting, *arguments)


def pontryagin(
    problem: Problem,
    x0: Any,
    controls: Any,
    *,
    tol: Any = None,
    max_iterations: Any = 20_000,
    throw: bool = True,
) -> Plan:
    """The forward-backward sweep: each control moves to argmin H(x, v, λ) + |v - u|² / 2s.

    The plain sweep, with s infinite, often diverges, so s is chosen as in `shooting`, whose
    arguments it takes.
    """
    arguments = (problem, x0, controls, tol, max_iterations, throw)
    return solve_smooth("pontryagin", _pontryagin, *arguments)


class _Point(NamedTuple):
    path: Path
    costates: jax.Array
    gradient: jax.Array


def _gradient_step(problem: Explicit, point: _Point, size: jax.Array) -> jax.Array:
    return problem.clip(point.path.controls - size * point.gradient)


def _hamiltonian_step(problem: Explicit, point: _Point, size: jax.Array) -> jax.Array:
    def best_control(now: Any) -> jax.Array:
        t, x, u, costate, bounds = now

        def objective(v: jax.Array) -> jax.Array:
            penalty = jnp.sum((v - u) ** 2) / (2 * size)
            return hamiltonian(problem, t, costate)(jnp.concatenate([x, v])) + penalty

        def newton(_: Any, v: jax.Array) -> jax.Array:
            if bounds is None:
                return v + held_minimum(*expand(objective, v)).point
            change = box_minimum(*expand(objective, v), bounds[0] - v, bounds[1] - v).point
            return jnp.clip(v + change, *bounds)

        return jax.lax.fori_loop(0, _NEWTON_STEPS, newton, u)

    states, controls, *_ = point.path
    inputs = (steps_of(controls), states[:-1], controls, point.costates, problem.bounds)
    return jax.lax.map(best_control, inputs)


def _descend(
    propose: Callable[..., jax.Array],
    problem: Explicit,
    x0: jax.Array,
    controls: jax.Array,
    tol: Any,
    max_iterations: Any,
) -> Solved:
    tol = float(jnp.finfo(x0.dtype).eps) ** 0.5 if tol is None else tol

    def run(controls: jax.Array) -> Path:
        return follow(problem, x0, lambda x, u: u, controls)

    def is_stationary(point: _Point, size: jax.Array) -> jax.Array:
        slope, allowed = point.gradient, tol * jnp.maximum(1, abs(point.path.cost))
        if problem.bounds is not None:
            slope = jnp.where(is_held(slope, point.path.controls, *problem.bounds), 0, slope)
        is_flat = (abs(slope).max() <= allowed) & (size * jnp.sum(slope**2) <= allowed)
        return is_flat & jnp.isfinite(point.path.cost)

    def iterate(carry: Any) -> Any:
        count, _, point, size, recent = carry

        def attempt(trial: Any) -> Any:
            halvings, _, _ = trial
            new = run(propose(problem, point, size * 0.5**halvings))
            promise = jnp.sum(point.gradient * (point.path.controls - new.controls))
            wanted = recent.max() - _ARMIJO * abs(promise) + point.path.rounding
            return halvings + 1, jnp.isfinite(new.cost) & (new.cost <= wanted), new

        _, accepted, path = jax.lax.while_loop(
            lambda trial: ~trial[1] & (trial[0] < _HALVINGS), attempt, (0, False, point.path)
        )
        path = jax.tree.map(lambda x, y: jnp.where(accepted, x, y), path, point.path)
        new = _Point(path, *costates(problem, path.states, path.controls))
        moved = path.controls - point.path.controls
        distance, bend = jnp.sum(moved**2), jnp.sum(moved * (new.gradient - point.gradient))
        size = jnp.where(bend > 0, distance / bend, jnp.minimum(2 * size, 1e10))
        return count + 1, distance > 0, new, size, jnp.append(recent[1:], path.cost)

    def unfinished(carry: Any) -> jax.Array:
        count, moving, point, size, _ = carry
        return moving & (count < max_iterations) & ~is_stationary(point, size)

    path = run(problem.clip(controls))
    point = _Point(path, *costates(problem, path.states, path.controls))
    start = (jnp.int32(0), True, point, jnp.ones(()), jnp.full(_MEMORY, path.cost))
    count, _, point, size, _ = jax.lax.while_loop(unfinished, iterate, start)
    return Solved(point.path.as_plan(is_stationary(point, size), count))


_shooting = functools.partial(_descend, _gradient_step)
_pontryagin = functools.partial(_descend, _hamiltonian_step)
