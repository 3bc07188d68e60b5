"""How far a Bellman sweep is from the fixed point: a bound that holds in floating point.

With d = TV - V, and β the discount times the chance of going on, V* - TV lies between
min d · β/(1-β) and max d · β/(1-β), each taken at its worst β (MacQueen's and Porteus's bounds).
An error δ in each sweep moves the fixed point by at most δ/(1-β), which is added.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from rljax.dp.model import Model

# Rows that lose less than this are taken as rounded, and not as ending.
_NO_ENDING = 1e-4


class Contraction(NamedTuple):
    """The range of 1 - β over the allowed actions, and what else the bound needs of a model."""

    least: jax.Array
    most: jax.Array
    ends: jax.Array
    largest_reward: jax.Array

    @staticmethod
    def of(model: Model) -> "Contraction":
        """Computed once for each model."""
        allowed = model.rewards != -jnp.inf
        least = jnp.where(allowed, model.ending, 1).min()
        most = jnp.where(allowed, model.ending, -1).max()
        return Contraction(
            (1 - model.discount) + model.discount * least,
            (1 - model.discount) + model.discount * most,
            most > _NO_ENDING,
            jnp.where(allowed, abs(model.rewards), 0).max(),
        )

    def margin(self, model: Model) -> jax.Array:
        """1 - β at its worst, allowing for the rounding of the inputs. No bound unless positive."""
        margin = self.least - (4 + model.mixing) * unit_roundoff(self.least)
        return jnp.where((model.discount < 1) | (self.least > _NO_ENDING), margin, 0)


class Bound(NamedTuple):
    """`TV + shift` is within `truncation + rounding` of the exact values.

    Attributes:
        safe_shift: A constant that brings every entry of TV nearer to the fixed point.
        truncation: The part of the error that more sweeps remove.
        rounding: The part that they do not.
    """

    shift: jax.Array
    safe_shift: jax.Array
    truncation: jax.Array
    rounding: jax.Array


def unit_roundoff(like: jax.Array) -> float:
    """The largest relative error of one operation."""
    return float(jnp.finfo(like.dtype).eps) / 2


def bound(
    model: Model,
    contraction: Contraction,
    value_range: tuple[jax.Array, jax.Array],
    change_range: tuple[jax.Array, jax.Array],
) -> Bound:
    """The bound after a centred sweep, from the least and greatest of V and of TV - V."""
    (low, high), (fall, rise) = value_range, change_range
    longest, shortest = 1 / contraction.least - 1, 1 / contraction.most - 1
    lower = fall * jnp.where(fall < 0, longest, shortest)
    upper = rise * jnp.where(rise > 0, longest, shortest)
    safe_shift = jnp.clip(0, lower, upper)
    # A shift that is not needed would spoil the exact values of the states that end.
    shift = jnp.where(contraction.ends & (safe_shift == 0), 0, (lower + upper) / 2)
    truncation = jnp.maximum(upper - shift, shift - lower)

    size, change = jnp.maximum(-low, high), jnp.maximum(-fall, rise)
    answer = size + change + abs(shift)
    # Only the rewards of best actions reach TV, and those are within 2 max |V|.
    reward = jnp.minimum(contraction.largest_reward, 2 * answer) + model.reward_error
    inputs = reward + (2 + model.mixing) * answer
    sweep = 5 * size + 2 * change + (model.branching + 1 + model.mixing) * (high - low) / 2
    margin, roundoff = contraction.margin(model), unit_roundoff(low)
    rounding = roundoff * ((inputs + sweep) / margin + answer + 8 * abs(shift))
    # The inputs' error scales with the exact values, which may exceed the answer by the bound.
    truncation *= 1 + (10 + model.mixing) * roundoff / margin
    return Bound(shift, safe_shift, truncation, rounding)
