"""Cooling a plate, with an actuator at every point of its grid.

After Pan et al., "Reinforcement learning with function-valued action spaces for partial
differential equation control" (2018). A field is a vector of side² values, row by row.
"""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from rljax import control
from rljax.core.checks import as_size
from rljax.core.fields import NON_NEGATIVE, POSITIVE
from rljax.core.spaces import Box
from rljax.core.struct import struct
from rljax.envs.simulation import Outcome, Simulation

_EXCITED = 3


def points(side: int) -> np.ndarray:
    """The coordinates [side², 2] of the interior points of the unit square."""
    return (np.indices((side, side)).reshape(2, -1).T + 1) / (side + 1)


def _sines(side: int, count: int) -> np.ndarray:
    return np.sin(np.pi * np.outer(np.arange(1, side + 1), np.arange(1, count + 1)) / (side + 1))


def sine_transform(field: jax.Array) -> jax.Array:
    """From points to the Laplacian's modes. It is orthogonal, and its own inverse."""
    side = round(len(field) ** 0.5)
    basis = jnp.asarray(_sines(side, side) * np.sqrt(2 / (side + 1)), field.dtype)
    return (basis @ field.reshape(side, side) @ basis).ravel()


def exact_step(side: int, params: Any) -> tuple[jax.Array, jax.Array]:
    """For each mode of the five-point Laplacian, (a, b) in u' = a u + b source."""
    curvature = (2 * (side + 1) * np.sin(np.pi * np.arange(1, side + 1) / (2 * side + 2))) ** 2
    rates = params.diffusivity * jnp.asarray(np.add.outer(curvature, curvature).ravel(), float)
    return jnp.exp(-rates * params.dt), -jnp.expm1(-rates * params.dt) / rates


@struct
class Regulator:
    """The optimal policy while no actuator saturates, with noise or without.

    Attributes:
        gains: For each step and mode.
    """

    gains: jax.Array

    @staticmethod
    def of(env: Any) -> "Regulator":
        """By LQR on each mode, over the environment's time limit."""

        def gains(a: jax.Array, b: jax.Array) -> jax.Array:
            terms = {"A": a, "B": b, "Q": a * a, "N": a * b, "R": b * b + env.params.effort_cost}
            system = control.LinearQuadratic(**{k: x.reshape(1, 1) for k, x in terms.items()})
            return control.lqr(system, int(env.time_limit)).gains.ravel()

        solve = jax.jit(lambda: jax.vmap(gains)(*exact_step(env.gymnax_env.side, env.params)).T)
        return Regulator(solve())

    def reset(self, key: jax.Array) -> Any:
        """No memory."""
        return ()

    def act(self, memory: Any, key: Any, observation: Any, env_state: Any, **_: Any) -> Any:
        """The source at every point."""
        return sine_transform(self.gains[env_state.time] * sine_transform(observation)), memory


class HeatControl(Simulation):
    """du = (`diffusivity` Δu + a) dt + `noise` dW, zero on the boundary, for 40 exact steps.

    The first field, and W at t = 1, are Σ N(0, 1) sin(kπx) sin(lπy) / kl over k, l ≤ 3. The noise
    is added after each step. A step costs dt · mean(u'² + `effort_cost` a²).
    """

    parameters: ClassVar = {
        "diffusivity": (0.02, POSITIVE),
        "dt": (0.1, POSITIVE),
        "effort_cost": (1.0, NON_NEGATIVE),
        "noise": (0.0, NON_NEGATIVE),
    }

    def __init__(self, side: int = 8) -> None:
        self.side = as_size("side", side)
        super().__init__(Box(-4, 4, (self.side**2,)), time_limit=40)

    def start(self, key: jax.Array, params: Any) -> jax.Array:
        shapes = jnp.asarray(_sines(self.side, _EXCITED) / np.arange(1, _EXCITED + 1), float)
        return (shapes @ jax.random.normal(key, (_EXCITED, _EXCITED)) @ shapes.T).ravel()

    def sense(self, state: jax.Array, params: Any) -> jax.Array:
        return state

    def advance(self, key: jax.Array, state: Any, action: Any, time: Any, params: Any) -> Outcome:
        kept, added = exact_step(self.side, params)
        u = sine_transform(kept * sine_transform(state) + added * sine_transform(action))
        u += params.noise * jnp.sqrt(params.dt) * self.start(key, params)
        rewards = -params.dt * (u**2 + params.effort_cost * action**2)
        return Outcome(u, rewards, False, {"solution": u})
