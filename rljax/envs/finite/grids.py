"""Gridworlds. State `row * columns + column` is that cell, walls included."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rljax.core.checks import as_numbers, require
from rljax.core.fields import real
from rljax.core.mdp import MDP
from rljax.core.mdp_tables import array_module
from rljax.envs.finite.recipes import parameters, problem, where

MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
KING_MOVES = MOVES | {
    "up-right": (-1, 1),
    "down-right": (1, 1),
    "down-left": (1, -1),
    "up-left": (-1, -1),
}

_SLIP = real(lambda x: (x >= 0) & (x <= 0.5), "must lie between 0 and 0.5, as it goes to each side")


def read_map(layout: str | Sequence[str]) -> np.ndarray:
    """The cells of a text map, as an array of characters."""
    rows = layout.split() if isinstance(layout, str) else list(layout)
    if len(set(map(len, rows))) != 1:
        raise ValueError(f"The map's rows have lengths {list(map(len, rows))}, but must be equal.")
    cells = np.array([list(row) for row in rows])
    require(np.isin(cells, list(".F#SGHC")), "layout", cells, "cells must be one of . F # S G H C")
    return cells


def _moves(move: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    down, right = np.array([KING_MOVES[name] for name in move.ravel()]).T
    return down[None], right[None]


@problem
def gridworld(
    layout: str | Sequence[str] = "S... .#.. ...G",
    *,
    slip: Any = 0.0,
    step_reward: Any = -1.0,
    goal_reward: Any = None,
    hole_reward: Any = None,
    cliff_reward: Any = -100.0,
    wind: Any = None,
    king_moves: bool = False,
    discount: Any = 0.99,
) -> MDP:
    """A gridworld from a text map. The actions are up, right, down and left.

    Args:
        layout: Rows of `.` or `F` floor, `#` wall, `S` start, `G` goal, `H` hole and `C` cliff.
            Goals and holes end the episode, and a cliff sends the walker to the first start.
        slip: The chance of going at right angles to the chosen way, to each side.
        goal_reward: Paid on entering a goal, in place of `step_reward`. Likewise for the others.
        wind: For each column, how many cells upwards a move from it is blown.
        king_moves: Whether to add the four diagonals.

    >>> import rljax
    >>> print(rljax.solve(gridworld("S#G ...", discount=1)).values.reshape(2, 3))
    [[-4.  0.  0.]
     [-3. -2. -1.]]
    """
    cells = read_map(layout)
    height, width = cells.shape
    starts = np.argwhere(cells == "S")
    if "C" in cells and not len(starts):
        raise ValueError("A cliff sends the walker back to the start, so the map needs an S.")
    wind = np.zeros(width, int) if wind is None else as_numbers("wind", wind)
    if wind.shape != (width,) or wind.dtype.kind not in "iu":
        raise ValueError(f"wind must be {width} whole numbers, one for each column.")
    (slip,) = parameters(2, _SLIP, slip=slip)
    ordinary, *special = parameters(
        2,
        step_reward=step_reward,
        goal_reward=step_reward if goal_reward is None else goal_reward,
        hole_reward=step_reward if hole_reward is None else hole_reward,
        cliff_reward=cliff_reward,
    )

    def arrive(row: Any, column: Any, down: Any, right: Any) -> tuple[Any, Any]:
        to = (
            np.clip(row + down - wind[column], 0, height - 1),
            np.clip(column + right, 0, width - 1),
        )
        cell, reward = cells[to], ordinary
        for symbol, paid in zip("GHC", special, strict=True):
            reward = where(cell == symbol, paid, reward)
        to = np.where(cell == "#", row, to[0]), np.where(cell == "#", column, to[1])
        if len(starts):
            to = (
                np.where(cell == "C", starts[0, 0], to[0]),
                np.where(cell == "C", starts[0, 1], to[1]),
            )
        return to, reward

    def step(row: Any, column: Any, move: Any) -> Any:
        down, right = _moves(move)
        ways = [(1 - 2 * slip, down, right), (slip, right, -down), (slip, -right, down)]
        is_sure = array_module(slip) is np and not slip.any()
        return [(p, *arrive(row, column, *way)) for p, *way in ways[: 1 if is_sure else 3]]

    return MDP.from_function(
        step,
        {"row": height, "column": width},
        {"move": list(KING_MOVES if king_moves else MOVES)},
        discount,
        terminal=lambda row, column: np.isin(cells[row, column], list("#GH")),
        initial=(cells == "S").ravel() / len(starts) if len(starts) else None,
        vectorized=True,
        time_limit=max(1000, 10 * (height + width)),
    )


@problem
def cliff_walking(*, slip: Any = 0.0, cliff_reward: Any = -100.0, discount: Any = 1.0) -> MDP:
    """Sutton and Barto's cliff, 4 × 12, numbered as Gymnasium's. The best return is -13."""
    layout = ["." * 12] * 3 + ["S" + "C" * 10 + "G"]
    return gridworld(layout, slip=slip, cliff_reward=cliff_reward, discount=discount)


@problem
def windy_gridworld(
    *,
    wind: Any = (0, 0, 0, 1, 1, 1, 2, 2, 1, 0),
    king_moves: bool = False,
    slip: Any = 0.0,
    discount: Any = 1.0,
) -> MDP:
    """Sutton and Barto's windy gridworld, 7 × 10: 15 steps, or 7 with king's moves."""
    layout = ["." * 10] * 3 + ["S......G.."] + ["." * 10] * 3
    return gridworld(layout, slip=slip, wind=wind, king_moves=king_moves, discount=discount)


@problem
def dyna_maze(*, slip: Any = 0.0, goal_reward: Any = 1.0, discount: Any = 0.95) -> MDP:
    """Sutton and Barto's maze, 6 × 9, which pays only at the goal, 14 steps away."""
    layout = ".......#G ..#....#. S.#....#. ..#...... .....#... ........."
    return gridworld(layout, slip=slip, step_reward=0, goal_reward=goal_reward, discount=discount)


@problem
def frozenlake_4x4(*, slip: Any = 1 / 3, discount: Any = 0.99) -> MDP:
    """Gymnasium's FrozenLake-v1, with the actions in the order of `gridworld`."""
    paid = {"step_reward": 0, "goal_reward": 1}
    return gridworld("SFFF FHFH FFFH HFFG", slip=slip, **paid, discount=discount, time_limit=100)


@problem
def gridworld_5x5(
    *, a_reward: Any = 10.0, b_reward: Any = 5.0, edge_reward: Any = -1.0, discount: Any = 0.9
) -> MDP:
    """Sutton and Barto's first gridworld, in which the cells A and B pay and teleport."""
    a, b, edge = parameters(2, a_reward=a_reward, b_reward=b_reward, edge_reward=edge_reward)

    def step(row: Any, column: Any, move: Any) -> Any:
        down, right = _moves(move)
        to = np.clip(row + down, 0, 4), np.clip(column + right, 0, 4)
        at_a, at_b = (row == 0) & (column == 1), (row == 0) & (column == 3)
        reward = where(at_a, a, where(at_b, b, edge * ((to[0] == row) & (to[1] == column))))
        return (
            np.select([at_a, at_b], [4, 2], to[0]),
            np.where(at_a | at_b, column, to[1]),
        ), reward

    cells = {"row": 5, "column": 5}
    return MDP.from_function(step, cells, {"move": list(MOVES)}, discount, vectorized=True)
