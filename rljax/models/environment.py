"""A learned model as a gymnax environment. Importing this loads gymnax."""

from typing import Any

import jax
import jax.numpy as jnp

from rljax.core.env import Env
from rljax.core.function_env import FunctionEnvironment, FunctionState, Params, to_gymnax


def _reset(key: jax.Array, params: Any) -> jax.Array:
    return params.starts[jax.random.randint(key, (), 0, len(params.starts))]


def _sampled_step(key: jax.Array, situation: jax.Array, action: Any, params: Any) -> Any:
    outcome_key, end_key = jax.random.split(key)
    following, reward, ending = params.learned.advance(situation, action, outcome_key)
    return following, reward, jax.random.uniform(end_key) < ending


def _mean_step(key: jax.Array, situation: jax.Array, action: Any, params: Any) -> Any:
    following, reward, ending = params.learned.advance(situation, action)
    return following, reward, ending > 0.5


class ModelEnvironment(FunctionEnvironment):
    """Its parameters are the learned model and the starts, so new weights do not compile again."""

    def __init__(self, stochastic: bool) -> None:
        super().__init__(
            _reset, _sampled_step if stochastic else _mean_step, None, None, 1, None, {}
        )

    def action_space(self, params: Any = None) -> Any:
        return to_gymnax(params.learned.action_space)

    @property
    def name(self) -> str:
        return "LearnedModel"


def as_env(learned: Any, starts: Any, discount: Any, time_limit: Any, stochastic: bool) -> Env:
    """See `LearnedModel.as_env`."""
    starts, memory = jnp.atleast_2d(jnp.asarray(starts, float)), learned.reset()
    if starts.ndim == 2 and starts.shape[1] == learned.state_size:
        starts = jnp.concatenate([starts, jnp.tile(memory, (len(starts), 1))], axis=1)
    if starts.shape[1:] != (learned.state_size + len(memory),) or not len(starts):
        raise ValueError(
            f"starts must be rows of {learned.state_size} numbers, but has shape {starts.shape}."
        )
    params = Params(max_steps_in_episode=200, learned=learned, starts=starts)
    return Env(ModelEnvironment(stochastic), params, discount).replace(time_limit=time_limit)


def env_state(situation: jax.Array) -> FunctionState:
    """The environment's own state, from which a search starts."""
    return FunctionState(situation, jnp.int32(0))
