"""Dyna-Q: Q-learning that also replays a learnt model."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.environment import Environment
from rljax.core.exploration import best_value
from rljax.core.fields import Size
from rljax.core.returns import td_target
from rljax.core.rollout import Episode
from rljax.core.struct import struct
from rljax.core.tables import read
from rljax.tabular import loop
from rljax.tabular.behaviour import Outlook
from rljax.tabular.loop import Moment, OneStep
from rljax.tabular.settings import TableSettings, control, greedy_policy, table_shape
from rljax.tabular.value_tables import Counted, Entry, Goal, apply_in_turn


@struct
class DynaQ(TableSettings):
    """After each Q-learning step, `planning_steps` more on steps drawn from a model.

    The model counts each outcome of each pair and keeps its mean reward, so it is right on
    stochastic problems. Planning draws a pair that has been tried, and an outcome by its count.
    Only real steps count as visits. Sutton, "Integrated architectures for learning, planning, and
    reacting" (1990).

    Attributes:
        model_size: The most outcomes that the model holds. Once it is full, a pair with an outcome
            that does not fit is learnt from real steps alone.
    """

    planning_steps: int = 10
    model_size: Size = 2**21

    init, step, policy = loop.init, loop.step, greedy_policy

    def method(self, env: Environment) -> OneStep:
        """Learn, remember, and plan."""
        states, actions = shape = table_shape(self, env)
        sparse: Any = env if getattr(env, "is_sparse", False) else None
        branching = states if sparse is None else min(states, len(sparse.probabilities))
        size = min(self.model_size, 2 * states * actions * branching)
        draws = 3 * self.planning_steps
        return _Dyna(env, control(self, env), Outlook.best, shape, size, draws=draws)


class Outcome(NamedTuple):
    """One result of a pair. `earlier` links to the pair's previous one, and 0 ends the list."""

    state: jax.Array
    terminated: jax.Array
    times: jax.Array
    reward: jax.Array
    earlier: jax.Array


class CountModel(NamedTuple):
    """The outcomes seen so far, as one linked list per pair.

    Attributes:
        latest: Each pair's newest outcome, [S, A]: 0 if it is untried, and -1 if one did not fit.
        tried: The first `pairs` hold s A + a.
        masks: The allowed actions of each state reached, if the environment has masks.
    """

    outcomes: Outcome
    latest: jax.Array
    tried: jax.Array
    masks: jax.Array | None
    used: jax.Array
    pairs: jax.Array


class _Work(NamedTuple):
    change: Entry
    entries: tuple[Entry, ...]
    counts: tuple[jax.Array, jax.Array]
    uniforms: jax.Array
    steps: jax.Array
    is_real: jax.Array


@dataclasses.dataclass(frozen=True)
class _Dyna(OneStep):
    shape: tuple[int, int] = (1, 1)
    size: int = 1

    def start_memory(self, episode: Episode) -> CountModel:
        types = Outcome(jnp.int32, bool, int, float, jnp.int32)  # type: ignore[arg-type]
        return CountModel(
            Outcome(*(jnp.zeros(self.size + 1, dtype) for dtype in types)),
            jnp.zeros(self.shape, jnp.int32),
            jnp.zeros(self.shape[0] * self.shape[1] + 1, jnp.int32),
            None if self.env.mask_lookup() is None else jnp.ones(self.shape, bool),
            *jnp.zeros(2, jnp.int32),
        )

    def record(self, estimate: Counted, model: CountModel, moment: Moment) -> tuple[_Work, Any]:
        seen, (change, td_error) = moment.seen, super().record(estimate, model, moment)
        (state, action), reached = change.place, seen.next_observation.astype(jnp.int32)
        latest, outcomes = read(model.latest, state, action), model.outcomes

        def is_another(carry: Any) -> jax.Array:
            place, outcome = carry
            differs = (outcome.state != reached) | (outcome.terminated != seen.terminated)
            return (place > 0) & differs

        def visit(place: jax.Array) -> Any:
            return place, Entry.at(outcomes, place).values

        found = visit(jnp.maximum(latest, 0))
        place, old = jax.lax.while_loop(is_another, lambda carry: visit(carry[1].earlier), found)
        is_added = (place == 0) & (latest >= 0) & (model.used < self.size)
        times = jnp.where(place == 0, 1, old.times + 1)
        reward = jnp.where(place == 0, seen.reward, old.reward + (seen.reward - old.reward) / times)
        earlier = jnp.where(place == 0, jnp.maximum(latest, 0), old.earlier)
        new_latest = jnp.where(is_added, model.used + 1, jnp.where(place == 0, -1, latest))
        entries = (
            Entry(
                (jnp.where(is_added, model.used + 1, place),),
                Outcome(reached, seen.terminated, times, reward, earlier),
            ),
            Entry(change.place, new_latest),
            Entry((model.pairs,), state * self.shape[1] + action),
            Entry((reached,), None if model.masks is None else seen.next_action_mask),
        )
        counts = (model.used + is_added, model.pairs + (latest == 0))
        steps = moment.before.steps
        return _Work(change, entries, counts, moment.uniforms, steps, jnp.asarray(True)), td_error

    def no_work(self, estimate: Counted, model: CountModel, blank: _Work) -> _Work:
        kept = zip(model[:4], blank.entries, strict=True)
        entries = tuple(Entry.at(table, *entry.place) for table, entry in kept)
        change = super().no_work(estimate, model, blank)
        return blank._replace(change=change, entries=entries, counts=model[4:])

    def learn(self, estimate: Counted, model: CountModel, work: _Work) -> tuple[Any, CountModel]:
        table: Any = self.behaviour.holder
        estimate = table.apply(estimate, work.change)
        tables = [entry.stored_in(x) for entry, x in zip(work.entries, model, strict=False)]
        model = CountModel._make([*tables, *work.counts])
        if not self.draws:
            return estimate, model

        def plan(i: jax.Array, estimate: Counted) -> Entry:
            coarse, fine, chance = (read(work.uniforms, 3 * i + k) for k in range(3))
            # One float32 has too few bits to choose fairly among millions.
            blocks = (jnp.floor(coarse * 2**16).astype(jnp.uint32) << 16) | jnp.uint32(fine * 2**16)
            pair = read(model.tried, blocks % model.pairs.astype(jnp.uint32))
            state, action = jax.lax.div(pair, self._width), jax.lax.rem(pair, self._width)
            entry, latest = Entry.at(estimate, state, action), read(model.latest, state, action)

            def is_passed(carry: Any) -> jax.Array:
                return (carry[1] >= carry[0].times) & (carry[0].earlier > 0)

            def go_back(carry: Any) -> Any:
                return Entry.at(model.outcomes, carry[0].earlier).values, carry[1] - carry[0].times

            newest = Entry.at(model.outcomes, jnp.maximum(latest, 0)).values
            rank = (chance * entry.values.visits).astype(int)
            outcome = jax.lax.while_loop(is_passed, go_back, (newest, rank))[0]
            mask = True if model.masks is None else read(model.masks, outcome.state)
            best = best_value(table.row(estimate, outcome.state), mask)
            target = td_target(outcome.reward, best, outcome.terminated, self.env.discount)
            moved = table.moved(entry, Goal(state, action, target, work.steps))[0].values.entries
            return entry.set(entries=jnp.where(latest > 0, moved, entry.values.entries))

        count = jnp.where(work.is_real, self.draws // 3, 0)
        return apply_in_turn(table, estimate, count, plan), model

    @property
    def _width(self) -> jax.Array:
        return jnp.int32(self.shape[1])
