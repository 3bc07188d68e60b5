"""Tabulates a function of named state and action variables."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from rljax.core.checks import as_numbers, is_concrete
from rljax.core.mdp_labels import Labels, Product, as_column
from rljax.core.mdp_tables import SUM_TOLERANCE, array_module

if TYPE_CHECKING:
    from rljax.core.mdp import MDP


def from_function(
    cls: type["MDP"],
    step: Callable[..., Any],
    states: Any,
    actions: Any,
    discount: Any = 0.99,
    *,
    allowed: Callable[..., Any] | None = None,
    terminal: Callable[..., Any] | None = None,
    initial: Any = None,
    minimize: bool = False,
    vectorized: bool = False,
    time_limit: Any = 200,
) -> "MDP":
    """The sparse, labelled MDP of a function over a product of named variables.

    Args:
        step: Takes every variable by name. Returns `(next_state, reward)`, or a list or generator
            of `(probability, next_state, reward)`; each may end with `terminated`. A state is a
            tuple or a dict, or a bare value if there is one variable. Probabilities and rewards
            may be traced, and may have batch axes.
        states: `{name: values}`. Bare values are named `state`.
        actions: Likewise. Bare values are named `action`. If both are bare, the functions take
            them by position.
        allowed: Takes every variable by name, and says whether the action may be taken.
        terminal: Takes the state variables by name, and says whether the episode ends there.
        initial: One state, or a law [S] as an array.
        minimize: Whether `step` gives costs. The MDP then holds their negatives, and `table`
            shows costs.
        vectorized: Call each function once, on NumPy arrays that broadcast to [S, A], in place of
            once for each pair. Batch axes then go before those two.

    >>> import rljax
    >>> def step(age, replace):
    ...     return (0, 5.0) if replace else [(0.5, age, age), (0.5, min(age + 1, 2), age)]
    >>> machine = rljax.MDP.from_function(step, {"age": 3}, {"replace": 2}, 0.9, minimize=True)
    >>> machine.table(rljax.solve(machine))["replace"].tolist()
    [0, 0, 1]
    """
    labels = Labels(Product.of("state", states), Product.of("action", actions), minimize)
    for name in set(labels.states.names) & set(labels.actions.names):
        raise ValueError(f"{name!r} names both a state and an action variable. Rename one.")
    if not isinstance(states, Mapping) and not isinstance(actions, Mapping):
        step, allowed, terminal = map(_by_position, (step, allowed, terminal))
    tabulate = _all_at_once if vectorized else _pair_by_pair
    mask, ends, (chances, *parts, rewards, terminated) = tabulate(step, allowed, terminal, labels)
    used = mask & ~ends[:, None]
    successors = labels.states.numbers(parts)
    _check(labels, used, chances, successors, parts, terminated)
    # An outcome that ends the episode needs no successor.
    successors = np.where(successors < 0, np.arange(len(used))[:, None, None], successors)
    rank = max(chances.ndim, rewards.ndim)
    chances, rewards = (x[(None,) * (rank - x.ndim)] for x in (chances, rewards))
    rewards = rewards[..., 0] if rewards.shape[-1] == 1 else rewards
    return cls.from_sparse(
        successors,
        chances,
        -rewards if minimize else rewards,
        discount,
        mask=None if mask.all() else mask,
        initial=labels.states.law(initial),
        terminated=terminated if terminated.any() else None,
        terminal_states=ends if ends.any() else None,
        time_limit=time_limit,
    ).with_labels(labels)


def _by_position(function: Any) -> Any:
    return function and (lambda **variables: function(*variables.values()))


def _outcomes(result: Any, states: Product) -> list[tuple[Any, ...]]:
    """Each as (probability, *state variables, reward, terminated)."""
    is_sure = isinstance(result, tuple)
    listed = np.iterable(result) and not isinstance(result, Mapping)
    rows = [(1.0, *result)] if is_sure else list(result) if listed else []
    if not rows or any(not isinstance(row, tuple | list) or len(row) not in (3, 4) for row in rows):
        raise TypeError(
            "step must return (next_state, reward), or a list of (probability, next_state, "
            f"reward), each with an optional terminated at its end, and not {result!r:.80}."
        )
    return [(p, *states.parts(to), r, end[0] if end else False) for p, to, r, *end in rows]


def _all_at_once(step: Any, allowed: Any, terminal: Any, labels: Labels) -> Any:
    shape = (labels.states.size, labels.actions.size)
    state = {name: column[:, None] for name, column in labels.states.columns().items()}
    both = state | {name: column[None] for name, column in labels.actions.columns().items()}
    mask = np.broadcast_to(np.asarray(allowed(**both) if allowed else True, bool), shape)
    ends = np.broadcast_to(np.asarray(terminal(**state) if terminal else False, bool), shape)[:, 0]

    def stacked(entries: Any) -> Any:
        xp = array_module(entries)
        full = np.broadcast_shapes(shape, *map(np.shape, entries))
        return xp.stack([xp.broadcast_to(xp.asarray(entry), full) for entry in entries], -1)

    *fields, rewards, terminated = zip(*_outcomes(step(**both), labels.states), strict=True)
    rewards = rewards[:1] if all(reward is rewards[0] for reward in rewards) else rewards
    *fields, rewards, terminated = map(stacked, (*fields, rewards, terminated))
    return mask, ends, (*fields, rewards * 1.0, terminated.astype(bool))


def _pair_by_pair(step: Any, allowed: Any, terminal: Any, labels: Labels) -> Any:
    def points(product: Product) -> list[dict[str, Any]]:
        columns = [column.tolist() for column in product.columns().values()]
        return [dict(zip(product.names, row, strict=True)) for row in zip(*columns, strict=True)]

    states, actions = points(labels.states), points(labels.actions)
    ends = np.array([bool(terminal and terminal(**state)) for state in states])
    mask = np.ones((len(states), len(actions)), bool)
    # Entry 0 pads the rows that are short.
    outcomes, places = [(0.0, *states[0].values(), 0.0, False)], []
    for s, a in np.argwhere(mask & ~ends[:, None]):
        mask[s, a] = not allowed or bool(allowed(**states[s], **actions[a]))
        if mask[s, a]:
            found = _outcomes(step(**states[s], **actions[a]), labels.states)
            outcomes += found
            places += [(s, a, k) for k in range(len(found))]
    where = np.array(places, int).reshape(-1, 3).T
    entry = np.zeros((*mask.shape, where[2].max(initial=0) + 1), int)
    entry[tuple(where)] = np.arange(1, len(outcomes))

    def numbers(name: str, values: Any) -> Any:
        if is_concrete(values) and all(np.ndim(value) == 0 for value in values):
            return as_numbers(name, values).astype(float)[entry]
        xp = array_module(values)
        return xp.stack([xp.asarray(x, float) for x in xp.broadcast_arrays(*values)], -1)[
            ..., entry
        ]

    chances, *parts, rewards, terminated = zip(*outcomes, strict=True)
    parts = [as_column(part)[entry] for part in parts]
    flags = np.array(terminated, bool)[entry]
    return mask, ends, (numbers("probability", chances), *parts, numbers("reward", rewards), flags)


def _check(
    labels: Labels, used: Any, chances: Any, successors: Any, parts: Any, terminated: Any
) -> None:
    possible = chances != 0 if is_concrete(chances) else True
    for *_, s, a, k in np.argwhere(used[..., None] & possible & ~terminated & (successors < 0))[:1]:
        reached = zip(labels.states.names, parts, strict=True)
        where = ", ".join(f"{name}={part[..., s, a, k]}" for name, part in reached)
        raise ValueError(
            f"step({labels.describe(s, a)}) leads to {where}, which is off the grid. Clip the "
            "successor, list more values, or forbid the action with allowed=."
        )
    if is_concrete(chances):
        sums = chances.sum(-1)
        for *member, s, a in np.argwhere(used & ~(abs(sums - 1) <= SUM_TOLERANCE))[:1]:
            raise ValueError(
                f"The probabilities of step({labels.describe(s, a)}) sum to "
                f"{sums[*member, s, a]:.7g}, but must sum to 1. Give the tail of a truncated law "
                "to its last outcome."
            )
