"""The steps that DDPG, TD3, SAC and the off-policy actor-critic make their updates from."""

import functools
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from rljax.core.descent import Learner
from rljax.core.environment import Environment
from rljax.core.fields import Fraction, Rate
from rljax.core.networks import DeterministicActor
from rljax.core.policies import NetworkPolicy
from rljax.core.spaces import Box, require_space
from rljax.core.struct import struct
from rljax.deep import off_policy, settings
from rljax.deep.off_policy import Batch, Networks, OffPolicySettings, OffPolicyState
from rljax.deep.settings import Penalty, optimizer_at


@struct
class ActorCriticSettings(OffPolicySettings):
    """The fields of an actor-critic with replay, beyond those of `OffPolicySettings`.

    Attributes:
        target_rate: The share of the way that the slow copies move at each update.
        critic_network: A module for the critic. With continuous actions it is called as
            `module(observations, actions)`, the actions being scaled to [-1, 1].
    """

    _: KW_ONLY
    critic_learning_rate: Rate = 1e-3
    target_rate: Fraction = 0.005
    critic_network: nn.Module | None = None


def require_continuous(algo: Any, env: Environment) -> None:
    """Refuse discrete actions."""
    require_space(algo, "actions", env.action_space, Box, "Use DQN or PPO.")


def start_actor_critic(
    algo: ActorCriticSettings,
    actor: nn.Module,
    key: jax.Array,
    env: Environment,
    policy: NetworkPolicy | None,
    critics: int,
    **options: Any,
) -> OffPolicyState:
    """An actor that is fresh or is `policy`, a tuple of critics, and their slow copies."""
    key, actor_key, *critic_keys = jax.random.split(key, 2 + critics)
    policy = settings.initial_policy(algo, actor, actor_key, env, policy, **options)
    weights = tuple(settings.initial_q_params(algo, k, env, policy.encoder) for k in critic_keys)
    networks = Networks(
        critic=Learner.start(weights, optimizer_at(algo, algo.critic_learning_rate)),
        target_critic=weights,
        updates=jnp.zeros((), int),
        actor=Learner.start(policy.params, optimizer_at(algo, algo.learning_rate)),
        target_actor=policy.params if isinstance(actor, DeterministicActor) else None,
    )
    return off_policy.start(algo, key, env, policy, networks)


def actor_policy(actor: nn.Module, state: OffPolicyState, env: Environment) -> NetworkPolicy:
    """The actor, with the observation statistics as they stand."""
    params = state.networks.actor.params
    return NetworkPolicy(actor, params, state.encoder, env.action_space, env.mask_lookup())


class Update(NamedTuple):
    """What stays fixed through one iteration's updates, and the steps that use it."""

    policy: NetworkPolicy
    q: Callable[..., jax.Array]
    actor_optimizer: optax.GradientTransformation
    critic_optimizer: optax.GradientTransformation
    target_rate: Any
    penalty: Penalty

    @staticmethod
    def of(algo: Any, state: OffPolicyState, env: Environment, penalty: Penalty) -> "Update":
        """For the iteration that starts at `state`."""
        return Update(
            algo.policy(state, env),
            settings.q_function(algo, env, state.encoder),
            optimizer_at(algo, algo.learning_rate, state.steps),
            optimizer_at(algo, algo.critic_learning_rate, state.steps),
            algo.target_rate,
            penalty,
        )

    def law(self, params: Any, observation: Any, mask: jax.Array | None = None) -> Any:
        """The actor's distribution under these weights."""
        return settings.with_params(self.policy, params).distribution(observation, mask)

    def lowest_q(self, critics: tuple[Any, ...], observation: Any, action: Any) -> jax.Array:
        """The least of the critics' values."""
        values = [self.q(params, observation, action) for params in critics]
        return functools.reduce(jnp.minimum, values)

    def fit_critics(
        self, networks: Networks, batch: Batch, next_value: jax.Array
    ) -> tuple[Networks, jax.Array]:
        """One step of each critic towards r + γ `next_value`, and the sum of their losses."""
        targets = batch.target(next_value)

        def loss(critics: tuple[Any, ...]) -> Any:
            values = [self.q(params, batch.observation, batch.action) for params in critics]
            return sum(jnp.mean((value - targets) ** 2) for value in values)

        critic, critic_loss = networks.critic.minimize(loss, self.critic_optimizer)
        return networks._replace(critic=critic), critic_loss

    def climb(
        self, networks: Networks, batch: Batch, objective: Callable[[Any], tuple[jax.Array, Any]]
    ) -> tuple[Networks, jax.Array, Any]:
        """One step of the actor up `objective(law) -> (gains, extras)`; its loss; the extras."""

        def loss(params: Any) -> tuple[jax.Array, Any]:
            gains, extras = objective(self.law(params, batch.observation, batch.action_mask))
            policy = settings.with_params(self.policy, params)
            return jnp.mean(settings.penalty_of(self.penalty, policy, batch) - gains), extras

        (value, extras), gradient = jax.value_and_grad(loss, has_aux=True)(networks.actor.params)
        actor = networks.actor.descend(gradient, self.actor_optimizer)
        return networks._replace(actor=actor), value, extras

    def climb_q(self, networks: Networks, batch: Batch) -> tuple[Networks, jax.Array]:
        """One step along the deterministic policy gradient, ∇ₐQ(s, μ(s)) ∇μ(s), and the loss."""
        q = functools.partial(self.q, networks.critic.params[0], batch.observation)
        return self.climb(networks, batch, lambda law: (q(law.mode()), None))[:2]

    def follow(self, networks: Networks) -> Networks:
        """Move the slow copies towards the networks."""
        actor = None if networks.target_actor is None else networks.actor.params
        new, old = (actor, networks.critic.params), (networks.target_actor, networks.target_critic)
        target_actor, target_critic = optax.incremental_update(new, old, self.target_rate)  # type: ignore[misc]
        return networks._replace(target_actor=target_actor, target_critic=target_critic)
