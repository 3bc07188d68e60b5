"""The linear-quadratic regulator, over a finite horizon and for ever."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rljax.control.matrices import product, symmetric
from rljax.control.problem import Problem
from rljax.control.riccati import Quadratic, riccati_step
from rljax.core.backend import as_one_kernel
from rljax.core.checks import ConvergenceError, as_numbers, as_size, is_concrete, require
from rljax.core.fields import FRACTION
from rljax.core.struct import struct

# The axes of each field at one step.
_STAGE = {"A": "nn", "B": "nm", "Q": "nn", "R": "mm", "N": "nm", "q": "n", "r": "m", "c": "n"}
_FINAL = {"final_Q": "nn", "final_q": "n"}
# Each doubles the horizon.
_DOUBLINGS = 48


@struct
class LinearQuadratic:
    """x' = A x + B u + c, at a cost of xᵀQx/2 + uᵀRu/2 + xᵀNu + qᵀx + rᵀu a step.

    The last state costs xᵀ final_Q x/2 + final_qᵀx. Any other field may have a leading axis of
    time. A field that is left out is zero.
    """

    A: Any
    B: Any
    Q: Any
    R: Any
    N: Any = None
    q: Any = None
    r: Any = None
    c: Any = None
    final_Q: Any = None
    final_q: Any = None

    def __post_init__(self) -> None:
        B = as_numbers("B", self.B)
        if B.ndim not in (2, 3):
            raise ValueError(f"B has shape {B.shape}, but must be [n, m] or [T, n, m].")
        sizes = dict(zip("nm", B.shape[-2:], strict=True))
        for name, axes in (_STAGE | _FINAL).items():
            shape, given = tuple(sizes[axis] for axis in axes), getattr(self, name)
            array = np.zeros(shape) if given is None else as_numbers(name, given)
            if array.shape != shape and (name in _FINAL or array.shape[1:] != shape):
                raise ValueError(
                    f"{name} has shape {array.shape}, but B of shape {B.shape} calls for {shape}."
                )
            if is_concrete(array):
                require(np.isfinite(array), name, array, "must be finite")
            vars(self)[name] = jnp.asarray(array, float)
        if len(set(lengths := self.lengths().values())) > 1:
            raise ValueError(f"The axes of time differ in length: {lengths.mapping}.")

    def lengths(self) -> dict[str, int]:
        """The number of steps of each field that varies in time."""
        fields = {name: getattr(self, name) for name in _STAGE}
        return {name: len(x) for name, x in fields.items() if x.ndim > len(_STAGE[name])}

    def at(self, t: Any) -> tuple[Quadratic, jax.Array, jax.Array]:
        """Step t in terms of z = (x, u): its cost, [A B], and c."""
        varying = self.lengths()
        A, B, Q, R, N, q, r, c = (
            getattr(self, name)[t] if name in varying else getattr(self, name) for name in _STAGE
        )
        hessian = jnp.block([[symmetric(Q), N], [N.T, symmetric(R)]])
        return Quadratic(hessian, jnp.concatenate([q, r])), jnp.hstack([A, B]), c

    def final(self) -> Quadratic:
        """The cost of the last state."""
        return Quadratic(symmetric(self.final_Q), self.final_q)

    def problem(self, bounds: Any = None) -> Problem:
        """The same problem for any planner, which can then have limits on its controls."""
        return Problem(_dynamics, _cost, _final_cost, self, bounds)


def _dynamics(x: jax.Array, u: jax.Array, t: jax.Array, system: LinearQuadratic) -> jax.Array:
    _, jacobian, drift = system.at(t)
    return product(jacobian, jnp.concatenate([x, u])) + drift


def _cost(x: jax.Array, u: jax.Array, t: jax.Array, system: LinearQuadratic) -> jax.Array:
    return _evaluate(system.at(t)[0], jnp.concatenate([x, u]))


def _final_cost(x: jax.Array, system: LinearQuadratic) -> jax.Array:
    return _evaluate(system.final(), x)


def _evaluate(quadratic: Quadratic, z: jax.Array) -> jax.Array:
    return product(z, product(quadratic.hessian, z) / 2 + quadratic.gradient)


class Regulator(NamedTuple):
    """The best control u = gains x + offsets, and the cost to go xᵀPx/2 + pᵀx + constant.

    Over a finite horizon every array has a leading axis of time: T for the control, and T + 1 for
    the cost to go.

    Attributes:
        curvatures: The Hessian of the cost to go in the control, R + BᵀPB.
    """

    gains: jax.Array
    offsets: jax.Array
    curvatures: jax.Array
    P: jax.Array
    p: jax.Array
    constant: jax.Array
    converged: jax.Array

    def cost(self, x: Any, t: Any = 0) -> jax.Array:
        """The least cost from state x at step t."""
        value = (self.P, self.p, self.constant)
        P, p, constant = (part[t] for part in value) if self.P.ndim == 3 else value
        return _evaluate(Quadratic(P, p), jnp.asarray(x, float)) + constant


def lqr(system: LinearQuadratic, horizon: int | None = None, *, throw: bool = True) -> Regulator:
    """The optimal law over a finite horizon, by the Riccati recursion. It is differentiable.

    Args:
        horizon: The number of steps, which may be left out if some field varies in time.

    >>> system = LinearQuadratic(A=[[1]], B=[[1]], Q=[[0]], R=[[1]], final_Q=[[1]])
    >>> lqr(system, horizon=1).gains.item()
    -0.5
    """
    length = next(iter(system.lengths().values()), None)
    if horizon is None and length is None:
        raise TypeError("lqr needs a horizon. For an endless one, use infinite_horizon_lqr.")
    horizon = as_size("horizon", length if horizon is None else horizon)
    if length not in (None, horizon):
        raise ValueError(f"horizon is {horizon}, but the system has {length} steps.")
    cause = "R + BᵀPB is not positive definite at some step, or P overflowed"
    return _checked(_lqr(system, horizon), cause, throw)


@functools.partial(jax.jit, static_argnames="horizon")
def _lqr(system: LinearQuadratic, horizon: int) -> Regulator:
    def step(ahead: Any, t: jax.Array) -> Any:
        value, constant = ahead
        cost, jacobian, drift = system.at(t)
        earlier, law = riccati_step(value, cost, jacobian, drift)
        now = earlier, constant + _evaluate(value, drift) + product(law.offset, law.slope) / 2
        return now, (now, law)

    last = (system.final(), jnp.zeros(()))
    values, laws = as_one_kernel(
        lambda: jax.lax.scan(step, last, jnp.arange(horizon), reverse=True)[1]
    )
    (P, p), constant = jax.tree.map(lambda x, y: jnp.concatenate([x, y[None]]), values, last)
    converged = jnp.isfinite(P[0]).all() & jnp.isfinite(constant[0])
    return Regulator(laws.gain, laws.offset, laws.curvature, P, p, constant, converged)


def infinite_horizon_lqr(
    system: LinearQuadratic, discount: Any = 1.0, *, throw: bool = True
) -> Regulator:
    """The stationary optimal law, by doubling the horizon until P settles. It is differentiable.

    The system must be constant in time, with R invertible and no affine terms. Its final cost is
    ignored. An unstable mode that the cost cannot see is left alone, as that is cheapest.

    >>> golden = infinite_horizon_lqr(LinearQuadratic(A=[[1]], B=[[1]], Q=[[1]], R=[[1]]))
    >>> round(golden.P.item(), 5)
    1.61803
    """
    if varying := list(system.lengths()):
        raise ValueError(f"{varying[0]} varies in time, so the horizon is finite: use lqr.")
    for name in "qrc":
        term = getattr(system, name)
        require(term == 0, name, term, "must be 0 for ever: measure x and u from their rest point")
    regulator = _infinite_horizon_lqr(system, FRACTION.cast("discount", discount))
    cause = "a mode that does not decay is beyond the controls, or R is not positive definite"
    return _checked(regulator, cause, throw)


@jax.jit
@jax.default_matmul_precision("highest")
def _infinite_horizon_lqr(system: LinearQuadratic, discount: Any) -> Regulator:
    n, (cost, jacobian, _) = len(system.A), system.at(0)
    Q, N, R = cost.hessian[:n, :n], system.N, cost.hessian[n:, n:]

    # The structure-preserving doubling algorithm, after removing the cross term.
    def double(carry: Any, _: None) -> Any:
        A, G, P = carry
        solved = jnp.linalg.solve(jnp.eye(n) + G @ P, jnp.hstack([A, G]))
        added = symmetric(A.T @ P @ solved[:, :n])
        settled = abs(added).max() <= jnp.finfo(P.dtype).eps * abs(P).max()
        # Once P has settled, A can only overflow in modes that cost nothing.
        A_twice = jnp.where(settled, 0, A @ solved[:, :n])
        return (A_twice, symmetric(G + A @ solved[:, n:] @ A.T), P + added), settled

    A, B = jnp.sqrt(discount) * system.A, jnp.sqrt(discount) * system.B
    cross = jnp.linalg.solve(R, N.T)
    start = (A - B @ cross, B @ jnp.linalg.solve(R, B.T), Q - N @ cross)
    (_, _, P), settled = jax.lax.scan(double, start, length=_DOUBLINGS)
    (P, p), law = riccati_step(Quadratic(discount * P, jnp.zeros(n)), cost, jacobian)
    is_homogeneous = ~(cost.gradient.any() | system.c.any())
    converged = settled[-1] & jnp.isfinite(P).all() & is_homogeneous
    return Regulator(law.gain, law.offset, law.curvature, P, p, jnp.zeros(()), converged)


def _checked(regulator: Regulator, cause: str, throw: bool) -> Regulator:
    if throw and is_concrete(regulator.converged) and not regulator.converged:
        raise ConvergenceError(f"The cost has no minimum: {cause}. throw=False returns the flag.")
    return regulator
