"""MountainCarContinuous as Gymnasium defines it."""

from typing import Any

import jax
import jax.numpy as jnp
from gymnax.environments.classic_control import continuous_mountain_car as base


class ContinuousMountainCar(base.ContinuousMountainCar):
    """gymnax's task with Gymnasium's left wall, and no arrival while rolling backwards."""

    def step_env(self, key: jax.Array, state: Any, action: Any, params: Any) -> tuple[Any, ...]:
        push = jnp.reshape(action, ())
        force = jnp.clip(push, params.min_action, params.max_action)
        pull = params.power * force - params.gravity * jnp.cos(3 * state.position)
        velocity = jnp.clip(state.velocity + pull, -params.max_speed, params.max_speed)
        position = jnp.clip(state.position + velocity, params.min_position, params.max_position)
        velocity = jnp.where((position <= params.min_position) & (velocity < 0), 0, velocity)

        state = state.replace(position=position, velocity=velocity, time=state.time + 1)
        arrived = self.is_terminated(state, params)
        observation, state = self._apply_transition_gradient_policy(self.get_obs(state), state)
        return observation, state, 100.0 * arrived - 0.1 * push**2, arrived, {}
