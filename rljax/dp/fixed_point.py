"""The loop that all discounted solvers share: sweep, bound the error, and move on or stop."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.tables import first_largest, largest, read
from rljax.dp.bounds import Bound, Contraction, bound
from rljax.dp.model import Model


class Sweep(NamedTuple):
    """A Bellman sweep from `values`: its result, its best actions, and how good it is.

    Attributes:
        stuck: Whether rounding, and no longer the contraction, decides the change.
        finished: Whether the tolerance is met, or nothing more is to be gained.
    """

    values: jax.Array
    backed_up: jax.Array
    actions: jax.Array
    bound: Bound
    iterations: jax.Array
    stuck: jax.Array
    finished: jax.Array

    @property
    def estimate(self) -> jax.Array:
        """The best guess of the fixed point."""
        return self.backed_up + self.bound.shift

    @property
    def error_bound(self) -> jax.Array:
        """How far `estimate` can be from it."""
        return self.bound.truncation + self.bound.rounding


# Gives the values that the next sweep starts from.
Advance = Callable[[Model, Sweep], jax.Array]


def first_sweep(model: Model) -> Sweep:
    """The sweep from zero values, which reads only the rewards. It claims no bound."""
    zero, no = jnp.zeros_like(model.discount), jnp.asarray(False)
    best, actions = largest(model.rewards), first_largest(model.rewards)
    unbounded = Bound(zero, zero, zero + jnp.inf, zero)
    return Sweep(jnp.zeros_like(best), best, actions, unbounded, jnp.int32(0), no, no)


def iterate(
    model: Model,
    start: Sweep,
    advance: Advance,
    tol: Any,
    max_iterations: Any,
    *,
    exact: bool = False,
    maximum: Callable[[jax.Array], jax.Array] = largest,
) -> Sweep:
    """Alternate `advance` with a Bellman sweep, until the error bound is within `tol`.

    Args:
        tol: 0 asks for the best that the dtype can certify.
        exact: Whether `advance` evaluates the policy exactly. Actions then change only for a gain
            beyond rounding, so that ties cannot make them cycle.
        maximum: Turns Q [A, S] into V. The bounds hold for a soft maximum too.
    """
    contraction = Contraction.of(model)
    margin = contraction.margin(model)

    def going_on(sweep: Sweep) -> jax.Array:
        is_sound = (margin > 0) & ~jnp.isnan(sweep.error_bound)
        return is_sound & ~sweep.finished & (sweep.iterations < max_iterations)

    def sweep_again(last: Sweep) -> Sweep:
        # Rounding can sustain an oscillation on a periodic chain. Half steps damp it.
        values = jnp.where(last.stuck, (last.values + last.backed_up) / 2, advance(model, last))
        low, high = values.min(), values.max()
        q = model.centered_backup(values, (low + high) / 2)
        backed_up, actions = maximum(q), first_largest(q)
        change = backed_up - values
        new = bound(model, contraction, (low, high), (change.min(), change.max()))

        no_progress = new.truncation >= last.bound.truncation
        settled = no_progress | (new.truncation <= new.rounding / 16)
        tied = backed_up - margin * new.rounding / 4
        if exact:
            keep = jnp.take_along_axis(q, last.actions[None], axis=0)[0] >= tied
            actions, settled = jnp.where(keep, last.actions, actions), settled | keep.all()
        # A tolerance that rounding leaves room for is worth pursuing to the end.
        settled &= (new.truncation <= new.rounding) & (tol < 1.1 * new.rounding)
        finished = settled | (new.truncation + new.rounding <= tol)
        stuck = no_progress & (margin * new.truncation <= 4 * new.rounding)
        # `advance` can bring it back each time, so leave that off once it has no more to give.
        is_spent = exact | (last.iterations * margin > 40)
        stuck |= last.stuck & is_spent & (new.truncation <= 64 * new.rounding)
        if exact:
            # Half steps are slow on an error that is real, so evaluate again ever more seldom.
            stuck &= keep.all() & (last.iterations & (last.iterations + 1) != 0)
        else:
            # Where no reward has been heard of yet, all actions tie. Trying each in turn lets
            # evaluation carry news in every direction, and not one state per iteration.
            turn = last.iterations % len(q)
            far = ~finished & (margin * new.truncation > 64 * new.rounding)
            actions = jnp.where(far & (read(q, turn) >= tied), turn, actions)
        return Sweep(values, backed_up, actions, new, last.iterations + 1, stuck, finished)

    return jax.lax.while_loop(going_on, sweep_again, start)
