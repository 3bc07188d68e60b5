"""Taylor expansions of a problem along a trajectory, and iLQR's backward pass through them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rljax.control.matrices import box_minimum, held_minimum, product
from rljax.control.problem import Explicit, steps_of
from rljax.control.riccati import Law, Quadratic, riccati_step


def stage(problem: Explicit, n: int, t: jax.Array) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The dynamics and the cost of step t, as functions of z = (x, u)."""
    return (
        lambda z: problem.dynamics(z[:n], z[n:], t, problem.params),
        lambda z: problem.cost(z[:n], z[n:], t, problem.params),
    )


def expand(function: Callable[[jax.Array], jax.Array], point: jax.Array) -> Quadratic:
    """The second-order expansion of a scalar function."""
    return Quadratic(*jax.jacfwd(lambda z: (jax.grad(function)(z),) * 2, has_aux=True)(point))


def expand_final(problem: Explicit, x: jax.Array) -> Quadratic:
    """The second-order expansion of the final cost."""
    return expand(lambda x: problem.final_cost(x, problem.params), x)


def backward_pass(
    problem: Explicit,
    states: jax.Array,
    controls: jax.Array,
    exact: Any,
    damping: Any,
    held: jax.Array | None = None,
) -> Law:
    """The best change of each control, as a law in the change of the state. NaN if not convex.

    Args:
        exact: Whether to count the curvature of the dynamics (Newton), or not (Gauss-Newton).
        damping: Each step costs a further damping (|dx|² + |du|²) / 2. Damping the controls alone
            would turn the feedback off, and unstable dynamics then need more than any float holds.
        held: Controls to leave as they are, in place of finding those that the bounds hold.
    """
    n = states.shape[1]

    def damped(hessian: jax.Array, gradient: jax.Array) -> Quadratic:
        return Quadratic(hessian + jnp.where(np.eye(len(hessian)) > 0, damping, 0), gradient)

    def step(value: Quadratic, now: Any) -> tuple[Quadratic, Law]:
        t, x, u, bounds, held = now
        z, (dynamics, cost) = jnp.concatenate([x, u]), stage(problem, n, t)
        hessian, gradient = expand(cost, z)

        def with_dynamics() -> jax.Array:
            return hessian + expand(lambda z: product(value.gradient, dynamics(z)), z).hessian

        def minimize(Q_uu: jax.Array, q_u: jax.Array) -> Any:
            if bounds is None or held is not None:
                return held_minimum(Q_uu, q_u, held, 0)
            return box_minimum(Q_uu, q_u, bounds[0] - u, bounds[1] - u)

        if exact is not False:
            hessian = jax.lax.cond(exact, with_dynamics, lambda: hessian)
        return riccati_step(
            value, damped(hessian, gradient), jax.jacfwd(dynamics)(z), None, minimize
        )

    inputs = (steps_of(controls), states[:-1], controls, problem.bounds, held)
    return jax.lax.scan(step, damped(*expand_final(problem, states[-1])), inputs, reverse=True)[1]
