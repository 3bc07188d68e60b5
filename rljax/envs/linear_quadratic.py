"""A linear system with a quadratic cost, whose optimal policy is known exactly."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces

from rljax.core.function_env import FunctionEnvironment
from rljax.core.spaces import Box

_DOUBLE_INTEGRATOR = {
    "A": [[1.0, 0.1], [0.0, 1.0]],
    "B": [[0.005], [0.1]],
    "Q": np.eye(2),
    "R": [[0.1]],
    "noise": 0.0,
    "start_spread": 1.0,
}


def _reset(key: jax.Array, params: Any) -> jax.Array:
    shapes = {name: jnp.shape(params[name]) for name in "ABQR"}
    n, m = (*shapes["B"], 0, 0)[:2]
    if shapes != {"A": (n, n), "B": (n, m), "Q": (n, n), "R": (m, m)}:
        raise ValueError(f"A, B, Q and R must be [n, n], [n, m], [n, n] and [m, m], not {shapes}.")
    return params.start_spread * jax.random.normal(key, (n,))


def _step(key: jax.Array, x: jax.Array, u: jax.Array, params: Any) -> tuple[Any, ...]:
    following = params.A @ x + params.B @ u + params.noise * jax.random.normal(key, x.shape)
    return following, -(x @ params.Q @ x + u @ params.R @ u) / 2, False


class LinearQuadratic(FunctionEnvironment):
    """x' = A x + B u + noise · N(0, I), with reward -(xᵀQx + uᵀRu) / 2 and no limit on u.

    It starts from N(0, start_spread² I). The matrices may have any size.
    """

    def __init__(self) -> None:
        anything = Box(-np.inf, np.inf, (1,))
        super().__init__(_reset, _step, None, None, anything, None, _DOUBLE_INTEGRATOR)

    def action_space(self, params: Any = None) -> Any:
        return spaces.Box(-np.inf, np.inf, jnp.shape((params or self.default_params).B)[-1:])

    @property
    def name(self) -> str:
        return "LinearQuadratic-v0"
