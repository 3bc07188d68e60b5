"""Deep deterministic policy gradient."""

from dataclasses import KW_ONLY
from typing import Any

import jax

from rljax.core.algorithm import Metrics
from rljax.core.environment import Environment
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
class DDPG(ActorCriticSettings):
    """Q moves to r + γ Q'(s', μ'(s')), and the actor μ climbs Q(s, μ(s)).

    Lillicrap et al., "Continuous control with deep reinforcement learning" (2016). Q' and μ' are
    slow copies. Shared fields: `ActorCriticSettings`.

    Attributes:
        exploration: `GaussianNoise`, `OrnsteinUhlenbeckNoise` or `ParameterNoise`.
    """

    _: KW_ONLY
    exploration: Any = GaussianNoise(0.2)

    def __post_init__(self) -> None:
        require_rule(self, "advance")

    def init(self, key: jax.Array, env: Environment, policy: Any = None) -> OffPolicyState:
        """Fresh networks and an empty buffer. The actor starts as `policy`, if one is given."""
        require_continuous(self, env)
        return start_actor_critic(
            self, DeterministicActor(actor_body(self)), key, env, policy, critics=1
        )

    def policy(self, state: OffPolicyState, env: Environment) -> NetworkPolicy:
        """The actor, with no exploration added."""
        return actor_policy(DeterministicActor(actor_body(self)), state, env)

    def step(
        self, state: OffPolicyState, env: Environment, penalty: Penalty = None
    ) -> tuple[OffPolicyState, Metrics]:
        """Add a rollout to the buffer, and learn from replayed batches."""
        tools = Update.of(self, state, env, penalty)

        def update(networks: Networks, batch: Batch) -> tuple[Networks, Metrics]:
            next_action = tools.law(networks.target_actor, batch.next_observation).mode()
            next_value = tools.lowest_q(networks.target_critic, batch.next_observation, next_action)
            networks, critic_loss = tools.fit_critics(networks, batch, next_value)
            networks, actor_loss = tools.climb_q(networks, batch)
            return tools.follow(networks), {"critic_loss": critic_loss, "actor_loss": actor_loss}

        return off_policy.iterate(self, state, env, tools.policy, update)
