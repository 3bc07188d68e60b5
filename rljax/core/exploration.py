"""Rules that turn one state's action values into the chance of trying each action.

A rule has `probabilities(values, mask, steps, visits)`, whose arrays are [A]. Its numbers may be
schedules of the steps taken, or by `ByVisits` of the visits to the state.
"""

from typing import Any, Literal

import jax
import jax.numpy as jnp

from rljax.core.fields import Probability, Rate
from rljax.core.schedules import rate_at
from rljax.core.struct import struct
from rljax.core.tables import first_largest, fold, pick, read, total


def best_value(values: jax.Array, mask: Any) -> jax.Array:
    """The largest value among the allowed actions."""
    # jnp.maximum also tests for NaN, which triples its cost in a scalar loop.
    return fold(lambda x, y: jnp.where(x > y, x, y), jnp.max, jnp.where(mask, values, -jnp.inf))


def boltzmann_weights(values: jax.Array, mask: Any, temperature: Any) -> jax.Array:
    """exp((Q - max Q) / temperature), and 0 for forbidden actions."""
    gaps = jnp.where(mask, values - best_value(values, mask), 0)
    return jnp.where(mask, jnp.exp(gaps / jnp.maximum(temperature, 1e-30)), 0)


def is_rule(exploration: Any) -> bool:
    """Whether this is an instance of a rule."""
    return callable(getattr(exploration, "probabilities", None)) and not isinstance(
        exploration, type
    )


def draw_action(
    rule: Any, uniform: jax.Array, values: jax.Array, mask: Any, steps: Any, visits: Any
) -> jax.Array:
    """The action that a uniform number gives, by the rule's own `draw` if it has one."""
    if hasattr(rule, "draw"):
        return rule.draw(uniform, values, mask, steps, visits)
    return pick(rule.probabilities(values, mask, steps, visits), uniform)


def _allowed(values: jax.Array, mask: Any) -> jax.Array:
    return jnp.ones(len(values), bool) if mask is None else jnp.asarray(mask)


def _is_best(values: jax.Array, mask: jax.Array) -> jax.Array:
    return mask & (values == best_value(values, mask))


def _share(chosen: jax.Array, mass: Any) -> jax.Array:
    return jnp.where(chosen, mass / total(chosen.astype(float)), 0)


def _now(rate: Any, steps: Any, visits: Any) -> jax.Array:
    return rate_at(rate, steps, None if visits is None else total(visits))


@struct
class Greedy:
    """A best allowed action. Ties share alike."""

    def probabilities(
        self, values: jax.Array, mask: Any = None, steps: Any = 0, visits: Any = None
    ) -> jax.Array:
        """The chance of each action."""
        return _share(_is_best(values, _allowed(values, mask)), 1.0)


@struct
class UniformRandom:
    """Any allowed action, whatever its value."""

    def probabilities(
        self, values: jax.Array, mask: Any = None, steps: Any = 0, visits: Any = None
    ) -> jax.Array:
        """The chance of each action."""
        return _share(_allowed(values, mask), 1.0)


@struct
class EpsilonGreedy:
    """A uniform allowed action with chance `epsilon`, and otherwise a best one. Ties share alike.

    >>> chances = EpsilonGreedy(0.3).probabilities(jnp.array([1.0, 0.0, 1.0]))
    >>> [round(chance, 6) for chance in chances.tolist()]
    [0.45, 0.1, 0.45]
    """

    epsilon: Probability = 0.1

    def probabilities(
        self, values: jax.Array, mask: Any = None, steps: Any = 0, visits: Any = None
    ) -> jax.Array:
        """The chance of each action."""
        mask, epsilon = _allowed(values, mask), _now(self.epsilon, steps, visits)
        return _share(mask, epsilon) + _share(_is_best(values, mask), 1 - epsilon)

    def draw(
        self, uniform: jax.Array, values: jax.Array, mask: jax.Array, steps: Any, visits: Any
    ) -> jax.Array:
        """An action of that law. The usual case, one best action, is a branch with no division."""
        epsilon, is_best = _now(self.epsilon, steps, visits), _is_best(values, mask)
        explores = uniform < epsilon

        def among_several() -> jax.Array:
            again = jnp.where(explores, uniform / epsilon, (uniform - epsilon) / (1 - epsilon))
            chosen = jnp.where(explores, mask, is_best).astype(float)
            return pick(chosen, jnp.minimum(again, 1 - jnp.finfo(again.dtype).eps))

        is_clear = ~explores & (total(is_best.astype(jnp.int32)) == 1)
        return jax.lax.cond(is_clear, lambda: first_largest(is_best), among_several)


@struct
class Boltzmann:
    """Chances in proportion to exp(Q / temperature)."""

    temperature: Rate = 1.0

    def probabilities(
        self, values: jax.Array, mask: Any = None, steps: Any = 0, visits: Any = None
    ) -> jax.Array:
        """The chance of each action."""
        temperature = _now(self.temperature, steps, visits)
        weights = boltzmann_weights(values, _allowed(values, mask), temperature)
        return weights / total(weights)


@struct
class UCB:
    """Untried actions first, and then a bonus of `scale` sqrt(log N / N(s, a)).

    Attributes:
        added_to: `"action"` adds it to the values when choosing. `"reward"` adds it to the reward,
            counting the present visit, so that it also draws the learner to distant states.
        count: N is the visits to the `"state"`, or the `"global"` number of steps.
        then: The rule that chooses by the values, with or without the bonus.
    """

    scale: Rate = 1.0
    added_to: Literal["action", "reward"] = "action"
    count: Literal["state", "global"] = "state"
    then: Any = Greedy()

    def __post_init__(self) -> None:
        if not is_rule(self.then):
            raise TypeError("then must be a rule, such as rljax.Greedy().")

    def probabilities(
        self, values: jax.Array, mask: Any = None, steps: Any = 0, visits: Any = None
    ) -> jax.Array:
        """The chance of each action."""
        if visits is None:
            raise TypeError("UCB needs a table of visits. Here, use EpsilonGreedy or Boltzmann.")
        mask = _allowed(values, mask)
        if self.added_to == "action":
            values = values + self._bonus(jnp.maximum(visits, 1), visits, steps, 0)
        untried = mask & (visits == 0)
        usual = self.then.probabilities(values, mask, steps, visits)
        return jnp.where(total(untried.astype(jnp.int32)) > 0, _share(untried, 1.0), usual)

    def reward_bonus(self, action: jax.Array, steps: Any, visits: jax.Array) -> Any:
        """What is added to the reward for taking `action`."""
        if self.added_to == "action":
            return 0.0
        return self._bonus(read(visits, action) + 1, visits, steps, 1)

    def _bonus(self, tries: jax.Array, visits: jax.Array, steps: Any, present: int) -> jax.Array:
        count = (total(visits) if self.count == "state" else steps) + present
        return _now(self.scale, steps, visits) * jnp.sqrt(jnp.log(jnp.maximum(count, 1)) / tries)
