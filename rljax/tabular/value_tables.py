"""Values held in a table, and the interface that the loops ask of any holder of values."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from rljax.core.schedules import rate_at
from rljax.core.tables import read, write


class Goal(NamedTuple):
    """A request to move one value toward `target`. `log_weight` is the log importance ratio."""

    observation: Any
    action: jax.Array
    target: jax.Array
    steps: jax.Array
    log_weight: jax.Array | None = None


class Holder(Protocol):
    """How an estimate, a pytree of arrays, is read and changed: a table, features or a network.

    A change is worked out first and applied later, because XLA copies a table that may be read
    after it is written.
    """

    def start(self, key: jax.Array) -> Any:
        """The first estimate."""

    def row(self, estimate: Any, observation: Any) -> jax.Array:
        """The value of each action, [A], or of the state, [1]."""

    def visits(self, estimate: Any, observation: Any) -> jax.Array | None:
        """The updates so far of each entry of `row`, if they are counted."""

    def change(self, estimate: Any, goal: Goal) -> tuple[Any, jax.Array]:
        """The change that a goal asks for, and the error: the target less the present value."""

    def no_change(self, estimate: Any) -> Any:
        """A change that does nothing."""

    def apply(self, estimate: Any, change: Any) -> Any:
        """The changed estimate."""


def apply_in_turn(holder: Holder, estimate: Any, count: Any, change_for: Callable[..., Any]) -> Any:
    """Apply `change_for(i, estimate)` for each i below `count`. Each sees those before it."""

    def turn(i: jax.Array, carry: Any) -> Any:
        estimate = holder.apply(*carry)
        return estimate, change_for(i, estimate)

    start = (estimate, holder.no_change(estimate))
    return holder.apply(*jax.lax.fori_loop(jnp.int32(0), jnp.int32(count), turn, start))


class Entry(NamedTuple):
    """New values for one index of a pytree of tables."""

    place: tuple[jax.Array, ...]
    values: Any

    @staticmethod
    def at(tables: Any, *index: Any) -> "Entry":
        """What the tables hold there now."""
        index = tuple(jnp.asarray(i, jnp.int32) for i in index)
        return Entry(index, jax.tree.map(lambda table: read(table, *index), tables))

    def set(self, **changes: Any) -> "Entry":
        """With some fields of `values`, a NamedTuple, changed."""
        return Entry(self.place, self.values._replace(**changes))

    def stored_in(self, tables: Any) -> Any:
        """The tables with these values written."""
        return jax.tree.map(lambda table, x: write(table, x, *self.place), tables, self.values)


class Counted(NamedTuple):
    """Values and the number of updates of each: [S, A], or [S] in prediction."""

    entries: jax.Array
    visits: jax.Array


@dataclasses.dataclass(frozen=True)
class Table:
    """value ← value + min(α ρ, 1) (target - value). The cap keeps large ratios from diverging."""

    shape: tuple[int, ...]
    learning_rate: Any
    initial_value: Any

    def start(self, key: jax.Array) -> Any:
        """A flat table."""
        return Counted(jnp.full(self.shape, self.initial_value, float), jnp.zeros(self.shape, int))

    def row(self, estimate: Any, observation: Any) -> jax.Array:
        """The state's row."""
        return read(estimate.entries, observation).reshape(-1)

    def visits(self, estimate: Any, observation: Any) -> jax.Array:
        """The state's counts."""
        return read(estimate.visits, observation).reshape(-1)

    def entry(self, estimate: Any, goal: Goal) -> Entry:
        """The entry that a goal is about."""
        return Entry.at(estimate, *(goal.observation, goal.action)[: len(self.shape)])

    def change(self, estimate: Any, goal: Goal) -> tuple[Entry, jax.Array]:
        """The new entry, and the error."""
        return self.moved(self.entry(estimate, goal), goal)

    def moved(self, entry: Entry, goal: Goal) -> tuple[Entry, jax.Array]:
        """An entry after one step toward the target, and the error."""
        value, visits = entry.values
        rate, error = rate_at(self.learning_rate, goal.steps, visits), goal.target - value
        if goal.log_weight is not None:
            rate = jnp.minimum(rate * jnp.exp(goal.log_weight), 1)
        return entry.set(entries=value + rate * error, visits=visits + 1), error

    def no_change(self, estimate: Any) -> Entry:
        """The first entry, as it is."""
        return Entry.at(estimate, *[0] * len(self.shape))

    def apply(self, estimate: Any, change: Entry) -> Any:
        """The table with the entry written."""
        return change.stored_in(estimate)
