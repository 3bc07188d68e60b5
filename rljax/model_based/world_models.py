"""Controllers that are trained inside a learned model, and only there."""

from dataclasses import KW_ONLY
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from rljax.control import evolve
from rljax.core.algorithm import Metrics, as_algorithm, unroll
from rljax.core.env import Env
from rljax.core.environment import Environment
from rljax.core.episodes import episode_paths
from rljax.core.fields import Positive, Size, Sizes
from rljax.core.networks import MLP, Actor
from rljax.core.observations import Encoder, Moments
from rljax.core.policies import NetworkPolicy
from rljax.core.struct import struct
from rljax.deep import PPO
from rljax.model_based import agent
from rljax.model_based.agent import ModelBasedSettings, ModelBasedState, ModelPolicy
from rljax.models import LearnedModel, RecurrentModel

_STARTS = 512


@struct
class WorldModelSettings(ModelBasedSettings):
    """The fields of agents that train in imagination, beyond those of `ModelBasedSettings`.

    Attributes:
        horizon: The length of an imagined episode, which starts from a state that was really met.
        stochastic: Whether imagined steps are sampled, or follow the model's mean.
    """

    _: KW_ONLY
    model: Any = RecurrentModel()
    rollout_length: Size = 500
    warmup_steps: Positive = 500
    horizon: Size = 100
    stochastic: bool = True


def _dream(algo: WorldModelSettings, learned: LearnedModel, starts: Any, env: Environment) -> Env:
    settings = {"time_limit": algo.horizon, "stochastic": algo.stochastic}
    return learned.as_env(starts, discount=env.discount, **settings)  # type: ignore[arg-type]


def _experience(algo: Any, state: ModelBasedState, env: Environment) -> tuple[Any, ...]:
    """Act, refit the model, and give the state, the model as an environment, a key and metrics."""
    state, metrics = agent.collect(algo, state, env)
    state, losses = agent.refit(algo, state, env)
    key, start_key, dream_key = jax.random.split(state.key, 3)
    learned = agent.learned_model(algo, env, state.weights)
    dream = _dream(algo, learned, learned.situations(state.replay, start_key, _STARTS), env)
    return state._replace(key=key), dream, dream_key, metrics | losses


@struct
class WorldModel(WorldModelSettings):
    """Encode the observations, model them with a memory, and evolve a small controller in that.

    Ha and Schmidhuber, "World models" (2018), with their loop that gathers new data with the
    controller. Shared fields: `WorldModelSettings`.

    Attributes:
        hidden_sizes: The controller's. With none it is linear in the state and the memory.
        population: The candidates of one generation. Each plays the same `episodes`.
        generations: Those between two fits of the model.
        std: The spread of the first generation's weights around the controller's.
    """

    _: KW_ONLY
    hidden_sizes: Sizes = ()
    population: Size = 32
    generations: Size = 20
    episodes: Size = 16
    std: Positive = 0.3

    def _actor(self) -> Actor:
        return Actor(MLP(self.hidden_sizes, nn.tanh))

    def _controller(self, learned: LearnedModel, params: Any) -> NetworkPolicy:
        (mean, std), memory = learned.weights.states, learned.reset()
        variance = jnp.concatenate([std**2, jnp.ones_like(memory)])
        moments = Moments(jnp.ones(()), [jnp.concatenate([mean, memory])], [variance])
        encoder = Encoder((variance.shape,), (0,), moments)
        return NetworkPolicy(self._actor(), params, encoder, learned.action_space)

    def init(self, key: jax.Array, env: Environment) -> ModelBasedState:
        """A fresh model and controller, and an empty buffer."""

        def controller(key: jax.Array, learned: LearnedModel) -> Any:
            situation = jnp.zeros((1, learned.state_size + len(learned.reset())))
            return self._actor().init(key, situation, learned.action_space)

        return agent.start(self, key, env, controller)

    def policy(self, state: ModelBasedState, env: Environment) -> ModelPolicy:
        """The controller, behind the encoder and the memory."""
        learned = agent.learned_model(self, env, state.weights)
        return ModelPolicy(learned, _Greedy(self._controller(learned, state.controller)))

    def step(self, state: ModelBasedState, env: Environment) -> tuple[ModelBasedState, Metrics]:
        """Act for one rollout, refit the model, and evolve the controller in it."""
        state, dream, key, metrics = _experience(self, state, env)
        evolution_key, episode_key = jax.random.split(key)
        start, unravel = ravel_pytree(state.controller)

        def loss(weights: jax.Array) -> jax.Array:
            controller = self._controller(dream.params.learned, unravel(weights))
            paths = episode_paths(dream, controller, episode_key, self.episodes, self.horizon)
            return -jnp.mean(paths.rewards @ env.discount ** jnp.arange(self.horizon))

        sizes: Any = {"samples": self.population, "iterations": self.generations}
        found = evolve(loss, evolution_key, start, std=self.std, **sizes)
        state = state._replace(controller=unravel(found.search.mean))
        return state, metrics | {"imagined_return": -found.cost}


@struct
class _Greedy:
    """A policy that always takes its best action."""

    policy: Any

    def reset(self, key: jax.Array) -> Any:
        return self.policy.reset(key)

    def act(self, *arguments: Any, greedy: bool = True) -> Any:
        return self.policy.act(*arguments, greedy=True)


@struct
class Dreamer(WorldModelSettings):
    """Train an actor-critic on short imagined rollouts from states that were really met.

    After Hafner et al., "Dream to control" (2020): the critic learns λ-returns in the model, and
    stands for what lies beyond the horizon. Shared fields: `WorldModelSettings`.

    Attributes:
        learner: Any learner of rljax. Its schedules count imagined steps. For the paper's gradient
            through the dynamics, wrap it in `WithSimulatorGradients`.
        iterations: The learner's, between two fits of the model.
    """

    learner: Any = PPO(num_envs=64, rollout_length=16, batch_size=256, normalize_observations=True)
    _: KW_ONLY
    horizon: Size = 16
    iterations: Size = 20

    def __post_init__(self) -> None:
        as_algorithm(self.learner)

    def _anywhere(self, learned: LearnedModel, env: Environment) -> Env:
        return _dream(self, learned, jnp.zeros(learned.state_size), env)

    def init(self, key: jax.Array, env: Environment) -> ModelBasedState:
        """A fresh model and learner, and an empty buffer."""
        return agent.start(
            self,
            key,
            env,
            lambda key, learned: self.learner.init(key, self._anywhere(learned, env)),
        )

    def policy(self, state: ModelBasedState, env: Environment) -> ModelPolicy:
        """The learner's policy, behind the encoder and the memory."""
        learned = agent.learned_model(self, env, state.weights)
        actor = self.learner.policy(state.controller, self._anywhere(learned, env))
        return ModelPolicy(learned, actor)

    def step(self, state: ModelBasedState, env: Environment) -> tuple[ModelBasedState, Metrics]:
        """Act for one rollout, refit the model, and let the learner iterate in it."""
        state, dream, _, metrics = _experience(self, state, env)
        controller, imagined = unroll(self.learner, dream, state.controller, self.iterations)
        metrics |= {f"imagined_{name}": jnp.nanmean(values) for name, values in imagined.items()}
        return state._replace(controller=controller), metrics
