"""Actor-critic from replayed experience, with importance weights."""

from dataclasses import KW_ONLY
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from rljax.core.algorithm import Metrics
from rljax.core.environment import Environment
from rljax.core.fields import Fraction, Positive, Rate, Size
from rljax.core.networks import Actor
from rljax.core.policies import NetworkPolicy
from rljax.core.schedules import rate_at
from rljax.core.struct import struct
from rljax.deep import off_policy
from rljax.deep.off_policy import Batch, Networks, OffPolicyState
from rljax.deep.q_actor_critic import state_baseline
from rljax.deep.replay_actor_critic import (
    ActorCriticSettings,
    Update,
    actor_policy,
    start_actor_critic,
)
from rljax.deep.settings import Penalty, actor_body


@struct
class OffPolicyActorCritic(ActorCriticSettings):
    """θ ← θ + α mean[π(a|s) / b(a|s) · (Q(s, a) - V(s)) ∇log π(a|s)] over replayed steps.

    After Degris et al., "Off-policy actor-critic" (2012). The behaviour b is the policy as it was
    when the step was taken. Q moves to r + γ Q'(s', a') with a' ~ π(s'), which needs no weight.
    V is Q's own value of the state. Shared fields: `ActorCriticSettings`.

    Attributes:
        max_ratio: The cap on π / b, which trades bias for variance. None leaves it uncapped.
        entropy_weight: The weight of the policy's entropy in the actor's objective.
        initial_std: A Gaussian policy's first standard deviation, in half-widths of the box.
        state_dependent_std: Whether the network also gives the standard deviation.
    """

    _: KW_ONLY
    max_ratio: Positive | None = 10.0
    entropy_weight: Rate = 0.01
    initial_std: Positive = 1.0
    state_dependent_std: bool = False
    learning_rate: Rate = 3e-4
    target_rate: Fraction = 0.02
    num_envs: Size = 4

    def init(self, key: jax.Array, env: Environment, policy: Any = None) -> OffPolicyState:
        """Fresh networks and an empty buffer. The actor starts as `policy`, if one is given."""
        actor = Actor(actor_body(self), self.state_dependent_std)
        return start_actor_critic(self, actor, key, env, policy, 1, initial_std=self.initial_std)

    def policy(self, state: OffPolicyState, env: Environment) -> NetworkPolicy:
        """The actor, with no exploration added."""
        return actor_policy(Actor(actor_body(self), self.state_dependent_std), state, env)

    def step(
        self, state: OffPolicyState, env: Environment, penalty: Penalty = None
    ) -> tuple[OffPolicyState, Metrics]:
        """Add a rollout to the buffer, and learn from replayed batches."""
        tools = Update.of(self, state, env, penalty)
        entropy_weight = rate_at(self.entropy_weight, state.steps)

        def update(networks: Networks, batch: Batch) -> tuple[Networks, Metrics]:
            law = tools.law(networks.actor.params, batch.next_observation, batch.next_action_mask)
            next_action = law.draw(batch.next_noise)
            next_value = tools.lowest_q(networks.target_critic, batch.next_observation, next_action)
            networks, critic_loss = tools.fit_critics(networks, batch, next_value)
            q = partial(tools.q, networks.critic.params[0])

            def objective(law: Any) -> tuple[jax.Array, Metrics]:
                log_prob, entropy = law.log_prob(batch.action), law.entropy()
                ratio = jnp.clip(jnp.exp(log_prob - batch.log_prob), max=self.max_ratio)
                baseline = state_baseline(q, batch.observation, law)
                weight = ratio * (q(batch.observation, batch.action) - baseline)
                gain = jax.lax.stop_gradient(weight) * log_prob + entropy_weight * entropy
                return gain, {"ratio": ratio.mean(), "entropy": entropy.mean()}

            networks, actor_loss, metrics = tools.climb(networks, batch, objective)
            losses = {"critic_loss": critic_loss, "actor_loss": actor_loss}
            return tools.follow(networks), metrics | losses

        return off_policy.iterate(self, state, env, tools.policy, update)
