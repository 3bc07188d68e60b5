"""Deep Q-learning."""

from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp
import optax

from rljax.core.algorithm import Metrics
from rljax.core.descent import Learner
from rljax.core.distributions import Categorical, at_action
from rljax.core.environment import Environment
from rljax.core.exploration import EpsilonGreedy
from rljax.core.fields import Positive, Size
from rljax.core.networks import QNetwork
from rljax.core.observations import Encoder
from rljax.core.policies import QPolicy
from rljax.core.schedules import Linear
from rljax.core.spaces import Discrete, require_space
from rljax.core.struct import struct
from rljax.deep import off_policy
from rljax.deep.exploration import require_rule
from rljax.deep.off_policy import Batch, Networks, OffPolicySettings, OffPolicyState
from rljax.deep.settings import actor_body, example_inputs, optimizer_at, with_params


@struct
class DQN(OffPolicySettings):
    """Q(s, a) moves to r + γ Q'(s', argmax Q(s', ·)), where Q' is a delayed copy of Q.

    Mnih et al., "Human-level control through deep reinforcement learning" (2015), and van Hasselt
    et al., "Deep reinforcement learning with double Q-learning" (2016). Shared fields:
    `OffPolicySettings`.

    Attributes:
        exploration: A rule on action values, such as `EpsilonGreedy`, or `ParameterNoise`.
        target_period: The environment steps between copies of Q into Q'.
        double: Whether Q picks the next action. Otherwise Q' does.
        huber_delta: The error beyond which the loss is linear. None keeps it quadratic, so that Q
            learns the mean of its targets.
    """

    _: KW_ONLY
    exploration: Any = EpsilonGreedy(Linear(1.0, 0.05, duration=10_000))
    target_period: Positive = 250
    double: bool = True
    huber_delta: Positive | None = None
    num_envs: Size = 4

    def __post_init__(self) -> None:
        require_rule(self, "probabilities")

    def init(self, key: jax.Array, env: Environment) -> OffPolicyState:
        """A fresh network and an empty buffer."""
        space = env.action_space
        require_space(self, "actions", space, Discrete, "Use DDPG, TD3, SAC or PPO.")
        key, network_key = jax.random.split(key)
        network, encoder = QNetwork(actor_body(self)), Encoder.of(env, self.normalize_observations)
        params = network.init(network_key, example_inputs(env, encoder), space)
        critic = Learner.start(params, optimizer_at(self, self.learning_rate))
        networks = Networks(critic, target_critic=params, updates=jnp.zeros((), int))
        return off_policy.start(self, key, env, QPolicy(network, params, encoder, space), networks)

    def policy(self, state: OffPolicyState, env: Environment) -> QPolicy:
        """The best allowed action under Q."""
        network, params = QNetwork(actor_body(self)), state.networks.critic.params
        return QPolicy(network, params, state.encoder, env.action_space, env.mask_lookup())

    def step(self, state: OffPolicyState, env: Environment) -> tuple[OffPolicyState, Metrics]:
        """Add a rollout to the buffer, and learn from replayed batches."""
        policy = self.policy(state, env)
        optimizer = optimizer_at(self, self.learning_rate, state.steps)
        period = jnp.ceil(self.target_period).astype(int)

        def q(params: Any, observation: Any) -> jax.Array:
            return with_params(policy, params).action_values(observation)

        def update(networks: Networks, batch: Batch) -> tuple[Networks, Metrics]:
            next_values = q(networks.target_critic, batch.next_observation)
            judge = (
                q(networks.critic.params, batch.next_observation) if self.double else next_values
            )
            best = Categorical.masked(judge, batch.next_action_mask).mode()
            targets = batch.target(at_action(next_values, best))

            def loss(params: Any) -> jax.Array:
                errors = at_action(q(params, batch.observation), batch.action) - targets
                if self.huber_delta is None:
                    return jnp.mean(errors**2)
                return 2 * jnp.mean(optax.huber_loss(errors, delta=self.huber_delta))

            critic, critic_loss = networks.critic.minimize(loss, optimizer)
            is_due = batch.steps_after // period > batch.steps_before // period
            target = optax.tree.where(is_due, critic.params, networks.target_critic)
            metrics = {"critic_loss": critic_loss, "target_syncs": is_due.astype(float)}
            return networks._replace(critic=critic, target_critic=target), metrics

        return off_policy.iterate(self, state, env, policy, update)
