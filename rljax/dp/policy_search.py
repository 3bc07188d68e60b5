"""Policy gradients and TRPO with exact quantities, for one probability per state and action.

ρ is the occupancy of the old policy π, of mass 1 / (1 - γ), and A is its advantage. The bounds are
those of Schulman et al., "Trust Region Policy Optimization" (2015).
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import rel_entr

from rljax.core.checks import as_numbers, as_size, require
from rljax.core.fields import POSITIVE
from rljax.core.mdp import MDP
from rljax.dp import chains
from rljax.dp.inputs import as_mdp, as_probabilities, map_models
from rljax.dp.model import Model

# No allowed action's chance falls below this, so that it can still come back.
_LEAST_CHANCE = 1e-20
_BISECTIONS = 40


class LowerBounds(NamedTuple):
    """Two numbers that J(π') is at least. With ε = max |A| and C = 4 ε γ / (1 - γ)²:

    Attributes:
        total_variation: L(π') - C max_s TV(π, π')².
        kl: L(π') - C max_s KL(π ‖ π'), which is no larger.
    """

    total_variation: jax.Array
    kl: jax.Array


class Ascent(NamedTuple):
    """The policies [..., n + 1, S, A] of ideal TRPO and their J, and for each of its n steps:

    Attributes:
        surrogates: L at the new policy.
        lower_bounds: The KL bound at the new policy.
        max_kl: The largest KL(old ‖ new) over the states.
        mean_kl: Its mean under the old occupancy, which practical TRPO constrains.
    """

    policies: jax.Array
    returns: jax.Array
    surrogates: jax.Array
    lower_bounds: jax.Array
    max_kl: jax.Array
    mean_kl: jax.Array


class _Local(NamedTuple):
    """All that the methods need to know of one policy."""

    policy: jax.Array
    expected_return: jax.Array
    occupancy: jax.Array
    advantages: jax.Array
    discount: jax.Array

    @staticmethod
    def of(model: Model, initial: jax.Array, policy: jax.Array) -> "_Local":
        chain = model.mixed(policy)
        values = chains.resolve(chain, chain.rewards[0])
        allowed = model.rewards != -jnp.inf
        advantages = jnp.where(allowed, model.backup(values) - values[None], 0).T
        occupancy = chains.resolve(chain, initial, transposed=True)
        return _Local(policy, (initial * values).sum(), occupancy, advantages, model.discount)

    @property
    def penalty(self) -> jax.Array:
        return 4 * abs(self.advantages).max() * self.discount / (1 - self.discount) ** 2

    def gradient(self) -> jax.Array:
        return self.occupancy[:, None] * self.policy * self.advantages

    def surrogate(self, new: jax.Array) -> jax.Array:
        gains = ((new - self.policy) * self.advantages).sum(-1)
        return self.expected_return + (self.occupancy * gains).sum()

    def lower_bounds(self, new: jax.Array) -> LowerBounds:
        distances = (
            abs(new - self.policy).sum(-1).max() / 2,
            rel_entr(self.policy, new).sum(-1).max(),
        )
        costs = (
            jnp.where(self.penalty > 0, self.penalty * d, 0)
            for d in (distances[0] ** 2, distances[1])
        )
        return LowerBounds(*(self.surrogate(new) - cost for cost in costs))


def softmax_policy(mdp: MDP, logits: Any) -> jax.Array:
    """The probabilities [..., S, A] in proportion to exp(logits), over the allowed actions."""
    logits, shape = as_numbers("logits", logits), as_mdp(mdp).rewards.shape[-2:]
    if logits.shape[-2:] != shape:
        raise ValueError(f"logits has shape {logits.shape}, but must end in {shape}.")
    logits = jnp.asarray(logits, float)
    if mdp.mask is not None:
        mask, logits = jnp.broadcast_arrays(mdp.mask, logits)
        logits = jnp.where(mask, logits, -jnp.inf)
    return jax.nn.softmax(logits)


def policy_gradient(mdp: MDP, logits: Any) -> jax.Array:
    """The gradient of J in the logits of `softmax_policy`: ρ(s) π(a | s) A(s, a)."""
    return _at_policy(_Local.gradient, _discounted(mdp), softmax_policy(mdp, logits))


def natural_gradient(mdp: MDP, logits: Any) -> jax.Array:
    """A solution x of F x = ∇J, with F the Fisher matrix under the law ρ / Σρ.

    It is A Σρ, which is A / (1 - γ) if episodes never end.
    """
    return _at_policy(_natural_gradient, _discounted(mdp), softmax_policy(mdp, logits))


def surrogate(mdp: MDP, old: Any, new: Any) -> jax.Array:
    """L(π') = J(π) + Σ ρ(s) Σ π'(a | s) A(s, a), which matches J to first order at π."""
    return _at_policy(
        _Local.surrogate, _discounted(mdp), *(as_probabilities(mdp, x) for x in (old, new))
    )


def lower_bounds(mdp: MDP, old: Any, new: Any) -> LowerBounds:
    """What J(new) is at least, from the old policy's quantities alone."""
    return _at_policy(
        _Local.lower_bounds, _discounted(mdp), *(as_probabilities(mdp, x) for x in (old, new))
    )


def ideal_trpo(mdp: MDP, iterations: int, *, max_kl: Any = None, start: Any = None) -> Ascent:
    """Minorise and maximise, with each step solved exactly. J never falls, in either form.

    Args:
        max_kl: If None, each step maximises L - C max KL. Otherwise it maximises L subject to
            KL ≤ `max_kl` in every state. May be a batch.
        start: Probabilities, uniform by default.

    >>> mdp = MDP.from_dense([[[1.0], [1.0]]], [[0.0, 1.0]], discount=0.5)
    >>> [round(x, 2) for x in ideal_trpo(mdp, 2, max_kl=0.1).returns.tolist()]
    [1.0, 1.43, 1.76]
    """
    if start is None:
        start = softmax_policy(mdp, np.zeros(as_mdp(mdp).rewards.shape[-2:]))
    if max_kl is not None:
        max_kl = jnp.asarray(POSITIVE.cast("max_kl", max_kl), float)
    iterations = as_size("iterations", iterations)
    return _ascend(iterations, _discounted(mdp), as_probabilities(mdp, start), max_kl)


def _discounted(mdp: MDP) -> MDP:
    require(as_mdp(mdp).discount < 1, "discount", mdp.discount, "this theory needs it below 1")
    return mdp


def _natural_gradient(local: _Local) -> jax.Array:
    return local.advantages * local.occupancy.sum()


@functools.partial(jax.jit, static_argnums=0)
def _at_policy(quantity: Callable[..., Any], mdp: MDP, *policies: jax.Array) -> Any:
    def one(model: Model, initial: jax.Array, old: jax.Array, *new: jax.Array) -> Any:
        return quantity(_Local.of(model, initial, old), *new)

    return map_models(one, mdp, (mdp.initial, 1), *((policy, 2) for policy in policies))


def _bisect(
    is_small_enough: Callable[[jax.Array], jax.Array], low: jax.Array, high: float
) -> jax.Array:
    """The largest x between exp(low) and exp(high) that is small enough, or else the least."""

    def halve(_: Any, ends: Any) -> Any:
        middle = (ends[0] + ends[1]) / 2
        holds = is_small_enough(jnp.exp(middle))
        return jnp.where(holds, middle, ends[0]), jnp.where(holds, ends[1], middle)

    return jnp.exp(jax.lax.fori_loop(0, _BISECTIONS, halve, (low, jnp.full_like(low, high)))[0])


def _best_within(local: _Local, radius: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """In each state, the π' with the most Σ π' A for KL(π ‖ π') ≤ radius; its KL; its multiplier.

    The Lagrangian gives π' ∝ π / (1 + t (max A - A)), whose KL grows with t.
    """
    old, scale = local.policy, abs(local.advantages).max() + _LEAST_CHANCE
    best = jnp.where(old > 0, local.advantages, -jnp.inf).max(-1, keepdims=True)
    shortfall = jnp.where(old > 0, best - local.advantages, 0) / scale

    def tilted(t: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        x = t[:, None] * shortfall
        mass, lost = (old / (1 + x)).sum(-1), (old * x / (1 + x)).sum(-1)
        # log1p keeps the KL of a tiny step accurate.
        log_mass = jnp.where(lost < 0.5, jnp.log1p(-lost), jnp.log(mass))
        kl = (old * jnp.log1p(x)).sum(-1) + log_mass
        return old / (1 + x) / mass[:, None], jnp.maximum(kl, 0), scale / (t * mass)

    return tilted(_bisect(lambda t: tilted(t)[1] <= radius, jnp.full(len(old), -30.0), 60))


@functools.partial(jax.jit, static_argnums=0)
def _ascend(iterations: int, mdp: MDP, start: jax.Array, max_kl: Any) -> Ascent:
    def ascend(model: Model, initial: jax.Array, start: jax.Array, max_kl: Any) -> Ascent:
        def step(policy: jax.Array, _: Any) -> tuple[jax.Array, Ascent]:
            policy = jnp.where(-jnp.inf == model.rewards.T, 0, jnp.maximum(policy, _LEAST_CHANCE))
            local = _Local.of(model, initial, policy)

            def pays(radius: jax.Array) -> jax.Array:
                # L is concave in the radius, and its slope is the sum of the multipliers.
                return (local.occupancy * _best_within(local, radius)[2]).sum() > local.penalty

            radius = _bisect(pays, jnp.asarray(-60.0, float), 4) if max_kl is None else max_kl
            new, kl, _ = _best_within(local, radius)
            gained, mean_kl = local.surrogate(new), jnp.average(kl, weights=local.occupancy)
            bound = gained - local.penalty * kl.max()
            return new, Ascent(policy, local.expected_return, gained, bound, kl.max(), mean_kl)

        path = jax.lax.scan(step, start, length=iterations + 1)[1]
        return Ascent(*path[:2], *(x[:-1] for x in path[2:]))

    return map_models(ascend, mdp, (mdp.initial, 1), (start, 2), (max_kl, 0))
