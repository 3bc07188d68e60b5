"""MDPs from lists of transitions: sparse matrices, other libraries' layouts, tables and logs.

These are constructors of `MDP`. Their `settings` are the keywords of `MDP.from_sparse`.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from rljax.core.checks import as_numbers, as_size, require, unknown
from rljax.core.mdp_labels import Labels, Product
from rljax.core.mdp_tables import SUM_TOLERANCE

if TYPE_CHECKING:
    from rljax.core.mdp import MDP


def from_scipy(
    cls: type["MDP"],
    probabilities: Any,
    rewards: Any,
    discount: Any = 0.99,
    *,
    states: Any = None,
    actions: Any = None,
    **settings: Any,
) -> "MDP":
    """A sparse MDP from a SciPy matrix that has one row for each pair, or from one per action.

    Args:
        probabilities: [L, S]. Without `states` and `actions`, row `s * A + a` is that pair's.
            A list of A matrices [S, S] is read as in `from_mdptoolbox`.
        rewards: One for each row, [L] or [S, A]. A reward of -inf forbids the pair.
        states: The state of each row. With `actions`, it forbids the pairs that are not listed.
    """
    import scipy.sparse

    if isinstance(probabilities, list | tuple) and np.ndim(probabilities[0]) == 2:
        return from_mdptoolbox(cls, probabilities, rewards, discount, **settings)
    matrix = scipy.sparse.coo_array(probabilities)
    (count, num_states), rewards = matrix.shape, as_numbers("rewards", rewards)
    if (states is None) != (actions is None) or (states is None and count % num_states):
        raise ValueError(
            f"probabilities has shape {matrix.shape}: give it S × A rows, or say which pair each "
            "row is with both states= and actions=."
        )
    if states is None:
        states, actions = np.divmod(np.arange(count), count // num_states)
    states, actions = _indices("states", states, num_states), _indices("actions", actions)
    _same_length(
        rows=matrix.shape[:1], rewards=(rewards.size,), states=states.shape, actions=actions.shape
    )
    shape = num_states, actions.max() + 1
    if rewards.ndim > 1 and rewards.shape != shape:
        raise ValueError(f"rewards has shape {rewards.shape}, but must be ({count},) or {shape}.")
    pairs = np.ravel_multi_index((states, actions), shape)
    require(np.bincount(pairs)[pairs] == 1, "The pair of row ", pairs, "each may be listed once")
    table = np.full(shape, -np.inf)
    table[states, actions] = rewards.ravel()
    settings = _masked(table != -np.inf, settings)
    successors, chances = _padded(shape, pairs[matrix.row], matrix.col, matrix.data)
    return cls.from_sparse(successors, chances, table, discount, **settings)


def from_quantecon(cls: type["MDP"], problem: Any, **settings: Any) -> "MDP":
    """The MDP of a QuantEcon `DiscreteDP`, in its product form or its state-action pairs."""
    if not all(hasattr(problem, name) for name in ("Q", "R", "beta", "s_indices")):
        raise TypeError(
            f"Pass a quantecon DiscreteDP, not {problem!r:.80}. For arrays, see from_scipy."
        )
    settings = {"discount": problem.beta} | settings
    if problem.s_indices is None:
        return cls.from_dense(problem.Q, problem.R, **_masked(-np.inf != problem.R, settings))
    pairs = {"states": problem.s_indices, "actions": problem.a_indices}
    return from_scipy(cls, problem.Q, problem.R, **pairs, **settings)


def from_mdptoolbox(
    cls: type["MDP"], transitions: Any, rewards: Any, discount: Any = 0.99, **settings: Any
) -> "MDP":
    """An MDP from pymdptoolbox's layout. It is sparse if the matrices are.

    Args:
        transitions: [A, S, S], or a sequence of A matrices, dense or sparse.
        rewards: [S], [S, A], or per transition in the form of `transitions`.
    """
    import scipy.sparse

    shapes = {np.shape(matrix) for matrix in transitions}
    size, count = np.shape(transitions[0])[0], len(transitions)
    if shapes != {(size, size)}:
        raise ValueError(f"transitions holds shapes {shapes}, but must be [A, S, S].")
    is_per_transition = np.ndim(rewards[0]) == 2
    if not is_per_transition:
        rewards = as_numbers("rewards", rewards)
        rewards = np.repeat(rewards[:, None], count, 1) if rewards.ndim == 1 else rewards
    if not any(map(scipy.sparse.issparse, transitions)):
        if is_per_transition:
            rewards = np.stack([scipy.sparse.coo_array(x).toarray() for x in rewards], 1)
        return cls.from_dense(
            np.stack(list(map(np.asarray, transitions)), 1), rewards, discount, **settings
        )
    matrix = scipy.sparse.vstack(list(map(scipy.sparse.coo_array, transitions)), format="coo")
    actions, states = np.divmod(matrix.row.astype(int), size)
    columns = [matrix.col, matrix.data]
    if is_per_transition:
        paid = scipy.sparse.vstack(list(map(scipy.sparse.csr_array, rewards)), format="csr")
        columns.append(paid[matrix.row, matrix.col])
    successors, chances, *paid = _padded((size, count), states * count + actions, *columns)
    return cls.from_sparse(successors, chances, paid[0] if paid else rewards, discount, **settings)


def from_pandas(
    cls: type["MDP"],
    table: Any,
    discount: Any = 0.99,
    *,
    columns: dict[str, str] | None = None,
    minimize: bool = False,
    initial: Any = None,
    time_limit: Any = 200,
) -> "MDP":
    """A labelled MDP from a table that has one row for each outcome.

    The columns are state, action, next_state, reward, probability and, optionally, terminated.
    With no probability column the rows are a log, and equally likely within each pair. A pair
    with no row is forbidden, and a state with no row is terminal.

    Args:
        columns: The table's own name for any of those columns, as in `{"reward": "cost"}`.
        minimize: Whether the reward column holds costs.
        initial: One state, or a law [S] as an array.
    """
    import pandas as pd

    names = {n: n for n in ("state", "action", "next_state", "reward", "probability", "terminated")}
    for name in (columns or {}).keys() - names.keys():
        raise ValueError(unknown("role of a column", name, names))
    names |= columns or {}
    for role, name in names.items():
        if name not in table and (
            role in (columns or {}) or role not in ("probability", "terminated")
        ):
            raise ValueError(unknown("column", name, map(str, table)) + " See columns=.")
        if name in table and pd.isna(table[name]).any():
            raise ValueError(f"The column {name!r} has missing entries. Fill or drop those rows.")
    data = {role: table[name] for role, name in names.items() if name in table}
    codes, states = pd.factorize(pd.concat([data["state"], data["next_state"]]), sort=True)
    actions, choices = pd.factorize(data["action"], sort=True)
    labels = Labels(
        Product.of(names["state"], states), Product.of(names["action"], choices), minimize
    )
    here, there = np.split(codes, 2)
    rewards = as_numbers("reward", np.asarray(data["reward"])) * (-1.0 if minimize else 1.0)
    outcomes = here, actions, rewards, there, data.get("terminated"), data.get("probability")
    initial = labels.states.law(initial)
    return _from_outcomes(
        cls, labels, *outcomes, discount=discount, initial=initial, time_limit=time_limit
    ).with_labels(labels)


def from_transitions(
    cls: type["MDP"],
    states: Any,
    actions: Any,
    rewards: Any,
    next_states: Any,
    terminated: Any = None,
    discount: Any = 0.99,
    *,
    num_states: int | None = None,
    num_actions: int | None = None,
    **settings: Any,
) -> "MDP":
    """The maximum-likelihood MDP of logged steps, given as arrays of one shape.

    A pair that was never tried is forbidden, and a state that was never left is terminal.

    >>> import rljax
    >>> mdp = rljax.MDP.from_transitions([0, 0, 1], [0, 0, 0], [1, 3, 0], [0, 1, 1])
    >>> print(mdp.rewards[:, 0])
    [2. 0.]
    """
    num_states = None if num_states is None else as_size("num_states", num_states)
    num_actions = None if num_actions is None else as_size("num_actions", num_actions)
    steps = {"states": states, "actions": actions, "rewards": rewards, "next_states": next_states}
    steps["terminated"] = np.zeros(np.shape(states), bool) if terminated is None else terminated
    _same_length(**{name: np.shape(column) for name, column in steps.items()})
    here, there = (
        _indices("states", states, num_states),
        _indices("next_states", next_states, num_states),
    )
    actions = _indices("actions", actions, num_actions)
    labels = Labels(
        Product.of("state", num_states or max(here.max(), there.max()) + 1),
        Product.of("action", num_actions or actions.max() + 1),
    )
    outcomes = (
        here,
        actions,
        as_numbers("rewards", rewards).ravel(),
        there,
        steps["terminated"],
        None,
    )
    return _from_outcomes(cls, labels, *outcomes, discount=discount, **settings)


def _from_outcomes(
    cls: type["MDP"],
    labels: Labels,
    states: Any,
    actions: Any,
    rewards: Any,
    successors: Any,
    terminated: Any,
    chances: Any,
    **settings: Any,
) -> "MDP":
    """Merge the outcomes that lead to the same place, keeping their mean reward."""
    shape = labels.states.size, labels.actions.size
    pairs = np.ravel_multi_index((states, actions), shape)
    require(np.isfinite(rewards), "rewards", rewards, "must be finite")
    ends = (
        np.zeros(len(pairs), bool)
        if terminated is None
        else as_numbers("terminated", np.ravel(terminated))
    )
    require((ends == 0) | (ends == 1), "terminated", ends, "must be True or False")
    counts = np.bincount(pairs, minlength=shape[0] * shape[1])
    chances = (
        1 / counts[pairs] if chances is None else as_numbers("probability", np.asarray(chances))
    )
    require(chances >= 0, "probability", chances, "must not be negative")
    sums = np.bincount(pairs, chances)
    for pair in pairs[abs(sums[pairs] - 1) > SUM_TOLERANCE][:1]:
        where = labels.describe(*divmod(pair, shape[1]))
        raise ValueError(
            f"The probabilities of {where} sum to {sums[pair]:.7g}, but must sum to 1."
        )

    keys, group = np.unique((pairs * shape[0] + successors) * 2 + (ends == 1), return_inverse=True)
    merged = np.bincount(group, chances)
    paid = np.bincount(group, chances * rewards) / np.where(merged > 0, merged, 1)
    pairs, successors = np.divmod(keys // 2, shape[0])
    *tables, flags = _padded(shape, pairs, successors, merged, paid, keys % 2 == 1)
    tried = counts.reshape(shape) > 0
    is_left = np.asarray(tried.any(-1))
    if not is_left.all():
        settings["terminal_states"] = ~is_left | np.asarray(
            settings.get("terminal_states", False), bool
        )
    settings = _masked(tried | ~is_left[:, None], settings)
    return cls.from_sparse(*tables, terminated=flags if flags.any() else None, **settings)


def _padded(shape: tuple[int, int], pairs: np.ndarray, *columns: np.ndarray) -> list[np.ndarray]:
    """Columns with one entry per outcome, as tables [S, A, K] that are padded with zeros."""
    order = np.argsort(pairs, kind="stable")
    counts = np.bincount(pairs, minlength=shape[0] * shape[1])
    pairs = pairs[order]
    slots = np.arange(len(pairs)) - (np.cumsum(counts) - counts)[pairs]
    tables = [np.zeros((len(counts), max(counts.max(), 1)), column.dtype) for column in columns]
    for table, column in zip(tables, columns, strict=True):
        table[pairs, slots] = column[order]
    return [table.reshape(*shape, -1) for table in tables]


def _masked(allowed: np.ndarray, settings: dict[str, Any]) -> dict[str, Any]:
    if settings.get("mask") is not None:
        allowed = allowed & np.asarray(settings["mask"], bool)
    return settings | {"mask": None if allowed.all() else allowed}


def _indices(name: str, values: Any, count: int | None = None) -> np.ndarray:
    values = as_numbers(name, values).ravel()
    if not values.size:
        raise ValueError(f"{name} is empty, but there must be at least one transition.")
    rule = "must be a whole number from 0" + (f" to {count - 1}" if count else "")
    require((values >= 0) & (values < (count or np.inf)) & (values % 1 == 0), name, values, rule)
    return values.astype(np.int64)


def _same_length(**shapes: tuple[int, ...]) -> None:
    if len(set(shapes.values())) > 1:
        listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise ValueError(f"These must have one entry for each transition, but differ: {listed}.")
