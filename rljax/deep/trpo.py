"""Trust region policy optimisation."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from rljax.core.algorithm import Metrics
from rljax.core.descent import Learner, fit
from rljax.core.environment import Environment
from rljax.core.fields import Fraction, NonNegative, Rate, Size, Sizes
from rljax.core.networks import MLP, Actor, Critic
from rljax.core.observations import Encoder
from rljax.core.policies import NetworkPolicy
from rljax.core.returns import gae, standardize
from rljax.core.rollout import (
    Episode,
    Transition,
    episode_metrics,
    merge_time_and_envs,
    rollout,
    start_episodes,
)
from rljax.core.schedules import rate_at
from rljax.core.struct import struct
from rljax.core.trust_region import fisher_product, line_search, natural_step


class TRPOState(NamedTuple):
    """All that changes in a run of TRPO."""

    actor_params: Any
    critic: Learner
    encoder: Encoder
    episodes: Episode
    steps: jax.Array
    key: jax.Array


@struct
class TRPO:
    """Maximise E[π(a|s) / π_old(a|s) · A(s, a)] subject to E[KL(π_old ‖ π)] ≤ `max_kl`.

    Schulman et al., "Trust region policy optimization" (2015), with GAE from a learned critic.
    The policy is categorical or Gaussian, as the actions require.

    Attributes:
        max_kl: The size of the trust region.
        cg_damping: What is added to the diagonal of the Fisher matrix.
        line_search_shrink: The factor by which a refused step is shortened.
        line_search_steps: The lengths to try before the old policy is kept.
        batch_size: The samples in one gradient step of the critic.
        optimizer: The critic's optimiser, as a function of the learning rate.
        network: A flax module to use in place of the MLP. Actor and critic each get their own.
        critic_network: A different module for the critic.
    """

    max_kl: Rate = 0.01
    gae_lambda: Fraction = 0.95
    num_envs: Size = 16
    rollout_length: Size = 64
    cg_iterations: Size = 10
    cg_damping: NonNegative = 0.1
    line_search_shrink: Fraction = 0.8
    line_search_steps: Size = 10
    critic_learning_rate: Rate = 3e-3
    critic_epochs: Size = 5
    batch_size: Size = 128
    optimizer: Callable[..., optax.GradientTransformation] = optax.adam
    normalize_observations: bool = False
    hidden_sizes: Sizes = (64, 64)
    network: nn.Module | None = None
    critic_network: nn.Module | None = None

    @property
    def steps_per_iteration(self) -> int:
        """The environment steps in one iteration."""
        return self.num_envs * self.rollout_length

    @property
    def _actor(self) -> Actor:
        return Actor(self.network or MLP(self.hidden_sizes))

    @property
    def _critic(self) -> Critic:
        return Critic(self.critic_network or self.network or MLP(self.hidden_sizes))

    def init(self, key: jax.Array, env: Environment) -> TRPOState:
        """Fresh networks and episodes."""
        key, actor_key, critic_key, episode_key = jax.random.split(key, 4)
        episodes = start_episodes(env, episode_key, self.num_envs)
        encoder = Encoder.of(env, self.normalize_observations)
        inputs, steps = encoder(episodes.observation), jnp.zeros((), int)
        actor_params = self._actor.init(actor_key, inputs, env.action_space)
        critic = Learner.start(self._critic.init(critic_key, inputs), self._optimizer(steps))
        return TRPOState(actor_params, critic, encoder, episodes, steps, key)

    def step(self, state: TRPOState, env: Environment) -> tuple[TRPOState, Metrics]:
        """Collect a rollout, take one constrained step of the policy, and fit the critic."""
        key, rollout_key, fit_key = jax.random.split(state.key, 3)
        policy = self.policy(state, env)
        episodes, seen = rollout(env, policy, state.episodes, rollout_key, self.rollout_length)

        inputs = state.encoder(seen.observation)
        values, next_values = (
            jnp.reshape(self._critic.apply(state.critic.params, x), seen.reward.shape)  # type: ignore[arg-type]
            for x in (inputs, state.encoder(seen.next_observation))
        )
        flags = (seen.terminated, seen.truncated)
        advantages = gae(seen.reward, values, next_values, *flags, env.discount, self.gae_lambda)

        actor_params, actor_metrics = self._improve(
            policy, inputs, merge_time_and_envs(seen), advantages.ravel(), state.steps
        )
        critic, critic_loss = fit(
            lambda params, batch: (self._critic.apply(params, batch[0]) - batch[1]) ** 2,
            state.critic,
            self._optimizer(state.steps),
            (inputs, (values + advantages).ravel()),
            fit_key,
            epochs=self.critic_epochs,
            batch_size=self.batch_size,
        )
        encoder, steps = state.encoder.update(seen.observation), state.steps + advantages.size
        metrics = episode_metrics(*seen.endings) | actor_metrics | {"critic_loss": critic_loss}
        return TRPOState(actor_params, critic, encoder, episodes, steps, key), metrics

    def policy(self, state: TRPOState, env: Environment) -> NetworkPolicy:
        """The actor, with the observation statistics as they stand."""
        return NetworkPolicy(
            self._actor, state.actor_params, state.encoder, env.action_space, env.mask_lookup()
        )

    def _optimizer(self, steps: jax.Array) -> optax.GradientTransformation:
        return self.optimizer(rate_at(self.critic_learning_rate, steps))

    def _improve(
        self, policy: NetworkPolicy, inputs: Any, seen: Transition, advantages: Any, steps: Any
    ) -> tuple[Any, Metrics]:
        def distribution(params: Any) -> Any:
            return policy.actor.apply(params, inputs, policy.action_space, seen.action_mask)

        old, advantages = distribution(policy.params), standardize(advantages)
        old_log_probs = old.log_prob(seen.action)

        def surrogate_and_kl(params: Any) -> tuple[jax.Array, jax.Array]:
            new = distribution(params)
            ratios = jnp.exp(new.log_prob(seen.action) - old_log_probs)
            return jnp.mean(ratios * advantages), old.kl(new).mean()

        max_kl = rate_at(self.max_kl, steps)
        gradient, _ = jax.grad(surrogate_and_kl, has_aux=True)(policy.params)
        step = natural_step(
            fisher_product(distribution, policy.params),
            gradient,
            max_kl,
            cg_iterations=self.cg_iterations,
            cg_damping=self.cg_damping,
        )
        found = line_search(
            surrogate_and_kl,
            policy.params,
            step,
            max_kl,
            shrink=self.line_search_shrink,
            attempts=self.line_search_steps,
        )
        metrics = found._asdict() | {"entropy": old.entropy().mean()}
        return metrics.pop("params"), metrics
