"""Expectimax: the best action, by trying every action and averaging over every outcome."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax import dp
from rljax.core.backend import as_one_kernel
from rljax.core.checks import ConvergenceError, as_size, is_concrete
from rljax.core.mdp import MDP
from rljax.core.random import as_key
from rljax.core.tables import largest, read, write
from rljax.search import model


class Expected(NamedTuple):
    """The best action, the value of each ([A], -inf if masked), and whether the search finished."""

    action: jax.Array
    q_values: jax.Array
    converged: jax.Array


def expectimax(
    env: Any,
    state: Any,
    depth: int | None = None,
    *,
    value: Any = None,
    samples: int | None = None,
    key: Any = 0,
    max_steps: int = 100_000_000,
    throw: bool = True,
) -> Expected:
    """Q(s, a) = E[r + γ max Q(s', ·)], to `depth` steps ahead or to the end of the episode.

    On an MDP the expectation is exact, and each state is valued once at each depth. On an `Env`
    the search is depth first, and its time grows as (actions · samples) ** depth.

    Args:
        depth: By default the time limit, which makes the search exhaustive.
        value: `state -> value`, or on an MDP a table: the worth of a state at that depth.
        samples: The outcomes to draw for each action. A random `Env` needs it.
        max_steps: The most steps of an `Env` to try, after which `converged` is false.

    >>> mdp = MDP.from_dense([[[1.0], [1.0]]], [[0.0, 1.0]], discount=0.5)
    >>> expectimax(mdp, 0, depth=2).q_values.tolist()
    [0.5, 1.5]
    """
    state, value = model.as_state(env, state), model.as_lookup("value", value, env, ())
    depth = as_size("depth", env.time_limit if depth is None else depth)
    if isinstance(env, MDP):
        return _backward(env, state, value, depth)
    samples = None if samples is None else as_size("samples", samples)
    budget = min(as_size("max_steps", max_steps), 2**31 - 1)
    found = _depth_first(env, as_key(key), state, value, budget, depth, samples)
    if throw and is_concrete(found.converged) and not found.converged:
        raise ConvergenceError(
            f"A search to depth {depth} needs more than max_steps={max_steps}. Lower depth, raise "
            "max_steps, or use mcts. throw=False returns the flag instead."
        )
    return found


def _best(q_values: jax.Array, converged: Any) -> Expected:
    return Expected(jnp.argmax(q_values).astype(jnp.int32), q_values, jnp.asarray(converged))


@jax.jit
def _backward(mdp: MDP, state: jax.Array, value: Any, depth: Any) -> Expected:
    states = jnp.arange(mdp.num_states, dtype=jnp.int32)
    leaves = jnp.zeros(mdp.num_states) if value is None else jax.vmap(value)(states).astype(float)
    values = jax.lax.fori_loop(1, depth, lambda _, v: dp.bellman_optimality(mdp, v), leaves)
    return _best(dp.q_values(mdp, values)[state], True)


class _Frame(NamedTuple):
    """A state on the search's stack. A branch is one sample of one action."""

    state: Any
    branch: jax.Array
    q_values: jax.Array


@functools.partial(jax.jit, static_argnames=("depth", "samples"))
def _depth_first(
    env: Any, key: Any, state: Any, value: Any, budget: Any, depth: int, samples: Any
) -> Expected:
    state, actions, seed = model.with_types(env, state), env.action_space.n, model.seed_of(key)
    if samples is None and not model.is_deterministic(env, state):
        raise TypeError(f"The steps of {env.name} are random: pass samples=, the outcomes to draw.")
    samples = samples or 1

    def enter(state: Any) -> _Frame:
        return _Frame(
            state, jnp.int32(0), jnp.where(env.action_mask(state), jnp.zeros(()), -jnp.inf)
        )

    def credit(frame: _Frame, amount: jax.Array, branches: int) -> _Frame:
        share = jnp.where(jnp.arange(actions) == frame.branch // samples, amount / samples, 0)
        return _Frame(frame.state, frame.branch + branches, frame.q_values + share)

    def try_branch(frame: _Frame, stack: _Frame, level: Any, count: Any) -> Any:
        action = frame.branch // samples
        state, reward, ended = model.transition(env, frame.state, action, seed, count)
        allowed = read(env.action_mask(frame.state), action)
        beyond = 0 if value is None else env.discount * jnp.reshape(value(state), ())
        deeper = allowed & ~ended & (level + 1 < depth)
        earned = jnp.where(allowed, reward + jnp.where(ended | deeper, 0, beyond), 0)
        stack = jax.tree.map(lambda x, y: write(x, y, level), stack, credit(frame, earned, 0))
        options = enter(state), credit(frame, earned, 1)
        frame = jax.tree.map(lambda x, y: jnp.where(deeper, x, y), *options)
        return frame, stack, level + deeper, count + allowed

    def go_back(frame: _Frame, stack: _Frame, level: Any, count: Any) -> Any:
        parent = jax.tree.map(lambda x: read(x, level - 1), stack)
        return credit(parent, env.discount * largest(frame.q_values), 1), stack, level - 1, count

    def has_branches(frame: _Frame) -> jax.Array:
        return frame.branch < actions * samples

    def search() -> tuple[jax.Array, jax.Array]:
        root = enter(state)
        stack = jax.tree.map(lambda x: jnp.broadcast_to(x, (depth, *x.shape)), root)
        frame, _, level, _ = jax.lax.while_loop(
            lambda c: (has_branches(c[0]) | (c[2] > 0)) & (c[3] <= jnp.uint32(budget)),
            lambda c: jax.lax.cond(has_branches(c[0]), try_branch, go_back, *c),
            (root, stack, jnp.int32(0), jnp.uint32(0)),
        )
        return frame.q_values, ~has_branches(frame) & (level == 0)

    q_values, finished = as_one_kernel(search)
    return _best(jnp.where(finished, q_values, jnp.nan), finished)
