"""Guided policy search for discrete actions: Monte Carlo tree search teaches a softmax policy."""

from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import Partial

from rljax.core.algorithm import Metrics
from rljax.core.environment import Environment
from rljax.core.fields import NonNegative, Size
from rljax.core.mdp import MDP
from rljax.core.policies import NetworkPolicy
from rljax.core.replay import Replay
from rljax.core.rollout import (
    Episode,
    episode_metrics,
    merge_time_and_envs,
    rollout,
    start_episodes,
)
from rljax.core.spaces import Discrete, require_space
from rljax.core.struct import struct
from rljax.imitation.cloning import Student, SupervisedSettings
from rljax.model_based import agent
from rljax.models import MLPModel, Termination
from rljax.models.data import from_rollout
from rljax.search import mcts

# The share of the prior that is uniform, so that a policy that is sure and wrong gets corrected.
_UNIFORM_SHARE = 0.5


class GuidedTreeState(NamedTuple):
    """All that changes in a run. With no model to learn, `weights` and `replay` are None."""

    student: Student
    weights: Any
    replay: Replay | None
    episodes: Episode
    steps: jax.Array
    key: jax.Array


@struct
class GuidedTreeSearch(SupervisedSettings):
    """Search from states that the policy has met, and fit the policy to the searches' visits.

    Anthony, Tian and Barber, "Thinking fast and slow with deep learning and tree search" (2017).
    The policy is the search's prior, which holds the two near each other. Shared fields:
    `SupervisedSettings`.

    Attributes:
        model: Any of `rljax.models`, or None to search the true MDP or environment. An
            environment's states do not give their observations, so that search has no prior.
        max_depth: The steps that a search looks ahead, its random rollouts included.
        exploration: That of `mcts`.
    """

    _: KW_ONLY
    model: Any = MLPModel()
    termination: Any = Termination()
    num_envs: Size = 8
    rollout_length: Size = 64
    buffer_size: Size = 20_000
    simulations: Size = 32
    max_depth: Size = 30
    exploration: NonNegative = 1.0

    @property
    def steps_per_iteration(self) -> int:
        """The real steps in one iteration, which has as many searches."""
        return self.num_envs * self.rollout_length

    def init(self, key: jax.Array, env: Environment, policy: Any = None) -> GuidedTreeState:
        """A fresh model, and a network that is fresh or is `policy`."""
        require_space(self, "actions", env.action_space, Discrete, "Use GuidedPolicySearch.")
        if isinstance(env, MDP) and self.model is not None:
            raise TypeError("An MDP is its own model: pass model=None.")
        key, student_key, model_key, episode_key = jax.random.split(key, 4)
        weights = replay = None
        if self.model is not None:
            weights, replay = agent.start_model(self, model_key, env)
        episodes = start_episodes(env, episode_key, self.num_envs)
        student = Student.start(self, student_key, env, policy)
        return GuidedTreeState(student, weights, replay, episodes, jnp.zeros((), int), key)

    def policy(self, state: GuidedTreeState, env: Environment) -> NetworkPolicy:
        """The softmax policy, which acts with no search."""
        return state.student.policy(self, env)

    def step(self, state: GuidedTreeState, env: Environment) -> tuple[GuidedTreeState, Metrics]:
        """Run the policy, fit the model, search, and fit the policy."""
        key, rollout_key, root_key, search_key, fit_key = jax.random.split(state.key, 5)
        policy, count = self.policy(state, env), self.steps_per_iteration
        episodes, seen = rollout(env, policy, state.episodes, rollout_key, self.rollout_length)
        state, metrics = state._replace(episodes=episodes, key=key), episode_metrics(*seen.endings)
        if state.replay is None:
            met = merge_time_and_envs((seen.env_state, seen.observation, seen.action_mask))
            model, (roots, observations, masks) = env, met
            prior = Partial(_prior, policy) if isinstance(env, MDP) else None
        else:
            from rljax.models.environment import env_state

            replay = state.replay.add(from_rollout(seen, env.action_space))
            state, losses = agent.refit(self, state._replace(replay=replay), env)
            learned, metrics = agent.learned_model(self, env, state.weights), metrics | losses
            situations = learned.situations(replay, root_key, count)
            model = learned.as_env(situations, discount=env.discount, stochastic=False)
            roots, masks = jax.vmap(env_state)(situations), None
            observations = jax.vmap(lambda x: agent.observation_in(env, x))(situations)
            prior = Partial(lambda state: _prior(policy, agent.observation_in(env, state.value)))

        def visits(key: jax.Array, root: Any) -> jax.Array:
            options = {name: getattr(self, name) for name in ("max_depth", "exploration")}
            found = mcts(model, key, root, simulations=self.simulations, prior=prior, **options)
            return found.visits / self.simulations

        targets = jax.vmap(visits)(jax.random.split(search_key, count), roots)
        student, examples = (
            state.student.having_seen(seen.observation),
            (observations, masks, targets),
        )
        student, loss = student.taught(self, env, _cross_entropy, examples, fit_key, state.steps)
        state = state._replace(student=student, steps=state.steps + count)
        return state, metrics | {"imitation_loss": loss}


def _prior(policy: Any, observation: Any) -> jax.Array:
    chances = policy.distribution(observation).probabilities()
    return (1 - _UNIFORM_SHARE) * chances + _UNIFORM_SHARE / len(chances)


def _cross_entropy(policy: Any, observations: Any, masks: Any, targets: jax.Array) -> jax.Array:
    return -(targets * jax.nn.log_softmax(policy.distribution(observations, masks).logits)).sum(-1)
