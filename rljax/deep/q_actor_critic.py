"""Actor-critic with a critic of action values."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from functools import partial
from typing import Any

import jax

from rljax.core.algorithm import Metrics
from rljax.core.distributions import Categorical
from rljax.core.environment import Environment
from rljax.core.fields import Fraction, Positive, Rate, Size
from rljax.core.policies import NetworkPolicy
from rljax.core.returns import gae
from rljax.core.rollout import merge_time_and_envs
from rljax.core.struct import struct
from rljax.deep import on_policy
from rljax.deep.on_policy import OnPolicySettings, OnPolicyState
from rljax.deep.settings import Penalty, q_function


def state_baseline(q: Callable[..., jax.Array], observation: Any, law: Any) -> jax.Array:
    """Σ π(a|s) Q(s, a), or Q at a Gaussian's mean. Neither depends on the action taken."""
    if isinstance(law, Categorical):
        return (law.probabilities() * q(observation)).sum(-1)
    return q(observation, law.mode())


@struct
class QActorCritic(OnPolicySettings):
    """θ ← θ + α mean[Q(s, a) ∇log π(a|s)], while Q moves to r + γ Q(s', a') with a' ~ π(s').

    Sutton et al., "Policy gradient methods for reinforcement learning with function approximation"
    (2000). Shared fields: `OnPolicySettings`.

    Attributes:
        baseline: Whether to subtract the critic's own value of the state, to cut the variance.
        gae_lambda: Above 0, the critic's target is the λ-return.
    """

    _: KW_ONLY
    learning_rate: Rate = 3e-4
    baseline: bool = True
    gae_lambda: Fraction = 0.0
    rollout_length: Size = 8
    critic_epochs: Size = 2
    max_grad_norm: Positive | None = 0.5
    normalize_advantages: bool = False
    normalize_rewards: bool = True

    def init(self, key: jax.Array, env: Environment, policy: Any = None) -> OnPolicyState:
        """Fresh networks and episodes. The actor starts as `policy`, if one is given."""
        return on_policy.start(self, key, env, policy, critic="Q")

    def policy(self, state: OnPolicyState, env: Environment) -> NetworkPolicy:
        """The actor, with the observation statistics as they stand."""
        return on_policy.policy_of(self, state, env)

    def step(
        self, state: OnPolicyState, env: Environment, penalty: Penalty = None
    ) -> tuple[OnPolicyState, Metrics]:
        """Collect a rollout, fit the critic, and take one gradient step of the actor."""
        experience = on_policy.collect(self, state, env)
        seen, policy = experience.seen, experience.policy
        flat, shape = merge_time_and_envs(seen), seen.reward.shape
        predict = q_function(self, env, state.encoder)
        q = partial(predict, state.critic.params)

        next_law = policy.distribution(flat.next_observation, flat.next_action_mask)
        next_action = next_law.sample(experience.actor_key)
        values = q(flat.observation, flat.action).reshape(shape)
        next_values = q(flat.next_observation, next_action).reshape(shape)
        flags = (seen.terminated, seen.truncated)
        errors = gae(seen.reward, values, next_values, *flags, env.discount, self.gae_lambda)
        taken = (seen.observation, seen.action)
        critic, metrics = on_policy.fit_critic(self, experience, predict, taken, values + errors)

        if self.baseline:
            law = policy.distribution(flat.observation, flat.action_mask)
            values -= state_baseline(q, flat.observation, law).reshape(shape)
        samples = on_policy.samples_of(self, experience, env, values)
        actor, actor_metrics = on_policy.ascend(self, experience, samples, penalty)
        return experience.finish(actor, critic, metrics | actor_metrics)
