"""The three compiled programs behind every run: start, advance and finish.

They are compiled ahead of time, once for each set of static fields and shapes, so that any number
of threads can then call them.
"""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rljax.core.algorithm import Algorithm
from rljax.core.backend import size_in_bytes
from rljax.core.environment import Environment
from rljax.core.episodes import episode_returns
from rljax.core.policies import as_policy

_MOST_ITERATIONS = 1024
_METRICS_BYTES = 1 << 22
# Long enough to hide the cost of a call, and short enough for progress and Ctrl-C.
_CHUNK_SECONDS = 0.25


class Member(NamedTuple):
    """One run. A piece is one member, or several stacked on a leading axis."""

    algo: Algorithm
    env: Environment
    seed: Any


class Outcome(NamedTuple):
    """What a finished run gives. `final_return` is None if no episodes were asked for."""

    policy: Any
    diverged: Any
    final_return: Any


class Chunk:
    """How many iterations to take in one call. Results never depend on it."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.iterations = capacity, 1

    def adapt(self, count: int, seconds: float) -> None:
        """Learn from a call's time."""
        self.iterations = max(1, min(self.capacity, int(count * _CHUNK_SECONDS / seconds)))


class Programs(NamedTuple):
    """`start(piece)`, `advance(piece, state, count)` and `finish(piece, state)`.

    `advance` consumes its state, takes at most `chunk.capacity` iterations, and returns metrics
    whose first `count` rows are filled.
    """

    start: Callable[..., Any]
    advance: Callable[..., Any]
    finish: Callable[..., Any]
    chunk: Chunk


def signature(member: Member) -> Any:
    """Equal for members that share compiled code."""
    leaves, structure = jax.tree.flatten(member)
    return structure, tuple(map(_leaf_type, leaves))


def _leaf_type(leaf: Any) -> jax.ShapeDtypeStruct:
    kind = jax.typeof(leaf)
    return jax.ShapeDtypeStruct(kind.shape, kind.dtype, weak_type=kind.weak_type)


def programs_for(member: Member, width: int | None, eval_episodes: int) -> Programs:
    """The programs for pieces of `width` members like this one, or for lone members if None."""
    settings = (jax.config.read("jax_enable_x64"), jax.default_matmul_precision.value)
    kind = signature(member)
    start, advance, chunk = _training(kind, width, settings)
    finish = _finishing(kind, width, settings, eval_episodes)
    return Programs(start.result(), advance.result(), finish.result(), chunk)


def state_bytes(member: Member) -> int:
    """The memory that one member's state takes."""
    return size_in_bytes(jax.eval_shape(_start, member))


def _keys(member: Member) -> jax.Array:
    return jax.random.split(jax.random.key(member.seed))


@jax.jit
def _start(member: Member) -> Any:
    state = member.algo.init(_keys(member)[0], member.env)
    return jax.tree.map(lambda x: jnp.asarray(x, jax.typeof(x).dtype), state)


@jax.jit
def _step(member: Member, state: Any) -> Any:
    return member.algo.step(state, member.env)


def _advance(capacity: int, member: Member, state: Any, count: Any) -> Any:
    def iterate(i: jax.Array, carry: Any) -> Any:
        state, metrics = _step(member, carry[0])
        return state, jax.tree.map(lambda rows, row: rows.at[i].set(row), carry[1], metrics)

    _, metrics = _step.eval_shape(member, state)
    rows = jax.tree.map(lambda x: jnp.zeros((capacity, *x.shape), x.dtype), metrics)
    return jax.lax.fori_loop(0, count, iterate, (state, rows))


def _finish(eval_episodes: int, member: Member, state: Any) -> Outcome:
    policy = as_policy(member.algo.policy(state, member.env), member.env)
    reals = [x for x in jax.tree.leaves(state) if jnp.issubdtype(x.dtype, jnp.floating)]
    diverged = jnp.array([jnp.isnan(x).any() for x in reals], bool).any()
    if not eval_episodes:
        return Outcome(policy, diverged, None)
    mean = episode_returns(member.env, policy, _keys(member)[1], eval_episodes).returns.mean()
    diverged |= ~jnp.isfinite(mean)
    return Outcome(policy, diverged, jnp.where(diverged, jnp.nan, mean))


def _compile(
    function: Callable[..., Any], width: int | None, *arguments: Any, **options: Any
) -> Any:
    """Trace here, and compile in the background while the next program is traced."""
    if width is not None:
        members, count = arguments[:2], arguments[2:]
        function = jax.vmap(function, in_axes=(0,) * len(members) + (None,) * len(count))
        wide = jax.tree.map(lambda x: jax.ShapeDtypeStruct((width, *x.shape), x.dtype), members)
        arguments = (*wide, *count)
    lowered = jax.jit(function, **options).lower(*arguments)
    pool = ThreadPoolExecutor(1)
    compiled = pool.submit(lowered.compile)
    pool.shutdown(wait=False)
    return compiled


@functools.lru_cache(maxsize=256)
def _training(kind: Any, width: int | None, settings: Any) -> tuple[Any, ...]:
    member = jax.tree.unflatten(*kind)
    start = _compile(_start, width, member)
    state = _start.eval_shape(member)
    _, metrics = _step.eval_shape(member, state)
    capacity = int(np.clip(_METRICS_BYTES // max(1, size_in_bytes(metrics)), 1, _MOST_ITERATIONS))
    function = functools.partial(_advance, capacity)
    advance = _compile(function, width, member, state, np.int32(0), donate_argnums=1)
    return start, advance, Chunk(capacity)


@functools.lru_cache(maxsize=256)
def _finishing(kind: Any, width: int | None, settings: Any, eval_episodes: int) -> Any:
    member = jax.tree.unflatten(*kind)
    function = functools.partial(_finish, eval_episodes)
    return _compile(function, width, member, _start.eval_shape(member))
