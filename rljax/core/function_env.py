"""The gymnax environment behind `Env.from_functions`."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import environment, spaces

from rljax.core.checks import as_numbers
from rljax.core.spaces import Box, Discrete, as_space, is_space


class Params(dict[str, Any]):
    """Named parameters, read as `params["mass"]` or as `params.mass`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"No parameter {name!r}. There are: {', '.join(self)}.")
        return self[name]

    def replace(self, **changes: Any) -> "Params":
        """A copy with some values changed."""
        return Params(self | changes)


def _flatten(params: Params) -> tuple[Any, Any]:
    return [(jax.tree_util.DictKey(n), v) for n, v in params.items()], tuple(params)


jax.tree_util.register_pytree_with_keys(
    Params,
    _flatten,
    lambda names, values: Params(zip(names, values, strict=True)),
)


class FunctionState(NamedTuple):
    """The user's state, and the number of steps taken in the episode."""

    value: Any
    time: jax.Array


class FunctionEnvironment(environment.Environment):
    """A gymnax environment whose dynamics are the user's functions."""

    _supports_transition_gradients = True
    _transition_gradients_enabled = True

    def __init__(
        self,
        reset: Callable[..., Any],
        step: Callable[..., Any],
        observe: Callable[..., Any] | None,
        action_mask: Callable[..., Any] | None,
        action_space: Any,
        observation_space: Any,
        params: Mapping[str, Any],
    ) -> None:
        self._reset, self._step, self._observe, self._mask = reset, step, observe, action_mask
        self._actions = as_space(action_space)
        self._observations = None if observation_space is None else as_space(observation_space)
        self._defaults = {name: as_parameter(name, value) for name, value in params.items()}

    @property
    def default_params(self) -> Any:
        return Params({"max_steps_in_episode": 200} | self._defaults)

    @property
    def action_mask(self) -> Callable[..., Any] | None:
        mask = self._mask
        return None if mask is None else lambda state, params: mask(state.value, params)

    def reset_env(self, key: jax.Array, params: Any) -> tuple[Any, Any]:
        state = FunctionState(jax.tree.map(jnp.asarray, self._reset(key, params)), jnp.int32(0))
        return self.get_obs(state, params), state

    def step_env(self, key: jax.Array, state: Any, action: Any, params: Any) -> tuple[Any, ...]:
        outcome = self._step(key, state.value, action, params)
        if not isinstance(outcome, tuple) or len(outcome) not in (3, 4):
            raise TypeError("step must return (state, reward, terminated), and optionally a dict.")
        value, reward, terminated, *info = outcome
        before, after = jax.tree.map(jnp.shape, (state.value, value))
        if before != after:
            raise ValueError(f"step turned a state of shape {before} into one of shape {after}.")
        if jnp.size(reward) != 1 or jnp.size(terminated) != 1:
            raise ValueError("step must return one reward and one terminated flag, not arrays.")
        state = FunctionState(jax.tree.map(jnp.asarray, value), state.time + 1)
        return self.get_obs(state, params), state, reward, terminated, dict(*info)

    def get_obs(self, state: Any, params: Any = None, key: Any = None) -> Any:
        return state.value if self._observe is None else self._observe(state.value, params)

    @property
    def num_actions(self) -> int:
        return self._actions.n if isinstance(self._actions, Discrete) else self._actions.low.size

    def action_space(self, params: Any = None) -> Any:
        return to_gymnax(self._actions)

    def observation_space(self, params: Any) -> Any:
        if self._observations is not None:
            return to_gymnax(self._observations)
        shapes = jax.eval_shape(self.reset_env, jax.random.key(0), params)[0]
        return to_gymnax(jax.tree.map(lambda x: Box(-np.inf, np.inf, x.shape), shapes))


def as_parameter(name: str, value: Any) -> Any:
    """Scalars are real, so that `mass=1` can be swept to 1.5 and differentiated."""
    array = as_numbers(name, value)
    return array if array.ndim or array.dtype == bool else array.astype(float)


def to_gymnax(space: Any) -> Any:
    """The gymnax form of a space."""
    if isinstance(space, dict):
        return spaces.Dict({name: to_gymnax(part) for name, part in space.items()})
    if not is_space(space):
        return spaces.Tuple([to_gymnax(part) for part in space])
    if isinstance(space, Discrete):
        return spaces.Discrete(space.n)
    return spaces.Box(space.low, space.high, space.shape)
