"""The natural policy gradient, and the step that TRPO shares with it."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp
import optax

from rljax.core.algorithm import Metrics
from rljax.core.descent import Learner
from rljax.core.environment import Environment
from rljax.core.fields import Fraction, NonNegative, Rate, Size
from rljax.core.policies import NetworkPolicy
from rljax.core.schedules import rate_at
from rljax.core.struct import struct
from rljax.core.trust_region import fisher_product, natural_step
from rljax.deep import on_policy
from rljax.deep.on_policy import Experience, OnPolicySettings, OnPolicyState, Samples
from rljax.deep.settings import Penalty


def propose_step(
    algo: Any, experience: Experience, samples: Samples, penalty: Penalty
) -> tuple[Any, Callable[[Any], tuple[jax.Array, jax.Array]], Metrics]:
    """The natural step whose KL is `max_kl` to second order, and the function to judge it by."""
    params = experience.policy.params
    law_and_bonus = on_policy.regularizer(algo, experience, penalty)
    old, _ = law_and_bonus(params, samples)

    def surrogate_and_kl(params: Any) -> tuple[jax.Array, jax.Array]:
        new, bonus = law_and_bonus(params, samples)
        ratios = jnp.exp(new.log_prob(samples.action) - samples.log_prob)
        return jnp.mean(ratios * samples.advantage + bonus), old.kl(new).mean()

    gradient, _ = jax.grad(surrogate_and_kl, has_aux=True)(params)
    step = natural_step(
        fisher_product(lambda params: law_and_bonus(params, samples)[0], params),
        gradient,
        rate_at(algo.max_kl, experience.before.steps),
        cg_iterations=algo.cg_iterations,
        cg_damping=algo.cg_damping,
    )
    return step, surrogate_and_kl, {"entropy": old.entropy().mean()}


@struct
class NaturalPolicyGradient(OnPolicySettings):
    """θ ← θ + sqrt(2δ / gᵀF⁻¹g) F⁻¹g, for the policy gradient g and the Fisher matrix F.

    Kakade, "A natural policy gradient" (2001). It is TRPO with no line search, so nothing holds
    the true KL to δ. Shared fields: `OnPolicySettings`.

    Attributes:
        max_kl: δ, the KL of each step to second order.
        cg_damping: What is added to the diagonal of F.
    """

    _: KW_ONLY
    max_kl: Rate = 0.01
    gae_lambda: Fraction = 0.95
    cg_iterations: Size = 10
    cg_damping: NonNegative = 0.1

    def init(self, key: jax.Array, env: Environment, policy: Any = None) -> OnPolicyState:
        """Fresh networks and episodes. The actor starts as `policy`, if one is given."""
        return on_policy.start(self, key, env, policy)

    def policy(self, state: OnPolicyState, env: Environment) -> NetworkPolicy:
        """The actor, with the observation statistics as they stand."""
        return on_policy.policy_of(self, state, env)

    def step(
        self, state: OnPolicyState, env: Environment, penalty: Penalty = None
    ) -> tuple[OnPolicyState, Metrics]:
        """Collect a rollout, fit the critic, and take one natural step."""
        experience = on_policy.collect(self, state, env)
        advantages, critic, metrics = on_policy.advantages_and_critic(
            self, experience, env, self.gae_lambda
        )
        samples = on_policy.samples_of(self, experience, env, advantages)
        step, surrogate_and_kl, actor_metrics = propose_step(self, experience, samples, penalty)
        params = optax.tree.add(state.actor.params, step)
        metrics |= actor_metrics | {"kl": surrogate_and_kl(params)[1]}
        return experience.finish(Learner(params, None), critic, metrics)
