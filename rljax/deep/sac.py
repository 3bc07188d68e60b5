"""Soft actor-critic."""

from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp

from rljax.core.algorithm import Metrics
from rljax.core.descent import Learner
from rljax.core.environment import Environment
from rljax.core.fields import Positive, Rate
from rljax.core.networks import SquashedActor
from rljax.core.policies import NetworkPolicy
from rljax.core.struct import struct
from rljax.deep import off_policy
from rljax.deep.exploration import require_rule
from rljax.deep.off_policy import Batch, Networks, OffPolicyState
from rljax.deep.replay_actor_critic import (
    ActorCriticSettings,
    Update,
    actor_policy,
    require_continuous,
    start_actor_critic,
)
from rljax.deep.settings import Penalty, actor_body, optimizer_at


@struct
class SAC(ActorCriticSettings):
    """Two critics move to r + γ (min Q'(s', a') - α log π(a'|s')); π climbs min Q - α log π.

    Haarnoja et al., "Soft actor-critic algorithms and applications" (2018). Entropies are those of
    the action scaled to [-1, 1]. Shared fields: `ActorCriticSettings`.

    Attributes:
        temperature: α at the start.
        temperature_learning_rate: How fast α moves to meet the target entropy. 0 keeps it fixed.
        target_entropy: For each dimension of the action.
        exploration: None to sample from the policy, or a noise to add to those samples.
    """

    _: KW_ONLY
    temperature: Positive = 0.2
    temperature_learning_rate: Rate = 1e-3
    target_entropy: float = -1.0
    exploration: Any = None

    def __post_init__(self) -> None:
        if self.exploration is not None:
            require_rule(self, "advance")

    def init(self, key: jax.Array, env: Environment, policy: Any = None) -> OffPolicyState:
        """Fresh networks and an empty buffer. The actor starts as `policy`, if one is given."""
        require_continuous(self, env)
        state = start_actor_critic(
            self, SquashedActor(actor_body(self)), key, env, policy, critics=2
        )
        log_temperature = jnp.log(jnp.asarray(self.temperature, float))
        learner = Learner.start(log_temperature, optimizer_at(self, self.temperature_learning_rate))
        return state._replace(networks=state.networks._replace(log_temperature=learner))

    def policy(self, state: OffPolicyState, env: Environment) -> NetworkPolicy:
        """The actor, with no exploration added."""
        return actor_policy(SquashedActor(actor_body(self)), state, env)

    def step(
        self, state: OffPolicyState, env: Environment, penalty: Penalty = None
    ) -> tuple[OffPolicyState, Metrics]:
        """Add a rollout to the buffer, and learn from replayed batches."""
        tools = Update.of(self, state, env, penalty)
        optimizer = optimizer_at(self, self.temperature_learning_rate, state.steps)
        target_entropy = self.target_entropy * jnp.size(env.action_space.low)

        def update(networks: Networks, batch: Batch) -> tuple[Networks, Metrics]:
            temperature = jnp.exp(networks.log_temperature.params)

            def soft_value(law: Any, critics: Any, observation: Any, noise: Any) -> Any:
                action, log_prob = law.draw_with_log_prob(noise)
                value = tools.lowest_q(critics, observation, action) - temperature * log_prob
                return value, -log_prob.mean()

            following = (networks.target_critic, batch.next_observation, batch.next_noise)
            next_law = tools.law(networks.actor.params, batch.next_observation)
            next_value, _ = soft_value(next_law, *following)
            networks, critic_loss = tools.fit_critics(networks, batch, next_value)

            here = (networks.critic.params, batch.observation, batch.noise)
            networks, actor_loss, entropy = tools.climb(
                networks, batch, lambda law: soft_value(law, *here)
            )
            learner = networks.log_temperature.descend(entropy - target_entropy, optimizer)
            losses = {"critic_loss": critic_loss, "actor_loss": actor_loss}
            metrics = losses | {"entropy": entropy, "temperature": temperature}
            return tools.follow(networks._replace(log_temperature=learner)), metrics

        return off_policy.iterate(self, state, env, tools.policy, update)
