"""One step of the Riccati recursion, which LQR, iLQR and iLQR's derivative share."""

from collections.abc import Callable
from typing import NamedTuple

import jax

from rljax.control.matrices import Minimum, held_minimum, product, symmetric


class Quadratic(NamedTuple):
    """The function zᵀ hessian z / 2 + gradientᵀ z."""

    hessian: jax.Array
    gradient: jax.Array


class Law(NamedTuple):
    """The best control u = offset + gain x, and Q's slope and curvature in u at the origin."""

    gain: jax.Array
    offset: jax.Array
    slope: jax.Array
    curvature: jax.Array


def riccati_step(
    value: Quadratic,
    cost: Quadratic,
    jacobian: jax.Array,
    drift: jax.Array | None = None,
    minimize: Callable[[jax.Array, jax.Array], Minimum] = held_minimum,
) -> tuple[Quadratic, Law]:
    """V(x) = min over u of Q(z), where z = (x, u) and Q(z) = cost(z) + value(jacobian z + drift).

    The results are NaN unless Q is strictly convex in the controls that `minimize` leaves free.
    """
    n = len(value.gradient)
    ahead = value.gradient if drift is None else value.gradient + product(value.hessian, drift)
    q = cost.gradient + product(ahead, jacobian)
    Q = cost.hessian + product(jacobian.T, product(value.hessian, jacobian))
    Q_xx, Q_ux, Q_uu = Q[:n, :n], Q[n:, :n], Q[n:, n:]

    offset, inverse = minimize(Q_uu, q[n:])
    gain = -product(inverse, Q_ux)
    value = Quadratic(symmetric(Q_xx + product(Q_ux.T, gain)), q[:n] + product(offset, Q_ux))
    return value, Law(gain, offset, q[n:], Q_uu)
