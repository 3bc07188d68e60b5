"""An environment as the three functions of a `Problem`.

The state vector is the numbers in the environment's state, then the weight of the next reward:
the discount so far, or 0 once the episode has terminated.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rljax.core.backend import is_key
from rljax.core.env import Env
from rljax.core.random import as_key
from rljax.core.spaces import Box
from rljax.core.struct import struct


@struct
class Model:
    """The `params` of a problem that is made from an environment."""

    env: Env
    key: jax.Array
    final_cost: Callable[..., Any] | None

    def as_vector(self, state: Any) -> Any:
        """The vector for a state of the environment. A vector is returned as it is."""
        if isinstance(state, jax.Array | np.ndarray | list):
            size = sum(leaf.size for leaf in jax.tree.leaves(self._shapes())) + 1
            if np.shape(state) != (size,):
                raise ValueError(
                    f"x0 must be a state of {self.env.name}, as in `_, x0 = env.reset(key)`, "
                    f"or a row of a plan's states, not an array of shape {np.shape(state)}."
                )
            return state
        return _flatten(state, 1.0)

    def unflatten(self, x: jax.Array) -> Any:
        """The environment's state in a vector."""
        shapes, structure = jax.tree.flatten(self._shapes())
        parts = jnp.split(x, np.cumsum([leaf.size for leaf in shapes]))
        leaves = [p.reshape(s.shape).astype(s.dtype) for p, s in zip(parts, shapes, strict=False)]
        return jax.tree.unflatten(structure, leaves)

    def _shapes(self) -> Any:
        return jax.eval_shape(Env.reset, self.env, self.key)[1]


def _flatten(state: Any, weight: Any) -> jax.Array:
    leaves = [*jax.tree.leaves(state), weight]
    return jnp.concatenate([jnp.asarray(leaf, float).ravel() for leaf in leaves])


def as_model(env: Env, final_cost: Any, key: Any) -> tuple[Model, Any]:
    """Check that an environment can be planned in, and give its model and its action bounds."""
    if getattr(env, "is_external", False):
        raise TypeError(
            f"{env.name} runs outside JAX, so a planner can neither copy its state nor "
            "differentiate it. Plan in a model of it."
        )
    if not isinstance(env, Env) or not isinstance(env.action_space, Box):
        raise TypeError(
            "A Problem needs an rljax.Env with continuous actions. For discrete actions, "
            "use rljax.search; for a name, rljax.make."
        )
    model = Model(env.with_gradients() if env.is_differentiable else env, as_key(key), final_cost)
    if any(map(is_key, jax.tree.leaves(model._shapes()))):
        raise TypeError(f"The state of {env.name} holds a random key. Use the key of its step.")
    return model, (env.action_space.low.ravel(), env.action_space.high.ravel())


def _step(x: jax.Array, u: jax.Array, t: jax.Array, model: Model) -> tuple[Any, Any, Any]:
    action = u.reshape(model.env.action_space.shape)
    return model.env.transition(model.unflatten(x), action, jax.random.fold_in(model.key, t))


def dynamics(x: jax.Array, u: jax.Array, t: jax.Array, model: Model) -> jax.Array:
    """One step, after which a state that has terminated stays as it is."""
    state, _, terminated = _step(x, u, t, model)
    weight = jnp.where(terminated, 0, model.env.discount * x[-1])
    return jnp.where(x[-1] > 0, _flatten(state, weight), x)


def cost(x: jax.Array, u: jax.Array, t: jax.Array, model: Model) -> jax.Array:
    """Minus the discounted reward."""
    return jnp.where(x[-1] > 0, -x[-1] * _step(x, u, t, model)[1], 0)


def final_cost(x: jax.Array, model: Model) -> Any:
    """The user's, discounted."""
    if model.final_cost is None:
        return 0.0
    beyond = model.final_cost(model.unflatten(x), model.env.params)
    return jnp.where(x[-1] > 0, x[-1] * beyond, 0)
