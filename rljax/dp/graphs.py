"""What can follow what in a model, whatever the chances. No rounding enters these answers."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from rljax.core.tables import first_largest, largest
from rljax.dp.model import Model


def until_unchanged(update: Callable[[Any], Any], start: Any) -> Any:
    """Apply `update` to a pytree until it changes nothing."""

    def again(carry: Any) -> Any:
        new = update(carry[0])
        changes = jax.tree.map(lambda x, y: (x != y).any(), new, carry[0])
        return new, jnp.stack(jax.tree.leaves(changes)).any()

    return jax.lax.while_loop(lambda carry: carry[1], again, (start, True))[0]


def _chance_of(model: Model, states: jax.Array) -> jax.Array:
    return model.expect(states.astype(model.weights.dtype))


def idle_actions(model: Model) -> jax.Array:
    """The actions [A, S] after which some policy earns exactly nothing for ever."""
    unpaid = model.rewards == 0
    return until_unchanged(lambda idle: unpaid & (_chance_of(model, ~idle.any(0)) == 0), unpaid)


def ways_out(model: Model) -> jax.Array:
    """A policy [S] that heads for an ending, and -1 in the states from which there is none."""

    def widen(actions: jax.Array) -> jax.Array:
        chances = model.quitting + _chance_of(model, actions >= 0)
        chances = jnp.where(model.rewards == -jnp.inf, 0, chances)
        return jnp.where((actions < 0) & (largest(chances) > 0), first_largest(chances), actions)

    return until_unchanged(widen, jnp.full(model.rewards.shape[1], -1, jnp.int32))


def end_components(model: Model, actions: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The largest sets of states among which `actions` [A, S] can circle for ever.

    Returns:
        The actions that stay inside their set, and for each state the last state of its set.
    """
    weights, successors = model.outcomes()
    states = jnp.arange(actions.shape[1], dtype=jnp.int32)

    def prune(carry: Any) -> Any:
        edges = carry[0][None] & (weights > 0)

        def spread(marks: Any) -> Any:
            ahead, behind = marks
            ahead = jnp.maximum(ahead, jnp.where(edges, ahead[successors], 0).max((0, 1)))
            return ahead, behind.at[successors].max(jnp.where(edges, behind[None, None], 0))

        # The last state that each reaches, and that reaches it, are the same all round a cycle.
        ahead, behind = until_unchanged(spread, (states, states))
        leaves = (ahead[successors] != ahead[None, None]) | (
            behind[successors] != behind[None, None]
        )
        return carry[0] & ~(edges & leaves).any(0), ahead

    return until_unchanged(prune, (actions & (model.quitting == 0), states))
