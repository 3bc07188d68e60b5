"""Derivatives of an optimal plan, by the implicit function theorem.

With H = cost + λᵀ dynamics, an optimum has x' = dynamics, λ = H_x, and H_u = 0 in each control
that no limit holds. Differentiating these conditions gives a linear-quadratic problem in (dx, du)
whose Hessian is that of H, so one Riccati pass solves it, whatever found the optimum.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rljax.control.expansion import backward_pass, expand, expand_final, stage
from rljax.control.matrices import held_minimum, is_held, product
from rljax.control.problem import (
    Explicit,
    Plan,
    Problem,
    check_tolerance,
    explicit,
    prepare,
    raise_unless_converged,
    require_gradients,
    steps_of,
)
from rljax.control.riccati import Quadratic, riccati_step
from rljax.core.backend import as_one_kernel
from rljax.core.checks import as_size, is_concrete
from rljax.core.struct import replace


class Solved(NamedTuple):
    """A plan, and the arguments of the backward pass that gave its gains, if it has any."""

    plan: Plan
    exact: Any = None
    damping: Any = None


def solve_smooth(
    name: str,
    solve: Callable[..., Solved],
    problem: Problem,
    x0: Any,
    controls: Any,
    tol: Any,
    max_iterations: Any,
    throw: bool,
) -> Plan:
    """Check the arguments, run a gradient-based solver, and give it the derivative of an optimum.

    Args:
        solve: `(explicit problem, x0, controls, tol, max_iterations) -> Solved`.
    """
    problem, x0, controls = prepare(problem, x0, controls)
    require_gradients(problem, name)
    check_tolerance(tol)
    if is_concrete(max_iterations):
        max_iterations = as_size("max_iterations", max_iterations, minimum=0)
    plan = _differentiable(solve, problem, x0, controls, tol, max_iterations)
    if throw:
        raise_unless_converged(plan, name, tol, max_iterations)
    return plan


@functools.partial(jax.jit, static_argnames="solve")
def _differentiable(
    solve: Callable[..., Solved], problem: Problem, x0: Any, controls: Any, *options: Any
) -> Plan:
    @jax.custom_jvp
    def solution(*arguments: Any) -> Solved:
        return as_one_kernel(lambda: solve(*arguments))

    @solution.defjvp
    def _(primals: Any, tangents: Any) -> tuple[Solved, Solved]:
        solved = solution(*primals)
        zero = jax.tree.map(_zero_tangent, solved)
        return solved, zero._replace(plan=_tangent(primals[0], solved, zero.plan, *tangents[:2]))

    plan = solution(explicit(problem, x0, controls), x0, controls, *options).plan
    converged, iterations = jax.lax.stop_gradient((plan.converged, plan.iterations))
    return plan._replace(converged=converged, iterations=iterations)


def _zero_tangent(x: jax.Array) -> Any:
    is_real = jnp.issubdtype(x.dtype, jnp.floating)
    return jnp.zeros_like(x) if is_real else np.zeros(x.shape, jax.dtypes.float0)


def costates(
    problem: Explicit, states: jax.Array, controls: jax.Array, gains: jax.Array | None = None
) -> tuple[jax.Array, jax.Array]:
    """λ after each step, [T, n], and the gradient of the cost in each control, H_u, [T, m].

    Feedback `gains` change neither at an optimum, but keep unstable dynamics from amplifying
    rounding errors.
    """
    n = states.shape[1]

    def step(ahead: jax.Array, now: Any) -> Any:
        t, z, gain = now
        slope = jax.grad(hamiltonian(problem, t, ahead))(z)
        costate = slope[:n] if gain is None else slope[:n] + product(slope[n:], gain)
        return costate, (ahead, slope[n:])

    last = jax.grad(problem.final_cost)(states[-1], problem.params)
    inputs = (steps_of(controls), jnp.hstack([states[:-1], controls]), gains)
    return jax.lax.scan(step, last, inputs, reverse=True)[1]


def hamiltonian(problem: Explicit, t: jax.Array, costate: jax.Array) -> Callable[..., jax.Array]:
    """H(z) = cost(z) + λᵀ dynamics(z)."""
    dynamics, cost = stage(problem, len(costate), t)
    return lambda z: cost(z) + product(costate, dynamics(z))


def _tangent(
    problem: Explicit, solved: Solved, zero: Plan, d_problem: Explicit, d_x0: jax.Array
) -> Plan:
    plan, n = solved.plan, len(d_x0)
    times, points = steps_of(plan.controls), jnp.hstack([plan.states[:-1], plan.controls])
    multipliers, slopes = costates(problem, plan.states, plan.controls, plan.gains)
    held = d_held = None
    if problem.bounds is not None:
        held = is_held(slopes, plan.controls, *problem.bounds)
        d_held = jnp.where(slopes > 0, *d_problem.bounds)

    def conditions(params: Any) -> tuple[Any, Any]:
        moved = replace(problem, params=params)

        def at(t: jax.Array, z: jax.Array, costate: jax.Array) -> Any:
            return jax.grad(hamiltonian(moved, t, costate))(z), stage(moved, n, t)[0](z)

        final = jax.grad(problem.final_cost)(plan.states[-1], params)
        return jax.vmap(at)(times, points, multipliers), final

    def derivatives(t: jax.Array, z: jax.Array, costate: jax.Array) -> Any:
        hessian = expand(hamiltonian(problem, t, costate), z).hessian
        return hessian, jax.jacfwd(stage(problem, n, t)[0])(z)

    def backward(value: Quadratic, now: Any) -> Any:
        cost, jacobian, drift, held, d_held = now
        minimize = functools.partial(held_minimum, held=held, at=d_held)
        return riccati_step(value, cost, jacobian, drift, minimize)

    def forward(d_x: jax.Array, now: Any) -> Any:
        law, jacobian, drift = now
        d_u = law.offset + product(law.gain, d_x)
        following = product(jacobian[:, :n], d_x) + product(jacobian[:, n:], d_u) + drift
        return following, (following, d_u)

    (d_slopes, drifts), d_final = jax.jvp(conditions, [problem.params], [d_problem.params])[1]
    hessians, jacobians = jax.vmap(derivatives)(times, points, multipliers)
    last = Quadratic(expand_final(problem, plan.states[-1]).hessian, d_final)
    inputs = (Quadratic(hessians, d_slopes), jacobians, drifts, held, d_held)
    laws = jax.lax.scan(backward, last, inputs, reverse=True)[1]
    d_states, d_controls = jax.lax.scan(forward, d_x0, (laws, jacobians, drifts))[1]
    d_states = jnp.concatenate([d_x0[None], d_states])

    def the_rest(params: Any, states: jax.Array, controls: jax.Array) -> dict[str, Any]:
        costs = jax.vmap(problem.cost, (0, 0, 0, None))(states[:-1], controls, times, params)
        rest = {"cost": costs.sum() + problem.final_cost(states[-1], params)}
        if plan.curvatures is None:
            return rest
        moved = replace(problem, params=params)
        law = backward_pass(moved, states, controls, solved.exact, solved.damping, held)
        return rest | {"gains": law.gain, "curvatures": law.curvature}

    primals = (problem.params, plan.states, plan.controls)
    d_rest = jax.jvp(the_rest, primals, (d_problem.params, d_states, d_controls))[1]
    return zero._replace(states=d_states, controls=d_controls, **d_rest)
