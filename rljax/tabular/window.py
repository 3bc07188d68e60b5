"""Learning from several steps at once: the loop of n-step and Monte Carlo methods."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.rollout import Episode
from rljax.core.tables import read
from rljax.tabular.loop import Moment, OneStep
from rljax.tabular.value_tables import Entry, Goal, apply_in_turn


class Visit(NamedTuple):
    """One step, or a ring of them. `log_ratio` is log π / b of its action."""

    observation: Any
    action: jax.Array
    reward: jax.Array
    log_ratio: jax.Array


class Recent(NamedTuple):
    """The `count` steps not yet learnt from, in a ring from `first`, and room for their goals."""

    visits: Visit
    goals: tuple[jax.Array, jax.Array]
    first: jax.Array
    count: jax.Array  # type: ignore[assignment]


class _Work(NamedTuple):
    visit: Visit
    tail: jax.Array
    done: jax.Array
    steps: jax.Array
    is_real: jax.Array


@dataclasses.dataclass(frozen=True)
class Window(OneStep):
    """Keeps `size` steps, and moves each value toward r₀ + γ r₁ + ... + γᵏ `next_value`.

    When the window is full, its oldest step is learnt from, or all of them if `whole`. When the
    episode ends, all are, oldest first.

    Attributes:
        off_policy: Whether to weight by the product of π / b: from the step's own action for V,
            and from the next one for Q.
    """

    size: int = 1
    off_policy: bool = False
    whole: bool = False

    def start_memory(self, episode: Episode) -> Recent:
        """An empty window."""
        blank = Visit(episode.observation, jnp.int32(0), jnp.zeros(()), jnp.zeros(()))
        ring = jax.tree.map(lambda x: jnp.zeros((self.size, *x.shape), x.dtype), blank)
        return Recent(ring, (jnp.zeros(self.size), jnp.zeros(self.size)), *jnp.zeros(2, jnp.int32))

    def record(self, estimate: Any, memory: Recent, moment: Moment) -> tuple[_Work, jax.Array]:
        """The step to add, and its one-step TD error."""
        before, seen = moment.before, moment.seen
        log_ratio = before.log_ratio(seen.action) if self.off_policy else jnp.zeros(())
        visit = Visit(seen.observation, seen.action, seen.reward, log_ratio)
        tail = jnp.where(seen.terminated, 0, moment.next_value)
        value = read(before.values, seen.action) if len(before.values) > 1 else before.values[0]
        td_error = seen.reward + self.env.discount * tail - value
        return _Work(visit, tail, seen.done, before.steps, jnp.asarray(True)), td_error

    def no_work(self, estimate: Any, memory: Recent, blank: _Work) -> _Work:
        """A step that is not real."""
        return blank

    def learn(self, estimate: Any, memory: Recent, work: _Work) -> tuple[Any, Recent]:
        """Add the step, work out the returns backwards, and apply those that are due."""
        holder, first, count = self.behaviour.holder, memory.first, memory.count + work.is_real

        def slot(age: jax.Array) -> jax.Array:
            return jnp.where(first + age < self.size, first + age, first + age - self.size)

        visits = Entry((slot(memory.count),), work.visit).stored_in(memory.visits)
        due = jnp.where(count == self.size, self.size if self.whole else 1, 0)
        due = jnp.where(work.done, count, due).astype(jnp.int32)

        def look_back(i: jax.Array, carry: Any) -> Any:
            goals, later_return, later_ratio = carry
            age = count - 1 - i
            visit = Entry.at(visits, slot(age)).values
            target = visit.reward + self.env.discount * later_return
            ratio = later_ratio + visit.log_ratio
            goal = (target, later_ratio if self.behaviour.target is None else ratio)
            return Entry((age,), goal).stored_in(goals), target, ratio

        start = (memory.goals, work.tail, jnp.zeros(()))
        goals = jax.lax.fori_loop(jnp.int32(0), jnp.where(due > 0, count, 0), look_back, start)[0]

        def change_for(age: jax.Array, estimate: Any) -> Any:
            visit, (target, ratio) = Entry.at(visits, slot(age)).values, Entry.at(goals, age).values
            weight = ratio if self.off_policy else None
            goal = Goal(visit.observation, visit.action, target, work.steps, weight)
            return holder.change(estimate, goal)[0]

        estimate = apply_in_turn(holder, estimate, due, change_for)
        return estimate, Recent(visits, goals, slot(due), count - due)
