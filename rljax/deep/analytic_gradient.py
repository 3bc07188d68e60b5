"""Training a policy by differentiating through the simulator."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from rljax.core.algorithm import Metrics
from rljax.core.cells import Cell
from rljax.core.descent import Learner, fit
from rljax.core.environment import Environment
from rljax.core.fields import Fraction, Positive, Rate, Size
from rljax.core.networks import Critic, DeterministicActor
from rljax.core.observations import Encoder
from rljax.core.policies import NetworkPolicy
from rljax.core.returns import RewardScale, discounted_sums, gae, td_target
from rljax.core.rollout import (
    Episode,
    Transition,
    episode_metrics,
    merge_time_and_envs,
    rollout,
    start_episodes,
)
from rljax.core.spaces import Box, require_space
from rljax.core.struct import struct
from rljax.deep import settings
from rljax.deep.settings import DeepSettings, optimizer_at


class AnalyticState(NamedTuple):
    """All that changes in a run. What is not used is None."""

    actor: Learner
    critic: Any
    encoder: Encoder
    reward_scale: RewardScale | None
    episodes: Episode
    steps: jax.Array
    key: jax.Array


class Window(NamedTuple):
    """A few steps of each episode, [T, num_envs, ...], and the episodes after them."""

    episodes: Episode
    seen: Transition
    reward_scale: RewardScale | None


@struct
class AnalyticPolicyGradient(DeepSettings):
    """θ ← θ + α ∇ [Σ_{t<H} γ^t r(s_t, μ(s_t)) + γ^H V(s_H)], differentiated through the steps.

    Episodes go on from one window of H = `rollout_length` steps to the next, but gradients do not.
    A window as long as the episode gives the exact gradient. A short one is cheap, and tames
    chaos, but is short-sighted unless it ends in a critic V, as in Xu et al., "Accelerated policy
    learning with parallel differentiable simulation" (2022). A gradient that is not finite is
    skipped, and counted in the metric "skipped". Shared fields: `DeepSettings`.

    Attributes:
        bootstrap: Whether to learn V, by TD(λ). Otherwise it is 0.
    """

    _: KW_ONLY
    learning_rate: Rate = 3e-3
    bootstrap: bool = False
    critic_learning_rate: Rate = 3e-3
    critic_epochs: Size = 4
    gae_lambda: Fraction = 0.95
    critic_network: nn.Module | None = None
    rollout_length: Size = 32
    max_grad_norm: Positive | None = 1.0
    normalize_rewards: bool = True

    def __post_init__(self) -> None:
        if self.noise_correlation is not None:
            raise ValueError("AnalyticPolicyGradient adds no noise: leave noise_correlation out.")

    def init(self, key: jax.Array, env: Environment, policy: Any = None) -> AnalyticState:
        """Fresh networks and episodes. The actor starts as `policy`, if one is given."""
        key, actor_key, critic_key, episode_key = jax.random.split(key, 4)
        episodes = start_episodes(differentiable(self, env), episode_key, self.num_envs)
        policy = settings.initial_policy(self, self._actor, actor_key, env, policy)
        actor, critic = Learner.start(policy.params, optimizer_at(self, self.learning_rate)), None
        if self.bootstrap:
            params = self._critic.init(critic_key, settings.example_inputs(env, policy.encoder))
            critic = Learner.start(params, optimizer_at(self, self.critic_learning_rate))
        scale = RewardScale.start(self.num_envs) if self.normalize_rewards else None
        steps = jnp.zeros((), int)
        return AnalyticState(actor, critic, policy.encoder, scale, episodes, steps, key)

    def policy(self, state: AnalyticState, env: Environment) -> NetworkPolicy:
        """The actor, with the observation statistics as they stand."""
        return NetworkPolicy(self._actor, state.actor.params, state.encoder, env.action_space)

    def step(self, state: AnalyticState, env: Environment) -> tuple[AnalyticState, Metrics]:
        """Simulate one window, and climb the gradient of its return."""
        key, rollout_key, critic_key = jax.random.split(state.key, 3)

        def value(params: Any, observations: Any, shape: tuple[int, ...]) -> jax.Array:
            """Of a field of cells, it is the mean over them."""
            values: Any = self._critic.apply(params, state.encoder(observations))
            return values.reshape(*shape, -1).mean(-1)

        def present_value(observations: Any) -> jax.Array:
            return value(state.critic.params, observations, (self.rollout_length, self.num_envs))

        gradient, (episodes, seen, scale), metrics = window_gradient(
            self.policy(state, env),
            env,
            (state.episodes, state.reward_scale),
            rollout_key,
            self.rollout_length,
            present_value if self.bootstrap else None,
        )
        moved = state.actor.descend(gradient, optimizer_at(self, self.learning_rate, state.steps))
        actor = jax.tree.map(lambda x, y: jnp.where(metrics["skipped"], x, y), state.actor, moved)

        critic = state.critic
        if self.bootstrap:
            values, next_values = map(present_value, (seen.observation, seen.next_observation))
            flags = (seen.terminated, seen.truncated, env.discount, self.gae_lambda)
            targets = values + gae(seen.reward, values, next_values, *flags)
            critic, metrics["critic_loss"] = fit(
                lambda params, batch: (value(params, batch[0], batch[1].shape) - batch[1]) ** 2,
                critic,
                optimizer_at(self, self.critic_learning_rate, state.steps),
                merge_time_and_envs((seen.observation, targets)),
                critic_key,
                epochs=self.critic_epochs,
                batch_size=self.batch_size,
            )
        encoder, steps = state.encoder.update(seen.observation), state.steps + seen.reward.size
        state = AnalyticState(actor, critic, encoder, scale, episodes, steps, key)
        return state, episode_metrics(*seen.endings) | metrics

    @property
    def _actor(self) -> DeterministicActor:
        return DeterministicActor(settings.actor_body(self))

    @property
    def _critic(self) -> Critic:
        return Critic(settings.critic_body(self))


def differentiable(user: Any, env: Any) -> Any:
    """The environment whose steps pass gradients on. For a cell, it is the whole field."""
    require_space(user, "actions", env.action_space, Box, "Use DQN or PPO alone.")
    return (env.env if isinstance(env, Cell) else env).with_gradients()


def window_gradient(
    policy: NetworkPolicy,
    env: Any,
    start: tuple[Episode, RewardScale | None],
    key: jax.Array,
    length: int,
    value: Callable[[Any], jax.Array] | None = None,
) -> tuple[Any, Window, Metrics]:
    """The gradient in the weights of minus the return per step, under the policy's best actions.

    It is 0 where it would not be finite. The window's rewards come out scaled.
    """
    (episodes, scale), world = start, differentiable(policy, env)

    def loss(params: Any) -> tuple[jax.Array, Window]:
        own = settings.with_params(policy, params)
        acting = env.for_all_cells(own) if isinstance(env, Cell) else own
        after, seen = rollout(world, acting, episodes, key, length, greedy=True)
        new_scale = scale
        if scale is not None:
            rewards = jax.lax.stop_gradient(jnp.where(jnp.isfinite(seen.reward), seen.reward, 0))
            new_scale = scale.update(rewards, seen.done, env.discount)
            seen = seen._replace(reward=new_scale(seen.reward))
        ends, rewards = seen.done.at[-1].set(True), seen.reward
        if value is not None:
            beyond = jnp.where(ends, value(seen.next_observation), 0)
            rewards = td_target(rewards, beyond, seen.terminated, env.discount)
        returns = discounted_sums(rewards, ends, env.discount)
        starts = jnp.roll(ends, 1, axis=0)
        return -jnp.where(starts, returns, 0).mean(), Window(after, seen, new_scale)

    gradient, window = jax.grad(loss, has_aux=True)(policy.params)
    norm = jnp.sqrt(sum(jnp.sum(x**2) for x in jax.tree.leaves(gradient)))
    skipped = ~jnp.isfinite(norm)
    gradient = jax.tree.map(lambda x: jnp.where(skipped, 0, x), gradient)
    return gradient, window, {"gradient_norm": norm, "skipped": skipped.astype(float)}
