"""Exploration for networks: noise on the actions, noise on the weights, and noise that lasts."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from rljax.core.distributions import Categorical
from rljax.core.fields import Fraction, Positive, Rate
from rljax.core.networks import unit_actions
from rljax.core.random import bulk_key
from rljax.core.schedules import rate_at
from rljax.core.spaces import Discrete
from rljax.core.struct import struct


@struct
class GaussianNoise:
    """Independent noise on each action. `std` is in half-widths of the action's range."""

    std: Rate = 0.1

    def advance(self, last: jax.Array, normal: jax.Array, steps: Any) -> jax.Array:
        """The next value of the noise."""
        return rate_at(self.std, steps) * normal


@struct
class OrnsteinUhlenbeckNoise:
    """x ← (1 - θ) x + σ N(0, 1) on each action, from 0 at the start of each episode.

    Attributes:
        std: The standard deviation that x settles at, in half-widths of the action's range.
        reversion: θ. At 1 this is `GaussianNoise`.
    """

    std: Rate = 0.3
    reversion: Fraction = 0.15

    def advance(self, last: jax.Array, normal: jax.Array, steps: Any) -> jax.Array:
        """The next value of the noise."""
        kept = 1 - self.reversion
        return kept * last + rate_at(self.std, steps) * jnp.sqrt(1 - kept**2) * normal


@struct
class ParameterNoise:
    """Acts with weights that are perturbed in one direction for a whole episode.

    Plappert et al., "Parameter space noise for exploration" (2018).

    Attributes:
        distance: How far actions should stray from the policy's own: the root mean square in
            half-widths, or the share of discrete actions that differ.
        initial_std: The noise on the weights at first.
        adaptation: The factor by which it moves towards that distance, after each iteration.
    """

    distance: Rate = 0.2
    initial_std: Positive = 0.05
    adaptation: Positive = 1.01

    def perturbed(self, policy: Any, key: jax.Array, std: jax.Array) -> Any:
        """The policy with noise of this standard deviation on every weight."""
        weights, unravel = ravel_pytree(policy.params)
        noise = jax.random.normal(bulk_key(key), weights.shape)
        return policy.replace(params=unravel((weights + std * noise).astype(weights.dtype)))

    def adapted(self, std: jax.Array, policy: Any, taken: Any, steps: Any) -> jax.Array:
        """The next standard deviation, given a batch of transitions that this one led to."""
        space = policy.action_space
        own = policy.distribution(taken.observation, taken.action_mask).mode()
        if isinstance(space, Discrete):
            distance = jnp.mean(own != taken.action)
        else:
            gaps = unit_actions(space, own) - unit_actions(space, taken.action)
            distance = jnp.sqrt(jnp.mean(gaps**2))
        is_too_far = distance > rate_at(self.distance, steps)
        # The cap holds where no noise can reach the distance, as when only one action is allowed.
        return jnp.minimum(jnp.where(is_too_far, std / self.adaptation, std * self.adaptation), 10)


class _Behaviour:
    """For training rollouts, which call `noise` and `choose`. To evaluate, use the policy."""

    policy: Any

    def noise(self, key: jax.Array, n: int) -> Any:
        """The randomness of `n` actions."""
        return self.policy.noise(key, n)

    def act(self, memory: Any, *arguments: Any, **options: Any) -> tuple[Any, Any]:
        """The policy's own action, with no exploration added."""
        return self.policy.act((), *arguments, **options)[0], memory


@struct
class Explorer(_Behaviour):
    """A policy under an exploration rule, or uniform while `is_warming_up`.

    Attributes:
        rule: A noise of this module, a rule on action values such as `EpsilonGreedy`, or None to
            sample from the policy itself.
        weight_std: The present size of `ParameterNoise`.
    """

    policy: Any
    rule: Any
    steps: Any
    is_warming_up: Any
    weight_std: Any = None

    def reset(self, key: jax.Array) -> Any:
        """What the noise remembers within an episode."""
        if isinstance(self.rule, ParameterNoise):
            return jax.random.bits(key, (2,), jnp.uint32)
        return jnp.zeros(self.policy.action_space.shape) if hasattr(self.rule, "advance") else ()

    def choose(self, memory: Any, noise: Any, observation: Any, mask: Any) -> tuple[Any, Any]:
        """The action for this noise, and the new memory."""
        policy, rule, space = self.policy, self.rule, self.policy.action_space
        if isinstance(rule, ParameterNoise):
            policy = rule.perturbed(policy, jax.random.wrap_key_data(memory), self.weight_std)
        if hasattr(rule, "probabilities"):
            chances = rule.probabilities(policy.action_values(observation), mask, self.steps)
            action = Categorical(jnp.log(chances)).draw(noise)
        else:
            action, _ = policy.choose((), noise, observation, mask)

        if isinstance(space, Discrete):
            uniform = Categorical.masked(jnp.zeros(space.n), mask).draw(noise)
        else:
            (center, radius), normal = space.center_and_radius(), noise.reshape(space.shape)
            uniform = center + radius * jax.lax.erf(normal / math.sqrt(2))
            if hasattr(rule, "advance"):
                memory = rule.advance(memory, normal, self.steps)
                action = space.clip(action + radius * memory)
        return jnp.where(self.is_warming_up, uniform, action), memory


@struct
class Correlated(_Behaviour):
    """A policy that keeps its last step's noise with chance `correlation`.

    Each step's noise keeps its law, Gaussian or Gumbel, and has correlation ρ^k with that k steps
    before it in the episode.
    """

    policy: Any
    correlation: Fraction

    def reset(self, key: jax.Array) -> Any:
        """The policy's memory, and no noise to keep yet."""
        blank = jnp.zeros_like(self.policy.noise(key, 1)[0])
        return self.policy.reset(key), blank, jnp.asarray(False)

    def noise(self, key: jax.Array, n: int) -> Any:
        """The policy's randomness for `n` actions, and whether each keeps the last instead."""
        key, keep_key = jax.random.split(key)
        return self.policy.noise(key, n), jax.random.uniform(keep_key, (n,)) < self.correlation

    def choose(self, memory: Any, noise: Any, observation: Any, mask: Any) -> tuple[Any, Any]:
        """The policy's action for the kept or the fresh noise, and the new memory."""
        (inner, last, has_last), (fresh, keeps) = memory, noise
        noise = jnp.where(has_last & keeps, last, fresh)
        action, inner = self.policy.choose(inner, noise, observation, mask)
        return action, (inner, noise, jnp.asarray(True))


def correlated(policy: Any, correlation: Any, steps: Any = 0) -> Any:
    """`Correlated` by a number or a schedule, or the policy as it is if that is None."""
    return policy if correlation is None else Correlated(policy, rate_at(correlation, steps))


def require_rule(algo: Any, method: str) -> None:
    """Refuse an `exploration` that is neither `ParameterNoise` nor a rule with this method."""
    rule = algo.exploration
    if isinstance(rule, type) or not (isinstance(rule, ParameterNoise) or hasattr(rule, method)):
        noises = "GaussianNoise(0.1), OrnsteinUhlenbeckNoise(0.3)"
        choices = noises if method == "advance" else "EpsilonGreedy(0.1)"
        raise TypeError(
            f"{type(algo).__name__} cannot explore with {rule!r:.80}. "
            f"Set exploration to something like {choices} or ParameterNoise()."
        )
