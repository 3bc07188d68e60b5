"""The parts that on-policy learners share: collect a rollout, fit the critic, move the actor."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from rljax.core.algorithm import Metrics
from rljax.core.descent import Learner, fit
from rljax.core.environment import Environment
from rljax.core.fields import Positive, Rate, Size
from rljax.core.networks import Actor, Critic
from rljax.core.observations import Encoder
from rljax.core.policies import NetworkPolicy
from rljax.core.returns import RewardScale, discounted_sums, gae, standardize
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
from rljax.deep import settings
from rljax.deep.exploration import correlated
from rljax.deep.settings import DeepSettings, Penalty, optimizer_at


@struct
class OnPolicySettings(DeepSettings):
    """The fields of every on-policy learner, beyond those of `DeepSettings`.

    Attributes:
        entropy_weight: The weight of the policy's entropy in the actor's objective.
        normalize_advantages: Whether to standardise them over each rollout.
        discount_weighting: Whether step t of an episode counts γ^t, as the gradient of the
            discounted return requires. Leaving it out is usual, and biased.
        initial_std: A Gaussian policy's first standard deviation, in half-widths of the box.
        state_dependent_std: Whether the network also gives the standard deviation.
        critic_network: A different module for the critic.
    """

    _: KW_ONLY
    critic_learning_rate: Rate = 3e-3
    critic_epochs: Size = 5
    entropy_weight: Rate = 0.0
    normalize_advantages: bool = True
    discount_weighting: bool = False
    initial_std: Positive = 1.0
    state_dependent_std: bool = False
    critic_network: nn.Module | None = None


class OnPolicyState(NamedTuple):
    """All that changes in a run. What a learner does not use is None."""

    actor: Learner
    critic: Any
    encoder: Encoder
    reward_scale: RewardScale | None
    episodes: Episode
    steps: jax.Array
    key: jax.Array

    @property
    def actor_params(self) -> Any:
        """The actor's weights."""
        return self.actor.params


class Samples(NamedTuple):
    """What an actor learns from, on one leading axis. `log_prob` is that at collection."""

    observation: Any
    action: jax.Array
    action_mask: jax.Array | None
    log_prob: jax.Array
    advantage: jax.Array


class Experience(NamedTuple):
    """One iteration's rollout, [T, num_envs, ...], with the states before and after it."""

    seen: Transition
    policy: NetworkPolicy
    before: OnPolicyState
    after: OnPolicyState
    actor_key: jax.Array
    critic_key: jax.Array

    def finish(self, actor: Learner, critic: Any, metrics: Metrics) -> tuple[Any, Metrics]:
        """What `step` returns, given the networks that were learnt from this rollout."""
        state = self.after._replace(actor=actor, critic=critic)
        return state, episode_metrics(*self.seen.endings) | metrics


def start(
    algo: OnPolicySettings,
    key: jax.Array,
    env: Environment,
    policy: NetworkPolicy | None,
    critic: str | None = "V",
) -> OnPolicyState:
    """Fresh episodes, an actor that is fresh or is `policy`, and a "V" or "Q" critic, or none."""
    key, actor_key, critic_key, episode_key = jax.random.split(key, 4)
    std = algo.initial_std
    policy = settings.initial_policy(algo, _actor(algo), actor_key, env, policy, initial_std=std)
    actor, learner = Learner(policy.params, None), None
    if hasattr(algo, "learning_rate"):
        actor = Learner.start(policy.params, optimizer_at(algo, algo.learning_rate))
    if critic is not None:
        if critic == "Q":
            params = settings.initial_q_params(algo, critic_key, env, policy.encoder)
        else:
            inputs = settings.example_inputs(env, policy.encoder)
            params = Critic(settings.critic_body(algo)).init(critic_key, inputs)
        learner = Learner.start(params, optimizer_at(algo, algo.critic_learning_rate))
    behaviour = correlated(policy, algo.noise_correlation)
    episodes = start_episodes(env, episode_key, algo.num_envs, behaviour)
    scale = RewardScale.start(algo.num_envs) if algo.normalize_rewards else None
    return OnPolicyState(actor, learner, policy.encoder, scale, episodes, jnp.zeros((), int), key)


def policy_of(algo: OnPolicySettings, state: OnPolicyState, env: Environment) -> NetworkPolicy:
    """The actor, with the observation statistics as they stand."""
    space, masks = env.action_space, env.mask_lookup()
    return NetworkPolicy(_actor(algo), state.actor.params, state.encoder, space, masks)


def _actor(algo: OnPolicySettings) -> Actor:
    return Actor(settings.actor_body(algo), algo.state_dependent_std)


def collect(
    algo: OnPolicySettings, state: OnPolicyState, env: Environment, restart: bool = False
) -> Experience:
    """Follow the policy, from new episodes if `restart`. Rewards come out normalised if asked."""
    key, rollout_key, critic_key, actor_key, start_key = jax.random.split(state.key, 5)
    policy, scale = policy_of(algo, state, env), state.reward_scale
    behaviour, episodes = correlated(policy, algo.noise_correlation, state.steps), state.episodes
    if restart:
        episodes = start_episodes(env, start_key, algo.num_envs, behaviour)
    episodes, seen = rollout(env, behaviour, episodes, rollout_key, algo.rollout_length)
    if scale is not None:
        scale = scale.update(seen.reward, seen.done, env.discount)
        seen = seen._replace(reward=scale(seen.reward))
    encoder, steps = state.encoder.update(seen.observation), state.steps + seen.reward.size
    after = OnPolicyState(state.actor, state.critic, encoder, scale, episodes, steps, key)
    return Experience(seen, policy, state, after, actor_key, critic_key)


def value_function(algo: OnPolicySettings, encoder: Encoder) -> Callable[..., Any]:
    """The critic as `value(params, observations)`, which merges their leading axes."""
    critic = Critic(settings.critic_body(algo))
    return lambda params, observations: critic.apply(params, encoder(observations))


def monte_carlo_returns(seen: Transition, env: Environment) -> jax.Array:
    """The discounted rewards from each step until its episode, or the rollout, ends."""
    return discounted_sums(seen.reward, seen.done, env.discount)


def fit_critic(
    algo: OnPolicySettings,
    experience: Experience,
    predict: Callable[..., jax.Array],
    inputs: tuple[Any, ...],
    targets: jax.Array,
) -> tuple[Learner, Metrics]:
    """Regress `predict(params, *inputs)` on `targets`, all [T, num_envs, ...]."""
    critic, loss = fit(
        lambda params, batch: (predict(params, *batch[0]) - batch[1]) ** 2,
        experience.before.critic,
        optimizer_at(algo, algo.critic_learning_rate, experience.before.steps),
        merge_time_and_envs((inputs, targets)),
        experience.critic_key,
        epochs=algo.critic_epochs,
        batch_size=algo.batch_size,
    )
    return critic, {"critic_loss": loss}


def advantages_and_critic(
    algo: OnPolicySettings, experience: Experience, env: Environment, gae_lambda: Any
) -> tuple[jax.Array, Learner, Metrics]:
    """GAE under the present critic, and the critic fitted to the λ-returns."""
    seen, state = experience.seen, experience.before
    value = value_function(algo, state.encoder)
    values, next_values = (
        value(state.critic.params, observations).reshape(seen.reward.shape)
        for observations in (seen.observation, seen.next_observation)
    )
    flags = (seen.terminated, seen.truncated)
    advantages = gae(seen.reward, values, next_values, *flags, env.discount, gae_lambda)
    targets = values + advantages
    return advantages, *fit_critic(algo, experience, value, (seen.observation,), targets)


def samples_of(
    algo: OnPolicySettings,
    experience: Experience,
    env: Environment,
    advantages: jax.Array,
    weights: Any = 1.0,
) -> Samples:
    """The rollout as one batch, with its advantages standardised and weighted as asked."""
    if algo.normalize_advantages:
        advantages = standardize(advantages)
    if algo.discount_weighting:
        weights *= env.discount ** (experience.seen.episode_length - 1)
    seen = merge_time_and_envs(experience.seen)
    law = experience.policy.distribution(seen.observation, seen.action_mask)
    taken = (seen.observation, seen.action, seen.action_mask)
    return Samples(*taken, law.log_prob(seen.action), jnp.ravel(weights * advantages))


def regularizer(
    algo: OnPolicySettings, experience: Experience, penalty: Penalty
) -> Callable[[Any, Samples], tuple[Any, jax.Array]]:
    """`(params, batch) -> (law, bonus)`: the entropy term, less the penalty, for each sample."""
    weight = rate_at(algo.entropy_weight, experience.before.steps)

    def law_and_bonus(params: Any, batch: Samples) -> tuple[Any, jax.Array]:
        policy = settings.with_params(experience.policy, params)
        law = policy.distribution(batch.observation, batch.action_mask)
        return law, weight * law.entropy() - settings.penalty_of(penalty, policy, batch)

    return law_and_bonus


def score_function(log_prob: jax.Array, batch: Samples) -> tuple[jax.Array, Metrics]:
    """A log π(a|s), whose gradient is the policy gradient."""
    return batch.advantage * log_prob, {}


def ascend(
    algo: Any,
    experience: Experience,
    samples: Samples,
    penalty: Penalty,
    objective: Callable[[jax.Array, Samples], tuple[jax.Array, Metrics]] = score_function,
    *,
    epochs: int = 1,
    batch_size: int | None = None,
) -> tuple[Learner, Metrics]:
    """Gradient ascent on `objective(log_prob, batch)`. By default, one step on all samples."""
    law_and_bonus = regularizer(algo, experience, penalty)

    def losses(params: Any, batch: Samples) -> tuple[jax.Array, Metrics]:
        law, bonus = law_and_bonus(params, batch)
        gain, metrics = objective(law.log_prob(batch.action), batch)
        return -(gain + bonus), metrics | {"entropy": law.entropy()}

    actor, (loss, metrics) = fit(
        losses,
        experience.before.actor,
        optimizer_at(algo, algo.learning_rate, experience.before.steps),
        samples,
        experience.actor_key,
        epochs=epochs,
        batch_size=batch_size or len(samples.advantage),
    )
    return actor, metrics | {"actor_loss": loss}
