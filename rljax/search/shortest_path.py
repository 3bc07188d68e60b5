"""Dijkstra's algorithm, for deterministic problems whose rewards are never positive."""

import heapq
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rljax.core.backend import key_bits
from rljax.core.checks import ConvergenceError, as_size, is_concrete
from rljax.core.mdp import MDP
from rljax.search import model

# From a state: the action, state, reward and end of each allowed step.
Moves = Callable[[Any], Iterator[tuple[int, Any, float, bool]]]


class Route(NamedTuple):
    """The cheapest way to the end of an episode. It is also a policy, which replays its actions.

    Attributes:
        states: Those in which each action is taken, along a leading axis.
        cost: Minus the sum of the rewards.
        expanded: The number of states whose moves were tried.
    """

    actions: jax.Array
    states: Any
    cost: float
    expanded: int

    def reset(self, key: jax.Array) -> jax.Array:
        """No steps taken."""
        return jnp.int32(0)

    def act(
        self, memory: Any, key: jax.Array, observation: Any, env_state: Any, greedy: bool = True
    ) -> tuple[jax.Array, jax.Array]:
        """The next action of the route."""
        return self.actions[jnp.minimum(memory, len(self.actions) - 1)], memory + 1


def dijkstra(env: Any, state: Any, *, max_states: int = 1_000_000) -> Route:
    """The route of the least total cost from `state` to any step that terminates.

    Costs are minus the rewards. The discount and the time limit are ignored, and states of an
    `Env` that differ only in `time` count as one. It runs on the host, outside `jit`.
    """
    state, max_states = model.as_state(env, state), as_size("max_states", max_states)
    if not is_concrete(env, state):
        raise TypeError("dijkstra runs on the host. Under jit or vmap, use expectimax or dp.solve.")
    moves = _table_moves(env) if isinstance(env, MDP) else _simulated_moves(env, state)

    # An entry is (cost, order of arrival, state, whether it is an end, the trail that led there).
    frontier: list[Any] = [(0.0, 0, model.with_types(env, state), False, None)]
    settled: set[Hashable] = set()
    arrivals = 0
    while frontier:
        cost, _, here, ended, trail = heapq.heappop(frontier)
        if ended:
            return _route(trail, cost, len(settled))
        if (name := _identity(here)) in settled:
            continue
        settled.add(name)
        if len(settled) > max_states:
            raise ConvergenceError(f"No end was found within max_states={max_states}. Raise it.")
        for action, there, reward, ended in moves(here):
            if not reward <= 0:
                raise ValueError(f"Action {action} in state {here} pays {reward}. {_MEND}")
            arrivals += 1
            heapq.heappush(frontier, (cost - reward, arrivals, there, ended, (here, action, trail)))
    raise ValueError(f"The episode cannot end: none of the {len(settled)} states in reach does.")


_MEND = "dijkstra needs deterministic steps and rewards of at most 0: use expectimax or mcts."


def _identity(state: Any) -> Hashable:
    leaves = jax.tree.leaves_with_path(state)
    timeless = [x for path, x in leaves if not path or getattr(path[-1], "name", "") != "time"]
    return tuple(np.asarray(key_bits(x)).tobytes() for x in timeless)


def _route(trail: Any, cost: float, expanded: int) -> Route:
    steps = []
    while trail is not None:
        *step, trail = trail
        steps.append(step)
    states, actions = jax.tree.map(lambda *column: jnp.asarray(np.stack(column)), *steps[::-1])
    return Route(actions, states, cost, expanded)


def _table_moves(mdp: MDP) -> Moves:
    def by_outcome(table: Any) -> np.ndarray:
        return np.asarray(table).swapaxes(0, 2) if mdp.is_sparse else np.asarray(table)

    chances, rewards = by_outcome(mdp.probabilities), np.asarray(mdp.rewards)
    every_state = np.broadcast_to(
        np.arange(mdp.num_states, dtype=np.int32), (*rewards.shape, mdp.num_states)
    )
    successors = by_outcome(mdp.successors) if mdp.is_sparse else every_state
    reached = np.take_along_axis(successors, chances.argmax(-1)[..., None], -1)
    ending = np.asarray(mdp.ending)
    ended = np.isclose(ending, 1)
    is_certain = ended | ((ending == 0) & ((successors == reached) | (chances == 0)).all(-1))
    mask = np.ones_like(ended) if mdp.mask is None else np.asarray(mdp.mask)
    for is_faulty, fault in ((~is_certain, "has several outcomes"), (rewards > 0, "pays a reward")):
        for state, action in np.argwhere(mask & is_faulty):
            raise ValueError(f"Action {action} in state {state} {fault}. {_MEND}")

    def moves(s: Any) -> Iterator[Any]:
        for a in np.flatnonzero(mask[s]):
            yield int(a), reached[s, a, 0], float(rewards[s, a]), bool(ended[s, a])

    return moves


def _simulated_moves(env: Any, start: Any) -> Moves:
    if not model.is_deterministic(env, start):
        raise ValueError(f"The steps of {env.name} are random. {_MEND}")

    def moves(state: Any) -> Iterator[Any]:
        mask, outcomes = jax.device_get(_try_all(env, state))
        for action in np.flatnonzero(mask):
            there, reward, ended = jax.tree.map(lambda x: x[action], outcomes)  # noqa: B023
            yield int(action), there, float(reward), bool(ended)

    return moves


@jax.jit
def _try_all(env: Any, state: Any) -> Any:
    step = jax.vmap(lambda action: env.transition(state, action, jax.random.key(0)))
    return env.action_mask(state), step(jnp.arange(env.action_space.n))
