"""REINFORCE: the policy gradient from Monte Carlo returns."""

from dataclasses import KW_ONLY
from typing import Any

import jax

from rljax.core.algorithm import Metrics
from rljax.core.descent import Learner
from rljax.core.environment import Environment
from rljax.core.episodes import in_first_episode
from rljax.core.fields import Rate, Size
from rljax.core.policies import NetworkPolicy
from rljax.core.struct import struct
from rljax.deep import on_policy
from rljax.deep.on_policy import OnPolicySettings, OnPolicyState
from rljax.deep.settings import Penalty


@struct
class REINFORCE(OnPolicySettings):
    """θ ← θ + α mean[(G_t - b(s_t)) ∇log π(a_t|s_t)], where G_t is the return from step t.

    Williams, "Simple statistical gradient-following algorithms for connectionist reinforcement
    learning" (1992). It never bootstraps: a return stops at the time limit, and at the end of the
    rollout. Shared fields: `OnPolicySettings`.

    Attributes:
        baseline: Whether b is a critic fitted to the returns, or 0.
        whole_episodes: Whether each iteration restarts every environment and learns from its first
            episode alone. With `discount_weighting`, and rewards not normalised, the step is then
            an unbiased estimate of ∇J / `rollout_length`, for J over that many steps.
    """

    _: KW_ONLY
    learning_rate: Rate = 3e-3
    baseline: bool = True
    whole_episodes: bool = False
    num_envs: Size = 4
    rollout_length: Size = 500
    batch_size: Size = 500
    critic_epochs: Size = 2
    normalize_advantages: bool = False
    normalize_rewards: bool = True

    def init(self, key: jax.Array, env: Environment, policy: Any = None) -> OnPolicyState:
        """Fresh networks and episodes. The actor starts as `policy`, if one is given."""
        return on_policy.start(self, key, env, policy, critic="V" if self.baseline else None)

    def policy(self, state: OnPolicyState, env: Environment) -> NetworkPolicy:
        """The actor, with the observation statistics as they stand."""
        return on_policy.policy_of(self, state, env)

    def step(
        self, state: OnPolicyState, env: Environment, penalty: Penalty = None
    ) -> tuple[OnPolicyState, Metrics]:
        """Collect a rollout, and take one gradient step."""
        experience = on_policy.collect(self, state, env, restart=self.whole_episodes)
        seen = experience.seen
        advantages = returns = on_policy.monte_carlo_returns(seen, env)

        critic: Learner | None = None
        metrics: Metrics = {}
        if self.baseline:
            value, inputs = on_policy.value_function(self, state.encoder), (seen.observation,)
            advantages = returns - value(state.critic.params, *inputs).reshape(returns.shape)
            critic, metrics = on_policy.fit_critic(self, experience, value, inputs, returns)

        weights = in_first_episode(seen.done).astype(float) if self.whole_episodes else 1.0
        samples = on_policy.samples_of(self, experience, env, advantages, weights)
        actor, actor_metrics = on_policy.ascend(self, experience, samples, penalty)
        return experience.finish(actor, critic, metrics | actor_metrics)
