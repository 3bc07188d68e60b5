"""The loop of every learner that updates as it goes: with tables, features or a small network.

An algorithm gives `method(env)`, which says how it learns, and takes `init`, `step` and `policy`
from here. A method is `OneStep`, or a subclass that learns from more than the last step.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.algorithm import Metrics
from rljax.core.backend import as_one_kernel
from rljax.core.environment import Environment
from rljax.core.random import bulk_key
from rljax.core.returns import td_target
from rljax.core.rollout import Episode, Transition, episode_metrics, start_episode, take_action
from rljax.core.spaces import Discrete, require_space
from rljax.core.tables import read
from rljax.tabular import exact
from rljax.tabular.behaviour import Behaviour, Outlook
from rljax.tabular.value_tables import Goal


class LearnerState(NamedTuple):
    """What has been learnt, and the episode in progress.

    Attributes:
        estimate: The table or the weights. Read it as `q_values`, `values`, `visits` or `params`.
        memory: What else the method keeps: recent steps, traces or a model.
        planned: The action that SARSA has drawn for the next step, or -1.
        exact_values: What `exact_metrics` compares with, if it is on.
    """

    estimate: Any
    memory: Any
    planned: jax.Array
    episode: Episode
    steps: jax.Array
    key: jax.Array
    exact_values: jax.Array | None

    @property
    def q_values(self) -> jax.Array:
        """The table [S, A] of a control method."""
        return self.estimate.entries

    @property
    def values(self) -> jax.Array:
        """The table [S] of a prediction method."""
        return self.estimate.entries

    @property
    def visits(self) -> jax.Array:
        """How often each entry of the table has been updated."""
        return self.estimate.visits

    @property
    def params(self) -> Any:
        """The weights on the features, or of the network."""
        return self.estimate.params


class Moment(NamedTuple):
    """One step: the state that it left, what happened, and the state that it reached."""

    before: Outlook
    seen: Transition
    after: Outlook
    next_value: jax.Array
    uniforms: jax.Array


@dataclasses.dataclass(frozen=True)
class OneStep:
    """Moves the value of each step toward r + γ `next_value`.

    Each step is first `record`ed, which only reads, and then `learn`t from at the top of the next.
    All reads then follow the writes, and XLA has no reason to copy a table.

    Attributes:
        next_value: From the `Outlook` of the state reached. None for SARSA's: the value of the
            action that will be taken next.
        draws: How many uniform numbers `record` needs at each step.
    """

    env: Any
    behaviour: Behaviour
    next_value: Callable[[Outlook], jax.Array] | None
    draws: int = dataclasses.field(default=0, kw_only=True)

    def start_memory(self, episode: Episode) -> Any:
        """What the method keeps besides its estimate."""
        return ()

    def act(self, before: Outlook, episode: Episode) -> jax.Array:
        """The action to take."""
        return before.draw()

    def goal(self, moment: Moment) -> Goal:
        """The one-step target."""
        before, seen = moment.before, moment.seen
        target = td_target(seen.reward, moment.next_value, seen.terminated, self.env.discount)
        ratio = before.log_ratio(seen.action) if self.behaviour.predicts_off_policy else None
        return Goal(seen.observation, seen.action, target, before.steps, ratio)

    def record(self, estimate: Any, memory: Any, moment: Moment) -> tuple[Any, jax.Array]:
        """The work that a step leaves for `learn`, and its TD error."""
        return self.behaviour.holder.change(estimate, self.goal(moment))

    def no_work(self, estimate: Any, memory: Any, blank: Any) -> Any:
        """Work that changes nothing. `blank` is work that is zero throughout."""
        return self.behaviour.holder.no_change(estimate)

    def learn(self, estimate: Any, memory: Any, work: Any) -> tuple[Any, Any]:
        """The new estimate and memory."""
        return self.behaviour.holder.apply(estimate, work), memory


def init(algo: Any, key: jax.Array, env: Environment) -> LearnerState:
    """The first estimate, and a new episode."""
    require_space(algo, "actions", env.action_space, Discrete, "Use a deep learner, such as TRPO.")
    method = algo.method(env)
    key, episode_key, estimate_key = jax.random.split(key, 3)
    episode = start_episode(method.env, episode_key)
    return LearnerState(
        estimate=method.behaviour.holder.start(estimate_key),
        memory=method.start_memory(episode),
        planned=jnp.int32(-1),
        episode=episode,
        steps=jnp.zeros((), int),
        key=key,
        exact_values=exact.reference(env, method.behaviour) if algo.exact_metrics else None,
    )


def step(algo: Any, state: LearnerState, env: Environment) -> tuple[LearnerState, Metrics]:
    """Act and learn for `rollout_length` steps."""
    method = algo.method(env)
    state, (endings, td_errors, _) = interact(method, state, algo.rollout_length)
    metrics = episode_metrics(*endings) | {"td_error": jnp.abs(td_errors).mean()}
    if algo.exact_metrics:
        metrics |= exact.metrics(env, method.behaviour, state, algo.policy(state, env))
    return state, metrics


def interact(
    method: OneStep, state: LearnerState, length: int, measure: Any = lambda state: ()
) -> tuple[LearnerState, Any]:
    """Take `length` steps. Each gives its endings, its TD error and `measure` from before it."""
    env, is_sarsa = method.env, method.next_value is None

    def split_key() -> Any:
        key, env_key, draw_key = jax.random.split(state.key, 3)
        return key, env_key, bulk_key(draw_key)

    key, env_key, draw_key = as_one_kernel(split_key)
    shape = (length, 1 + is_sarsa + method.draws)
    noise = (env.noise(env_key, length), jax.random.uniform(draw_key, shape))

    def take_step(learnt: Any, progress: Any, noise: Any) -> Any:
        (estimate, memory), (planned, episode, steps), (env_noise, uniforms) = (
            learnt,
            progress,
            noise,
        )
        mask = env.action_mask(episode.env_state)
        before = Outlook(method.behaviour, estimate, episode.observation, mask, steps, uniforms[0])
        if is_sarsa:
            action = jax.lax.cond(planned < 0, before.inputs_read().draw, lambda: planned)
        else:
            action = method.act(before, episode)
        episode, seen = take_action(env, episode, action, env_noise)
        seen = seen._replace(reward=seen.reward + before.bonus(action))

        reached = (seen.next_observation, seen.next_action_mask, steps + 1, uniforms[int(is_sarsa)])
        after = Outlook(method.behaviour, estimate, *reached)
        if method.next_value is None:
            planned = after.draw()
            next_value, planned = read(after.values, planned), jnp.where(seen.done, -1, planned)
        else:
            next_value = method.next_value(after)
        moment = Moment(before, seen, after, next_value, uniforms[1 + is_sarsa :])
        work, td_error = method.record(estimate, memory, moment)
        return work, (planned, episode, steps + 1), seen.endings, td_error

    def advance(carry: Any, noise: Any) -> Any:
        learnt, work, progress = carry
        learnt = method.learn(learnt[0], learnt[1], work)
        measured = measure(state._replace(estimate=learnt[0], memory=learnt[1]))
        work, progress, *outputs = take_step(learnt, progress, noise)
        return (learnt, work, progress), (*outputs, measured)

    learnt, progress = (state.estimate, state.memory), (state.planned, state.episode, state.steps)
    shapes = jax.eval_shape(take_step, learnt, progress, jax.tree.map(lambda x: x[0], noise))[0]
    idle = method.no_work(*learnt, jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes))

    def run(learnt: Any) -> Any:
        (learnt, work, reached), outputs = jax.lax.scan(advance, (learnt, idle, progress), noise)
        return method.learn(learnt[0], learnt[1], work), reached, outputs

    (estimate, memory), (planned, episode, steps), outputs = as_one_kernel(run, learnt)
    return LearnerState(estimate, memory, planned, episode, steps, key, state.exact_values), outputs
