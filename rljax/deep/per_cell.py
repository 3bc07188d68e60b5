"""One agent per cell, all with one policy."""

from typing import Any

import jax
import numpy as np

from rljax.core.algorithm import Metrics, as_algorithm
from rljax.core.cells import Cell, CellPolicy, count_cells
from rljax.core.checks import as_numbers, require
from rljax.core.environment import Environment
from rljax.core.fields import Size
from rljax.core.policies import as_policy
from rljax.core.struct import replace, struct


@struct
class PerCell:
    """Any learner, training one policy that every cell of a field uses on its own observation.

    After Novati et al., "Automating turbulence modelling by multi-agent reinforcement learning"
    (2021). The environment's observations and actions are [cells, ...], and its
    `info["cell_rewards"]`, if there is one, is [cells]. The result runs on a grid of any size.

    To the learner, each cell is an environment: `num_envs`, `steps` and schedules count cells'
    decisions. With `num_envs` a multiple of the number of cells, it drives them all. Otherwise it
    drives some, and the rest take the present policy's best action. `AnalyticPolicyGradient`
    differentiates through all cells at once, so it counts whole simulations.

    Attributes:
        choices: For a learner of discrete actions, the cell's action for each, as [n, ...].
        learning_cells: The most cells of one simulation that the learner drives. Fewer gives more
            simulations for the same `num_envs`, and so more varied data, at more cost.
    """

    learner: Any
    choices: Any = None
    learning_cells: Size | None = None

    def __post_init__(self) -> None:
        as_algorithm(self.learner)
        if self.choices is not None:
            choices = as_numbers("choices", self.choices).astype(float)
            require(choices == choices, "choices", choices, "must be a number")
            if not choices.ndim or not len(choices):
                raise ValueError("choices must list the actions of a cell, as in [0, 0.1, 0.5].")
            vars(self)["choices"] = choices

    @property
    def steps_per_iteration(self) -> int:
        """The learner's."""
        return self.learner.steps_per_iteration

    def init(self, key: jax.Array, env: Environment, policy: CellPolicy | None = None) -> Any:
        """The learner's own state. It starts from `policy`, if one is given."""
        start = () if policy is None else (getattr(policy, "policy", policy),)
        return self.learner.init(key, self._cell(env), *start)

    def policy(self, state: Any, env: Environment) -> CellPolicy:
        """The shared policy, applied to every cell. Its `.policy` is that of one cell."""
        cell = self._cell(env)
        return cell.for_all_cells(as_policy(self.learner.policy(state, cell), cell))

    def step(self, state: Any, env: Environment) -> tuple[Any, Metrics]:
        """One iteration of the learner. Its episode returns are those of single cells."""
        cell, policy = self._cell(env), self.policy(state, env)
        memory = jax.eval_shape(policy.reset, jax.random.key(0))
        if cell.group < policy.cells and jax.tree.leaves(memory):
            raise ValueError(
                f"A policy with memory must drive every cell: make num_envs a multiple of "
                f"{policy.cells}."
            )
        return self.learner.step(state, replace(cell, others=policy))

    def _cell(self, env: Environment) -> Cell:
        cells, num_envs = count_cells(env), getattr(self.learner, "num_envs", 1)
        shape = env.action_space.shape[1:]
        if self.choices is not None and np.prod(self.choices.shape[1:]) != np.prod(shape):
            raise ValueError(
                f"Each choice must have the shape of a cell's action, {shape}, "
                f"not {self.choices.shape[1:]}."
            )
        choices = None if self.choices is None else self.choices.reshape(-1, *shape)
        most = min(cells, self.learning_cells or cells)
        group = max(size for size in range(1, most + 1) if num_envs % size == 0)
        return Cell(env, None, choices, num_envs, group)
