"""Random MDPs. A seed gives the same tables in both precisions, and a list of seeds a batch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rljax.core.checks import as_size
from rljax.core.fields import FRACTION, POSITIVE
from rljax.core.mdp import MDP
from rljax.core.random import as_seed
from rljax.envs.finite.recipes import parameters, problem


def _drawn(draw: Callable[[np.random.Generator], Any], seed: Any, ending: Any) -> list[Any]:
    """The tables of each seed, stacked, and then the chance that each outcome ends the episode."""
    members = [draw(np.random.default_rng(as_seed(one))) for one in np.ravel(seed)]
    tables = [np.reshape(x, np.shape(seed) + x[0].shape) for x in zip(*members, strict=True)]
    (chance,) = parameters(3, FRACTION, ending=ending)
    never = isinstance(ending, int | float) and ending == 0
    return [
        *tables,
        None if never else chance + np.zeros((1,) * (chance.ndim - 3) + members[0][0].shape),
    ]


@problem
def random_dense(
    states: int = 10,
    actions: int = 4,
    *,
    seed: Any = 0,
    concentration: float = 1.0,
    ending: Any = 0.0,
    discount: Any = 0.95,
) -> MDP:
    """Dirichlet transitions and rewards uniform in [0, 1]. Each step ends with chance `ending`."""
    shape = as_size("states", states), as_size("actions", actions)
    weights = np.full(shape[0], POSITIVE.cast("concentration", concentration))
    *tables, terminated = _drawn(
        lambda rng: (rng.dirichlet(weights, shape), rng.random(shape)), seed, ending
    )
    return MDP.from_dense(tables[0], tables[1], discount, terminated=terminated)


@problem
def garnet(
    states: int = 50,
    actions: int = 4,
    branching: int = 3,
    *,
    seed: Any = 0,
    ending: Any = 0.0,
    discount: Any = 0.95,
) -> MDP:
    """Sparse: each action has `branching` distinct successors, which split [0, 1] at random.

    Rewards are uniform in [0, 1]. Each step ends the episode with chance `ending`.
    """
    shape = as_size("states", states), as_size("actions", actions)
    width = as_size("branching", branching)
    if width > shape[0]:
        raise ValueError(f"branching is {width}, but must not exceed the {shape[0]} states.")

    def draw(rng: np.random.Generator) -> Any:
        # Floyd's sampling without replacement, for all pairs at once.
        successors = np.zeros((*shape, width), np.int32)
        for k, last in enumerate(range(shape[0] - width, shape[0])):
            new = rng.integers(last + 1, size=shape)
            successors[..., k] = np.where(
                (successors[..., :k] == new[..., None]).any(-1), last, new
            )
        return successors, rng.dirichlet(np.ones(width), shape), rng.random(shape)

    successors, probabilities, rewards, terminated = _drawn(draw, seed, ending)
    return MDP.from_sparse(successors, probabilities, rewards, discount, terminated=terminated)
