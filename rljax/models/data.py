"""Recorded transitions, and the standardised examples that a model is fitted to."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.checks import as_numbers, is_concrete, require
from rljax.core.episodes import Paths
from rljax.core.networks import flatten_features
from rljax.core.replay import Replay
from rljax.core.rollout import Transition, merge_time_and_envs
from rljax.core.spaces import Discrete, Space


class Transitions(NamedTuple):
    """Steps on one leading axis, in the order in which they were taken.

    Attributes:
        terminated: By default, none did.
        time: The steps taken earlier in the episode. By default it is counted from each step that
            does not begin where the one before ended.
    """

    observation: Any
    action: Any
    reward: Any
    next_observation: Any
    terminated: Any = None
    time: Any = None


def from_rollout(steps: Transition, space: Space) -> Transitions:
    """A rollout's steps, one environment after another, with flat observations."""
    taken = (steps.observation, steps.action, steps.reward, steps.next_observation)
    data = Transitions(*taken, steps.terminated, steps.episode_length - 1)
    return _flat(merge_time_and_envs(jax.tree.map(lambda x: x.swapaxes(0, 1), data)), space)


def empty_replay(size: int, space: Space, capacity: int) -> Replay:
    """Room for transitions whose observations have `size` numbers."""
    action = jnp.int32(0) if isinstance(space, Discrete) else jnp.zeros(space.low.size)
    seen = jnp.zeros(size)
    return Replay.empty(
        Transitions(seen, action, jnp.zeros(()), seen, False, jnp.int32(0)), capacity
    )


def only(data: Transitions, valid: jax.Array) -> Replay:
    """A replay that holds the valid steps, in their order."""
    order, size = jnp.argsort(~valid, stable=True), valid.sum(dtype=jnp.int32)
    return Replay(jax.tree.map(lambda x: x[order], data), size % len(valid), size)


def as_replay(data: Any, space: Space) -> Replay:
    """Check the episodes of `simulate`, or `Transitions`, and make a replay of them."""
    if isinstance(data, Replay):
        return data
    valid = None
    if isinstance(data, Paths):
        time = jnp.broadcast_to(jnp.arange(data.valid.shape[1]), data.valid.shape)
        taken = (data.observations, data.actions, data.rewards, data.next_observations)
        data, valid = merge_time_and_envs((Transitions(*taken, data.terminated, time), data.valid))
    if not isinstance(data, Transitions):
        raise TypeError(
            "A model is fitted to the episodes of rljax.simulate, or to models.Transitions, "
            f"and not to a {type(data).__name__}."
        )
    data = _flat(_checked(data, space), space)
    count = len(data.reward)
    if data.time is None:
        index = jnp.arange(count, dtype=jnp.int32)
        data = data._replace(time=index - jax.lax.cummax(jnp.where(_joins(data), 0, index)))
    return Replay(data, jnp.int32(0), jnp.int32(count)) if valid is None else only(data, valid)


def _checked(data: Transitions, space: Space) -> Transitions:
    def as_arrays(name: str, part: Any) -> Any:
        def check(x: Any) -> Any:
            array = as_numbers(name, x)
            require(abs(array) < float("inf"), name, array, "must be finite")
            return array

        return jax.tree.map(check, part, is_leaf=lambda x: isinstance(x, list))

    data = Transitions(*map(as_arrays, data._fields, data))
    shapes = jax.tree.map(jnp.shape, data)
    counts = {x.shape[:1] for x in jax.tree.leaves(data)}
    if len(counts) > 1 or counts & {(), (0,)} or shapes.observation != shapes.next_observation:
        raise ValueError(f"Each field must have one row for each step, but they are {shapes}.")
    if isinstance(space, Discrete):
        if data.action.ndim != 1 or data.action.dtype.kind not in "iu":
            raise ValueError(f"action must be one integer for each step, not {shapes.action}.")
        if is_concrete(data.action):
            in_range = (data.action >= 0) & (data.action < space.n)
            require(in_range, "action", data.action, f"actions run from 0 to {space.n - 1}")
    elif data.action[0].size != space.low.size:
        raise ValueError(f"Each action must have shape {space.shape}, not {shapes.action[1:]}.")
    return data


def _flat(data: Transitions, space: Space) -> Transitions:
    count = len(data.reward)
    if isinstance(space, Discrete):
        action = jnp.asarray(data.action, jnp.int32)
    else:
        action = jnp.asarray(data.action, float).reshape(count, -1)
        action = jnp.clip(action, space.low.ravel(), space.high.ravel())
    return Transitions(
        flatten_features(data.observation).astype(float),
        action,
        jnp.asarray(data.reward, float).reshape(count),
        flatten_features(data.next_observation).astype(float),
        jnp.zeros(count, bool) if data.terminated is None else jnp.asarray(data.terminated, bool),
        None if data.time is None else jnp.asarray(data.time, jnp.int32),
    )


def _joins(data: Transitions) -> jax.Array:
    ended = jnp.roll(data.terminated, 1)
    return (jnp.roll(data.next_observation, 1, 0) == data.observation).all(1) & ~ended


def follows(data: Transitions) -> jax.Array:
    """Which steps go on from the step that is stored before them."""
    return _joins(data) & (data.time == jnp.roll(data.time, 1) + 1)


def shares(replay: Replay) -> jax.Array:
    """Equal weights on the slots that are filled, which sum to 1."""
    return (jnp.arange(replay.capacity) < replay.size) / jnp.maximum(replay.size, 1).astype(float)


class Scale(NamedTuple):
    """The mean and the standard deviation of each column."""

    mean: jax.Array
    std: jax.Array

    @staticmethod
    def identity(size: int) -> "Scale":
        """The scale that leaves values as they are."""
        return Scale(jnp.zeros(size), jnp.ones(size))

    @staticmethod
    def of(rows: jax.Array, weights: jax.Array, constant_std: Any = 1.0) -> "Scale":
        """That of weighted rows [N, D]. A column that never changes gets `constant_std`."""
        origin = rows[weights.argmax()]  # Makes the mean of equal values exact.
        mean = origin + weights @ (rows - origin)
        std = jnp.sqrt(weights @ (rows - mean) ** 2)
        rounding = 4 * jnp.finfo(std.dtype).eps * abs(mean)
        return Scale(mean, jnp.where(std > rounding, std, constant_std))

    def __call__(self, values: jax.Array) -> jax.Array:
        return (values - self.mean) / self.std


class Example(NamedTuple):
    """One step as a model sees it, in standard deviations.

    Attributes:
        inputs: The state, and then the action, which is one-hot if it is discrete.
        targets: The change of the state, and then the reward.
        follows: Whether it goes on from the example that is stored before it.
    """

    inputs: jax.Array
    targets: jax.Array
    time: jax.Array
    follows: jax.Array
