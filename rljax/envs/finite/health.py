"""Treating a tumour, and containing an epidemic. Both have a finite horizon: their `time_limit`."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln

from rljax.core.checks import as_numbers, as_size
from rljax.core.fields import FRACTION, NON_NEGATIVE, POSITIVE
from rljax.core.mdp import MDP
from rljax.core.mdp_labels import Labels, Product
from rljax.core.mdp_tables import require_distribution
from rljax.envs.finite.recipes import dense, parameters, problem, where

_WORST = 10


def _well_being(level: Any, exponent: Any) -> Any:
    # 0 ** exponent has no gradient in the exponent.
    return 100 * (1 - (level > 0) * (np.maximum(level, 1) / _WORST) ** exponent)


@problem
def maass_kim_cancer(
    *,
    side_effect_moves: Any = ((0, 0.4, 0.6), (0, 0.6, 0.4), (0.6, 0.4, 0)),
    tumour_moves: Any = ((0.7, 0.3, 0), (0.6, 0.4, 0), (0, 0.3, 0.7)),
    side_effect_reward: Any = 0.0,
    tumour_reward: Any = 0.0,
    exponent: Any = 2.0,
    discount: Any = 1.0,
) -> MDP:
    """Maass and Kim's three modalities (arXiv 1706.09481), over three decisions.

    M1 is strong and kills if used twice, M2 is mild, and M3 is surveillance. Side effect and
    tumour run from 0 to 10, where either kills. The outcome is `cancer_terminal_reward`.

    Args:
        side_effect_moves: For each modality, the chances [..., 3, 3] of down, same and up.
        side_effect_reward: The weight of 100 (1 - (level / 10) ** exponent) after each decision.
    """
    laws = {"side_effect_moves": side_effect_moves, "tumour_moves": tumour_moves}
    for name in laws:
        laws[name] = as_numbers(name, laws[name])
        if laws[name].shape[-2:] != (3, 3):
            raise ValueError(f"{name} has shape {laws[name].shape}, but must end in (3, 3).")
        require_distribution(name, laws[name])
    harm, growth = laws.values()
    weights = parameters(2, side_effect_reward=side_effect_reward, tumour_reward=tumour_reward)
    (exponent,) = parameters(2, POSITIVE, exponent=exponent)

    def step(used: Any, side_effect: Any, tumour: Any, modality: Any) -> Any:
        is_fatal = (used == 1) & (modality == "M1")
        alive = (side_effect < _WORST) & (tumour < _WORST)
        for i, j in itertools.product(range(3), repeat=2):
            levels = (
                np.maximum(side_effect + alive * (i - 1), 0),
                tumour + alive * (tumour > 0) * (j - 1),
            )
            to = [np.where(is_fatal, _WORST, level) for level in levels]
            reward = sum(w * _well_being(x, exponent) for w, x in zip(weights, to, strict=True))
            yield (
                harm[..., None, :, i] * growth[..., None, :, j],
                (used | (modality == "M1"), *to),
                reward,
            )

    states = {"used": 2, "side_effect": _WORST + 1, "tumour": _WORST + 1}
    rest: dict[str, Any] = {"initial": (0, 5, 5), "time_limit": 3, "vectorized": True}
    return MDP.from_function(step, states, {"modality": ["M1", "M2", "M3"]}, discount, **rest)


def cancer_terminal_reward(side_effect_weight: Any = 0.5, exponent: Any = 2.0) -> Any:
    """c f(side effect) + (1 - c) f(tumour), with f(x) = 100 (1 - (x / 10) ** d), as [..., S]."""
    (weight,) = parameters(1, FRACTION, side_effect_weight=side_effect_weight)
    (exponent,) = parameters(1, POSITIVE, exponent=exponent)
    _, side_effect, tumour = np.indices((2, _WORST + 1, _WORST + 1)).reshape(3, -1)
    return weight * _well_being(side_effect, exponent) + (1 - weight) * _well_being(
        tumour, exponent
    )


@problem
def epidemic(
    population: int = 100,
    infected: int = 5,
    *,
    controls: Any = (0.0, 0.35, 0.7),
    contact_rate: Any = 1.25,
    recovery_rate: Any = 0.5,
    control_cost: Any = 0.2,
    capacity: Any = 0.1,
    overload_cost: Any = 10.0,
    discount: Any = 1.0,
) -> MDP:
    """A stochastic SIR epidemic over 30 steps, in which a control u cuts contacts.

    New cases are Bin(S, 1 - exp(-contact_rate (1 - u) I / N)), and recoveries are
    Bin(I, 1 - exp(-recovery_rate)). With x the next share infected, a step costs
    control_cost u + x + overload_cost max(x - capacity, 0). The states are the pairs (S, I).
    The table is dense: 5,151 states and 320 MB in float32, at the default size.
    """
    size, infected = as_size("population", population), as_size("infected", infected, minimum=0)
    if infected > size:
        raise ValueError(f"infected is {infected}, but must not exceed the population, {size}.")
    pairs = [(s, i) for s in range(size + 1) for i in range(size + 1 - s)]
    actions = Product.of("control", controls)
    (controls,) = parameters(0, FRACTION, controls=controls)
    rates = parameters(0, NON_NEGATIVE, contact_rate=contact_rate, recovery_rate=recovery_rate)
    costs = parameters(0, control_cost=control_cost, capacity=capacity, overload_cost=overload_cost)
    probabilities, cost = _epidemic_tables(
        np.array(pairs), np.arange(size + 1), controls, *rates, *costs
    )
    start = np.arange(len(pairs)) == pairs.index((size - infected, infected))
    mdp = dense(probabilities, -cost, discount, initial=start, time_limit=30)
    return mdp.with_labels(Labels(Product.of("susceptible_infected", pairs), actions, True))


def _binomial(counts: jax.Array, trials: jax.Array, rate: jax.Array) -> jax.Array:
    """Over the last axis: how many of `trials` fire, each with chance 1 - exp(-rate)."""
    left = jnp.maximum(trials - counts, 0)
    log_chance = jnp.log(-jnp.expm1(-where(rate > 0, rate, 1)))
    weights = counts * log_chance - left * rate - gammaln(counts + 1.0) - gammaln(left + 1.0)
    return jax.nn.softmax(weights, where=(counts <= trials) & ((rate > 0) | (counts == 0)))


@jax.jit
def _epidemic_tables(pairs: Any, counts: Any, controls: Any, *numbers: Any) -> Any:
    susceptible, infected = pairs.T
    size = len(counts) - 1

    def tables(contact: Any, recovery: Any, price: Any, capacity: Any, overload: Any) -> Any:
        force = contact * jnp.outer(infected / size, 1 - controls)
        cases = _binomial(counts[None, None], susceptible[:, None, None], force[..., None])
        recoveries = _binomial(counts[None], infected[:, None], recovery)
        new = susceptible[:, None] - susceptible[None]
        recovered = infected[:, None] + new - infected[None]
        chance = jnp.take_along_axis(cases, new[:, None], 2, mode="clip")
        chance *= jnp.take_along_axis(recoveries, recovered, 1, mode="clip")[:, None]
        chance = jnp.where(((new >= 0) & (recovered >= 0))[:, None], chance, 0)
        burden = infected / size + overload * jnp.maximum(infected / size - capacity, 0)
        return chance, price * controls[None] + jnp.dot(chance, burden, precision="highest")

    return jnp.vectorize(tables, signature="(),(),(),(),()->(s,a,s),(s,a)")(
        *jnp.broadcast_arrays(*numbers)
    )
