"""Two smooth swing-up tasks, with gradients always on. Angles are 0 when upright.

Each starts hanging, to within `start_spread` in every coordinate, and never terminates.
"""

from typing import Any

import jax
import jax.numpy as jnp
from gymnax.environments import spaces

from rljax.core.spaces import Box
from rljax.envs.differential import DifferentialEnvironment, Equation


def _hanging(key: jax.Array, params: Any, *rest: float) -> jax.Array:
    return jnp.array(rest) + params.start_spread * jax.random.uniform(key, (len(rest),), minval=-1)


def _pendulum_drift(x: jax.Array, action: jax.Array, t: Any, params: Any) -> jax.Array:
    angle, spin = x
    torque = jnp.reshape(action, ()) - params.friction * spin
    fall = params.gravity / params.length * jnp.sin(angle)
    return jnp.stack([spin, fall + torque / (params.mass * params.length**2)])


def _pendulum_reward(x: jax.Array, action: jax.Array, t: Any, params: Any) -> jax.Array:
    angle, spin = x
    return -(10 * (1 - jnp.cos(angle)) + 0.1 * spin**2 + params.effort * jnp.sum(action**2))


def _cart_pole_drift(x: jax.Array, action: jax.Array, t: Any, params: Any) -> jax.Array:
    _, angle, speed, spin = x
    sin, cos, pole = jnp.sin(angle), jnp.cos(angle), params.pole_mass
    push = jnp.reshape(action, ()) + pole * sin * (params.length * spin**2 - params.gravity * cos)
    acceleration = push / (params.cart_mass + pole * sin**2)
    fall = (params.gravity * sin - acceleration * cos) / params.length
    return jnp.stack([speed, spin, acceleration, fall])


def _cart_pole_reward(x: jax.Array, action: jax.Array, t: Any, params: Any) -> jax.Array:
    return _pendulum_reward(x[1::2], action, t, params) - x[0] ** 2 - 0.1 * x[2] ** 2


_PENDULUM = Equation(
    reset=lambda key, params: _hanging(key, params, jnp.pi, 0),
    drift=_pendulum_drift,
    reward=_pendulum_reward,
    observe=lambda x, params: jnp.stack([jnp.cos(x[0]), jnp.sin(x[0]), x[1]]),
)
_CART_POLE = Equation(
    reset=lambda key, params: _hanging(key, params, 0, jnp.pi, 0, 0),
    drift=_cart_pole_drift,
    reward=_cart_pole_reward,
    observe=lambda x, params: jnp.stack([x[0], jnp.cos(x[1]), jnp.sin(x[1]), x[2], x[3]]),
)
_SHARED = {"dt": 0.05, "gravity": 9.81, "start_spread": 0.1}


class _SwingUp(DifferentialEnvironment):
    """Actions are limited to ±`max_force`."""

    def step_env(self, key: jax.Array, state: Any, action: Any, params: Any) -> tuple[Any, ...]:
        force = Box(-params.max_force, params.max_force, (1,)).clip(jnp.reshape(action, (1,)))
        return super().step_env(key, state, force, params)

    def action_space(self, params: Any = None) -> Any:
        limit = (params or self.default_params).max_force
        return spaces.Box(-limit, limit, (1,))

    @property
    def name(self) -> str:
        return f"{type(self).__name__}-v0"


class PendulumSwingUp(_SwingUp):
    """A point mass on a rod, too heavy to lift directly. The state is (angle, spin)."""

    def __init__(self, method: str = "rk4", substeps: int = 1) -> None:
        params = {"mass": 1, "length": 1, "friction": 0.1, "max_force": 5, "effort": 0.01}
        super().__init__(_PENDULUM, Box(-1, 1, (1,)), _SHARED | params, method, substeps)


class CartPoleSwingUp(_SwingUp):
    """A point mass on a rod on a pushed cart. The state is (position, angle, speed, spin)."""

    def __init__(self, method: str = "rk4", substeps: int = 1) -> None:
        params = {"cart_mass": 1, "pole_mass": 0.1, "length": 0.5, "max_force": 10, "effort": 0.01}
        super().__init__(_CART_POLE, Box(-1, 1, (1,)), _SHARED | params, method, substeps)
