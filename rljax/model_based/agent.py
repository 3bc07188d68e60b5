"""What agents with a learned model share: act, keep the steps, and refit the model to them."""

from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from rljax.core.algorithm import Metrics
from rljax.core.environment import Environment
from rljax.core.fields import NonNegative, Probability, Size
from rljax.core.observations import Encoder
from rljax.core.replay import Replay
from rljax.core.rollout import Episode, episode_metrics, rollout, start_episodes
from rljax.core.schedules import rate_at
from rljax.core.spaces import Discrete
from rljax.core.struct import struct
from rljax.models import LearnedModel, MLPModel, Termination
from rljax.models.data import empty_replay, from_rollout
from rljax.models.learned import unfitted


@struct
class ModelBasedSettings:
    """The fields of every agent that acts through its model.

    Attributes:
        model: The kind of model, from `rljax.models`.
        autoencoder: `models.POD` or `models.Autoencoder`, to model a smaller state.
        termination: None saves its cost where episodes never terminate.
        rollout_length: The steps that each environment takes between two fits.
        warmup_steps: The first steps, which are random. They round up to whole iterations.
        action_noise: Later exploration: a standard deviation in half-widths of the box, or the
            chance of a random discrete action.
    """

    _: KW_ONLY
    model: Any = MLPModel()
    autoencoder: Any = None
    termination: Any = Termination()
    num_envs: Size = 1
    rollout_length: Size = 200
    buffer_size: Size = 10_000
    warmup_steps: NonNegative = 200
    action_noise: Probability = 0.1

    @property
    def steps_per_iteration(self) -> int:
        """The real steps in one iteration. Those in the model do not count."""
        return self.num_envs * self.rollout_length


class Memory(NamedTuple):
    """The model's memory before the last step, that step, and the controller's own memory."""

    model: jax.Array
    state: jax.Array
    action: jax.Array
    has_acted: jax.Array
    controller: Any


@struct
class ModelPolicy:
    """Runs, in the real environment, a policy that was made for `learned.as_env(...)`.

    It encodes each observation and keeps the model's memory up to date, so the controller sees
    what it would see in the model.

    Attributes:
        action_noise: What is added when it is not greedy. See `ModelBasedSettings`.
        is_random: Whether it then ignores the controller altogether.
    """

    learned: LearnedModel
    controller: Any
    action_noise: Any = 0.0
    is_random: Any = False

    def reset(self, key: jax.Array) -> Memory:
        """Nothing has been seen."""
        state, action = jnp.zeros(self.learned.state_size), self._random_action(key) * 0
        own = self.controller.reset(key)
        return Memory(self.learned.reset(), state, action, jnp.array(False), own)

    def act(
        self, memory: Memory, key: jax.Array, observation: Any, env_state: Any, greedy: bool = True
    ) -> tuple[jax.Array, Memory]:
        """An action within the bounds, and the new memory."""
        from rljax.models.environment import env_state as as_env_state

        key, random_key, noise_key = jax.random.split(key, 3)
        state, space = self.learned.encode(observation), self.learned.action_space
        recalled = self.learned.remember(memory.model, memory.state, memory.action, state)
        recalled = jnp.where(memory.has_acted, recalled, memory.model)
        situation = jnp.concatenate([state, recalled])

        def decide() -> tuple[jax.Array, Any]:
            seen = (situation, as_env_state(situation))
            action, own = self.controller.act(memory.controller, key, *seen, greedy=greedy)
            return jnp.asarray(action, memory.action.dtype).reshape(memory.action.shape), own

        if greedy:
            action, own = decide()
        else:
            random = self._random_action(random_key)
            action, own = jax.lax.cond(self.is_random, lambda: (random, memory.controller), decide)
            if isinstance(space, Discrete):
                action = jnp.where(
                    jax.random.uniform(noise_key) < self.action_noise, random, action
                )
            else:
                std = self.action_noise * space.center_and_radius()[1]
                action = space.clip(action + std * jax.random.normal(noise_key, action.shape))
        return action, Memory(recalled, state, action, jnp.array(True), own)

    def _random_action(self, key: jax.Array) -> jax.Array:
        space = self.learned.action_space
        if isinstance(space, Discrete):
            return jax.random.randint(key, (), 0, space.n, jnp.int32)
        center, radius = space.center_and_radius()
        return center + radius * jax.random.uniform(key, center.shape, minval=-1)


class ModelBasedState(NamedTuple):
    """All that changes in a run. `controller` is None for a planner."""

    weights: Any
    controller: Any
    replay: Replay
    episodes: Episode
    steps: jax.Array
    key: jax.Array


def learned_model(algo: Any, env: Environment, weights: Any = None) -> Any:
    """The algorithm's model with these weights."""
    parts = (algo.model, getattr(algo, "autoencoder", None), algo.termination, env.action_space)
    learned: Any = unfitted(*parts)
    return learned.replace(weights=weights)


def start_model(algo: Any, key: jax.Array, env: Environment) -> tuple[Any, Replay]:
    """Check that the environment can be modelled, and give fresh weights and an empty buffer."""
    name, encoder = type(algo).__name__, Encoder.of(env)
    if any(encoder.categories):
        raise TypeError(
            f"{name} models real observations, and these are discrete. "
            "Use DynaQ, or MDP.from_transitions and rljax.solve."
        )
    if env.mask_lookup() is not None:
        raise TypeError(f"{name} cannot learn which actions are allowed, and these are masked.")
    size = sum(jnp.empty(shape).size for shape in encoder.shapes)
    weights = learned_model(algo, env).init(key, size).weights
    return weights, empty_replay(size, env.action_space, algo.buffer_size)


def start(algo: Any, key: jax.Array, env: Environment, controller: Any = None) -> ModelBasedState:
    """A fresh model, `controller(key, learned)` if there is one to train, and fresh episodes."""
    key, model_key, controller_key, episode_key = jax.random.split(key, 4)
    weights, replay = start_model(algo, model_key, env)
    first = controller and controller(controller_key, learned_model(algo, env, weights))
    state = ModelBasedState(weights, first, replay, None, jnp.zeros((), int), key)  # type: ignore[arg-type]
    episodes = start_episodes(env, episode_key, algo.num_envs, algo.policy(state, env))
    return state._replace(episodes=episodes)


def collect(algo: Any, state: ModelBasedState, env: Environment) -> tuple[ModelBasedState, Metrics]:
    """Explore with the algorithm's policy, and keep the steps."""
    key, rollout_key = jax.random.split(state.key)
    explorer = algo.policy(state, env).replace(
        action_noise=rate_at(algo.action_noise, state.steps),
        is_random=state.steps < algo.warmup_steps,
    )
    episodes, seen = rollout(env, explorer, state.episodes, rollout_key, algo.rollout_length)
    replay = state.replay.add(from_rollout(seen, env.action_space))
    state = state._replace(
        replay=replay, episodes=episodes, steps=state.steps + seen.reward.size, key=key
    )
    return state, episode_metrics(*seen.endings)


def refit(algo: Any, state: Any, env: Environment) -> tuple[Any, Metrics]:
    """Fit the model to all the steps that are kept."""
    key, fit_key = jax.random.split(state.key)
    learned, metrics = learned_model(algo, env, state.weights).refit(state.replay, fit_key)
    return state._replace(weights=learned.weights, key=key), metrics


def observation_in(env: Environment, vector: jax.Array) -> Any:
    """The observation, in its own shape, with which a vector of a model's begins."""
    shapes = jax.eval_shape(env.reset, jax.random.key(0))[0]
    flat, unravel = ravel_pytree(jax.tree.map(lambda x: jnp.zeros(x.shape), shapes))
    return unravel(vector[: len(flat)])
