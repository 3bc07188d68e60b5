"""Values and policies drawn on a grid of states."""

import math
from typing import Any

import numpy as np

from rljax.core.mdp import MDP
from rljax.dp.inputs import as_mdp, as_probabilities, as_values

_DIRECTIONS = {"up": (0, -1), "right": (1, 0), "down": (0, 1), "left": (-1, 0)}


def plot_grid(
    mdp: MDP,
    values: Any = None,
    policy: Any = None,
    *,
    shape: tuple[int, int] | None = None,
    at: dict[str, Any] | None = None,
    ax: Any = None,
) -> Any:
    """Colour each cell by its value, and mark its action. Returns the matplotlib axes.

    Moves are drawn as arrows, as long as their probability, and other actions by their labels.
    With no values, the cells are coloured by action. Terminal cells and walls are grey.

    Args:
        values: [S], or a solver's result, which also gives the policy.
        shape: The rows and columns, for an MDP whose states are not two labelled variables.
        at: The value of each further state variable, such as `{"used": 0}`.
    """
    import matplotlib.pyplot as plt

    if hasattr(values, "policy"):
        values, policy = values[0], values.policy if policy is None else policy
    cells, names, levels = _cells(as_mdp(mdp), shape, at or {})
    if values is None and policy is None:
        raise ValueError("There is nothing to draw: pass values, a policy or a solution.")
    chances = None if policy is None else np.asarray(as_probabilities(mdp, policy))
    shades = chances.argmax(-1) if values is None else np.asarray(as_values(mdp, values))  # type: ignore[union-attr]
    if mdp.batch_shape or shades.ndim > 1 or (chances is not None and chances.ndim > 2):
        raise ValueError("A grid shows one MDP in one period: index the batch or the period first.")

    ax = ax or plt.subplots(layout="constrained")[1]
    is_over = _terminal_states(mdp)[cells]
    style: dict[str, Any] = {
        "cmap": "Set3" if mdp.num_actions <= 12 else "coolwarm",
        "vmin": 0,
        "vmax": max(11, mdp.num_actions - 1),
    }
    is_cost = mdp.labels is not None and mdp.labels.minimize
    if values is not None:
        style, shades = {"cmap": "summer"}, -shades if is_cost else shades
    ax.set_facecolor("0.6")
    image = ax.imshow(np.ma.masked_where(is_over, shades[cells]), **style)
    if values is not None:
        ax.figure.colorbar(image, ax=ax, label="cost" if is_cost else "value", shrink=0.8)
    for axis, name, level in zip((ax.yaxis, ax.xaxis), names, levels, strict=True):
        ticks = range(0, len(level), math.ceil(len(level) / 12))
        axis.set_ticks(
            ticks, [f"{level[i]:.3g}" if isinstance(level[i], float) else level[i] for i in ticks]
        )
        axis.set_label_text(name.replace("_", " "))
    if chances is not None:
        _mark_actions(ax, mdp, chances[cells], ~is_over)
    return ax


def mark_state(mdp: MDP, state: int, ax: Any) -> None:
    """A dot on the grid of two state variables, or else on a row of all states."""
    shape = None if len(mdp.names.states.names) == 2 else (1, mdp.num_states)
    cells, _, _ = _cells(mdp, shape, {})
    ax.imshow(_terminal_states(mdp)[cells], cmap="Greys", vmin=-0.2, vmax=2)
    ax.plot(*np.argwhere(cells == state)[0, ::-1], "o", color="C0", markersize=12)
    ax.set(xticks=[], yticks=[])


def _cells(mdp: MDP, shape: Any, at: dict[str, Any]) -> tuple[np.ndarray, Any, Any]:
    """The state in each cell, and the name and the values of both axes."""
    if shape is not None:
        if len(shape) != 2 or math.prod(shape) != mdp.num_states:
            raise ValueError(f"shape is {shape}, but must be the rows and columns of {mdp}.")
        return np.arange(mdp.num_states).reshape(shape), ("row", "column"), map(range, shape)
    states = mdp.names.states
    free = {n: level for n, level in zip(states.names, states.levels, strict=True) if n not in at}
    if len(free) != 2:
        raise ValueError(
            f"A grid needs two state variables, and this has {list(free)}. Fix the others with "
            "at=, or pass shape=(rows, columns)."
        )
    (row, rows), (column, columns) = free.items()
    cells = [[states.number(at | {row: y, column: x}) for x in columns] for y in rows]
    return np.array(cells), free.keys(), free.values()


def _terminal_states(mdp: MDP) -> np.ndarray:
    """Those in which every action stays in place, unpaid, and ends the episode."""
    states = np.arange(mdp.num_states)
    if mdp.successors is None:
        stays = np.asarray(mdp.probabilities)[states, :, states] == 1
    else:
        stays = (np.asarray(mdp.successors[0]) == states).T
    return (stays & (np.asarray(mdp.ending) == 1) & (np.asarray(mdp.rewards) == 0)).all(-1)


def _mark_actions(ax: Any, mdp: MDP, chances: np.ndarray, shown: np.ndarray) -> None:
    columns = mdp.names.actions.columns().values()
    labels = [", ".join(map(str, parts)) for parts in zip(*columns, strict=True)]
    if all(word in _DIRECTIONS for label in labels for word in label.split("-")):
        arrows = np.array([np.sum([_DIRECTIONS[w] for w in x.split("-")], axis=0) for x in labels])
        y, x, action = np.nonzero((chances > 0.02) & shown[..., None])
        dx, dy = 0.42 * chances[y, x, action] * arrows[action].T
        ax.quiver(x, y, dx, dy, angles="xy", scale_units="xy", scale=1, units="xy", width=0.04)
    elif max(shown.shape) <= 32:
        for y, x in np.argwhere(shown):
            ax.text(x, y, labels[chances[y, x].argmax()], ha="center", va="center", fontsize=6)
