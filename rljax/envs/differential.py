"""The gymnax environment behind `from_ode`."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.checks import as_size, unknown
from rljax.core.function_env import FunctionEnvironment, FunctionState
from rljax.envs.numerics.steppers import STEPPERS


class Equation(NamedTuple):
    """The functions that `from_ode` takes."""

    reset: Callable[..., Any]
    drift: Callable[..., Any]
    reward: Callable[..., Any]
    diffusion: Callable[..., Any] | None = None
    terminated: Callable[..., Any] | None = None
    observe: Callable[..., Any] | None = None


class DifferentialEnvironment(FunctionEnvironment):
    """Integrates an equation, and its reward, over `params.dt` at each step."""

    def __init__(
        self,
        equation: Equation,
        action_space: Any,
        params: Mapping[str, Any],
        method: str,
        substeps: int,
    ) -> None:
        if method not in STEPPERS:
            raise ValueError(unknown("method", method, STEPPERS))
        reset, drift, *_, observe = equation
        super().__init__(reset, drift, observe, None, action_space, None, params)
        self._equation, self._method = equation, method
        self._substeps = as_size("substeps", substeps)

    def reset_env(self, key: jax.Array, params: Any) -> tuple[Any, Any]:
        x = jnp.atleast_1d(jnp.asarray(self._equation.reset(key, params), float))
        state = FunctionState(x, jnp.int32(0))
        return self.get_obs(state, params), state

    def step_env(self, key: jax.Array, state: Any, action: Any, params: Any) -> tuple[Any, ...]:
        equation, dt = self._equation, params.dt / self._substeps

        def rate(y: Any, t: Any) -> tuple[jax.Array, jax.Array]:
            arguments = (y[0], action, t, params)
            drift = _shaped("drift", equation.drift(*arguments), y[0].shape)
            return drift, _shaped("reward", equation.reward(*arguments), ())

        def substep(i: Any, y: Any) -> tuple[jax.Array, jax.Array]:
            t = state.time * params.dt + i * dt
            x, earned = STEPPERS[self._method](rate, y, t, dt)
            if equation.diffusion is not None:
                spread = jnp.asarray(equation.diffusion(y[0], action, t, params), float)
                x += jnp.sqrt(dt) * _noise(jax.random.fold_in(key, i), spread, x)
            return x, earned

        start = (state.value, jnp.zeros(()))
        if self._substeps == 1:
            x, reward = substep(0, start)
        else:
            x, reward = jax.lax.fori_loop(0, self._substeps, substep, start)
        state = FunctionState(x, state.time + 1)
        return self.get_obs(state, params), state, reward, self.is_terminated(state, params), {}

    def is_terminated(self, state: Any, params: Any) -> jax.Array:
        test = self._equation.terminated
        return jnp.asarray(False if test is None else test(state.value, params), bool).reshape(())


def _shaped(name: str, value: Any, shape: tuple[int, ...]) -> jax.Array:
    value = jnp.asarray(value, float)
    if value.shape != shape and not value.size == jnp.empty(shape).size == 1:
        raise ValueError(f"{name} must return shape {shape}, not {value.shape}.")
    return value.reshape(shape)


def _noise(key: jax.Array, spread: jax.Array, x: jax.Array) -> jax.Array:
    if spread.shape[:1] not in ((), x.shape) or spread.ndim > 2:
        raise ValueError(
            f"diffusion must return a number, [{len(x)}] or [{len(x)}, k], not {spread.shape}."
        )
    if spread.ndim == 2:
        return spread @ jax.random.normal(key, spread.shape[1:])
    return spread * jax.random.normal(key, x.shape)
