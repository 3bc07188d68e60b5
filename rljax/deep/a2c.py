"""Advantage actor-critic."""

from dataclasses import KW_ONLY
from typing import Any

import jax

from rljax.core.algorithm import Metrics
from rljax.core.environment import Environment
from rljax.core.fields import Fraction, Positive, Rate, Size
from rljax.core.policies import NetworkPolicy
from rljax.core.struct import struct
from rljax.deep import on_policy
from rljax.deep.on_policy import OnPolicySettings, OnPolicyState
from rljax.deep.settings import Penalty


@struct
class A2C(OnPolicySettings):
    """θ ← θ + α mean[A_t ∇log π(a_t|s_t)], with A_t = r_t + ... + γ^n V(s_{t+n}) - V(s_t).

    Mnih et al., "Asynchronous methods for deep reinforcement learning" (2016), in step with one
    another. The n steps run to the end of the rollout. Shared fields: `OnPolicySettings`.

    Attributes:
        gae_lambda: Below 1, it mixes in the shorter advantages, down to n = 1 at 0.
    """

    _: KW_ONLY
    learning_rate: Rate = 1e-3
    gae_lambda: Fraction = 1.0
    rollout_length: Size = 16
    batch_size: Size = 256
    critic_epochs: Size = 1
    max_grad_norm: Positive | None = 0.5
    normalize_advantages: bool = False
    normalize_rewards: bool = True

    def init(self, key: jax.Array, env: Environment, policy: Any = None) -> OnPolicyState:
        """Fresh networks and episodes. The actor starts as `policy`, if one is given."""
        return on_policy.start(self, key, env, policy)

    def policy(self, state: OnPolicyState, env: Environment) -> NetworkPolicy:
        """The actor, with the observation statistics as they stand."""
        return on_policy.policy_of(self, state, env)

    def step(
        self, state: OnPolicyState, env: Environment, penalty: Penalty = None
    ) -> tuple[OnPolicyState, Metrics]:
        """Collect a rollout, fit the critic, and take one gradient step of the actor."""
        experience = on_policy.collect(self, state, env)
        advantages, critic, metrics = on_policy.advantages_and_critic(
            self, experience, env, self.gae_lambda
        )
        samples = on_policy.samples_of(self, experience, env, advantages)
        actor, actor_metrics = on_policy.ascend(self, experience, samples, penalty)
        return experience.finish(actor, critic, metrics | actor_metrics)
