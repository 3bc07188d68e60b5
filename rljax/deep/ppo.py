"""Proximal policy optimisation."""

from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp

from rljax.core.algorithm import Metrics
from rljax.core.environment import Environment
from rljax.core.fields import Fraction, Positive, Rate, Size
from rljax.core.policies import NetworkPolicy
from rljax.core.schedules import rate_at
from rljax.core.struct import struct
from rljax.deep import on_policy
from rljax.deep.on_policy import OnPolicySettings, OnPolicyState, Samples
from rljax.deep.settings import Penalty


@struct
class PPO(OnPolicySettings):
    """Maximise E[min(ρ A, clip(ρ, 1 - ε, 1 + ε) A)], where ρ = π(a|s) / π_old(a|s).

    Schulman et al., "Proximal policy optimization algorithms" (2017), with GAE. Actor and critic
    are separate networks with separate optimisers. Shared fields: `OnPolicySettings`.

    Attributes:
        clip_range: ε.
        epochs: The actor's passes over each rollout.
    """

    _: KW_ONLY
    learning_rate: Rate = 1e-3
    clip_range: Rate = 0.2
    gae_lambda: Fraction = 0.95
    epochs: Size = 5
    max_grad_norm: Positive | None = 0.5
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
        """Collect a rollout, fit the critic, and climb the clipped objective."""
        clip_range = rate_at(self.clip_range, state.steps)

        def objective(log_prob: jax.Array, batch: Samples) -> tuple[jax.Array, Metrics]:
            log_ratio = log_prob - batch.log_prob
            ratio = jnp.exp(log_ratio)
            clipped = jnp.clip(ratio, 1 - clip_range, 1 + clip_range)
            gain = jnp.minimum(ratio * batch.advantage, clipped * batch.advantage)
            is_clipped = (ratio != clipped).astype(float)
            return gain, {"kl": ratio - 1 - log_ratio, "clip_fraction": is_clipped}

        experience = on_policy.collect(self, state, env)
        advantages, critic, metrics = on_policy.advantages_and_critic(
            self, experience, env, self.gae_lambda
        )
        samples = on_policy.samples_of(self, experience, env, advantages)
        passes = {"epochs": self.epochs, "batch_size": self.batch_size}
        actor, climb = on_policy.ascend(self, experience, samples, penalty, objective, **passes)
        return experience.finish(actor, critic, metrics | climb)
