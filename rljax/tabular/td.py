"""Prediction by temporal differences: TD(0), n-step TD and TD(λ)."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.environment import Environment
from rljax.core.fields import Fraction, Probability, Size
from rljax.core.rollout import Episode
from rljax.core.schedules import ByVisits, Harmonic, rate_at
from rljax.core.struct import struct
from rljax.core.tables import read, write
from rljax.tabular import loop
from rljax.tabular.behaviour import Behaviour, Outlook
from rljax.tabular.loop import Moment, OneStep
from rljax.tabular.settings import TableSettings, prediction, target_policy_of
from rljax.tabular.value_tables import Counted, Entry
from rljax.tabular.window import Window


def state_value(after: Outlook) -> jax.Array:
    """V(s')."""
    return after.values[0]


def n_step_td(env: Environment, behaviour: Behaviour, n_step: int) -> OneStep:
    """TD(0) for one step, and a window of steps for more."""
    if n_step == 1:
        return OneStep(env, behaviour, state_value)
    return Window(env, behaviour, state_value, n_step, behaviour.predicts_off_policy)


@struct
class TD(TableSettings):
    """V(s) ← V(s) + α (r₀ + γ r₁ + ... + γⁿ V(sₙ) - V(s)). The result is `state.values`.

    Attributes:
        target_policy: The policy to evaluate: a table, a function or a run's. Uniform if None.
        exploration: What to act by, if not the target. The step is then min(α ρ, 1), with ρ the
            product of π / b over the n actions.
    """

    target_policy: Any = None
    n_step: Size = 1
    exploration: Any = dataclasses.field(default=None, kw_only=True)

    init, step, policy = loop.init, loop.step, target_policy_of

    def method(self, env: Environment) -> OneStep:
        """Bootstrap n steps later."""
        return n_step_td(env, prediction(self, env), self.n_step)


@struct
class TDLambda(TableSettings):
    """TD(λ) with accumulating traces: each TD error moves the state k steps back by α (γλ)ᵏ δ.

    Traces are a list of the episode's latest states, so a step does not cost in proportion to the
    table. Cutting them short leaves the fixed point as it is.

    Attributes:
        target_policy: The policy to evaluate. Uniform if None.
        trace_length: The most steps that a trace lasts. It also ends when below rounding.
        exploration: What to act by, if not the target. Every trace is then multiplied by π / b.
    """

    target_policy: Any = None
    td_lambda: Fraction = 0.8
    trace_length: Size = 1000
    exploration: Any = dataclasses.field(default=None, kw_only=True)
    learning_rate: Probability = dataclasses.field(
        default=ByVisits(Harmonic(0.2, 100.0)), kw_only=True
    )

    init, step, policy = loop.init, loop.step, target_policy_of

    def method(self, env: Environment) -> OneStep:
        """Spread each TD error over the latest states."""
        return _Traces(env, prediction(self, env), state_value, self)


class Mark(NamedTuple):
    """A visit: its state, its α, and π / b of its action."""

    state: jax.Array
    rate: jax.Array
    ratio: jax.Array


class Trail(NamedTuple):
    """A ring of the episode's latest `length` visits, which ends before `head`."""

    marks: Mark
    head: jax.Array
    length: jax.Array


class _Work(NamedTuple):
    mark: Mark
    visits: jax.Array
    td_error: jax.Array
    done: jax.Array
    is_real: jax.Array


@dataclasses.dataclass(frozen=True)
class _Traces(OneStep):
    algo: Any = None

    def start_memory(self, episode: Episode) -> Trail:
        # One slot stays free, for the step that is not real.
        size = self.algo.trace_length + 1
        marks = Mark(jnp.zeros(size, jnp.int32), jnp.zeros(size), jnp.zeros(size))
        return Trail(marks, *jnp.zeros(2, jnp.int32))

    def record(self, estimate: Counted, memory: Trail, moment: Moment) -> tuple[_Work, jax.Array]:
        goal = self.goal(moment)
        state = goal.observation.astype(jnp.int32)
        value, visits = Entry.at(estimate, state).values
        ratio = jnp.ones(()) if goal.log_weight is None else jnp.exp(goal.log_weight)
        mark = Mark(state, rate_at(self.algo.learning_rate, goal.steps, visits), ratio)
        td_error = goal.target - value
        return _Work(mark, visits + 1, td_error, moment.seen.done, jnp.asarray(True)), td_error

    def no_work(self, estimate: Counted, memory: Trail, blank: _Work) -> _Work:
        return blank._replace(visits=estimate.visits[0])

    def learn(self, estimate: Counted, memory: Trail, work: _Work) -> tuple[Counted, Trail]:
        marks = Entry((memory.head,), work.mark).stored_in(memory.marks)
        size, decay = self.algo.trace_length + 1, self.env.discount * self.algo.td_lambda
        length = jnp.minimum(memory.length + work.is_real, size - 1)
        rounding = jnp.finfo(work.td_error.dtype).eps

        def is_live(carry: Any) -> jax.Array:
            return work.is_real & (carry[1] < length) & (carry[2] > rounding)

        def move_one(carry: Any) -> Any:
            values, age, trace = carry
            slot = jnp.where(age > memory.head, memory.head + size, memory.head) - age
            mark = Entry.at(marks, slot).values
            trace *= mark.ratio
            moved = read(values, mark.state) + jnp.minimum(mark.rate * trace, 1) * work.td_error
            return write(values, moved, mark.state), age + 1, trace * decay

        start = (estimate.entries, jnp.int32(0), jnp.ones(()))
        values = jax.lax.while_loop(is_live, move_one, start)[0]
        visits = write(estimate.visits, work.visits, work.mark.state)
        head = (memory.head + work.is_real) % size
        return Counted(values, visits), Trail(marks, head, jnp.where(work.done, 0, length))
