"""Explicit time steppers for y' = rate(y, t), where y is any pytree of arrays.

Each is `stepper(rate, y, t, dt) -> y`, and is differentiable.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

Rate = Callable[[Any, Any], Any]
Stepper = Callable[[Rate, Any, Any, Any], Any]


def _plus(y: Any, scale: Any, change: Any) -> Any:
    return jax.tree.map(lambda y, change: y + scale * change, y, change)


def _towards(y: Any, share: float, other: Any) -> Any:
    return jax.tree.map(lambda y, other: y + share * (other - y), y, other)


def euler(rate: Rate, y: Any, t: Any, dt: Any) -> Any:
    """The forward Euler method, of order 1."""
    return _plus(y, dt, rate(y, t))


def heun(rate: Rate, y: Any, t: Any, dt: Any) -> Any:
    """Heun's method, of order 2. It preserves strong stability."""
    return _towards(y, 1 / 2, euler(rate, euler(rate, y, t, dt), t + dt, dt))


def ssp_rk3(rate: Rate, y: Any, t: Any, dt: Any) -> Any:
    """Shu and Osher's method, of order 3. It preserves strong stability, as shocks need."""
    middle = _towards(y, 1 / 4, euler(rate, euler(rate, y, t, dt), t + dt, dt))
    return _towards(y, 2 / 3, euler(rate, middle, t + dt / 2, dt))


def rk4(rate: Rate, y: Any, t: Any, dt: Any) -> Any:
    """The classical Runge-Kutta method, of order 4."""
    k1 = rate(y, t)
    k2 = rate(_plus(y, dt / 2, k1), t + dt / 2)
    k3 = rate(_plus(y, dt / 2, k2), t + dt / 2)
    k4 = rate(_plus(y, dt, k3), t + dt)
    return jax.tree.map(lambda y, a, b, c, d: y + dt / 6 * (a + 2 * (b + c) + d), y, k1, k2, k3, k4)


STEPPERS: dict[str, Stepper] = {"euler": euler, "heun": heun, "ssp_rk3": ssp_rk3, "rk4": rk4}


def integrate(stepper: Stepper, rate: Rate, y: Any, t: Any, dt: Any, steps: int) -> Any:
    """Take `steps` steps, each of length `dt`, from time t.

    >>> round(float(integrate(rk4, lambda y, t: y, 1.0, 0.0, 0.1, steps=10)), 4)
    2.7183
    """
    return jax.lax.fori_loop(0, steps, lambda i, y: stepper(rate, y, t + i * dt, dt), y)


# In Shu and Osher's form each stage is an Euler step, averaged with the start. For each stage: the
# share of the start, and the time that the stage reaches, in steps.
HEUN_STAGES = ((0, 1), (1 / 2, 1))
SSP_RK3_STAGES = ((0, 1), (3 / 4, 1 / 2), (1 / 3, 1))


def take_stage(stages: Any, count: Any, start: Any, y: Any, change: Any) -> tuple[Any, Any, Any]:
    """One stage alone, so that an agent can decide again before the next.

    Args:
        count: The stages taken so far, in all steps.
        start: y at the start of the present step.
        change: dt · rate(y).

    Returns:
        The new `start` and `y`, and the time of that `y`, in steps.
    """
    steps, stage = jnp.divmod(count, len(stages))
    share, reached = jnp.asarray(stages, float)[stage]
    y = _towards(_plus(y, 1, change), share, start)
    start = jax.tree.map(lambda old, y: jnp.where(stage == len(stages) - 1, y, old), start, y)
    return start, y, steps + reached
