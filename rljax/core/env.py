"""`Env`: a gymnax environment bound to its parameters and a discount."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from rljax.core import gymnax_support as support
from rljax.core.checks import require
from rljax.core.environment import Step
from rljax.core.fields import Fraction, Static
from rljax.core.random import as_key
from rljax.core.spaces import Box, Discrete, as_space
from rljax.core.struct import check_names, struct


@struct
class Env:
    """Any gymnax environment, wrapped or not. The object is static and its parameters are leaves.

    Rewards are floats, types never drift between steps, and continuous actions are clipped to
    their bounds. An environment restricts its actions by defining `action_mask(state, params)`.

    Attributes:
        options: The keywords that built `gymnax_env`, if known, so that `replace` can change them.
    """

    gymnax_env: Static[Any]
    params: Any = None
    discount: Fraction = 0.99
    options: tuple[tuple[str, Any], ...] | None = None

    def __post_init__(self) -> None:
        gymnax_env = support.canonical(self.gymnax_env)
        params = gymnax_env.default_params if self.params is None else self.params
        vars(self).update(gymnax_env=gymnax_env, params=support.cast_params(gymnax_env, params))

    @staticmethod
    def from_functions(
        reset: Callable[..., Any],
        step: Callable[..., Any],
        *,
        action_space: Any,
        params: Mapping[str, Any] | None = None,
        discount: float = 0.99,
        time_limit: int = 200,
        observe: Callable[..., Any] | None = None,
        observation_space: Any = None,
        action_mask: Callable[..., Any] | None = None,
    ) -> "Env":
        """An environment from two pure functions. Gradients flow through its steps.

        Args:
            reset: `(key, params) -> state`, any pytree.
            step: `(key, state, action, params) -> (state, reward, terminated)`, and optionally a
                dict of further information as a fourth result.
            action_space: A number of actions, or a `Box`.
            params: Named numbers or arrays, which sweeps can vary as `"env.<name>"`.
            observe: `(state, params) -> observation`. By default the state is observed.
            observation_space: Needed only for discrete observations: their number.
            action_mask: `(state, params) -> bool [A]`.

        >>> def reset(key, params):
        ...     return jax.random.normal(key, (1,))
        >>> def step(key, x, push, params):
        ...     x = x + params["gain"] * push
        ...     return x, -jnp.sum(x**2), False
        >>> env = Env.from_functions(reset, step, action_space=Box(-1, 1, (1,)), params={"gain": 1})
        >>> env.replace(gain=2).params["gain"]
        2.0
        """
        from rljax.core.function_env import FunctionEnvironment

        gymnax_env = FunctionEnvironment(
            reset, step, observe, action_mask, action_space, observation_space, params or {}
        )
        return Env(gymnax_env, discount=discount).replace(time_limit=time_limit)

    @staticmethod
    def from_simulator(
        factory: Callable[..., Any],
        *,
        action_space: Any = None,
        params: Mapping[str, Any] | None = None,
        discount: float = 0.99,
        time_limit: int | None = None,
        observation_space: Any = None,
    ) -> "Env":
        """An environment from a stateful simulator outside JAX, stepped through host callbacks.

        Args:
            factory: `(**params) -> simulator`, such as a class. A simulator has `reset(seed=)`,
                which returns the observation, and `step(action)`, which returns `(observation,
                reward, terminated)`. Gymnasium's forms of both also work.
            action_space: A number of actions, or a `Box`. By default the simulator's own.
            params: Named numbers or arrays, which sweeps can vary as `"env.<name>"`.
            time_limit: By default Gymnasium's, or 1,000. `replace` can lower it, but not raise it.
            observation_space: By default the simulator's own, or unbounded reals.
        """
        from rljax.core.external_env import ExternalEnvironment

        if not callable(factory):
            raise TypeError(
                "Each episode under way needs a simulator of its own, so pass its class or a "
                f"function that builds one, not the instance {factory!r:.60}."
            )
        spaces = (action_space, observation_space)
        return Env(ExternalEnvironment(factory, params or {}, *spaces, time_limit), None, discount)

    @staticmethod
    def from_gymnasium(
        name: str | Callable[..., Any],
        *,
        discount: float = 0.99,
        time_limit: int | None = None,
        **keywords: Any,
    ) -> "Env":
        """A Gymnasium environment, by its name or from a function that builds it.

        The keywords go to `gymnasium.make`, or to the function. Floats among them can be swept.
        """
        import gymnasium

        params = {key: value for key, value in keywords.items() if isinstance(value, float)}
        if isinstance(name, str):
            name = functools.partial(gymnasium.make, name, max_episode_steps=time_limit)
        factory = functools.partial(name, **keywords) if callable(name) else name
        return Env.from_simulator(factory, params=params, discount=discount, time_limit=time_limit)

    def replace(self, **changes: Any) -> "Env":
        """A copy with a new `discount` or `time_limit`, or new parameters or options, by name."""
        own = {name: changes.pop(name) for name in vars(self) if name in changes}
        env = dataclasses.replace(self, **own) if own else self
        if "time_limit" in changes:
            changes["max_steps_in_episode"] = changes.pop("time_limit")
        if env.is_external and "max_steps_in_episode" in changes:
            limit, room = changes["max_steps_in_episode"], env.gymnax_env.longest_episode
            mend = f"this simulator was made for {room} steps. Pass time_limit= where you make it"
            require(limit <= room, "time_limit", limit, mend)
        params = support.as_dict(env.params)
        options = [] if env.options is None else support.option_names(type(env.gymnax_env))
        check_names(env.name, changes, ["discount", "time_limit", *params, *options])
        if new_options := {name: changes.pop(name) for name in changes.keys() - params.keys()}:
            changes = support.changed_params(env.gymnax_env, env.params) | changes
            merged = dict(env.options or ()) | new_options
            gymnax_env = type(env.gymnax_env)(**merged)
            env = Env(gymnax_env, None, env.discount, support.freeze_options(merged))
        if not changes:
            return env
        return dataclasses.replace(env, params=support.replace_params(env.params, changes))

    @property
    def name(self) -> str:
        """The environment's name."""
        return getattr(self.gymnax_env, "name", type(self.gymnax_env).__name__)

    @property
    def is_external(self) -> bool:
        """Whether it runs outside JAX, where planners can neither copy nor differentiate it."""
        return bool(getattr(self.gymnax_env, "is_external", False))

    @property
    def time_limit(self) -> Any:
        """The number of steps after which an episode is truncated."""
        return self.params.max_steps_in_episode

    @property
    def action_space(self) -> Any:
        """A `Discrete` or a `Box`."""
        return as_space(self.gymnax_env.action_space(self.params))

    @property
    def observation_space(self) -> Any:
        """A `Discrete`, a `Box`, or a dict or tuple of them. Observations may leave its bounds."""
        return as_space(support.observation_space(self.gymnax_env, self.params))

    def action_mask(self, state: Any) -> jax.Array | None:
        """Which discrete actions are allowed, as bool [A]. None for continuous actions."""
        if support.has_masks(self.gymnax_env):
            inner = support.unwrapped_state(self.gymnax_env, state)
            return jnp.asarray(self.gymnax_env.action_mask(inner, self.params), bool)
        space = self.action_space
        return jnp.ones(space.n, bool) if isinstance(space, Discrete) else None

    def mask_lookup(self) -> Any:
        """For policies to keep: a pytree `(observation, state) -> mask`, or None if no masks."""
        return jax.tree_util.Partial(_mask_of, self) if support.has_masks(self.gymnax_env) else None

    def reset(self, key: jax.Array) -> tuple[Any, Any]:
        """The first observation and state of an episode."""
        return _reset(self, as_key(key))

    def noise(self, key: jax.Array, n: int) -> Any:
        """Keys for `n` steps, and the episodes that would start after each, where that is safe."""
        if not support.has_standard_step(self.gymnax_env):
            return jax.random.split(key, n), None
        step_key, reset_key = jax.random.split(key)
        return jax.random.split(step_key, n), jax.vmap(self.reset)(jax.random.split(reset_key, n))

    def step(self, state: Any, action: Any, noise: Any) -> Step:
        """Take an action, using one entry of `noise` or a key, and reset if the episode ends."""
        if not isinstance(noise, tuple):
            noise = jax.tree.map(lambda x: x[0], self.noise(noise, 1))
        return _step(self, state, self._as_action(action), *noise)

    def transition(self, state: Any, action: Any, key: jax.Array) -> tuple[Any, Any, Any]:
        """For planners: `(state, reward, terminated)` with no time limit and no reset.

        Stop at `terminated`: the state that comes with it need not absorb, or mean anything.
        """
        endless = self.replace(time_limit=2**31 - 1)
        _, reached, reward, terminated, *_ = _move(endless, key, state, self._as_action(action))
        return (
            support.cast_like(reached, jax.tree.map(jnp.asarray, state)),
            jnp.asarray(reward, float).reshape(()),
            jnp.asarray(terminated, bool).reshape(()),
        )

    @property
    def is_differentiable(self) -> bool:
        """Whether `with_gradients` can make gradients flow through the dynamics."""
        return bool(getattr(self.gymnax_env, "supports_transition_gradients", False))

    def with_gradients(self) -> "Env":
        """A copy whose steps pass gradients on. By default gymnax makes them zero."""
        if not self.is_differentiable:
            raise TypeError(f"{self.name} has no gradients. {support.GRADIENTS_MEND}")
        return dataclasses.replace(self, gymnax_env=support.with_gradients(self.gymnax_env))

    def _as_action(self, action: Any) -> jax.Array:
        space, action = self.action_space, jnp.asarray(action)
        shape = space.shape if isinstance(space, Box) else ()
        if action.shape != shape and not action.size == jnp.empty(shape).size == 1:
            raise ValueError(f"{self.name} takes actions of shape {shape}, not {action.shape}.")
        if isinstance(space, Box):
            return space.clip(action.reshape(shape).astype(float))
        if jnp.issubdtype(action.dtype, jnp.floating):
            raise TypeError(f"{self.name} takes integer actions, but got {action.dtype}.")
        return action.reshape(()).astype(jnp.int32)


def _mask_of(env: Env, observation: Any, state: Any) -> jax.Array | None:
    if state is None:
        raise TypeError(f"The allowed actions of {env.name} depend on its state: pass env_state=.")
    return env.action_mask(state)


@jax.jit
def _reset(env: Env, key: jax.Array) -> tuple[Any, Any]:
    start = support.call(env.gymnax_env, "reset", key, env.params)
    space = env.action_space
    action = jnp.zeros(space.low.shape) if isinstance(space, Box) else jnp.int32(0)
    later = jax.eval_shape(lambda: _move(env, key, start[1], action)[:2])
    # A reset often writes 0 where later steps hold floats.
    return jax.tree.map(lambda x, y: jnp.asarray(x, jnp.result_type(x, y)), start, later)


def _move(env: Env, key: jax.Array, state: Any, action: jax.Array) -> tuple[Any, ...]:
    method = "step_env" if support.has_standard_step(env.gymnax_env) else "step"
    return support.call(env.gymnax_env, method, key, state, action, env.params)


@jax.jit
def _step(env: Env, state: Any, action: jax.Array, key: jax.Array, fresh: Any) -> Step:
    if fresh is None:
        observation, following, reward, terminated, truncated, info = _move(env, key, state, action)
        types = jax.eval_shape(env.reset, key)
        observation, following = support.cast_like((observation, following), types)
        final_observation = support.cast_like(info["final_observation"], observation)
        # The state before a reset is lost, but a step with no time limit reaches it again.
        final_state = following
        if support.has_masks(env.gymnax_env):
            final_state = _move(env.replace(time_limit=2**31 - 1), key, state, action)[1]
    else:
        *final, reward, terminated, info = _move(env, key, state, action)
        final_observation, final_state = reached = support.cast_like(tuple(final), fresh)
        truncated = env.gymnax_env.is_truncated(final_state, env.params)
        done = jnp.logical_or(terminated, truncated).reshape(())
        observation, following = jax.tree.map(lambda x, y: jnp.where(done, x, y), fresh, reached)
    final_mask = env.action_mask(final_state)
    return Step(
        observation,
        following,
        jnp.asarray(reward, float).reshape(()),
        jnp.asarray(terminated, bool).reshape(()),
        jnp.asarray(truncated, bool).reshape(()),
        {**info, "final_observation": final_observation, "final_action_mask": final_mask},
    )
