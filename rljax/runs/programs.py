"""The three compiled programs behind every run: start, advance and assess.

They are compiled ahead of time, once for each set of static fields and shapes, so that any number
of threads can then call them.
"""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rljax.core.algorithm import Algorithm
from rljax.core.backend import compile_program, size_in_bytes
from rljax.core.environment import Environment
from rljax.core.episodes import episode_returns
from rljax.core.policies import as_policy
from rljax.runs.identity import code_digest, digest

_MOST_ITERATIONS = 1024
_METRICS_BYTES = 1 << 22
_MOST_PROGRAMS = 256
# Long enough to hide the cost of a call, and short enough for progress and Ctrl-C.
CHUNK_SECONDS = 0.25


class Member(NamedTuple):
    """One run. A piece is one member, or several stacked on a leading axis."""

    algo: Algorithm
    env: Environment
    seed: Any


class Trial(NamedTuple):
    """How policies are scored. A member's own environment and seed stand in for None."""

    episodes: int
    env: Any = None
    seed: Any = None


class Outcome(NamedTuple):
    """A policy, whether its run diverged, and its mean return. NaN if it did, or had no trial."""

    policy: Any
    diverged: Any
    score: Any


class Compiled(NamedTuple):
    """`start(piece)`, `advance(piece, state, count)` and `assess(piece, state, env, seed)`.

    `advance` consumes its state, and returns metrics whose first `count` rows are filled.
    """

    start: Any
    advance: Any
    assess: Any


def signature(tree: Any) -> Any:
    """Equal for pytrees that share compiled code."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple((x.shape, x.dtype, x.weak_type) for x in map(jax.typeof, leaves))


def _shapes(tree: Any, leading: tuple[int, ...] = (), device: Any = None) -> Any:
    sharding = None if device is None else jax.sharding.SingleDeviceSharding(device)

    def shape(leaf: Any) -> jax.ShapeDtypeStruct:
        kind = leaf if isinstance(leaf, jax.ShapeDtypeStruct) else jax.typeof(leaf)
        weak = kind.weak_type and not leading
        return jax.ShapeDtypeStruct(
            leading + kind.shape, kind.dtype, sharding=sharding, weak_type=weak
        )

    return jax.tree.map(shape, tree)


class Programs:
    """The code of all members with one signature.

    Attributes:
        chunk: How many iterations to take in one call. Results never depend on it.
    """

    def __init__(self, member: Member) -> None:
        # Functions of its own, so that JAX traces the algorithm as it is now.
        self._start = jax.jit(lambda member: _start(member))
        self._step = jax.jit(lambda member, state: member.algo.step(state, member.env))
        self._policy = jax.jit(lambda m, state: as_policy(m.algo.policy(state, m.env), m.env))
        self._compiled: dict[Any, Future[Any]] = {}
        self._lock = threading.Lock()
        self.member, self.chunk = _shapes(member), 1
        self.state = self._start.eval_shape(self.member)

    @functools.cached_property
    def capacity(self) -> int:
        """The most iterations in one call."""
        metrics = self._step.eval_shape(self.member, self.state)[1]
        if not isinstance(metrics, dict) or not all(hasattr(x, "shape") for x in metrics.values()):
            raise TypeError(
                "step must return (state, metrics), with metrics a flat dict of arrays."
            )
        return int(np.clip(_METRICS_BYTES // max(1, size_in_bytes(metrics)), 1, _MOST_ITERATIONS))

    @functools.cached_property
    def policy(self) -> Any:
        """The shapes of the policy."""
        return self._policy.eval_shape(self.member, self.state)

    @functools.cached_property
    def code(self) -> str:
        """A digest of all that the members compute."""
        both = (self.member, self.state)
        scoring = jax.jit(lambda member, state: self._assess(1, member, state, None, None))
        traces = (self._start.trace(self.member), self._step.trace(*both), scoring.trace(*both))
        return digest([code_digest(trace.jaxpr) for trace in traces])

    def adapt(self, count: int, seconds: float) -> None:
        """Learn the length of a chunk from a call's time."""
        self.chunk = max(1, min(self.capacity, int(count * CHUNK_SECONDS / seconds)))

    def compile(self, trial: Trial, width: int | None, device: Any) -> Compiled:
        """For pieces of `width` members, or for lone members if None."""
        member, state = _shapes(
            (self.member, self.state), () if width is None else (width,), device
        )
        count, *against = _shapes((np.int32(0), trial.env, trial.seed), device=device)
        assess = functools.partial(self._assess, trial.episodes)
        wanted: dict[Any, Any] = {
            "start": (self._start, (member,), (), ()),
            "advance": (self._advance, (member, state), (count,), (1,)),
            (trial.episodes, signature(trial[1:])): (assess, (member, state), tuple(against), ()),
        }
        with self._lock:
            for name, recipe in wanted.items():
                if (name, width, device) not in self._compiled:
                    self._compiled[name, width, device] = _begin_compiling(width, *recipe)
        return Compiled(*(self._compiled[name, width, device].result() for name in wanted))

    def _advance(self, member: Member, state: Any, count: Any) -> Any:
        def iterate(i: jax.Array, carry: Any) -> Any:
            state, metrics = self._step(member, carry[0])
            return state, jax.tree.map(lambda rows, row: rows.at[i].set(row), carry[1], metrics)

        _, metrics = self._step.eval_shape(member, state)
        rows = jax.tree.map(lambda x: jnp.zeros((self.capacity, *x.shape), x.dtype), metrics)
        return jax.lax.fori_loop(0, count, iterate, (state, rows))

    def _assess(self, episodes: int, member: Member, state: Any, env: Any, seed: Any) -> Outcome:
        policy = self._policy(member, state)
        reals = [x for x in jax.tree.leaves(state) if jnp.issubdtype(x.dtype, jnp.floating)]
        diverged = jnp.array([jnp.isnan(x).any() for x in reals], bool).any()
        if not episodes:
            return Outcome(policy, diverged, jnp.nan)
        env, key = (
            member.env if env is None else env,
            _keys(member.seed if seed is None else seed)[1],
        )
        score = episode_returns(env, policy, key, episodes).returns.mean()
        diverged |= ~jnp.isfinite(score)
        return Outcome(policy, diverged, jnp.where(diverged, jnp.nan, score))


def _keys(seed: Any) -> jax.Array:
    """For training and for evaluation."""
    return jax.random.split(jax.random.key(seed))


def _start(member: Member) -> Any:
    state = member.algo.init(_keys(member.seed)[0], member.env)
    return jax.tree.map(lambda x: jnp.asarray(x, jax.typeof(x).dtype), state)


def _begin_compiling(
    width: int | None, function: Callable[..., Any], own: Any, shared: Any, donated: Any
) -> Future[Any]:
    """Trace here, and compile in the background while the next program is traced."""
    if width is not None:
        function = jax.vmap(function, in_axes=(0,) * len(own) + (None,) * len(shared))
    lowered = jax.jit(function, donate_argnums=donated, keep_unused=True).lower(*own, *shared)
    pool = ThreadPoolExecutor(1)
    compiled = pool.submit(compile_program, lowered)
    pool.shutdown(wait=False)
    return compiled


_known: dict[Any, Programs] = {}


def programs_for(member: Member, *, retrace: bool = False) -> Programs:
    """The programs of members like this one.

    Args:
        retrace: Whether to look for a change in the algorithm's code, as after an edit in a
            notebook. Like `jax.jit`, the default trusts the first trace.
    """
    settings = (jax.config.read("jax_enable_x64"), jax.default_matmul_precision.value)
    key = (signature(member), settings)
    programs = _known.pop(key, None)
    if programs is None or retrace:
        fresh = Programs(member)
        programs = programs if programs is not None and programs.code == fresh.code else fresh
    _known[key] = programs
    if len(_known) > _MOST_PROGRAMS:
        del _known[next(iter(_known))]
    return programs
