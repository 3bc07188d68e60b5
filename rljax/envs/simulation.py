"""What the ODE and PDE environments have in common."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.fields import Kind
from rljax.core.function_env import FunctionEnvironment, FunctionState, Params
from rljax.core.spaces import Box, Discrete


class Outcome(NamedTuple):
    """Of one step. What nobody reads of `info` costs nothing.

    Attributes:
        reward: A number, or one for each cell, whose mean is then the environment's.
    """

    state: Any
    reward: jax.Array
    terminated: Any
    info: dict[str, Any]


class Simulation(FunctionEnvironment):
    """A differentiable gymnax environment with checked physical parameters.

    A subclass has `start`, `sense` and `advance`. Its constructor's keywords fix shapes, and its
    `parameters` are traced.

    Attributes:
        parameters: By name, the default and the values that are allowed.
    """

    parameters: ClassVar[dict[str, tuple[float, Kind]]] = {}

    def __init__(self, actions: Box | Discrete, time_limit: int) -> None:
        self._actions, self._observations, self._mask = actions, None, None
        defaults = {name: default for name, (default, _) in self.parameters.items()}
        self._defaults = defaults | {"max_steps_in_episode": time_limit}

    def start(self, key: jax.Array, params: Any) -> Any:
        """The first state."""
        raise NotImplementedError

    def sense(self, state: Any, params: Any) -> jax.Array:
        """The observation. With one agent per cell, it is [cells, features]."""
        raise NotImplementedError

    def advance(self, key: jax.Array, state: Any, action: Any, time: Any, params: Any) -> Outcome:
        """One step, of which `time` came before."""
        raise NotImplementedError

    def check_params(self, params: Params) -> None:
        """Refuse values that make no physical sense."""
        for name, (_, kind) in self.parameters.items():
            kind.cast(name, params[name])

    @property
    def name(self) -> str:
        return f"{type(self).__name__}-v0"

    def reset_env(self, key: jax.Array, params: Any) -> tuple[Any, Any]:
        state = FunctionState(self.start(key, params), jnp.int32(0))
        return self.get_obs(state, params), state

    def step_env(self, key: jax.Array, state: Any, action: Any, params: Any) -> tuple[Any, ...]:
        if isinstance(self._actions, Box):
            action = self._actions.clip(jnp.asarray(action, float))
        value, reward, terminated, info = self.advance(key, state.value, action, state.time, params)
        state = FunctionState(value, state.time + 1)
        info = info | {"cell_rewards": reward} if reward.ndim else info
        return self.get_obs(state, params), state, reward.mean(), jnp.asarray(terminated), info

    def get_obs(self, state: Any, params: Any = None, key: Any = None) -> Any:
        return self.sense(state.value, params)


def horizon(time: Any, params: Any) -> tuple[jax.Array, jax.Array]:
    """The share of the episode that is gone after this step, and whether that is all of it.

    Where the horizon is part of the problem, the agent sees the first and terminates on the second,
    so that no critic looks beyond the end.
    """
    limit = params.max_steps_in_episode
    return jnp.asarray(time + 1, float) / limit, time + 1 >= limit
