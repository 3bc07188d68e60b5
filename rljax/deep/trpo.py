"""Trust region policy optimisation."""

from dataclasses import KW_ONLY
from typing import Any

import jax

from rljax.core.algorithm import Metrics
from rljax.core.descent import Learner
from rljax.core.environment import Environment
from rljax.core.fields import Fraction, NonNegative, Rate, Size
from rljax.core.policies import NetworkPolicy
from rljax.core.schedules import rate_at
from rljax.core.struct import struct
from rljax.core.trust_region import line_search
from rljax.deep import on_policy
from rljax.deep.natural_gradient import propose_step
from rljax.deep.on_policy import OnPolicySettings, OnPolicyState
from rljax.deep.settings import Penalty


@struct
class TRPO(OnPolicySettings):
    """Maximise E[π(a|s) / π_old(a|s) · A(s, a)] subject to E[KL(π_old ‖ π)] ≤ `max_kl`.

    Schulman et al., "Trust region policy optimization" (2015), with GAE from a learned critic.
    `batch_size` and `optimizer` are the critic's. Shared fields: `OnPolicySettings`.

    Attributes:
        max_kl: The size of the trust region.
        cg_damping: What is added to the diagonal of the Fisher matrix.
        line_search_shrink: The factor by which a refused step is shortened.
        line_search_steps: The lengths to try before the old policy is kept.
        monte_carlo: Whether to have no critic, and take for A the return until the episode or the
            rollout ends, as the paper does. Rollouts should then be as long as episodes.
    """

    max_kl: Rate = 0.01
    _: KW_ONLY
    gae_lambda: Fraction = 0.95
    cg_iterations: Size = 10
    cg_damping: NonNegative = 0.1
    line_search_shrink: Fraction = 0.8
    line_search_steps: Size = 10
    monte_carlo: bool = False

    def init(self, key: jax.Array, env: Environment, policy: Any = None) -> OnPolicyState:
        """Fresh networks and episodes. The actor starts as `policy`, if one is given."""
        return on_policy.start(self, key, env, policy, critic=None if self.monte_carlo else "V")

    def policy(self, state: OnPolicyState, env: Environment) -> NetworkPolicy:
        """The actor, with the observation statistics as they stand."""
        return on_policy.policy_of(self, state, env)

    def step(
        self, state: OnPolicyState, env: Environment, penalty: Penalty = None
    ) -> tuple[OnPolicyState, Metrics]:
        """Collect a rollout, fit the critic, and take one constrained step of the policy."""
        experience = on_policy.collect(self, state, env)
        critic: Learner | None = None
        metrics: Metrics = {}
        if self.monte_carlo:
            advantages = on_policy.monte_carlo_returns(experience.seen, env)
        else:
            advantages, critic, metrics = on_policy.advantages_and_critic(
                self, experience, env, self.gae_lambda
            )
        samples = on_policy.samples_of(self, experience, env, advantages)
        step, surrogate_and_kl, actor_metrics = propose_step(self, experience, samples, penalty)
        found = line_search(
            surrogate_and_kl,
            state.actor.params,
            step,
            rate_at(self.max_kl, state.steps),
            shrink=self.line_search_shrink,
            attempts=self.line_search_steps,
        )._asdict()
        actor = Learner(found.pop("params"), None)
        return experience.finish(actor, critic, metrics | actor_metrics | found)
