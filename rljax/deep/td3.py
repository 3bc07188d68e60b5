"""Twin delayed DDPG."""

from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp

from rljax.core.algorithm import Metrics
from rljax.core.environment import Environment
from rljax.core.fields import NonNegative, Size
from rljax.core.networks import DeterministicActor
from rljax.core.policies import NetworkPolicy
from rljax.core.struct import struct
from rljax.deep import off_policy
from rljax.deep.exploration import GaussianNoise, require_rule
from rljax.deep.off_policy import Batch, Networks, OffPolicyState
from rljax.deep.replay_actor_critic import (
    ActorCriticSettings,
    Update,
    actor_policy,
    require_continuous,
    start_actor_critic,
)
from rljax.deep.settings import Penalty, actor_body


@struct
class TD3(ActorCriticSettings):
    """DDPG with two critics, whose target is r + γ min Q'(s', μ'(s') + clipped noise).

    Fujimoto et al., "Addressing function approximation error in actor-critic methods" (2018).
    Shared fields: `ActorCriticSettings`.

    Attributes:
        exploration: `GaussianNoise`, `OrnsteinUhlenbeckNoise` or `ParameterNoise`.
        policy_delay: The critics' steps for each step of the actor and of the slow copies.
        target_noise: The standard deviation of the target's noise, in half-widths of the box.
        target_noise_clip: Its largest size, likewise.
    """

    _: KW_ONLY
    exploration: Any = GaussianNoise(0.2)
    policy_delay: Size = 2
    target_noise: NonNegative = 0.2
    target_noise_clip: NonNegative = 0.5

    def __post_init__(self) -> None:
        require_rule(self, "advance")

    def init(self, key: jax.Array, env: Environment, policy: Any = None) -> OffPolicyState:
        """Fresh networks and an empty buffer. The actor starts as `policy`, if one is given."""
        require_continuous(self, env)
        return start_actor_critic(
            self, DeterministicActor(actor_body(self)), key, env, policy, critics=2
        )

    def policy(self, state: OffPolicyState, env: Environment) -> NetworkPolicy:
        """The actor, with no exploration added."""
        return actor_policy(DeterministicActor(actor_body(self)), state, env)

    def step(
        self, state: OffPolicyState, env: Environment, penalty: Penalty = None
    ) -> tuple[OffPolicyState, Metrics]:
        """Add a rollout to the buffer, and learn from replayed batches."""
        tools = Update.of(self, state, env, penalty)
        radius, limit = env.action_space.center_and_radius()[1], self.target_noise_clip

        def update(networks: Networks, batch: Batch) -> tuple[Networks, Metrics]:
            noise = jnp.clip(self.target_noise * batch.next_noise, -limit, limit)
            next_action = tools.law(networks.target_actor, batch.next_observation).mode()
            next_action += radius.reshape(1, -1) * noise
            next_value = tools.lowest_q(networks.target_critic, batch.next_observation, next_action)
            networks, critic_loss = tools.fit_critics(networks, batch, next_value)

            def move_actor() -> tuple[Networks, jax.Array]:
                moved, actor_loss = tools.climb_q(networks, batch)
                return tools.follow(moved), actor_loss

            is_due = (networks.updates + 1) % self.policy_delay == 0
            networks, actor_loss = jax.lax.cond(is_due, move_actor, lambda: (networks, jnp.nan))
            return networks, {"critic_loss": critic_loss, "actor_loss": actor_loss}

        return off_policy.iterate(self, state, env, tools.policy, update)
