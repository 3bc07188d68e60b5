"""What the environments with one agent per cell have in common."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.fields import Kind
from rljax.core.function_env import FunctionEnvironment, FunctionState, Params
from rljax.core.spaces import Box
from rljax.envs.numerics.stencils import local_mean


class Outcome(NamedTuple):
    """Of one step. What nobody reads of `info` costs nothing."""

    state: Any
    cell_rewards: jax.Array
    terminated: Any
    info: dict[str, Any]


class FieldEnvironment(FunctionEnvironment):
    """A differentiable gymnax environment whose reward is the mean of its cells' rewards.

    A subclass has `start`, `sense` and `advance`. Its constructor's keywords fix shapes, and its
    `parameters` are traced.

    Attributes:
        parameters: By name, the default and the values that are allowed.
    """

    parameters: ClassVar[dict[str, tuple[float, Kind]]] = {}

    def __init__(self, actions: Box, time_limit: int) -> None:
        self._actions, self._observations, self._mask = actions, None, None
        defaults = {name: default for name, (default, _) in self.parameters.items()}
        self._defaults = defaults | {"max_steps_in_episode": time_limit}

    def start(self, key: jax.Array, params: Any) -> Any:
        """The first state."""
        raise NotImplementedError

    def sense(self, state: Any, params: Any) -> jax.Array:
        """What each cell observes, [cells, features]."""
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
        action = self._actions.clip(jnp.asarray(action, float))
        value, rewards, terminated, info = self.advance(
            key, state.value, action, state.time, params
        )
        state, info = FunctionState(value, state.time + 1), info | {"cell_rewards": rewards}
        return self.get_obs(state, params), state, rewards.mean(), jnp.asarray(terminated), info

    def get_obs(self, state: Any, params: Any = None, key: Any = None) -> Any:
        return self.sense(state.value, params)


def error_removed(before: jax.Array, after: jax.Array, left: int, right: int) -> jax.Array:
    """Each cell's reward: the fall of the error near it. The return is minus the last error.

    Unlike the error itself, it holds little that earlier steps caused and the cell cannot see.
    """
    return local_mean(before - after, left, right)
